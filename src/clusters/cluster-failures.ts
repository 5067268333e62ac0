import type { Failure } from "../../machines/failures.js";

/** The failures that only an engine reports. */
export const clusterFailures = {
  missing: (engine: string): Failure => ({
    errorType: "JOB_LOST",
    exitReason: "MISSING",
    message: `Job is missing: ${engine} took it and no longer knows of it, and it left no result.`,
  }),
  outOfMemory: (why: string): Failure => ({
    errorType: "JOB_MEMORY_LIMIT",
    exitReason: "MEMLIMIT",
    message: `Job ran out of memory: ${why}`,
  }),
  outOfTime: (engine: string): Failure => ({
    errorType: "JOB_TIMEOUT",
    exitReason: "MAXJOBDURATION",
    message: `Job ran past its time limit on ${engine}.`,
  }),
  engineError: (engine: string, why: string): Failure => ({
    errorType: "JOB_SUPERVISOR_ACTOR_UNKNOWN_FAILURE",
    exitReason: "ERROR",
    message: `Job failed on ${engine}: ${why}`,
  }),
};
