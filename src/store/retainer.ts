import { warn } from "../../actors/basics/errors.js";
import { Alarm } from "../../actors/basics/timers.js";
import type { Retention } from "../jobs/housekeeping-options.js";
import type { JobRecord } from "../jobs/records.js";
import type { JobTable } from "./job-table.js";
import { endOf, finishedJobs } from "./prune.js";

// Deletions share their syncs, and whoever waited for a job has a moment to read its log.
const SWEEP_DELAY_MS = 100;
const RETRY_DELAY_MS = 5000;

/** Deletes finished jobs as they pass a limit, at a cost for each that does not grow with the number kept. */
export class Retainer {
  readonly #limits: Required<Retention>;
  readonly #table: JobTable;
  readonly #delete: (jobs: JobRecord[]) => Promise<void>;
  /** Sequence numbers in the order in which the jobs ended. Some may have been deleted by hand since. */
  #ended: number[];
  #next = 0;
  #alarm: { at: number; timer: Alarm } | undefined;
  #state: "idle" | "sweeping" | "closed" = "idle";

  constructor(retention: Retention, table: JobTable, remove: (jobs: JobRecord[]) => Promise<void>) {
    const { maxAgeMs = Number.POSITIVE_INFINITY, maxCount = Number.POSITIVE_INFINITY } = retention;
    this.#limits = { maxAgeMs, maxCount };
    this.#table = table;
    this.#delete = remove;
    this.#ended = finishedJobs(table).map((job) => job.seq);
    this.#plan(0);
  }

  finished(job: JobRecord): void {
    this.#ended.push(job.seq);
    this.#plan(SWEEP_DELAY_MS);
  }

  /** Deletes what is due, so that a program which is never open for long keeps to the limits too. */
  async close(): Promise<void> {
    this.#state = "closed";
    this.#alarm?.timer.cancel();
    // The next runtime tries again.
    await this.#delete(this.#due()).catch((error) => warn("delete old jobs", error));
  }

  get #excess(): number {
    const { SUCCEEDED, FAILED, STOPPED } = this.#table.counts;
    return SUCCEEDED + FAILED + STOPPED - this.#limits.maxCount;
  }

  #plan(leastDelayMs: number): void {
    if (this.#state !== "idle") return;
    const oldest = this.#oldest();
    if (!oldest) return;
    const soonest = Date.now() + leastDelayMs;
    const at = this.#excess > 0 ? soonest : Math.max(soonest, endOf(oldest) + this.#limits.maxAgeMs);
    if (at >= (this.#alarm?.at ?? Number.POSITIVE_INFINITY)) return;
    this.#alarm?.timer.cancel();
    this.#alarm = { at, timer: new Alarm(at, () => void this.#sweep()) };
  }

  async #sweep(): Promise<void> {
    this.#alarm = undefined;
    this.#state = "sweeping";
    const delayMs = await this.#delete(this.#due()).then(
      () => SWEEP_DELAY_MS,
      (error) => {
        warn("delete old jobs", error);
        return RETRY_DELAY_MS;
      },
    );
    if (this.#state === "sweeping") this.#state = "idle";
    this.#plan(delayMs);
  }

  #due(): JobRecord[] {
    const cutoff = Date.now() - this.#limits.maxAgeMs;
    const excess = this.#excess;
    const due: JobRecord[] = [];
    for (let index = this.#next; index < this.#ended.length; index++) {
      const job = this.#table.withSeq(this.#ended[index] as number);
      if (job && due.length >= excess && endOf(job) > cutoff) break;
      if (job) due.push(job);
    }
    return due;
  }

  #oldest(): JobRecord | undefined {
    const isKept = (seq: number): boolean => this.#table.withSeq(seq) !== undefined;
    while (this.#next < this.#ended.length && !isKept(this.#ended[this.#next] as number)) this.#next++;
    if (this.#ended.length > 2 * this.#table.size) {
      this.#ended = this.#ended.slice(this.#next).filter(isKept);
      this.#next = 0;
    }
    return this.#table.withSeq(this.#ended[this.#next] ?? 0);
  }
}
