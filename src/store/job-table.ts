import { canBecome } from "../../machines/job-steps.js";
import { isFinal, type JobStatus } from "../../machines/statuses.js";
import { type AttemptRecord, type Change, type JobChange, type JobRecord, openAttemptOf } from "../jobs/records.js";
import { textLengthOfJob } from "../jobs/text-length.js";
import { Dependencies } from "./dependencies.js";

const NO_ATTEMPTS: readonly AttemptRecord[] = [];

/** The working set: what the journal's changes add up to. It has the unfinished jobs, and those that ended lately. */
export class JobTable {
  readonly counts: Record<JobStatus, number> = { PENDING: 0, RUNNING: 0, SUCCEEDED: 0, FAILED: 0, STOPPED: 0 };
  /** About how much text the finished jobs hold. */
  finishedLength = 0;
  readonly dependencies = new Dependencies();
  /** How many jobs have left, but still have their changes in the journal. */
  departures = 0;
  lastSeq = 0;
  /** Ties the journal to its history. */
  folderId = "";
  /** The last move to the history that the journal tells of. */
  moves = 0;
  isPaused = false;
  readonly #bySeq = new Map<number, JobRecord>();
  readonly #byId = new Map<string, JobRecord>();
  // Ascending, for paging. Jobs that have left are swept out once they are half of it.
  #seqs: number[] = [];
  // In the order in which they ended, and swept likewise.
  #finishedSeqs: number[] = [];

  get size(): number {
    return this.#bySeq.size;
  }

  get finishedCount(): number {
    return this.size - this.counts.PENDING - this.counts.RUNNING;
  }

  /** The jobs that are ready to move to the history, in the order in which they ended. */
  finished(): JobRecord[] {
    return this.#finishedSeqs.map((seq) => this.#bySeq.get(seq)).filter((job) => job !== undefined);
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

  /** Lets go of jobs that the history has. */
  forget(seqs: Iterable<number>): void {
    for (const seq of seqs) {
      const job = this.#bySeq.get(seq);
      if (job) this.#remove(job);
    }
    this.#sweep();
  }

  /** Returns the job that changed. Undefined if none did, as when the job machine does not allow the change. */
  apply(change: Change): JobRecord | undefined {
    switch (change[0]) {
      case "submit":
        return this.#add(submittedJob(change));
      case "record":
        return this.#add(change[2]);
      case "pause":
        this.isPaused = change[2];
        return undefined;
      case "moved":
        this.moves = change[2];
        this.forget(change[3]);
        return undefined;
      default:
        return this.#update(change);
    }
  }

  #update(change: Exclude<JobChange, ["submit" | "record", ...unknown[]]>): JobRecord | undefined {
    const job = this.#bySeq.get(change[1]);
    if (!job) return undefined;
    if (change[0] === "delete") {
      if (!isFinal(job.status)) return undefined;
      this.forget([job.seq]);
      return job;
    }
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
        if (!attempt || attempt.startedAt !== null || !this.#setStatus(job, "RUNNING")) return undefined;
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
        if (!this.#setStatus(job, status)) return undefined;
        if (attempt) attempt.ending = ending;
        if (!isFinal(status)) return job;
        job.ending = ending;
        this.dependencies.release(job.afterSeqs);
        this.#addFinished(job);
        return job;
      }
    }
  }

  #add(job: JobRecord): JobRecord {
    // Only a salvaged journal has a second job under one id: the delete between them was in the damaged part.
    const namesake = this.#byId.get(job.id);
    if (namesake) this.#remove(namesake);

    this.#bySeq.set(job.seq, job);
    this.#byId.set(job.id, job);
    this.#seqs.push(job.seq);
    this.counts[job.status]++;
    this.lastSeq = Math.max(this.lastSeq, job.seq);
    if (job.ending) this.#addFinished(job);
    else this.dependencies.hold(job.afterSeqs);
    return job;
  }

  #addFinished(job: JobRecord): void {
    this.#finishedSeqs.push(job.seq);
    this.finishedLength += textLengthOfJob(job);
  }

  #remove(job: JobRecord): void {
    this.#bySeq.delete(job.seq);
    this.#byId.delete(job.id);
    this.departures++;
    if (job.ending) this.finishedLength -= textLengthOfJob(job);
    else this.dependencies.release(job.afterSeqs);
    this.counts[job.status]--;
  }

  #sweep(): void {
    if (this.#seqs.length > 2 * this.#bySeq.size) this.#seqs = [...this.#bySeq.keys()];
    if (this.#finishedSeqs.length > 2 * this.finishedCount) this.#finishedSeqs = this.finished().map(({ seq }) => seq);
  }

  #setStatus(job: JobRecord, status: JobStatus): boolean {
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

function submittedJob([, seq, id, submittedAt, spec, afterSeqs]: Change & ["submit", ...unknown[]]): JobRecord {
  return {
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
}
