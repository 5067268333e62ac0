import type { StateValue } from "xstate";
import { type ErrorType, type ExitReason, type Failure, failures } from "./failures.js";
import type { EndEvent, JobEvent } from "./job-events.js";
import { initialJobSnapshot, type JobSnapshot, statusOf, stepJob } from "./job-steps.js";
import type { JobStatus } from "./statuses.js";

/** An event that took an attempt off the plain way from admission to start to end. */
export interface Detour {
  event: "wait" | "stop" | "expire" | "abort";
  at: number;
  /** Whether its supervisor had heard of the start by then, which the times alone cannot tell. */
  afterStart: boolean;
}

interface StoredEnd {
  endedAt: number | null;
  errorType: ErrorType | null;
  exitReason: ExitReason | null;
  message: string | null;
}

interface StoredAttempt extends StoredEnd {
  admittedAt: number;
  ahead: boolean;
  detours: readonly Detour[];
  startedAt: number | null;
}

/** What is stored of a job's life, under the names that `JobInfo` gives it. */
export interface StoredJob<Attempt extends StoredAttempt = StoredAttempt> extends StoredEnd {
  status: JobStatus;
  submittedAt: number;
  stopRequestedAt: number | null;
  attempts: readonly Attempt[];
  retries?: number;
  timeoutMs?: number;
  queueTimeoutMs?: number;
}

/** A state that a job entered. */
export interface TrailStep<Attempt = StoredAttempt> {
  at: number;
  state: StateValue;
  snapshot: JobSnapshot;
  /** What led there. Absent for the first. */
  cause?: JobEvent;
  /** Absent outside any attempt. */
  attempt?: Attempt;
}

type TimedEvent = [at: number, event: JobEvent];

/**
 * Turns a stored job into the states that it went through, by running its record through the job machine. The last is
 * the state that it is in. The page draws them, and a later runtime or the offline command line goes on from there.
 */
export function trailOf<Attempt extends StoredAttempt>(job: StoredJob<Attempt>): TrailStep<Attempt>[] {
  let last: TrailStep<Attempt> = { at: job.submittedAt, state: initialJobSnapshot.value, snapshot: initialJobSnapshot };
  const trail = [last];
  const replay = ([at, cause]: TimedEvent, attempt?: Attempt): void => {
    const { snapshot } = last.snapshot.status === "done" ? last : stepJob(last.snapshot, cause);
    if (snapshot === last.snapshot) return;
    // An executor's clock may differ from the runtime's.
    last = { at: Math.max(at, last.at), state: snapshot.value, snapshot, cause, attempt };
    trail.push(last);
  };

  for (const attempt of job.attempts) for (const event of eventsOf(attempt, job)) replay(event, attempt);
  // It ended in the queue, unless the machine is already done.
  if (job.status === "STOPPED") replay([job.endedAt as number, { type: "stop" }]);
  if (job.status === "FAILED") replay([job.endedAt as number, { type: "abort", failure: job as Failure }]);
  return trail;
}

/** What the end of a stored job's open attempt makes of the job. */
export function conclusionOf(job: StoredJob, end: EndEvent): { status: JobStatus; failure?: Failure } {
  const { snapshot, cause } = trailOf(job).at(-1) as TrailStep;
  const ended = stepJob(snapshot, end).snapshot;
  if (ended.status === "done") return { status: statusOf(ended) };
  const failure = end.failure ?? (cause?.type === "expire" ? cause.failure : failures.endedByEarlierRuntime());
  const retriesLeft = (job.retries ?? 0) + 1 - job.attempts.length;
  return { status: statusOf(stepJob(ended, { type: "explain", failure, retriesLeft }).snapshot), failure };
}

function eventsOf(attempt: StoredAttempt, job: StoredJob): TimedEvent[] {
  const { admittedAt, ahead, detours, startedAt, endedAt, errorType } = attempt;
  const detoursWhere = (afterStart: boolean): TimedEvent[] =>
    detours
      .filter((detour) => detour.afterStart === afterStart)
      .map((detour) => [detour.at, { type: detour.event, failure: failureBehind(detour, job) }]);

  const events: TimedEvent[] = [[admittedAt, { type: "admit", ahead }], ...detoursWhere(false)];
  if (startedAt !== null) events.push([startedAt, { type: "start" }], ...detoursWhere(true));

  // A stop has no detour if it came while the attempt was being aborted, or its runtime died before passing it on.
  const wasStopped = errorType === null && attempt.exitReason === "KILLED";
  const stopAt = job.stopRequestedAt ?? Number.POSITIVE_INFINITY;
  const isAborting = detours.some(({ event }) => event === "abort" || event === "expire");
  if (wasStopped || ((isAborting || endedAt === null) && stopAt < (endedAt ?? Number.POSITIVE_INFINITY))) {
    events.push([Math.min(stopAt, endedAt ?? stopAt), { type: "stop" }]);
  }

  if (endedAt === null) return events;
  const failure = attempt as Failure;
  events.push([endedAt, { type: "end", failure: errorType && failure, interrupted: wasStopped }]);
  const endedTheJob = attempt === job.attempts.at(-1) && errorType === job.errorType && endedAt === job.endedAt;
  if (errorType) events.push([endedAt, { type: "explain", failure, retriesLeft: endedTheJob ? 0 : 1 }]);
  return events;
}

/** A detour's failure is not stored, but that of a deadline follows from the job's limits. */
function failureBehind({ event, at, afterStart }: Detour, job: StoredJob): Failure {
  const { timeoutMs, queueTimeoutMs = Number.POSITIVE_INFINITY, submittedAt } = job;
  if (event === "expire" && afterStart && timeoutMs !== undefined) return failures.timedOut(timeoutMs);
  if (event === "expire" && at >= submittedAt + queueTimeoutMs) return failures.queueTimedOut(queueTimeoutMs);
  return failures.endedByEarlierRuntime();
}
