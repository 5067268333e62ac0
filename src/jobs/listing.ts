import * as v from "valibot";
import { fields, strings, wholeNumber } from "../../actors/basics/validation.js";
import { describeWork } from "../../machines/job-spec.js";
import { JOB_STATUSES, type JobStatus } from "../../machines/statuses.js";
import type { JobInfo } from "./job-info.js";
import type { JobRecord } from "./records.js";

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
