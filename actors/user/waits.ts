const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** Deadlines this close together are looked at together, since each look goes through all calls. */
const SWEEP_MS = 10;

export interface Waited {
  /** Gives up on whatever is overdue, and returns the next deadline. */
  expire?(now: number): number;
}

/**
 * Everything that a runtime's callers wait for from its actors. One timer serves all of their deadlines, which are in
 * `performance.now()` time, and keeps the program alive while anybody waits. Actors' threads do not.
 */
export class Waits {
  readonly #waited = new Set<Waited>();
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Infinity;

  add(waited: Waited, deadline: number): void {
    if (!this.#timer || deadline < this.#timerAt) this.#sweepAt(deadline);
    else if (this.#waited.size === 0) this.#timer.ref();
    this.#waited.add(waited);
  }

  remove(waited: object | undefined): void {
    if (waited && this.#waited.delete(waited) && this.#waited.size === 0) this.#timer?.unref();
  }

  /** For a wait whose deadline is kept elsewhere. */
  hold(wait: object): void {
    this.add(wait, Infinity);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #sweepAt(at: number): void {
    clearTimeout(this.#timer);
    this.#timerAt = at;
    const delayMs = Math.min(Math.max(at - performance.now(), SWEEP_MS), LONGEST_TIMER_MS);
    this.#timer = setTimeout(() => this.#sweep(), delayMs);
  }

  #sweep(): void {
    const now = performance.now();
    let next = Infinity;
    for (const waited of this.#waited) next = Math.min(next, waited.expire?.(now) ?? Infinity);
    this.#timer = undefined;
    if (this.#waited.size > 0) this.#sweepAt(next);
  }
}
