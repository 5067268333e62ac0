import type { FinishedJobInfo, JobInfo } from "./job-info.js";

export interface RuntimeEvents {
  "job.submitted": [info: JobInfo];
  /** Once for each attempt that starts. */
  "job.started": [info: JobInfo];
  /** A running function reported progress. Reports that come close together may be merged into the last. */
  "job.progress": [info: JobInfo];
  /** An attempt failed and another will follow. */
  "job.retrying": [info: JobInfo];
  /** Once for each job. */
  "job.finished": [info: FinishedJobInfo];
  "job.deleted": [info: FinishedJobInfo];
}

export type JobEventName = keyof RuntimeEvents;

export const JOB_EVENTS = [
  "job.submitted",
  "job.started",
  "job.progress",
  "job.retrying",
  "job.finished",
  "job.deleted",
] as const satisfies JobEventName[];
