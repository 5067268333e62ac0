import * as v from "valibot";
import { describeWork } from "../../machines/job-spec.js";
import { JOB_STATUSES, type JobStatus } from "../../machines/statuses.js";
import type { JobTable } from "../store/job-table.js";
import type { JobRecord } from "../store/records.js";
import type { JobInfo } from "./job-info.js";
import { fields, parseInput, strings, wholeNumber } from "./validation.js";

const DEFAULT_PAGE_SIZE = 100;
const MAX_PAGE_SIZE = 10_000;

export interface ListOptions {
  status?: JobStatus | JobStatus[];
  /** Text that the id, the entrypoint, `module#exportName` or a metadata value must contain. */
  search?: string;
  /** Metadata that a job must have, all of it. */
  metadata?: Record<string, string>;
  /** Default: 100. At most 10,000. */
  limit?: number;
  /** The `nextCursor` of the page before. */
  cursor?: string | null;
}

export interface JobPage {
  jobs: JobInfo[];
  /** Null on the last page. */
  nextCursor: string | null;
}

const STATUS_RULE = `must be one of ${JOB_STATUSES.join(", ")}, or an array of them`;
const CURSOR_RULE = "must be the nextCursor of an earlier page";
const status = v.picklist(JOB_STATUSES, STATUS_RULE);

export const listSchema = fields({
  status: v.optional(v.union([status, v.array(status)], STATUS_RULE)),
  search: v.optional(v.string("must be a string")),
  metadata: v.optional(strings),
  limit: v.optional(wholeNumber(1, MAX_PAGE_SIZE), DEFAULT_PAGE_SIZE),
  cursor: v.nullish(v.pipe(v.string(CURSOR_RULE), v.regex(/^\d+$/, CURSOR_RULE))),
});

/** One page of jobs, newest first. Pages stay in step while jobs are added and deleted. */
export function listJobs(table: JobTable, options: ListOptions, infoOf: (job: JobRecord) => JobInfo): JobPage {
  const { limit, cursor, ...filter } = parseInput(listSchema, options, "The options");
  const found = table.newestFirst(cursor ? Number(cursor) : Number.POSITIVE_INFINITY, limit + 1, matcherFor(filter));
  const page = found.slice(0, limit);
  return { jobs: page.map(infoOf), nextCursor: found.length > limit ? String(page.at(-1)?.seq) : null };
}

type Listed = Pick<JobRecord, "id" | "status"> & { spec: JobRecord["spec"] | JobInfo };

export function matcherFor({ status, search, metadata = {} }: ListOptions): (job: Listed) => boolean {
  const statuses: readonly JobStatus[] = typeof status === "string" ? [status] : (status ?? JOB_STATUSES);
  const wanted = Object.entries(metadata);
  return (job) =>
    statuses.includes(job.status) &&
    wanted.every(([key, value]) => job.spec.metadata?.[key] === value) &&
    (!search || mentions(job, search));
}

function mentions({ id, spec }: Listed, text: string): boolean {
  const { metadata } = spec;
  return (
    id.includes(text) ||
    describeWork(spec).includes(text) ||
    (metadata !== undefined && Object.values(metadata).some((value) => value.includes(text)))
  );
}
