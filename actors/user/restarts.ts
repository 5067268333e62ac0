import { backoffMs } from "../../machines/backoff.js";
import type { ActorSettings } from "./options.js";

/** Also how long an instance must last for its crash to count as the first of a new series. */
const LONGEST_BACK_OFF_MS = 30_000;

type Policy = Pick<ActorSettings, "maxRestarts" | "restartPeriodMs" | "restartDelayMs">;

/** One actor's restarts: how many it has left, and how long the next must wait. */
export class Restarts {
  count = 0;
  readonly #policy: Policy;
  /** When the last `maxRestarts` of them took place. */
  readonly #times: number[] = [];
  #inARow = 0;
  #resumedAt = 0;

  constructor(policy: Policy) {
    this.#policy = policy;
  }

  left(now: number): number {
    const { maxRestarts, restartPeriodMs } = this.#policy;
    return maxRestarts - this.#times.filter((at) => now - at < restartPeriodMs).length;
  }

  /** Counts a restart, and returns its back-off in milliseconds. */
  take(now: number): number {
    const { maxRestarts, restartDelayMs } = this.#policy;
    this.count++;
    if (maxRestarts !== Infinity && this.#times.push(now) > maxRestarts) this.#times.shift();
    if (now - this.#resumedAt >= LONGEST_BACK_OFF_MS) this.#inARow = 0;
    const delayMs = backoffMs(restartDelayMs, this.#inARow++, LONGEST_BACK_OFF_MS);
    this.#resumedAt = now + delayMs;
    return delayMs;
  }
}
