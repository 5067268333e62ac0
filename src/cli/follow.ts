import type { Job } from "../jobs/job.js";
import type { FinishedJobInfo } from "../jobs/job-info.js";
import { partsOf } from "./describe.js";
import { complain, write } from "./terminal.js";

/** Copies a log's bytes to standard output. Resolves to whether they stopped in the middle of a line. */
export async function copyLog(chunks: AsyncIterable<Uint8Array>): Promise<boolean> {
  let isMidLine = false;
  for await (const chunk of chunks) {
    await write(chunk);
    isMidLine = chunk.at(-1) !== 0x0a;
  }
  return isMidLine;
}

/** Prints a job's output as it comes, and then whatever of its end the output and an exit code would not tell. */
export async function followJob(job: Job): Promise<FinishedJobInfo> {
  await copyLog(job.streamLogs({ follow: true }));
  const info = await job.wait();
  const speaksForItself = info.errorType === "JOB_ENTRYPOINT_COMMAND_ERROR" && info.exitCode;
  if (info.status === "FAILED" && !speaksForItself) complain(partsOf(info.message).summary);
  return info;
}
