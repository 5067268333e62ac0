import { constants } from "node:os";
import type { FinishedJobInfo } from "../jobs/job-info.js";

/** As `timeout`, `env` and `docker run` use them. */
export const EXIT = { jobFailed: 1, timedOut: 124, ownError: 125, notStarted: 127 } as const;

export const codeForSignal = (signal: string): number => 128 + (constants.signals[signal as NodeJS.Signals] ?? 0);

/** The code that a shell would give for the same end. */
export function exitCodeFor({ status, errorType, exitCode, signal }: FinishedJobInfo, stoppedBy = "SIGTERM"): number {
  if (status === "SUCCEEDED") return 0;
  if (status === "STOPPED") return codeForSignal(stoppedBy);
  if (errorType === "JOB_TIMEOUT") return EXIT.timedOut;
  if (errorType === "JOB_ENTRYPOINT_COMMAND_START_ERROR") return EXIT.notStarted;
  return exitCode || (signal ? codeForSignal(signal) : EXIT.jobFailed);
}
