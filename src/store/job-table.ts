import { canBecome } from "../../machines/job-steps.js";
import { isFinal, type JobStatus } from "../../machines/statuses.js";
import { type AttemptRecord, type Change, type JobRecord, openAttemptOf } from "../jobs/records.js";

const NO_ATTEMPTS: readonly AttemptRecord[] = [];

/** The jobs in memory: what the journal's changes add up to. */
export class JobTable {
  readonly counts: Record<JobStatus, number> = { PENDING: 0, RUNNING: 0, SUCCEEDED: 0, FAILED: 0, STOPPED: 0 };
  /** Jobs that were deleted, but whose changes are still in the journal. */
  deletedSeqs = new Set<number>();
  lastSeq = 0;
  readonly #bySeq = new Map<number, JobRecord>();
  readonly #byId = new Map<string, JobRecord>();
  // Ascending, for paging. Deleted jobs are swept out once they are half of it.
  #seqs: number[] = [];

  get size(): number {
    return this.#bySeq.size;
  }

  withId(id: string): JobRecord | undefined {
    return this.#byId.get(id);
  }

  withSeq(seq: number): JobRecord | undefined {
    return this.#bySeq.get(seq);
  }

  oldestFirst(): IterableIterator<JobRecord> {
    return this.#bySeq.values();
  }

  /** Up to `limit` matching jobs that were submitted before `beforeSeq`, newest first. */
  newestFirst(beforeSeq: number, limit: number, matches: (job: JobRecord) => boolean): JobRecord[] {
    const found: JobRecord[] = [];
    for (let index = this.#countBelow(beforeSeq) - 1; index >= 0 && found.length < limit; index--) {
      const job = this.#bySeq.get(this.#seqs[index] as number);
      if (job && matches(job)) found.push(job);
    }
    return found;
  }

  /** Returns the job that changed, or undefined if the job machine does not allow the change. */
  apply(change: Change): JobRecord | undefined {
    if (change[0] === "submit") return this.#add(change);
    const job = this.#bySeq.get(change[1]);
    if (!job) return undefined;
    if (change[0] === "delete") return isFinal(job.status) ? this.#remove(job) : undefined;
    if (isFinal(job.status)) return undefined;

    const attempt = openAttemptOf(job);
    switch (change[0]) {
      case "admit": {
        if (attempt) return undefined;
        const [, , admittedAt, token, executor = null, gpus = null, ahead] = change;
        job.attempts = job.attempts.concat({
          token,
          admittedAt,
          executor,
          gpus,
          ahead: ahead === 1,
          detours: null,
          startedAt: null,
          ending: null,
        });
        return job;
      }
      case "start":
        if (!attempt || attempt.startedAt !== null || !this.#move(job, "RUNNING")) return undefined;
        attempt.startedAt = change[2];
        return job;
      case "detour":
        // A stand-in or a later runtime replays the attempt's events.
        if (!attempt || attempt.detours?.some(({ event }) => event === change[2].event)) return undefined;
        attempt.detours = [...(attempt.detours ?? []), change[2]];
        return job;
      case "withdraw":
        if (attempt?.startedAt !== null) return undefined;
        job.attempts = job.attempts.slice(0, -1);
        return job;
      case "stop":
        job.stopRequestedAt ??= change[2];
        return job;
      case "end": {
        const [, , status, ending] = change;
        if (!this.#move(job, status)) return undefined;
        if (attempt) attempt.ending = ending;
        if (isFinal(status)) job.ending = ending;
        return job;
      }
    }
  }

  #add([, seq, id, submittedAt, spec, afterSeqs]: Change & ["submit", ...unknown[]]): JobRecord {
    // Only a salvaged journal has a second job under one id: the delete between them was in the damaged part.
    const namesake = this.#byId.get(id);
    if (namesake) this.#remove(namesake);

    const job: JobRecord = {
      seq,
      id,
      submittedAt,
      spec,
      afterSeqs: afterSeqs ?? null,
      status: "PENDING",
      attempts: NO_ATTEMPTS,
      stopRequestedAt: null,
      ending: null,
    };
    this.#bySeq.set(seq, job);
    this.#byId.set(id, job);
    this.#seqs.push(seq);
    this.counts.PENDING++;
    this.lastSeq = Math.max(this.lastSeq, seq);
    return job;
  }

  #remove(job: JobRecord): JobRecord {
    this.#bySeq.delete(job.seq);
    this.#byId.delete(job.id);
    this.deletedSeqs.add(job.seq);
    this.counts[job.status]--;
    if (this.#seqs.length > 2 * this.#bySeq.size) this.#seqs = [...this.#bySeq.keys()];
    return job;
  }

  #move(job: JobRecord, status: JobStatus): boolean {
    if (!canBecome(job.status, status)) return false;
    this.counts[job.status]--;
    this.counts[status]++;
    job.status = status;
    return true;
  }

  #countBelow(seq: number): number {
    let low = 0;
    let high = this.#seqs.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#seqs[middle] as number) < seq) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
