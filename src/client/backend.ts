import type { LogOptions } from "../jobs/job.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import type { JobPage, ListOptions } from "../jobs/listing.js";
import type { Submission } from "../jobs/submission.js";

/** One job. Its `submittedAt` tells it from a later one with the same id. */
export interface JobRef {
  id: string;
  submittedAt?: number;
}

/** What Troupe's API and Ray's can both do. An unknown job is a `JOB_NOT_FOUND`. */
export interface Backend {
  submit(submission: Submission): Promise<JobRef>;
  list(options: ListOptions): Promise<JobPage>;
  delete(id: string): Promise<void>;
  info(job: JobRef, signal?: AbortSignal): Promise<JobInfo>;
  untilFinished(job: JobRef, signal?: AbortSignal): Promise<FinishedJobInfo>;
  requestStop(job: JobRef): Promise<boolean>;
  /** Resolves to the jobs that were unfinished, oldest first. */
  requestStopOfAll(): Promise<JobInfo[]>;
  rerun(job: JobRef, options: { id?: string }): Promise<JobRef>;
  /** What a finished function returned or threw. */
  functionResult(job: JobRef, signal?: AbortSignal): Promise<{ value?: unknown; cause?: unknown }>;
  streamLogs(job: JobRef, options: LogOptions & { follow?: boolean }): AsyncIterable<Uint8Array>;
  close(): void;
}
