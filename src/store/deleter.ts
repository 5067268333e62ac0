import { TroupeError } from "../../actors/basics/errors.js";
import { isFinal } from "../../machines/statuses.js";
import type { JobRecord } from "../jobs/records.js";
import { JobFileRemover } from "./job-file-remover.js";
import type { Mover } from "./mover.js";
import type { Store } from "./store.js";
import type { StoredJobs } from "./stored-jobs.js";

interface Deletion {
  jobs: JobRecord[];
  deleted: Promise<void>;
}

/** Deletes finished jobs: first their records, and then their files. */
export class Deleter {
  readonly files: JobFileRemover;
  readonly #store: Store;
  readonly #mover: Mover;
  readonly #leaving = new Map<number, Promise<void>>();
  #gathering: Deletion | undefined;

  constructor(store: Store, jobs: StoredJobs, mover: Mover) {
    this.files = new JobFileRemover(jobs);
    this.#store = store;
    this.#mover = mover;
  }

  isDeleting(seq: number): boolean {
    return this.#leaving.has(seq);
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

  /** The jobs must be finished, and few enough for one write. */
  async deleteMany(jobs: readonly JobRecord[]): Promise<void> {
    const fresh = jobs.filter(({ seq }) => !this.#leaving.has(seq));
    if (fresh.length > 0) {
      this.#gathering ??= this.#gather();
      for (const job of fresh) {
        this.#gathering.jobs.push(job);
        this.#leaving.set(job.seq, this.#gathering.deleted);
      }
    }
    await Promise.all(new Set(jobs.map(({ seq }) => this.#leaving.get(seq))));
  }

  async settle(): Promise<void> {
    await Promise.allSettled(new Set(this.#leaving.values()));
  }

  /** Deletions that are asked for while one is under way share the next one's syncs. */
  #gather(): Deletion {
    const jobs: JobRecord[] = [];
    const deleted = this.#mover.betweenMoves(async () => {
      this.#gathering = undefined;
      try {
        await this.#untilDependentsKnow(jobs);
        await this.files.removeAfter(jobs, () => this.#removeRecords(jobs));
      } finally {
        for (const { seq } of jobs) this.#leaving.delete(seq);
      }
    });
    return { jobs, deleted };
  }

  /** A dependency that has gone counts as succeeded, so the failure of whatever depends on a failed one comes first. */
  async #untilDependentsKnow(jobs: readonly JobRecord[]): Promise<void> {
    const { dependencies } = this.#store.table;
    // One write stores the dependents that are arriving, and the next their failure.
    for (let writes = 2; writes > 0; writes--)
      if (jobs.some(({ seq, status }) => status !== "SUCCEEDED" && dependencies.has(seq)))
        await this.#store.request([]);
  }

  async #removeRecords(jobs: readonly JobRecord[]): Promise<void> {
    const store = this.#store;
    const moved = jobs.filter(({ seq }) => !store.table.withSeq(seq));
    const working = jobs.filter(({ seq }) => store.table.withSeq(seq));
    if (moved.length > 0) await this.#mover.remove(moved, (removed) => store.announceDeleted(removed));
    if (working.length > 0) await store.request(working.map(({ seq }) => ["delete", seq]));
  }
}
