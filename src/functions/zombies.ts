import { HAS_PROC } from "../process/process-table.js";
import type { PoolThread } from "./pool.js";

/** Collects dead children whose thread can no longer do it. Without koffi, they are listed until the runner ends. */
export function reapOrphans(thread: PoolThread, pids: readonly number[]): void {
  if (!HAS_PROC) return;
  void thread.gone
    .then(() => import("../launcher/libc.js"))
    .then(({ reap }) => {
      for (const pid of pids) reap(pid);
    })
    .catch(() => {});
}
