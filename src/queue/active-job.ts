import type { Deferred } from "../../actors/basics/deferred.js";
import type { Alarm } from "../../actors/basics/timers.js";
import { queueSteps } from "../../machines/queue.js";
import type { JobRecord } from "../jobs/records.js";
import type { Assignment } from "./assignment.js";
import type { Place } from "./place.js";
import type { Ticket } from "./scheduler/ready-queue.js";

/** What the runtime holds for an unfinished job, beyond its record. None of it is stored. */
export class ActiveJob {
  readonly record: JobRecord;
  place: Place | undefined = undefined;
  /** Its state in the queue machine. */
  queueState = queueSteps.initial;
  /** While it is admitted. */
  assignment: Assignment<ActiveJob> | undefined = undefined;
  /** While it waits for resources. */
  ticket: Ticket<ActiveJob> | undefined = undefined;
  delayAlarm: Alarm | undefined = undefined;
  deadlineAlarm: Alarm | undefined = undefined;
  unmetDependencies = 0;
  dependents: ActiveJob[] | undefined = undefined;
  /** Shared by all who simply wait for it. */
  end: Deferred<JobRecord> | undefined = undefined;
  /** Called when it or an attempt ends, or the runtime closes, and with the fault if its end cannot be stored. */
  watchers: Set<(fault?: Error) => void> | undefined = undefined;

  constructor(record: JobRecord) {
    this.record = record;
  }
}
