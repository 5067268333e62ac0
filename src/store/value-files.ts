import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { orIf } from "../../actors/basics/errors.js";
import type { LargeValue } from "../jobs/function-submission.js";
import { type JobRecord, openAttemptOf, valueFilesOf } from "../jobs/records.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, syncDirectory } from "../system/durable-files.js";
import { FINISHED_VALUES_FOLDER, VALUES_FOLDER } from "./history/job-files.js";
import type { WatchedFolder } from "./state-folder.js";

const WRITES_AT_ONCE = 8;

export const valuesDirectoryOf = (stateDir: string): string => join(stateDir, VALUES_FOLDER);

/** The files of large arguments and results. Each belongs to one job. An attempt's own are named after its token. */
export class ValueFiles {
  readonly directory: string;
  readonly #folder: WatchedFolder;
  readonly #staged = new Set<LargeValue>();

  constructor(folder: WatchedFolder) {
    this.#folder = folder;
    this.directory = valuesDirectoryOf(folder.path);
  }

  stage(value: LargeValue): void {
    this.#staged.add(value);
  }

  /** For values whose submit was refused, whether or not they were saved first. */
  discard(values: readonly LargeValue[]): Promise<void> {
    for (const value of values) this.#staged.delete(value);
    return this.remove(values.map(({ file }) => file));
  }

  /** Makes what has been staged durable. The store waits for this before it writes the submits that name the files. */
  saveStaged(): Promise<void> | undefined {
    return this.#staged.size > 0 ? this.#save([...this.#staged]) : undefined;
  }

  async #save(left: LargeValue[]): Promise<void> {
    this.#staged.clear();
    this.#folder.check();
    const flush = !this.#folder.isTemporary;
    const saveSome = async (): Promise<void> => {
      for (let value = left.pop(); value; value = left.pop()) {
        await writeFile(join(this.directory, value.file), value.bytes, { mode: PRIVATE_FILE, flush });
      }
    };
    const results = await Promise.allSettled(Array.from({ length: WRITES_AT_ONCE }, saveSome));
    for (const result of results) if (result.status === "rejected") throw result.reason;
    if (flush) await syncDirectory(this.directory);
  }

  /** It is looked for in the order in which a move takes it from place to place. */
  async read(file: string, fromHistory: () => Buffer | undefined): Promise<Buffer | undefined> {
    const readIn = (folder: string) => readFile(join(this.#folder.path, folder, file)).catch(orIf(undefined, "ENOENT"));
    return (await readIn(VALUES_FOLDER)) ?? (await readIn(FINISHED_VALUES_FOLDER)) ?? fromHistory();
  }

  async remove(files: readonly string[]): Promise<void> {
    await Promise.all(files.map((file) => rm(join(this.directory, file), { force: true })));
  }

  /** Makes the folder, and removes what a crash left in it that no job has. */
  async open(jobs: Iterable<JobRecord>): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    const present = await readdir(this.directory);
    if (present.length === 0) return;
    const needed = new Set([...jobs].flatMap((job) => [...valueFilesOf(job), openAttemptOf(job)?.token]));
    // The folder may have been the user's before it was ours.
    const isOurs = (name: string): boolean => /^[0-9a-z]{20,}\.(args|result|outcome|progress)$/.test(name);
    await this.remove(present.filter((name) => isOurs(name) && !needed.has(name) && !needed.has(name.split(".")[0])));
  }
}
