import { deferred } from "../../actors/basics/deferred.js";
import { closedError } from "../../actors/basics/errors.js";
import { isFinal } from "../../machines/statuses.js";
import type { JobRecord } from "../jobs/records.js";
import { ActiveJob } from "./active-job.js";

/** The unfinished jobs, and whoever waits for them. */
export class ActiveJobs {
  isClosed = false;
  readonly #jobs = new Map<number, ActiveJob>();
  // Threads and sockets are unreferenced. This alone holds the program open, while there are unfinished jobs.
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();

  get(seq: number): ActiveJob | undefined {
    return this.#jobs.get(seq);
  }

  all(): ActiveJob[] {
    return [...this.#jobs.values()];
  }

  add(record: JobRecord): ActiveJob {
    const job = new ActiveJob(record);
    if (this.#jobs.set(record.seq, job).size === 1) this.#keepAlive.ref();
    return job;
  }

  finish(job: ActiveJob): void {
    this.#jobs.delete(job.record.seq);
    if (this.#jobs.size === 0) this.#keepAlive.unref();
    job.end?.resolve(job.record);
  }

  /** Resolves when the job has finished, and rejects if the runtime closes first. */
  endOf(record: JobRecord): Promise<JobRecord> {
    if (isFinal(record.status)) return Promise.resolve(record);
    const job = this.#jobs.get(record.seq);
    if (!job) return Promise.reject(closedError());
    job.end ??= deferred();
    return job.end.promise;
  }

  /** Calls back when the job or an attempt of it ends, or the runtime closes. Returns the function that cancels this. */
  watch(record: JobRecord, watcher: (fault?: Error) => void): () => void {
    const job = this.#jobs.get(record.seq);
    if (job) job.watchers = (job.watchers ?? new Set()).add(watcher);
    return () => job?.watchers?.delete(watcher);
  }

  /** No end can be stored, and unlike a full disk that may never pass, so whoever waits for one is told why. */
  failWaits(fault: Error): void {
    for (const job of this.#jobs.values()) {
      job.end?.reject(fault);
      job.end = undefined;
      for (const watcher of job.watchers ?? []) watcher(fault);
    }
  }

  /** Whoever still waits for a job is told that the runtime is closed. */
  close(): void {
    const [jobs, error] = [this.all(), closedError()];
    this.isClosed = true;
    clearInterval(this.#keepAlive);
    this.#jobs.clear();
    for (const job of jobs) {
      job.end?.reject(error);
      for (const watcher of job.watchers ?? []) watcher();
    }
  }
}
