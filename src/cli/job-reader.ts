import type { JobStatus } from "../../machines/statuses.js";
import type { Job } from "../jobs/job.js";
import type { JobInfo } from "../jobs/job-info.js";
import type { ListOptions } from "../jobs/listing.js";

/** With no server running, a job that was started and that nobody can vouch for is UNKNOWN. */
export type SeenStatus = JobStatus | "UNKNOWN";
export type SeenInfo = Restated<JobInfo>;
type Restated<Info> = Info extends unknown ? Omit<Info, "status"> & { status: SeenStatus } : never;

export interface SeenJob extends Pick<Job, "id" | "wait" | "streamLogs"> {
  info(): Promise<SeenInfo>;
}

export type SeenListOptions = Omit<ListOptions, "status"> & { status?: SeenStatus[] };

export interface SeenPage {
  jobs: SeenInfo[];
  nextCursor: string | null;
}

/** What a server and a bare state folder can both answer. */
export interface JobReader<Handle = SeenJob> {
  list(options: SeenListOptions): Promise<SeenPage>;
  getJob(id: string): Promise<Handle | undefined>;
}
