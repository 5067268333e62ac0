import { setTimeout as delay } from "node:timers/promises";
import { orIf } from "../../actors/basics/errors.js";
import { backoffMs } from "../../machines/backoff.js";

/** `backoffMs`, less up to a quarter, so that many hosts do not return to a server at once. */
export function spreadBackoffMs(firstMs: number, failures: number, longestMs = 30_000): number {
  return Math.max(firstMs, backoffMs(firstMs, failures, longestMs) * (0.75 + Math.random() / 4));
}

/** A pause that the signal cuts short. With `ref: false` it keeps no program alive. */
export function rest(ms: number, options: { signal?: AbortSignal; ref?: boolean }): Promise<void> {
  return delay(ms, undefined, options).catch(orIf(undefined, "ABORT_ERR"));
}
