import { parseInput } from "../../actors/basics/validation.js";
import { type PruneOptions, pruneSchema } from "../jobs/housekeeping-options.js";
import type { EndRecord, JobRecord } from "../jobs/records.js";
import type { JobTable } from "./job-table.js";

export const endOf = (job: JobRecord): number => (job.ending as EndRecord).at;

/** The finished jobs, in the order in which they ended. */
export function finishedJobs(table: JobTable): JobRecord[] {
  return [...table.oldestFirst()].filter((job) => job.ending).sort((a, b) => endOf(a) - endOf(b));
}

export function jobsToPrune(table: JobTable, options: PruneOptions): JobRecord[] {
  const { status, maxAgeMs, maxCount } = parseInput(pruneSchema, options, "The options");
  const statuses: string[] | undefined = status && [status].flat();
  const jobs = finishedJobs(table).filter((job) => statuses?.includes(job.status) ?? true);
  if (maxAgeMs === undefined && maxCount === undefined) return jobs;
  const excess = jobs.length - (maxCount ?? Number.POSITIVE_INFINITY);
  const cutoff = Date.now() - (maxAgeMs ?? Number.POSITIVE_INFINITY);
  return jobs.filter((job, index) => index < excess || endOf(job) <= cutoff);
}
