/** A delay that doubles with each failure in a row, counted from 0, up to `longestMs`. It is never below `firstMs`. */
export function backoffMs(firstMs: number, failures: number, longestMs: number): number {
  return Math.max(firstMs, Math.min(firstMs * 2 ** Math.min(failures, 64), longestMs));
}
