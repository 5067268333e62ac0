import { rest, spreadBackoffMs } from "../system/retry.js";

export interface Polled {
  isBusy(): boolean;
  /** Resolves to whether the engine answered. */
  poll(): Promise<boolean>;
}

/** Times an engine's polls. They never overlap, since a stale "no such job" could have a job submitted twice. */
export class PollLoop {
  readonly #polled: Polled;
  readonly #intervalMs: number;
  readonly #signal: AbortSignal;
  #latest: Promise<void> = Promise.resolve();
  #isLooping = false;
  #failuresInARow = 0;
  #tookMs = 0;

  constructor(intervalMs: number, signal: AbortSignal, polled: Polled) {
    this.#polled = polled;
    this.#intervalMs = intervalMs;
    this.#signal = signal;
  }

  /** Polls once, as soon as any poll under way has ended. */
  pollNow(): Promise<void> {
    this.#latest = this.#latest.then(async () => {
      if (this.#signal.aborted) return;
      const began = performance.now();
      this.#failuresInARow = (await this.#polled.poll()) ? 0 : this.#failuresInARow + 1;
      this.#tookMs = performance.now() - began;
    });
    return this.#latest;
  }

  async runWhileBusy(): Promise<void> {
    if (this.#isLooping) return;
    this.#isLooping = true;
    while (this.#polled.isBusy() && !this.#signal.aborted) {
      const periodMs = spreadBackoffMs(this.#intervalMs, this.#failuresInARow);
      // Polls begin a period apart, but a slow one earns the engine a rest.
      await rest(Math.max(periodMs - this.#tookMs, periodMs / 2), { signal: this.#signal, ref: false });
      await this.pollNow();
    }
    this.#isLooping = false;
  }
}
