import { setImmediate as nextTurn } from "node:timers/promises";
import { FINAL_STATUSES } from "../../machines/statuses.js";
import type { PruneOptions } from "../jobs/housekeeping-options.js";
import type { JobRecord } from "../jobs/records.js";
import { textLengthOfJob } from "../jobs/text-length.js";
import { SerialQueue } from "../system/serial-queue.js";
import type { Deleter } from "./deleter.js";
import type { End } from "./history/history.js";
import type { StoredJobs } from "./stored-jobs.js";

// Few enough not to hold the event loop or fill the heap, and enough for retention to keep up with the fastest jobs.
const MOST_JOBS_PER_STEP = 4000;
const MOST_LENGTH_PER_STEP = 4_000_000;
const LEAST_JOBS_PER_STEP = 16;

export interface PruneResult {
  deleted: number;
  /** Jobs that are past a limit, and stay because an unfinished job depends on them. */
  spared: number;
  /** When the oldest job that is within the limits ended. */
  nextEndAt?: number;
}

/** Deletes the finished jobs that are past a limit, oldest first, in steps of a bounded size. */
export class Pruner {
  readonly #jobs: StoredJobs;
  readonly #deleter: Deleter;
  // Two at once would each delete the same excess.
  readonly #queue = new SerialQueue();

  constructor(jobs: StoredJobs, deleter: Deleter) {
    this.#jobs = jobs;
    this.#deleter = deleter;
  }

  /** With neither limit, every job of those statuses is past it. */
  prune(options: PruneOptions): Promise<PruneResult> {
    return this.#queue.run(() => this.#prune(options));
  }

  settle(): Promise<void> {
    return this.#queue.run(async () => {});
  }

  async #prune({ status, maxAgeMs, maxCount }: PruneOptions): Promise<PruneResult> {
    const jobs = this.#jobs;
    const statuses = FINAL_STATUSES.filter((each) => [status ?? each].flat().includes(each));
    const cutoff = Date.now() - (maxAgeMs ?? Number.POSITIVE_INFINITY);
    const { counts } = jobs;
    const kept = maxCount ?? (maxAgeMs === undefined ? 0 : Number.POSITIVE_INFINITY);
    let excess = statuses.reduce((sum, each) => sum + counts[each], 0) - kept;
    const result: PruneResult = { deleted: 0, spared: 0 };
    let after: End = [Number.MIN_SAFE_INTEGER, 0];

    for (let size = LEAST_JOBS_PER_STEP; result.nextEndAt === undefined; await nextTurn()) {
      size = Math.min(Math.max(4 * size, excess + 1), MOST_JOBS_PER_STEP);
      const ends = jobs.endsAfter(statuses, after, size);
      if (ends.length === 0) break;
      const due: JobRecord[] = [];
      let length = 0;
      for (const end of ends) {
        const [at, seq] = end;
        if (excess <= 0 && at > cutoff) result.nextEndAt = at;
        if (result.nextEndAt !== undefined || length > MOST_LENGTH_PER_STEP) break;
        after = end;
        excess--;
        if (jobs.table.dependencies.has(seq)) {
          result.spared++;
          continue;
        }
        const job = jobs.withSeq(seq);
        if (!job) continue;
        due.push(job);
        length += textLengthOfJob(job);
      }
      await this.#deleter.deleteMany(due);
      result.deleted += due.length;
    }
    return result;
  }
}
