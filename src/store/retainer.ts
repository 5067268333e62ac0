import { warn } from "../../actors/basics/errors.js";
import { Alarm } from "../../actors/basics/timers.js";
import type { Retention } from "../jobs/housekeeping-options.js";
import type { JobRecord } from "../jobs/records.js";
import type { Pruner } from "./pruner.js";

// Deletions share their syncs, and whoever waited for a job has a moment to read its log.
const SWEEP_DELAY_MS = 100;
/** Each sweep passes over the jobs that it must spare, so it comes less often when they are many. */
const DELAY_PER_SPARED_JOB_MS = 0.02;
const RETRY_DELAY_MS = 5000;

/** Deletes finished jobs as they pass a limit, at a cost for each that does not grow with the number kept. */
export class Retainer {
  readonly #retention: Retention;
  readonly #pruner: Pruner;
  #delayMs = SWEEP_DELAY_MS;
  #dueAt = Number.POSITIVE_INFINITY;
  #alarm: Alarm | undefined;
  #state: "idle" | "sweeping" | "closed" = "idle";

  /** `retention` must have a limit. */
  constructor(retention: Retention, pruner: Pruner) {
    this.#retention = retention;
    this.#pruner = pruner;
    this.#plan(Date.now());
  }

  finished({ afterSeqs, ending }: JobRecord): void {
    // It may put another job over the count, or have been the last to need its dependencies.
    const isDue = this.#retention.maxCount !== undefined || afterSeqs !== null;
    this.#planFor(isDue ? Number.NEGATIVE_INFINITY : this.#expiryOf(ending?.at));
  }

  /** Deletes what is due, so that a program which is never open for long keeps to the limits too. */
  async close(): Promise<void> {
    this.#state = "closed";
    this.#alarm?.cancel();
    // The next runtime tries again.
    await this.#pruner.prune(this.#retention).catch((error) => warn("delete old jobs", error));
  }

  #expiryOf(endedAt = Number.POSITIVE_INFINITY): number {
    return endedAt + (this.#retention.maxAgeMs ?? Number.POSITIVE_INFINITY);
  }

  #planFor(at: number): void {
    this.#plan(Math.max(at, Date.now() + this.#delayMs));
  }

  #plan(at: number): void {
    if (at >= this.#dueAt) return;
    this.#dueAt = at;
    if (this.#state !== "idle") return;
    this.#alarm?.cancel();
    this.#alarm = new Alarm(at, () => void this.#sweep());
  }

  async #sweep(): Promise<void> {
    this.#state = "sweeping";
    this.#dueAt = Number.POSITIVE_INFINITY;
    let nextAt: number;
    try {
      const { spared, nextEndAt } = await this.#pruner.prune(this.#retention);
      this.#delayMs = SWEEP_DELAY_MS + DELAY_PER_SPARED_JOB_MS * spared;
      nextAt = Math.min(this.#dueAt, this.#expiryOf(nextEndAt));
    } catch (error) {
      warn("delete old jobs", error);
      nextAt = Date.now() + RETRY_DELAY_MS;
    }
    if (this.#state !== "sweeping") return;
    this.#state = "idle";
    this.#dueAt = Number.POSITIVE_INFINITY;
    this.#planFor(nextAt);
  }
}
