import type { Deferred } from "../../actors/basics/deferred.js";
import type { Alarm } from "../../actors/basics/timers.js";
import type { JobRecord } from "../jobs/records.js";
import type { Assignment } from "./assignment.js";
import type { Place } from "./place.js";
import type { Ticket } from "./scheduler/ready-queue.js";

/** What the runtime holds for an unfinished job, beyond its record. None of it is stored. */
export class ActiveJob {
  readonly record: JobRecord;
  place: Place | undefined = undefined;
  /** While it is admitted. */
  assignment: Assignment | undefined = undefined;
  /** While it waits for resources. */
  ticket: Ticket<ActiveJob> | undefined = undefined;
  /** While it waits out a retry's delay. */
  retryAlarm: Alarm | undefined = undefined;
  queueAlarm: Alarm | undefined = undefined;
  /** Whether it is in the waiting room, for whatever reason. */
  isWaiting = false;
  /** Whether an earlier runtime accepted it. If this one could never run it, it waits for a later one. */
  isInherited = false;
  unmetDependencies = 0;
  dependents: ActiveJob[] | undefined = undefined;
  /** Shared by all who simply wait for it. */
  end: Deferred<JobRecord> | undefined = undefined;
  /** Called when it or an attempt ends, or the runtime closes. */
  watchers: Set<() => void> | undefined = undefined;

  constructor(record: JobRecord) {
    this.record = record;
  }
}
