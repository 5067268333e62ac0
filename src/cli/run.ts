import { constants } from "node:os";
import { pipeline } from "node:stream/promises";
import type { Job } from "../jobs/job.js";
import type { FinishedJobInfo } from "../jobs/job-info.js";
import { createRuntime } from "../runtime/runtime.js";

const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

const codeForSignal = (signal: string): number => 128 + (constants.signals[signal as NodeJS.Signals] ?? 0);

export async function run(words: string[], { stateDir }: { stateDir?: string }): Promise<void> {
  let job: Job | undefined;
  let stoppedBy: string | undefined;
  const stop = (signal: string): void => {
    stoppedBy ??= signal;
    job?.requestStop().catch(() => {});
  };
  for (const signal of INTERRUPTS) process.on(signal, stop);

  const runtime = await createRuntime({ stateDir });
  try {
    job = await runtime.submit({ entrypoint: words.length === 1 ? (words[0] as string) : words });
    if (stoppedBy) stop(stoppedBy);
    // A reader that has left, as `head` does, ends the job just as it would end the bare command.
    await pipeline(job.streamLogs({ follow: true }), process.stdout, { end: false }).catch(() => stop("SIGPIPE"));
    const info = await job.wait();
    if (info.status === "FAILED" && info.exitCode === null)
      console.error(`troupe: ${info.message.split(" Last lines")[0]}`);
    process.exitCode = exitCodeFor(info, stoppedBy);
  } finally {
    await runtime.close();
  }
}

/** The code that a shell would give for the same end. */
function exitCodeFor({ status, errorType, exitCode, signal }: FinishedJobInfo, stoppedBy = "SIGTERM"): number {
  if (status === "SUCCEEDED") return 0;
  if (status === "STOPPED") return codeForSignal(stoppedBy);
  if (errorType === "JOB_ENTRYPOINT_COMMAND_START_ERROR") return 127;
  return exitCode || (signal ? codeForSignal(signal) : 1);
}
