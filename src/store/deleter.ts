import { TroupeError } from "../../actors/basics/errors.js";
import { isFinal } from "../../machines/statuses.js";
import type { JobRecord } from "../jobs/records.js";
import { JobFileRemover } from "./job-file-remover.js";
import type { Store } from "./store.js";
import type { ValueFiles } from "./value-files.js";

// Few enough not to hold the event loop, and enough for retention to keep up with the fastest jobs.
const DELETIONS_PER_WRITE = 4000;

/** Deletes finished jobs: first their records, and then their files. */
export class Deleter {
  readonly files: JobFileRemover;
  readonly #store: Store;
  readonly #values: ValueFiles;
  readonly #leaving = new Map<JobRecord, Promise<void>>();

  constructor(store: Store, stateDir: string, values: ValueFiles) {
    this.files = new JobFileRemover(stateDir, store.table);
    this.#store = store;
    this.#values = values;
  }

  isDeleting(job: JobRecord): boolean {
    return this.#leaving.has(job);
  }

  delete(job: JobRecord): Promise<void> {
    if (!isFinal(job.status)) {
      throw new TroupeError(
        "JOB_NOT_FINISHED",
        `Job ${JSON.stringify(job.id)} is ${job.status}. Stop it before deleting it.`,
      );
    }
    return this.deleteMany([job]);
  }

  /** The jobs must be finished. */
  async deleteMany(jobs: readonly JobRecord[]): Promise<void> {
    const fresh = jobs.filter((job) => !this.#leaving.has(job));
    const deletion = this.#remove(fresh).finally(() => {
      for (const job of fresh) this.#leaving.delete(job);
    });
    for (const job of fresh) this.#leaving.set(job, deletion);
    await Promise.all(new Set(jobs.map((job) => this.#leaving.get(job))));
  }

  async settle(): Promise<void> {
    await Promise.allSettled(new Set(this.#leaving.values()));
  }

  async #remove(jobs: readonly JobRecord[]): Promise<void> {
    // A dependency that has gone counts as succeeded, so whatever is arriving must first get to see that it did not.
    if (this.#store.isWriting && jobs.some((job) => job.status !== "SUCCEEDED")) await this.#store.request([]);
    for (let done = 0; done < jobs.length; done += DELETIONS_PER_WRITE) {
      const part = jobs.slice(done, done + DELETIONS_PER_WRITE);
      await this.files.removeAfter(part, () => this.#store.request(part.map((job) => ["delete", job.seq])));
      await Promise.all(part.flatMap((job) => this.#values.removeOf(job) ?? []));
    }
  }
}
