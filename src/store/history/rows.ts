import { crc32 } from "node:zlib";
import { describeWork } from "../../../machines/job-spec.js";
import type { FinalStatus } from "../../../machines/statuses.js";
import { type AttemptRecord, type EndRecord, type JobRecord, valueFilesOf } from "../../jobs/records.js";
import { usesPackages } from "../../jobs/runtime-env.js";
import { corruption, type SqlValue } from "./sqlite.js";

/** A finished job on its way into the history: the columns of `jobs`, and then what goes into other tables. */
export type JobRow = [
  seq: number,
  id: string,
  status: FinalStatus,
  submittedAt: number,
  endedAt: number,
  searchText: string,
  record: string,
  tags?: string[],
  valueFiles?: string[],
];

/** A row of the table `jobs`. SQLite has no checksums of its own. */
export function columnsOf([seq, id, status, submittedAt, endedAt, searchText, record]: JobRow): SqlValue[] {
  const checksum = crc32(`${seq}\n${id}\n${status}\n${submittedAt}\n${record}`);
  return [seq, id, status, submittedAt, endedAt, searchText, record, checksum];
}

/** What `recordOf` needs. It comes as bytes, since libsql cannot give text that damage has left other than UTF-8. */
export const RECORD_COLUMNS = `jobs.seq, CAST(checksum AS INTEGER),
  CAST(concat_ws(char(10), jobs.seq, id, status, submitted_at, record) AS BLOB)`;
export type RecordRow = [seq: number, checksum: number, fields: Buffer];

// A tag is something that jobs can be found by. It is JSON, which keeps any text exact.
export const metadataTag = (key: string, value: string): string => JSON.stringify(["metadata", key, value]);
export const pathTag = (path: string): string => JSON.stringify(["path", path]);
export const PACKAGES_TAG = JSON.stringify(["packages"]);

export function tagsOf({ spec: { metadata, runtimeEnv } }: JobRecord): string[] {
  const tags = metadata ? Object.entries(metadata).map(([key, value]) => metadataTag(key, value)) : [];
  if (!runtimeEnv) return tags;
  const { workingDir, pyModules = [] } = runtimeEnv;
  for (const path of new Set(workingDir ? [workingDir, ...pyModules] : pyModules)) tags.push(pathTag(path));
  if (usesPackages(runtimeEnv)) tags.push(PACKAGES_TAG);
  return tags;
}

/** Every field must be named, so that one added to a record cannot be forgotten here. JSON drops the undefined. */
type Stored<Fields> = Record<keyof Fields, unknown>;

export function rowOf(job: JobRecord): JobRow {
  const { seq, id, submittedAt, spec } = job;
  const ending = job.ending as EndRecord;
  const record = JSON.stringify({
    spec,
    afterSeqs: job.afterSeqs ?? undefined,
    attempts: job.attempts.map((attempt) => storedAttempt(attempt, ending)),
    stopRequestedAt: job.stopRequestedAt ?? undefined,
    ending,
  } satisfies Stored<Omit<JobRecord, "seq" | "id" | "status" | "submittedAt" | "progress">>);
  const work = describeWork(spec);
  const searchText = spec.metadata ? [work, ...Object.values(spec.metadata)].join("\n") : work;
  // The time is an executor's word, and one bad row would hold up every move.
  const endedAt = Number(ending.at) || 0;
  const row: JobRow = [seq, id, job.status as FinalStatus, submittedAt, endedAt, searchText, record];
  const [tags, valueFiles] = [tagsOf(job), valueFilesOf(job)];
  if (tags.length > 0 || valueFiles.length > 0) row.push(tags, valueFiles);
  return row;
}

function storedAttempt(attempt: AttemptRecord, jobEnding: EndRecord): Stored<AttemptRecord> {
  return {
    token: attempt.token,
    admittedAt: attempt.admittedAt,
    executor: attempt.executor ?? undefined,
    gpus: attempt.gpus ?? undefined,
    ahead: attempt.ahead || undefined,
    detours: attempt.detours ?? undefined,
    startedAt: attempt.startedAt ?? undefined,
    ending: attempt.ending === jobEnding ? undefined : attempt.ending,
  };
}

const USUAL_ATTEMPT = { executor: null, gpus: null, ahead: false, detours: null, startedAt: null };

export function recordOf([seq, checksum, fields]: RecordRow): JobRecord {
  if (crc32(fields) !== checksum) throw corruption(`job number ${seq} does not match its checksum`);
  const [, id, status, submittedAt, record] = fields.toString().split("\n") as [
    string,
    string,
    FinalStatus,
    string,
    string,
  ];
  const { spec, afterSeqs = null, attempts: stored, stopRequestedAt = null, ending } = JSON.parse(record);
  const attempts = stored.map((attempt: object) => ({ ...USUAL_ATTEMPT, ending, ...attempt }));
  return { seq, id, submittedAt: Number(submittedAt), spec, afterSeqs, status, attempts, stopRequestedAt, ending };
}
