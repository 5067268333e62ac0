import { readFileSync } from "node:fs";
import { appendFile, mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { unless } from "../../actors/basics/errors.js";
import type { Failure } from "../../machines/failures.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../system/durable-files.js";

/** What the next runtime must know about a task and cannot learn from the engine. */
export interface Receipt {
  /** Noted before the engine is first asked, so that whatever it makes can be cleaned up. */
  offeredAt?: number;
  isAccepted?: boolean;
  id?: string;
  /** Noted before the engine is asked, so that our own cancel is not taken for someone else's. */
  isCancelled?: boolean;
  /** Why we cancelled it, if not for a stop. */
  failure?: Failure;
  /** Why its first clean-up failed, for whoever wonders why the file is still there. */
  cleanUpError?: string;
}

/** One small file for each task that is not yet cleaned up. Lines are only added, so a crash can tear only the last. */
export class Receipts {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  async keys(): Promise<string[]> {
    await mkdir(this.#directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    return readdir(this.#directory);
  }

  /** Synchronous, since all attempts are attached at once, and there may be more of them than descriptors. */
  read(key: string): Receipt {
    const text = unless(["ENOENT"], () => readFileSync(join(this.#directory, key), "utf8")) ?? "";
    return Object.assign({}, ...text.split("\n").map(parseUnlessTorn));
  }

  note(key: string, facts: Receipt): Promise<void> {
    return appendFile(join(this.#directory, key), `\n${JSON.stringify(facts)}`, { mode: PRIVATE_FILE });
  }

  remove(key: string): Promise<void> {
    return rm(join(this.#directory, key), { force: true });
  }
}

function parseUnlessTorn(line: string): Receipt {
  try {
    return line ? JSON.parse(line) : {};
  } catch {
    return {};
  }
}
