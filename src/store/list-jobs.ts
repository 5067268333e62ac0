import { parseInput } from "../../actors/basics/validation.js";
import type { JobInfo } from "../jobs/job-info.js";
import type { JobPage, ListOptions } from "../jobs/listing.js";
import { listSchema, matcherFor } from "../jobs/listing.js";
import type { JobRecord } from "../jobs/records.js";
import type { JobTable } from "./job-table.js";

/** One page of jobs, newest first. Pages stay in step while jobs are added and deleted. */
export function listJobs(table: JobTable, options: ListOptions, infoOf: (job: JobRecord) => JobInfo): JobPage {
  const { limit, cursor, ...filter } = parseInput(listSchema, options, "The options");
  const found = table.newestFirst(cursor ? Number(cursor) : Number.POSITIVE_INFINITY, limit + 1, matcherFor(filter));
  const page = found.slice(0, limit);
  return { jobs: page.map(infoOf), nextCursor: found.length > limit ? String(page.at(-1)?.seq) : null };
}
