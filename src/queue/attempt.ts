import { statSync } from "node:fs";
import { unless } from "../../actors/basics/errors.js";
import { backoffMs } from "../../machines/backoff.js";
import { DEFAULT_RETRY_DELAY_MS } from "../../machines/job-spec.js";
import type { Attempt, LaneSlots } from "../jobs/executor.js";
import { type EndRecord, type JobRecord, logStartOf } from "../jobs/records.js";
import { rayVariablesOf } from "../protocol/ray/variables.js";
import { logPathOf } from "../store/logs/log-path.js";

const LONGEST_BACKOFF_MS = 600_000;

export interface AttemptPlan {
  token: string;
  /** Counts from 0. */
  index: number;
  /** The value for `CUDA_VISIBLE_DEVICES`, unless that is to be left alone. */
  devices: string | undefined;
  lane: LaneSlots | undefined;
  maxLogBytes: number | undefined;
}

/** An attempt as its executor sees it. */
export function describeAttempt(
  stateDir: string,
  job: JobRecord,
  { token, index, devices, lane, maxLogBytes }: AttemptPlan,
): Attempt {
  const own = job.spec.origin?.ray ? rayVariablesOf(job.id, job.spec) : job.spec.runtimeEnv?.envVars;
  const env: Record<string, string> = { ...own, TROUPE_JOB_ID: job.id };
  if (devices !== undefined) env.CUDA_VISIBLE_DEVICES = devices;
  return {
    token,
    jobId: job.id,
    number: index + 1,
    spec: job.spec,
    env,
    logPath: logPathOf(stateDir, job),
    logStart: logStartOf(job, index),
    maxLogBytes,
    lane,
  };
}

/** When the attempt after this one may begin, and where its part of the log will. */
export function planRetry({ spec, number, logPath, logStart }: Attempt, endedAt: number): EndRecord["retry"] {
  const { retryDelayMs = DEFAULT_RETRY_DELAY_MS } = spec;
  const delayMs = backoffMs(retryDelayMs, number - 1, LONGEST_BACKOFF_MS);
  const logEnd = unless(["ENOENT", "ENOTDIR", "EACCES"], () => statSync(logPath).size) ?? logStart;
  return { at: endedAt + delayMs, logEnd };
}
