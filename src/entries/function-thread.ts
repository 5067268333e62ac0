import type { Shift } from "../local/functions/pool-protocol.js";
import { PoolWorker } from "../local/functions/pool-worker.js";

/** Never returns: the runner ends a thread by aborting its task. */
export default function workShift(shift: Shift): Promise<never> {
  return new Promise(() => new PoolWorker(shift));
}
