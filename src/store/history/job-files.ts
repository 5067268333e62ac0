import { mkdirSync, opendirSync, readFileSync, renameSync, statSync, unlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { NO_SUCH_PATH, unless } from "../../../actors/basics/errors.js";
import { PRIVATE_DIRECTORY, syncDirectoryNow } from "../../system/durable-files.js";
import { fileKeyOf, LOGS_FOLDER, logPathOfKey } from "../logs/log-path.js";
import type { JobRow } from "./rows.js";
import { LOG_NAME, LOG_PATH_NAME } from "./schema.js";

export const VALUES_FOLDER = "values";
/** The large values of jobs in the history lie apart, so that opening need not list them. */
export const FINISHED_VALUES_FOLDER = "values/finished";

const LARGEST_MOVED_FILE_BYTES = 64 * 1024;

/** A file to be removed, or renamed, once its job is in the history. Paths count from the state folder. */
export type LooseFile = [path: string, newPath: string | null];

/** Gathers the logs and values of the jobs of one move. */
export class JobFiles {
  readonly small: [seq: number, name: string, bytes: Buffer][] = [];
  readonly loose: LooseFile[] = [];
  bytes = 0;
  readonly #stateDir: string;
  readonly #seqsWithLogs: Set<number> | undefined;

  constructor(stateDir: string, jobCount: number) {
    this.#stateDir = stateDir;
    this.#seqsWithLogs = seqsWithLogs(stateDir, jobCount);
  }

  add({ 0: seq, 3: submittedAt, 8: valueFiles }: JobRow): void {
    if (this.#seqsWithLogs?.has(seq) ?? true) {
      const path = logPathOfKey(".", fileKeyOf({ seq, submittedAt }));
      if (this.#take(seq, LOG_NAME, path) === "left") this.small.push([seq, LOG_PATH_NAME, Buffer.from(path)]);
    }
    for (const name of valueFiles ?? []) {
      const path = `${VALUES_FOLDER}/${name}`;
      if (this.#take(seq, name, path) !== "taken") this.loose.push([path, `${FINISHED_VALUES_FOLDER}/${name}`]);
    }
  }

  /** A file that is large or unreadable is left as it is. */
  #take(seq: number, name: string, path: string): "taken" | "left" | "missing" {
    const fullPath = `${this.#stateDir}/${path}`;
    const stats = unless(NO_SUCH_PATH, () => statSync(fullPath, { throwIfNoEntry: false }));
    if (!stats?.isFile()) return "missing";
    const bytes = stats.size <= LARGEST_MOVED_FILE_BYTES && unless(NO_SUCH_PATH, () => readFileSync(fullPath));
    if (!bytes) return "left";
    if (bytes.length > 0) this.small.push([seq, name, bytes]);
    this.loose.push([path, null]);
    this.bytes += bytes.length;
    return "taken";
  }
}

/** Most functions print nothing, and one listing is cheaper than a look for each. Undefined if there are too many logs. */
function seqsWithLogs(stateDir: string, most: number): Set<number> | undefined {
  const folder = opendirSync(join(stateDir, LOGS_FOLDER));
  try {
    const seqs = new Set<number>();
    for (let left = most; left > 0; left--) {
      const entry = folder.readSync();
      if (!entry) return seqs;
      seqs.add(Number.parseInt(entry.name, 10));
    }
    return undefined;
  } finally {
    folder.closeSync();
  }
}

/** It can be done again after a crash. */
export function tidyFiles(stateDir: string, files: readonly LooseFile[]): void {
  const renamedInto = new Set(files.flatMap(([, newPath]) => (newPath ? dirname(join(stateDir, newPath)) : [])));
  for (const folder of renamedInto) mkdirSync(folder, { recursive: true, mode: PRIVATE_DIRECTORY });
  for (const [path, newPath] of files) {
    const from = join(stateDir, path);
    unless(["ENOENT"], () => (newPath ? renameSync(from, join(stateDir, newPath)) : unlinkSync(from)));
  }
  // A value that a power cut put back under its old name would pass for a stray, and be removed.
  for (const folder of renamedInto) for (const changed of [folder, dirname(folder)]) syncDirectoryNow(changed);
}
