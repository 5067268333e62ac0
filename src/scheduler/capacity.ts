import { availableParallelism, totalmem } from "node:os";
import type { Resources } from "../../machines/job-spec.js";

/** What this machine offers, unless the runtime is told otherwise. */
export function detectCapacity(): Resources {
  return {
    cpus: availableParallelism(),
    memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
  };
}
