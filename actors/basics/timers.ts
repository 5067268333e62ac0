// Timers do not run while a machine sleeps, and overflow after 24 days, so a long wait looks at the clock again.
const LONGEST_TIMER_MS = 60_000;

/**
 * Calls back once the wall clock has reached a time. A suspension counts, and setting the clock back delays nothing.
 * It keeps no program alive.
 */
export class Alarm {
  readonly #at: number;
  /** The same moment by `performance.now()`, as the clocks stood when it was set. */
  readonly #steadyAt: number;
  #timer: NodeJS.Timeout;

  constructor(at: number, ring: () => void) {
    this.#at = at;
    // A little late, so that a clock which is left alone always gets there first.
    this.#steadyAt = performance.now() + (at - Date.now()) * 1.001 + 2;
    const arm = (): NodeJS.Timeout => setTimeout(check, Math.max(1, Math.min(this.leftMs, LONGEST_TIMER_MS))).unref();
    const check = (): void => {
      if (this.leftMs <= 0) ring();
      else this.#timer = arm();
    };
    this.#timer = arm();
  }

  get leftMs(): number {
    return Math.min(this.#at - Date.now(), this.#steadyAt - performance.now());
  }

  cancel(): void {
    clearTimeout(this.#timer);
  }
}

const STEPS_PER_COUNTDOWN = 10;

/** Calls back after this much time in which the program ran. However long a suspension, it uses up a tenth at most. */
export class Countdown {
  readonly #timer: NodeJS.Timeout;

  constructor(ms: number, ring: () => void) {
    const stepMs = Math.min(ms / STEPS_PER_COUNTDOWN, LONGEST_TIMER_MS);
    let leftMs = ms;
    const step = (): void => {
      leftMs -= stepMs;
      if (leftMs > 0) return;
      this.cancel();
      ring();
    };
    this.#timer = setInterval(step, Math.ceil(stepMs)).unref();
  }

  cancel(): void {
    clearInterval(this.#timer);
  }
}
