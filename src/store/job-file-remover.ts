import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { NO_ROOM, orIf, tolerate } from "../../actors/basics/errors.js";
import type { JobRecord } from "../jobs/records.js";
import { needsSetUp } from "../jobs/runtime-env.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../system/durable-files.js";
import { removeTree } from "../system/remove-tree.js";
import { workPathOf } from "./environment-paths.js";
import type { JobTable } from "./job-table.js";
import { tailPathOf } from "./logs/log-cap.js";
import { fileKeyOf, logPathOfKey } from "./state-folder.js";

const FILE_KEY = /^\d+-[0-9a-z]+$/;
const REMOVALS_AT_ONCE = 4;

/**
 * Removes the logs and working copies of deleted jobs. A note of which are due is kept meanwhile, for the runtime that
 * follows a crash. Sweeping away whatever has no job would cost every open a scan, and a salvaged folder its last logs.
 */
export class JobFileRemover {
  readonly #stateDir: string;
  readonly #notes: string;
  readonly #table: JobTable;

  constructor(stateDir: string, table: JobTable) {
    this.#stateDir = stateDir;
    this.#notes = join(stateDir, "deleting");
    this.#table = table;
  }

  /** Removes the jobs' files once `commit` has deleted their records. */
  async removeAfter(jobs: readonly JobRecord[], commit: () => Promise<void>): Promise<void> {
    const hasFiles = (job: JobRecord): boolean =>
      needsSetUp(job.spec.runtimeEnv) || existsSync(logPathOfKey(this.#stateDir, fileKeyOf(job)));
    const keys = jobs.filter(hasFiles).map(fileKeyOf);
    if (keys[0] === undefined) return commit();
    const note = join(this.#notes, keys[0]);
    try {
      mkdirSync(this.#notes, { recursive: true, mode: PRIVATE_DIRECTORY });
      writeFileSync(note, keys.map((key) => `${key}\n`).join(""), { mode: PRIVATE_FILE });
    } catch (error) {
      // Deleting is the remedy for that.
      tolerate(error, ...NO_ROOM);
    }
    await commit().finally(() => this.#carryOut(note, keys));
  }

  /** Finishes the removals that a crash interrupted. */
  async recover(): Promise<void> {
    for (const name of await readdir(this.#notes).catch(orIf([], "ENOENT"))) {
      if (!FILE_KEY.test(name)) continue;
      const note = join(this.#notes, name);
      await this.#carryOut(
        note,
        (await readFile(note, "utf8")).split("\n").filter((key) => FILE_KEY.test(key)),
      );
    }
  }

  async #carryOut(note: string, keys: readonly string[]): Promise<void> {
    const left = keys.filter((key) => !this.#table.withSeq(Number.parseInt(key, 10)));
    const removeNext = async (): Promise<void> => {
      for (let key = left.pop(); key; key = left.pop()) {
        const logPath = logPathOfKey(this.#stateDir, key);
        const paths = [logPath, tailPathOf(logPath), workPathOf(this.#stateDir, key)];
        for (const path of paths.filter(existsSync)) await removeTree(path);
      }
    };
    await Promise.all(Array.from({ length: REMOVALS_AT_ONCE }, removeNext));
    await rm(note, { force: true });
  }
}
