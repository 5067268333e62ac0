import { setTimeout as delay } from "node:timers/promises";
import { readProc } from "../../system/processes/process-table.js";

// A thread's port closes a moment before the thread exits.
const EXIT_DELAY_MS = 100;

/**
 * Collects the dead children of threads that have ended. Linux hands them to the runner's main thread, which starts
 * none of its own. Without koffi they stay listed as defunct until the runner ends.
 */
export async function reapOrphans(): Promise<void> {
  await delay(EXIT_DELAY_MS);
  const orphans = readProc(process.pid, `task/${process.pid}/children`).match(/\d+/g);
  const libc = orphans && (await import("../commands/libc.js").catch(() => undefined));
  for (const pid of orphans ?? []) libc?.reap(Number(pid));
}
