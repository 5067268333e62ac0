/** Why a job failed. The first eight are Ray's. */
export const ERROR_TYPES = [
  "JOB_ENTRYPOINT_COMMAND_ERROR",
  "JOB_ENTRYPOINT_COMMAND_START_ERROR",
  "RUNTIME_ENV_SETUP_FAILURE",
  "JOB_SUPERVISOR_ACTOR_START_FAILURE",
  "JOB_SUPERVISOR_ACTOR_START_TIMEOUT",
  "JOB_SUPERVISOR_ACTOR_DIED",
  "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE",
  "JOB_SUPERVISOR_ACTOR_UNKNOWN_FAILURE",
  "JOB_SUPERVISOR_ACTOR_UNREACHABLE",
  "JOB_TIMEOUT",
  "JOB_QUEUE_TIMEOUT",
  "JOB_MEMORY_LIMIT",
  "JOB_DEPENDENCY_FAILED",
  "JOB_FUNCTION_ERROR",
  "JOB_INTERRUPTED",
  "JOB_LOST",
] as const;

export type ErrorType = (typeof ERROR_TYPES)[number];

/** How an attempt ended, in Toil's words. */
export const EXIT_REASONS = [
  "FINISHED",
  "FAILED",
  "LOST",
  "KILLED",
  "ERROR",
  "MEMLIMIT",
  "MISSING",
  "MAXJOBDURATION",
  "PARTITION",
] as const;

export type ExitReason = (typeof EXIT_REASONS)[number];

/** A failure is plain data, so that it crosses threads and processes whole. */
export interface Failure {
  errorType: ErrorType;
  exitReason: ExitReason;
  message: string;
}

const HOPELESS: ReadonlySet<ErrorType> = new Set([
  "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE",
  "JOB_DEPENDENCY_FAILED",
  "JOB_QUEUE_TIMEOUT",
]);

export function isRetryable(failure: Failure): boolean {
  return !HOPELESS.has(failure.errorType);
}

function wording<Args extends unknown[]>(
  errorType: ErrorType,
  exitReason: ExitReason,
  describe: (...args: Args) => string,
): (...args: Args) => Failure {
  return (...args) => ({ errorType, exitReason, message: describe(...args) });
}

/** Every cause of failure is worded here, once. */
export const failures = {
  exited: wording("JOB_ENTRYPOINT_COMMAND_ERROR", "FAILED", (code: number) => `Job failed with exit code ${code}.`),
  signalled: wording("JOB_ENTRYPOINT_COMMAND_ERROR", "KILLED", (signal: string) => `Job was killed by ${signal}.`),
  notStarted: wording("JOB_ENTRYPOINT_COMMAND_START_ERROR", "ERROR", (why: string) => `Job could not start: ${why}`),
  setupFailed: wording("RUNTIME_ENV_SETUP_FAILURE", "ERROR", (why: string) => `runtime_env setup failed: ${why}`),
  supervisorNotStarted: wording(
    "JOB_SUPERVISOR_ACTOR_START_FAILURE",
    "ERROR",
    (why: string) => `Failed to start supervisor actor: ${why}`,
  ),
  startTimedOut: wording(
    "JOB_SUPERVISOR_ACTOR_START_TIMEOUT",
    "ERROR",
    (ms: number) => `Job failed to start within ${ms} ms of its admission. The limit is the runtime's startTimeoutMs.`,
  ),
  supervisorDied: wording("JOB_SUPERVISOR_ACTOR_DIED", "ERROR", (why: string) => `Job supervisor actor died: ${why}`),
  supervisorThrew: wording(
    "JOB_SUPERVISOR_ACTOR_UNKNOWN_FAILURE",
    "ERROR",
    (why: string) => `Unexpected error occurred in the job's supervisor: ${why}`,
  ),
  supervisorUnreachable: wording(
    "JOB_SUPERVISOR_ACTOR_UNREACHABLE",
    "ERROR",
    (ms: number) => `Job supervisor actor answered no ping for ${ms} ms. The limit is the runtime's pingTimeoutMs.`,
  ),
  unschedulable: wording(
    "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE",
    "ERROR",
    (why: string) => `Job could not be scheduled: ${why}`,
  ),
  timedOut: wording("JOB_TIMEOUT", "MAXJOBDURATION", (ms: number) => `Job ran past its timeoutMs of ${ms}.`),
  queueTimedOut: wording("JOB_QUEUE_TIMEOUT", "ERROR", (ms: number) => `Job waited past its queueTimeoutMs of ${ms}.`),
  overMemoryLimit: wording(
    "JOB_MEMORY_LIMIT",
    "MEMLIMIT",
    (used: number, limit: number) => `Job used ${used} bytes of memory, over its memoryLimitBytes of ${limit}.`,
  ),
  dependencyFailed: wording(
    "JOB_DEPENDENCY_FAILED",
    "ERROR",
    (id: string, status: string) => `Job did not run, because its dependency ${JSON.stringify(id)} is ${status}.`,
  ),
  functionFailed: wording("JOB_FUNCTION_ERROR", "FAILED", (how: string) => `Job's function ${how}`),
  functionOutOfMemory: wording("JOB_MEMORY_LIMIT", "MEMLIMIT", () => "Job's function ran out of JavaScript heap."),
  unfinishedWork: wording(
    "JOB_TIMEOUT",
    "MAXJOBDURATION",
    (ms: number) =>
      `Job's entrypoint exited, and what was finishing its work still ran ${ms} ms later. A timeoutMs replaces that limit.`,
  ),
  outputLost: wording("JOB_LOST", "ERROR", (why: string) => `Job's output could not be written to its log: ${why}`),
  interrupted: wording("JOB_INTERRUPTED", "KILLED", (why: string) => `Job was interrupted: ${why}`),
  endedByEarlierRuntime: wording(
    "JOB_INTERRUPTED",
    "KILLED",
    () => "Job was interrupted: an earlier runtime was ending it when that runtime died.",
  ),
  lost: wording("JOB_LOST", "LOST", (why: string) => `Job was lost: ${why}`),
};
