import { setTimeout as delay } from "node:timers/promises";

const LONGEST_DELAY_MS = 30_000;

/** A delay that doubles with each failure in a row. The jitter keeps many hosts from returning to an engine at once. */
export function backoffMs(baseMs: number, failures: number): number {
  const delayMs = Math.min(baseMs * 2 ** Math.min(failures, 32), LONGEST_DELAY_MS);
  return Math.max(baseMs, delayMs * (0.75 + Math.random() / 4));
}

/** A pause that keeps no program alive, and that the signal cuts short. */
export function rest(ms: number, signal: AbortSignal): Promise<void> {
  return delay(ms, undefined, { signal, ref: false }).catch(() => {});
}
