import type { StateValue } from "xstate";
import type { Failure } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import { initialJobSnapshot, stepJob } from "../../machines/job-steps.js";
import type { AttemptInfo, JobInfo } from "../jobs/job-info.js";

/** A state that a job entered. */
export interface TrailStep {
  at: number;
  state: StateValue;
  event: JobEvent["type"] | "submit";
  /** Absent outside any attempt. */
  attempt?: AttemptInfo;
}

type TimedEvent = [at: number, event: JobEvent];

/** The states that a job went through, found by running what its record holds through the job machine. */
export function trailOf(job: JobInfo): TrailStep[] {
  let snapshot = initialJobSnapshot;
  const trail: TrailStep[] = [{ at: job.submittedAt, state: snapshot.value, event: "submit" }];
  const replay = ([at, event]: TimedEvent, attempt?: AttemptInfo): void => {
    const next = snapshot.status === "done" ? snapshot : stepJob(snapshot, event).snapshot;
    if (next === snapshot) return;
    snapshot = next;
    // An executor's clock may differ from the runtime's.
    trail.push({ at: Math.max(at, trail.at(-1)?.at ?? at), state: next.value, event: event.type, attempt });
  };

  for (const attempt of job.attempts) for (const event of eventsOf(attempt, job)) replay(event, attempt);
  // It ended in the queue, unless the machine is already done.
  if (job.status === "STOPPED") replay([job.endedAt, { type: "stop" }]);
  if (job.status === "FAILED") replay([job.endedAt, { type: "abort", failure: job }]);
  return trail;
}

function eventsOf(attempt: AttemptInfo, job: JobInfo): TimedEvent[] {
  const { admittedAt, ahead, detours, startedAt, endedAt, errorType } = attempt;
  const failure = attempt as Failure;
  const detoursWhere = (afterStart: boolean): TimedEvent[] =>
    detours.filter((detour) => detour.afterStart === afterStart).map(({ at, event }) => [at, { type: event, failure }]);

  const events: TimedEvent[] = [[admittedAt, { type: "admit", ahead }], ...detoursWhere(false)];
  if (startedAt !== null) events.push([startedAt, { type: "start" }], ...detoursWhere(true));

  // A stop that comes while the attempt is being aborted changes its state, but gives the runtime no order to store.
  const wasStopped = errorType === null && attempt.exitReason === "KILLED";
  const stopAt = job.stopRequestedAt ?? Number.POSITIVE_INFINITY;
  const isAborting = detours.some(({ event }) => event === "abort" || event === "expire");
  if (wasStopped || (isAborting && stopAt < (endedAt ?? Number.POSITIVE_INFINITY))) {
    events.push([Math.min(stopAt, endedAt ?? stopAt), { type: "stop" }]);
  }

  if (endedAt === null) return events;
  events.push([endedAt, { type: "end", failure: errorType && failure, interrupted: wasStopped }]);
  const endedTheJob = attempt === job.attempts.at(-1) && errorType === job.errorType && endedAt === job.endedAt;
  if (errorType) events.push([endedAt, { type: "explain", failure, retriesLeft: endedTheJob ? 0 : 1 }]);
  return events;
}
