import { type Failure, failures } from "./failures.js";

/** A time limit, and the failure that follows from passing it. */
export interface Deadline {
  /** Epoch milliseconds. */
  at: number;
  failure: Failure;
}

/** The part of a log file that one attempt wrote. */
export interface LogPart {
  path: string;
  start: number;
}

export type JobEvent =
  /** The scheduler let the job go. With `ahead`, its executor holds it until a slot is free. */
  | { type: "admit"; ahead: boolean }
  /** The executor put the attempt in a queue of its own. */
  | { type: "wait"; deadline?: Deadline }
  /** The entrypoint started. */
  | { type: "start"; deadline?: Deadline }
  /** The attempt has not started and never will. */
  | { type: "withdraw" }
  /** Nothing of the attempt is left. `interrupted` means that we ended it, rather than it ending by itself. */
  | { type: "end"; failure: Failure | null; interrupted: boolean; log?: LogPart }
  /** The user asked for a stop. */
  | { type: "stop" }
  /** A deadline passed. The job gets its stop signal and its grace period. */
  | { type: "expire"; failure: Failure }
  /** The job cannot go on. Whatever runs is killed at once. */
  | { type: "abort"; failure: Failure }
  /** A failed attempt has its whole message. */
  | { type: "explain"; failure: Failure; retriesLeft: number };

export type EndEvent = Extract<JobEvent, { type: "end" }>;

/** The limit on an attempt that started at this time. Its supervisor and its keeper both keep it. */
export function runDeadlineOf(startedAt: number, timeoutMs: number | undefined): Deadline | undefined {
  return timeoutMs === undefined ? undefined : { at: startedAt + timeoutMs, failure: failures.timedOut(timeoutMs) };
}
