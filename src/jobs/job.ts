import { TroupeError } from "../../actors/basics/errors.js";
import type { FinishedJobInfo, JobInfo } from "./job-info.js";

export interface WaitOptions {
  /** Gives up with `WAIT_TIMED_OUT`. The job goes on. */
  timeoutMs?: number;
  /** Gives up with the signal's reason. The job goes on. */
  signal?: AbortSignal;
}

export interface LogOptions {
  /** Only the last so many lines. */
  tail?: number;
  /** Only what this attempt wrote, counting from 1. */
  attempt?: number;
  /** Skip this many bytes of the log, to resume an earlier read. */
  offset?: number;
  signal?: AbortSignal;
}

/** A handle on one job. It keeps meaning that job, even after its id is deleted and used again. */
export interface Job<Result = unknown> {
  readonly id: string;
  info(): Promise<JobInfo>;
  /** Resolves for every final status. */
  wait(options?: WaitOptions): Promise<FinishedJobInfo>;
  /** Waits, and gives a function's value. Throws a `JobError` unless the job SUCCEEDED; its `cause` is what a function threw. */
  result(options?: WaitOptions): Promise<Result>;
  /** Stops the job, and resolves once nothing of it is left. A job that ended first keeps its own result. */
  stop(): Promise<FinishedJobInfo>;
  /** Resolves once the stop is stored and under way: to false if the job was already over. */
  requestStop(): Promise<boolean>;
  /** Submits this finished job again as a new one, without its dependencies. */
  rerun(options?: { id?: string }): Promise<Job<Result>>;
  /** The log so far. Bytes that are not UTF-8 read as U+FFFD. */
  logs(options?: LogOptions): Promise<string>;
  /** The log as text, from its start until the job has ended and all has been read. */
  tailLogs(options?: LogOptions): AsyncIterable<string>;
  /** The log's bytes, untouched: those so far, or with `follow` until the job has ended. */
  streamLogs(options?: LogOptions & { follow?: boolean }): AsyncIterable<Uint8Array>;
}

/** Thrown by `result()` for a job that FAILED or was STOPPED. */
export class JobError extends TroupeError {
  override name = "JobError";
  readonly info: FinishedJobInfo;

  constructor(info: FinishedJobInfo, options?: { cause?: unknown }) {
    const code = info.status === "STOPPED" ? "JOB_STOPPED" : "JOB_FAILED";
    super(code, `${JSON.stringify(info.id)}: ${info.message}`, options);
    this.info = info;
  }

  get errorType(): FinishedJobInfo["errorType"] {
    return this.info.errorType;
  }
}
