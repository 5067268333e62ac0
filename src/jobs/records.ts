import type { Failure } from "../../machines/failures.js";
import { failures } from "../../machines/failures.js";
import type { Deadline } from "../../machines/job-events.js";
import type { JobSpec, StoredValue, Usage } from "../../machines/job-spec.js";
import type { Detour } from "../../machines/job-trail.js";
import type { Outcome } from "../../machines/outcome.js";
import type { JobStatus } from "../../machines/statuses.js";

/** How an attempt, or a job that had none open, came to an end. */
export interface EndRecord {
  at: number;
  failure?: Failure;
  exitCode?: number;
  signal?: string;
  usage?: Usage;
  /** Added to the job's message. */
  note?: string;
  result?: StoredValue;
  /** What a function threw, described in JSON. */
  thrown?: string;
  /** The attempt's last report of progress, as JSON text. */
  progress?: string;
  /** Set when another attempt follows: when it may begin, and how long the log was by now. */
  retry?: { at: number; logEnd: number };
}

export interface AttemptRecord {
  readonly token: string;
  readonly admittedAt: number;
  /** Null for this machine. */
  readonly executor: string | null;
  readonly gpus: number[] | null;
  /** Whether it was handed to its executor before a slot was free. */
  readonly ahead: boolean;
  /** Each event at most once, in the order in which its supervisor took them. */
  detours: readonly Detour[] | null;
  startedAt: number | null;
  ending: EndRecord | null;
}

export interface JobRecord {
  /** Counts submits. It orders jobs, and tells apart two that had the same id. */
  readonly seq: number;
  readonly id: string;
  readonly submittedAt: number;
  readonly spec: JobSpec;
  /** The jobs that `spec.after` meant at the submit. */
  readonly afterSeqs: number[] | null;
  status: JobStatus;
  attempts: readonly AttemptRecord[];
  stopRequestedAt: number | null;
  /** The open attempt's latest report of progress, as JSON text. Only an attempt's last one is stored. */
  progress?: string;
  ending: EndRecord | null;
}

/** One entry of the journal. Add to these, but never change what one means. */
export type Change = JobChange | FolderChange;

/** These are new in format 2. They concern no one job, and have 0 where the others have its number. */
export type FolderChange =
  | [kind: "pause", seq: 0, isPaused: boolean]
  /** The history has these jobs, as of its move number `moves`. */
  | [kind: "moved", seq: 0, moves: number, seqs: number[]];

export type JobChange =
  | [kind: "submit", seq: number, id: string, at: number, spec: JobSpec, afterSeqs?: number[]]
  /** The intent to start. No attempt starts before this is on disk. */
  | [kind: "admit", seq: number, at: number, token: string, executor?: string | null, gpus?: number[] | null, ahead?: 1]
  | [kind: "detour", seq: number, detour: Detour]
  | [kind: "start", seq: number, at: number]
  /** The open attempt never started, and does not count. */
  | [kind: "withdraw", seq: number]
  | [kind: "stop", seq: number, at: number]
  /** With PENDING, the attempt failed and another follows. */
  | [kind: "end", seq: number, status: Exclude<JobStatus, "RUNNING">, ending: EndRecord]
  | [kind: "delete", seq: number]
  /** Stands for all of a job's entries in a compacted journal. It is new in format 2. */
  | [kind: "record", seq: number, record: JobRecord];

export const fileOf = (value: StoredValue | undefined): string | undefined =>
  typeof value === "object" && "file" in value ? value.file : undefined;

/** The names of the job's arguments and result, if they are too large to be in its record. */
export function valueFilesOf({ spec, ending }: JobRecord): string[] {
  if (spec.module === undefined || (typeof spec.args !== "object" && typeof ending?.result !== "object")) return [];
  return [spec.args, ending?.result].flatMap((value) => fileOf(value) ?? []);
}

export function openAttemptOf(job: JobRecord): AttemptRecord | undefined {
  const last = job.attempts.at(-1);
  return last?.ending === null ? last : undefined;
}

/** Where the part of the log that the attempt at `index` writes begins. */
export function logStartOf(job: JobRecord, index: number): number {
  return index === 0 ? 0 : (job.attempts[index - 1]?.ending?.retry?.logEnd ?? 0);
}

/** When the job's present wait in the queue began, or will begin once a retry's delay is over. */
export function queuedSince(job: JobRecord): number {
  return job.attempts.findLast((attempt) => attempt.ending)?.ending?.retry?.at ?? job.submittedAt;
}

/** What is stored of an attempt's outcome, once the job machine has made a status and a failure of it. */
export function endRecordOf(status: JobStatus, failure: Failure | undefined, outcome: Outcome = {}): EndRecord {
  const { endedAt: at = Date.now(), exitCode, signal, usage, result, thrown, progress, note } = outcome;
  // How a stopped job happened to exit says nothing about its work.
  const end: EndRecord = status === "STOPPED" ? { at, usage } : { at, failure, exitCode, signal, usage };
  if (status === "SUCCEEDED" && result !== undefined) end.result = result;
  if (status === "FAILED" && thrown !== undefined) end.thrown = thrown;
  if (progress !== undefined) end.progress = progress;
  if (note !== undefined) end.note = note;
  return end;
}

export function queueDeadlineOf(job: JobRecord): Deadline | undefined {
  const limit = job.spec.queueTimeoutMs;
  return limit === undefined ? undefined : { at: queuedSince(job) + limit, failure: failures.queueTimedOut(limit) };
}

/** When a retry is due. If the clock has been set back since the failure, no more than its delay is left. */
export function retryTimeOf(job: JobRecord): number {
  const failedAt = job.attempts.at(-1)?.ending?.at ?? 0;
  return queuedSince(job) - Math.max(0, failedAt - Date.now());
}
