import { readProc } from "../../system/processes/process-table.js";

// For the launcher's own files, its spare pipes, and finding the processes that it has to stop.
const RESERVED_DESCRIPTORS = 128;

/**
 * How many commands a launcher has descriptors for: a pipe and a log each, and a file for the end of a capped log.
 * Node.js raises its soft limit to the hard one, which the launcher inherits.
 */
export function mostCommandsAtOnce(isLogCapped: boolean): number {
  const limit = /^Max open files\s+\S+\s+(\d+)/m.exec(readProc(process.pid, "limits"))?.[1];
  if (limit === undefined) return Number.POSITIVE_INFINITY;
  return Math.max(1, Math.floor((Number(limit) - RESERVED_DESCRIPTORS) / (isLogCapped ? 3 : 2)));
}
