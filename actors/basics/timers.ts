// Timers do not run while a machine sleeps, and overflow after 24 days, so a long wait looks at the clock again.
const LONGEST_TIMER_MS = 60_000;

/** Calls back once the wall clock has reached an absolute time, and never before. It keeps no program alive. */
export class Alarm {
  #timer: NodeJS.Timeout;

  constructor(at: number, ring: () => void) {
    const arm = (): NodeJS.Timeout =>
      setTimeout(check, Math.max(1, Math.min(at - Date.now(), LONGEST_TIMER_MS))).unref();
    const check = (): void => {
      if (Date.now() >= at) ring();
      else this.#timer = arm();
    };
    this.#timer = arm();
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
