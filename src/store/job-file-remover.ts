import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { NO_ROOM, NO_SUCH_PATH, orIf, tolerate, unless } from "../../actors/basics/errors.js";
import { type JobRecord, valueFilesOf } from "../jobs/records.js";
import { needsSetUp } from "../jobs/runtime-env.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../system/durable-files.js";
import { removeTree } from "../system/remove-tree.js";
import { workPathOf } from "./environment-paths.js";
import { FINISHED_VALUES_FOLDER, VALUES_FOLDER } from "./history/job-files.js";
import { tailPathOf } from "./logs/log-cap.js";
import { fileKeyOf, logPathOf, logPathOfKey } from "./logs/log-path.js";
import type { StoredJobs } from "./stored-jobs.js";

const FILE_KEY = /^\d+-[0-9a-z]+$/;
/** A line of a note: a job's file key, and the names of its values. */
const NOTE_LINE = /^\d+-[0-9a-z]+( \w+\.\w+)*$/;
const REMOVALS_AT_ONCE = 4;

/**
 * Removes the logs, values and working copies of deleted jobs. A note of which are due is kept meanwhile, for the runtime
 * that follows a crash. Sweeping away whatever has no job would cost every open a scan, and a salvaged folder its last logs.
 */
export class JobFileRemover {
  readonly #stateDir: string;
  readonly #notes: string;
  readonly #jobs: StoredJobs;

  constructor(jobs: StoredJobs) {
    this.#stateDir = jobs.stateDir;
    this.#notes = join(jobs.stateDir, "deleting");
    this.#jobs = jobs;
  }

  /** Removes the jobs' files once `commit` has deleted their records. */
  async removeAfter(jobs: readonly JobRecord[], commit: () => Promise<void>): Promise<void> {
    const hasFiles = (job: JobRecord): boolean =>
      needsSetUp(job.spec.runtimeEnv) || valueFilesOf(job).length > 0 || existsSync(logPathOf(this.#stateDir, job));
    const owners = jobs.filter(hasFiles);
    if (owners[0] === undefined) return commit();
    const lines = owners.map((job) => [fileKeyOf(job), ...valueFilesOf(job)].join(" "));
    const note = join(this.#notes, fileKeyOf(owners[0]));
    try {
      // Not `recursive`, which would bring back a state folder that has been deleted.
      unless(["EEXIST"], () => mkdirSync(this.#notes, { mode: PRIVATE_DIRECTORY }));
      writeFileSync(note, lines.map((line) => `${line}\n`).join(""), { mode: PRIVATE_FILE });
    } catch (error) {
      // Deleting is the remedy for a full disk, and `commit` says what else is wrong with the folder.
      tolerate(error, ...NO_ROOM, ...NO_SUCH_PATH, "EROFS");
    }
    await commit().finally(() => this.#carryOut(note, lines));
  }

  /** Finishes the removals that a crash interrupted. */
  async recover(): Promise<void> {
    for (const name of await readdir(this.#notes).catch(orIf([], "ENOENT"))) {
      if (!FILE_KEY.test(name)) continue;
      const note = join(this.#notes, name);
      await this.#carryOut(
        note,
        (await readFile(note, "utf8")).split("\n").filter((line) => NOTE_LINE.test(line)),
      );
    }
  }

  async #carryOut(note: string, lines: readonly string[]): Promise<void> {
    const left = lines.filter((line) => !this.#jobs.withSeq(Number.parseInt(line, 10)));
    const removeNext = async (): Promise<void> => {
      for (let line = left.pop(); line; line = left.pop())
        for (const path of this.#pathsOf(line).filter(existsSync)) await removeTree(path);
    };
    await Promise.all(Array.from({ length: REMOVALS_AT_ONCE }, removeNext));
    await rm(note, { force: true });
  }

  #pathsOf(line: string): string[] {
    const [key = "", ...values] = line.split(" ");
    const logPath = logPathOfKey(this.#stateDir, key);
    const folders = [VALUES_FOLDER, FINISHED_VALUES_FOLDER].map((folder) => join(this.#stateDir, folder));
    const valuePaths = folders.flatMap((folder) => values.map((name) => join(folder, name)));
    return [logPath, tailPathOf(logPath), workPathOf(this.#stateDir, key), ...valuePaths];
  }
}
