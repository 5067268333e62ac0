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
