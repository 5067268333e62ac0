import { setMaxListeners } from "node:events";
import type { FinishedJobInfo } from "../jobs/job-info.js";
import { BatchReport } from "./batch-report.js";
import { EXIT } from "./exit-codes.js";
import { counted, formatDuration } from "./quantities.js";
import { findJob, openTarget, type SeenJob, type TargetFlags, unfinishedIds } from "./target.js";
import { complain, printJson } from "./terminal.js";

interface WaitFlags extends TargetFlags {
  timeout?: number;
  quiet?: boolean;
}

export async function wait(ids: string[], flags: WaitFlags): Promise<number> {
  const { reader } = await openTarget(flags);
  const chosen = ids.length > 0 ? [...new Set(ids)] : await unfinishedIds(reader);
  const jobs = await Promise.all(chosen.map((id) => findJob(reader, id)));
  return waitForAll(jobs, flags);
}

/** Reports on jobs until all have ended, and resolves to the exit code. */
export async function waitForAll(
  jobs: readonly SeenJob[],
  {
    timeout,
    json,
    quiet,
    showsLogs,
    isNamed = () => true,
  }: WaitFlags & { showsLogs?: boolean; isNamed?(id: string): boolean },
): Promise<number> {
  const report = new BatchReport({ total: jobs.length, isNamed, isQuiet: quiet === true });
  const signal = timeout === undefined ? undefined : AbortSignal.timeout(Math.min(timeout, 2 ** 31 - 1));
  if (signal) setMaxListeners(0, signal);
  let left = jobs.length;
  const waitFor = async (job: SeenJob): Promise<FinishedJobInfo | undefined> => {
    // A job that is over counts, however little time there was to ask.
    const info = await job.wait({ signal }).catch((error) => (signal?.aborted ? job.info() : Promise.reject(error)));
    if (info.endedAt === null) return undefined;
    left--;
    await report.finished(info as FinishedJobInfo, showsLogs ? job.streamLogs() : undefined);
    return info as FinishedJobInfo;
  };

  const infos = await Promise.all(jobs.map(waitFor)).finally(() => report.close());
  if (left > 0) {
    complain(
      `Gave up after ${formatDuration(timeout ?? 0)}, with ${counted(left, "job")} unfinished. Nothing was stopped.`,
    );
    return EXIT.timedOut;
  }
  if (json) await printJson(infos);
  report.summarize();
  return report.allSucceeded ? 0 : EXIT.jobFailed;
}
