import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, TroupeError } from "../../actors/basics/errors.js";
import { decodeValue } from "../../actors/user-code/values.js";
import type { StoredValue } from "../../machines/job-spec.js";
import type { LargeValue } from "../jobs/function-submission.js";
import { type JobRecord, openAttemptOf } from "../jobs/records.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, syncDirectory } from "../system/durable-files.js";
import type { StateFolder } from "./state-folder.js";

const WRITES_AT_ONCE = 8;

export const valuesDirectoryOf = (stateDir: string): string => join(stateDir, "values");

export const fileOf = (value: StoredValue | undefined): string | undefined =>
  typeof value === "object" && "file" in value ? value.file : undefined;

const filesOf = ({ spec, ending }: JobRecord): string[] =>
  spec.module === undefined ? [] : [spec.args, ending?.result].flatMap((value) => fileOf(value) ?? []);

/** The files of large arguments and results. Each belongs to one job. An attempt's own are named after its token. */
export class ValueFiles {
  readonly directory: string;
  readonly #folder: StateFolder;
  readonly #staged = new Set<LargeValue>();

  constructor(folder: StateFolder) {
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

  async read(file: string): Promise<Buffer> {
    try {
      return await readFile(join(this.directory, file));
    } catch (cause) {
      if (codeOf(cause) !== "ENOENT") throw cause;
      const message = "The job's large values are gone: it was deleted, or its runtime had no stateDir and is closed.";
      throw new TroupeError("JOB_NOT_FOUND", message, { cause });
    }
  }

  async load(value: StoredValue): Promise<unknown> {
    return decodeValue(typeof value === "object" && "file" in value ? await this.read(value.file) : value);
  }

  async remove(files: readonly string[]): Promise<void> {
    await Promise.all(files.map((file) => rm(join(this.directory, file), { force: true })));
  }

  removeOf(job: JobRecord): Promise<void> | undefined {
    const files = filesOf(job);
    return files.length > 0 ? this.remove(files) : undefined;
  }

  /** Makes the folder, and removes what a crash left in it that no job has. */
  async open(jobs: Iterable<JobRecord>): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    const present = await readdir(this.directory);
    if (present.length === 0) return;
    const needed = new Set([...jobs].flatMap((job) => [...filesOf(job), openAttemptOf(job)?.token]));
    // The folder may have been the user's before it was ours.
    const isOurs = (name: string): boolean => /^[0-9a-z]{20,}\.(args|result|outcome|progress)$/.test(name);
    await this.remove(present.filter((name) => isOurs(name) && !needed.has(name) && !needed.has(name.split(".")[0])));
  }
}
