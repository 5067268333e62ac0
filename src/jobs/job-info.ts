import type { ErrorType, ExitReason } from "../../machines/failures.js";
import type { CommandSpec, FunctionSpec, JobSpec, JsonValue, RuntimeEnv, Usage } from "../../machines/job-spec.js";
import type { Detour } from "../../machines/job-trail.js";
import type { AttemptRecord, EndRecord, JobRecord } from "./records.js";

/** How an attempt or a job ended. All null until it has. */
interface Result {
  endedAt: number | null;
  errorType: ErrorType | null;
  exitReason: ExitReason | null;
  /** Null if a signal ended it, it never started, or it was stopped. */
  exitCode: number | null;
  signal: string | null;
  usage: Usage | null;
}

export interface AttemptInfo extends Result {
  /** Counts from 1. */
  number: number;
  admittedAt: number;
  /** Whether it was handed to its executor before a slot was free. */
  ahead: boolean;
  /** The waits, stops, deadlines and aborts that its supervisor acted on, in order. */
  detours: Detour[];
  startedAt: number | null;
  /** Its failure's message. */
  message: string | null;
}

/** What was submitted, less the values that may be secret. */
export type PublicSpec = (Omit<CommandSpec, "runtimeEnv"> | Omit<FunctionSpec, "runtimeEnv" | "args">) & {
  runtimeEnv?: Omit<RuntimeEnv, "envVars"> & { envVarNames?: string[] };
};

interface Progress extends Result {
  id: string;
  message: string;
  /** Times are epoch milliseconds. */
  submittedAt: number;
  /** Of the latest attempt. */
  startedAt: number | null;
  stopRequestedAt: number | null;
  /** What the latest attempt of a function last reported. */
  progress: JsonValue;
  /** Includes the current one. */
  attempts: AttemptInfo[];
}

type Unfinished = { [Field in keyof Result]: null };
type InfoWith<Fields> = PublicSpec & Progress & Fields;

export type FinishedJobInfo =
  | InfoWith<{ status: "SUCCEEDED"; startedAt: number; endedAt: number; errorType: null; exitReason: "FINISHED" }>
  | InfoWith<{ status: "FAILED"; endedAt: number; errorType: ErrorType; exitReason: ExitReason }>
  | InfoWith<{ status: "STOPPED"; endedAt: number; errorType: null; exitReason: "KILLED"; exitCode: null }>;

export type JobInfo =
  | InfoWith<Unfinished & { status: "PENDING"; startedAt: null }>
  | InfoWith<Unfinished & { status: "RUNNING"; startedAt: number }>
  | FinishedJobInfo;

/** A copy that the caller may keep or change. `waitingFor` says why a pending job has not started. */
export function toJobInfo(job: JobRecord, waitingFor?: string): JobInfo {
  const { id, status, ending } = job;
  const info: Progress & { status: string } = {
    id,
    status,
    message: withNote(messageFor(job, waitingFor), ending?.note),
    errorType: ending?.failure?.errorType ?? null,
    exitReason: exitReasonOf(job, ending),
    exitCode: ending?.exitCode ?? null,
    signal: ending?.signal ?? null,
    submittedAt: job.submittedAt,
    startedAt: status === "PENDING" ? null : (job.attempts.at(-1)?.startedAt ?? null),
    stopRequestedAt: job.stopRequestedAt,
    endedAt: ending?.at ?? null,
    usage: usageOf(ending),
    progress: progressOf(job),
    attempts: job.attempts.map((attempt, index) => toAttemptInfo(job, attempt, index)),
  };
  return addPublicSpec(info, job.spec) as JobInfo;
}

function toAttemptInfo(job: JobRecord, attempt: AttemptRecord, index: number): AttemptInfo {
  const { admittedAt, ahead, detours, startedAt, ending } = attempt;
  return {
    number: index + 1,
    admittedAt,
    ahead,
    detours: detours?.map((detour) => ({ ...detour })) ?? [],
    startedAt,
    endedAt: ending?.at ?? null,
    message: ending?.failure?.message ?? null,
    errorType: ending?.failure?.errorType ?? null,
    exitReason: exitReasonOf(job, ending),
    exitCode: ending?.exitCode ?? null,
    signal: ending?.signal ?? null,
    usage: usageOf(ending),
  };
}

function progressOf({ progress, ending }: JobRecord): JsonValue {
  const json = ending ? ending.progress : progress;
  return json === undefined ? null : JSON.parse(json);
}

const usageOf = (ending: EndRecord | null): Usage | null => (ending?.usage ? { ...ending.usage } : null);

function exitReasonOf(job: JobRecord, ending: EndRecord | null): ExitReason | null {
  if (!ending) return null;
  return ending.failure?.exitReason ?? (job.status === "SUCCEEDED" ? "FINISHED" : "KILLED");
}

function addPublicSpec(info: object, spec: JobSpec): object {
  const target = info as Record<string, unknown>;
  for (const key in spec) {
    if (key === "origin" || key === "inheritsCwd" || key === "args") continue;
    const value = key === "runtimeEnv" ? publicRuntimeEnv(spec.runtimeEnv) : spec[key as keyof JobSpec];
    if (value !== undefined) target[key] = typeof value === "object" ? JSON.parse(JSON.stringify(value)) : value;
  }
  return info;
}

function publicRuntimeEnv(runtimeEnv: RuntimeEnv | undefined): PublicSpec["runtimeEnv"] {
  if (!runtimeEnv?.envVars) return runtimeEnv;
  const { envVars, ...rest } = runtimeEnv;
  return { ...rest, envVarNames: Object.keys(envVars) };
}

function messageFor(job: JobRecord, waitingFor: string | undefined): string {
  switch (job.status) {
    case "PENDING":
      return `Job has not started yet${waitingFor ? `: it is ${waitingFor}` : ""}.`;
    case "RUNNING":
      return job.stopRequestedAt === null
        ? "Job is currently running."
        : "Job is currently running, and is being stopped.";
    case "SUCCEEDED":
      return "Job finished successfully.";
    case "STOPPED":
      return "Job was intentionally stopped.";
    case "FAILED":
      return job.ending?.failure?.message ?? "Job failed.";
  }
}

/** The note goes before the log's last lines, which end a message. */
function withNote(message: string, note: string | undefined): string {
  return note === undefined ? message : message.replace(/(?= Last lines of its log:\n)|$/, () => ` ${note}`);
}
