import { setTimeout as delay } from "node:timers/promises";
import type { FinishedJobInfo } from "../jobs/job-info.js";
import { MANY_JOBS } from "../protocol/api.js";
import { counted, formatDuration } from "../system/quantities.js";
import { BatchReport } from "./batch-report.js";
import { EXIT } from "./exit-codes.js";
import type { SeenInfo, SeenJob } from "./job-reader.js";
import { findJob, openTarget, type Target, type TargetFlags, unfinishedJobs } from "./target.js";
import { complain, printJson } from "./terminal.js";

interface WaitFlags extends TargetFlags {
  timeout?: number;
  quiet?: boolean;
}

export async function wait(ids: string[], flags: WaitFlags): Promise<number> {
  const target = await openTarget(flags);
  const named = await Promise.all([...new Set(ids)].map((id) => findJob(target.reader, id)));
  return waitForAll(named.length > 0 ? named : await unfinishedJobs(target), { ...flags, target });
}

interface WaitForAllOptions extends WaitFlags {
  target?: Target;
  showsLogs?: boolean;
  isNamed?(id: string): boolean;
}

/** Reports on jobs until all have ended, and resolves to the exit code. */
export async function waitForAll(jobs: readonly SeenJob[], options: WaitForAllOptions): Promise<number> {
  const { timeout, json, quiet, target, showsLogs, isNamed = () => true } = options;
  const report = new BatchReport({ total: jobs.length, isNamed, isQuiet: quiet === true });
  const left = new Set(jobs);
  const infos = new Map<SeenJob, FinishedJobInfo>();
  let isOver = false;
  const tell = async (job: SeenJob, info: SeenInfo): Promise<void> => {
    if (isOver || info.endedAt === null || !left.delete(job)) return;
    if (json) infos.set(job, info as FinishedJobInfo);
    await report.finished(info as FinishedJobInfo, showsLogs ? job.streamLogs() : undefined);
  };
  // A job that is over counts, however little time there was to ask.
  const takeLastLook = async (): Promise<void> => {
    const listed = target && left.size >= MANY_JOBS ? await unfinishedJobs(target) : [];
    const unfinished = new Set(listed.map(({ id }) => id));
    await Promise.all([...left].map(async (job) => unfinished.has(job.id) || tell(job, await job.info())));
  };

  // Not a signal for each wait: adding a listener to one takes as long as it has listeners.
  const timeUp = timeout === undefined ? [] : [delay(Math.min(timeout, 2 ** 31 - 1)).then(takeLastLook)];
  await Promise.race([Promise.all(jobs.map(async (job) => tell(job, await job.wait()))), ...timeUp]).finally(() => {
    isOver = true;
    report.close();
  });
  if (left.size > 0) {
    complain(
      `Gave up after ${formatDuration(timeout ?? 0)}, with ${counted(left.size, "job")} unfinished. Nothing was stopped.`,
    );
    return EXIT.timedOut;
  }
  if (json) await printJson(jobs.map((job) => infos.get(job)));
  report.summarize();
  return report.allSucceeded ? 0 : EXIT.jobFailed;
}
