import { Alarm } from "../../actors/basics/timers.js";
import type { SupervisorPool } from "../../actors/supervisor/supervisor-pool.js";
import type { Failure } from "../../machines/failures.js";
import { failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import { type QueueAction, type QueueEvent, queueSteps } from "../../machines/queue.js";
import { endRecordOf, queueDeadlineOf, queuedSince, retryTimeOf } from "../jobs/records.js";
import type { Store } from "../store/store.js";
import type { StoredJobs } from "../store/stored-jobs.js";
import type { ActiveJob } from "./active-job.js";
import type { ActiveJobs } from "./active-jobs.js";
import type { Place, Places } from "./place.js";
import type { Scheduler } from "./scheduler/scheduler.js";

export interface WaitingParts {
  store: Store;
  storedJobs: StoredJobs;
  supervisors: SupervisorPool;
  placement: Places;
}

/** Runs the queue machine for each job that is only a record, and carries out its actions. */
export class WaitingJobs {
  readonly #parts: WaitingParts;
  readonly #scheduler: Scheduler<ActiveJob>;
  readonly #jobs: ActiveJobs;
  /** Jobs up to this one were accepted by an earlier runtime. One that could never run here waits for a later one. */
  #lastInheritedSeq: number;

  constructor(parts: WaitingParts, scheduler: Scheduler<ActiveJob>, jobs: ActiveJobs) {
    this.#parts = parts;
    this.#scheduler = scheduler;
    this.#jobs = jobs;
    this.#lastInheritedSeq = parts.store.table.lastSeq;
  }

  enter(job: ActiveJob): void {
    const { record } = job;
    this.send(job, { type: "enter" });
    job.place = this.#parts.placement.choose(record.spec);
    const whyNever = this.#whyNever(job);
    const isRefused = whyNever !== undefined && record.seq > this.#lastInheritedSeq;
    const failure = isRefused ? failures.unschedulable(whyNever) : (this.#awaitDependencies(job) ?? this.#overdue(job));
    if (record.stopRequestedAt !== null) this.send(job, { type: "stop" });
    else if (failure) this.send(job, { type: "abort", failure });
    else this.#check(job, whyNever !== undefined, record.attempts.length > 0 && queuedSince(record) > Date.now());
  }

  /** A job that is not in the queue ignores it. */
  send(job: ActiveJob, event: QueueEvent): void {
    const { snapshot, actions } = queueSteps.step(job.queueState, event);
    job.queueState = snapshot;
    for (const action of actions) this.#perform(job, action, event);
  }

  /** Fails the jobs that wait for another runtime, and keeps no retry for one either. */
  giveUpOnMisfits(): void {
    this.#lastInheritedSeq = 0;
    for (const job of this.#jobs.all()) {
      const why = this.#whyNever(job);
      if (why !== undefined) this.send(job, { type: "abort", failure: failures.unschedulable(why) });
    }
  }

  /** Tells the jobs that depend on this one, whose final status is now stored. */
  finished(job: ActiveJob): void {
    if (!job.dependents) return;
    if (job.record.status !== "SUCCEEDED") this.#failDependents(job);
    else for (const dependent of job.dependents) if (--dependent.unmetDependencies === 0) this.#check(dependent);
  }

  /** Completes "it is ...". */
  describe(job: ActiveJob): string | undefined {
    const { record, queueState, unmetDependencies } = job;
    switch (typeof queueState.value === "object" ? queueState.value.waiting : undefined) {
      case "forRuntime":
        return `waiting for a runtime that can run it: ${this.#whyNever(job)?.replace(/\.$/, "")}`;
      case "forDelay":
        return `waiting to be retried at ${new Date(queuedSince(record)).toISOString()}`;
      case "forDependencies": {
        const first = this.#jobs.get(record.afterSeqs?.find((seq) => this.#jobs.get(seq)) ?? 0)?.record.id;
        const others = unmetDependencies > 1 ? ` and ${unmetDependencies - 1} more` : "";
        return `waiting for its dependency ${JSON.stringify(first)}${others}`;
      }
      case "forResources": {
        if (this.#scheduler.isPaused) return "waiting for the queue to be resumed";
        const shortfalls = this.#scheduler.pool.shortfalls((job.place as Place).demand);
        return shortfalls.length > 0 ? `waiting for resources, ${shortfalls.join(" and ")}` : "waiting for its turn";
      }
      default:
        return undefined;
    }
  }

  #check(job: ActiveJob, isMisfit = false, isDelayed = false): void {
    this.send(job, { type: "check", isMisfit, hasDependencies: job.unmetDependencies > 0, isDelayed });
  }

  #perform(job: ActiveJob, action: QueueAction, event: QueueEvent): void {
    const { record } = job;
    switch (action) {
      case "armDeadline": {
        const { at, failure } = queueDeadlineOf(record) ?? {};
        if (at && failure) job.deadlineAlarm = new Alarm(at, () => this.send(job, { type: "abort", failure }));
        break;
      }
      case "clearDeadline":
        job.deadlineAlarm?.cancel();
        break;
      case "armDelay":
        job.delayAlarm = new Alarm(retryTimeOf(record), () => this.#check(job));
        break;
      case "clearDelay":
        job.delayAlarm?.cancel();
        break;
      case "takeTicket": {
        const { demand, laneKey } = job.place as Place;
        const priority = record.spec.priority ?? 0;
        job.ticket = { job, seq: record.seq, priority, demand, laneKey, overtaken: 0, isQueued: true };
        this.#scheduler.enqueue(job.ticket);
        break;
      }
      case "dropTicket":
        if (job.ticket?.isQueued) this.#scheduler.cancel(job.ticket);
        job.ticket = undefined;
        break;
      case "endJob": {
        const status = this.#parts.supervisors.endUnadmitted(record.id, event as JobEvent);
        const failure = event.type === "abort" ? event.failure : undefined;
        this.#parts.store.record(["end", record.seq, status, endRecordOf(status, failure)]);
      }
    }
  }

  /** The whole chain goes in one write, rather than one sync for each link. */
  #failDependents(dependency: ActiveJob): void {
    const fallen = [{ job: dependency, status: dependency.record.status }];
    for (const { job, status } of fallen) {
      const failure = failures.dependencyFailed(job.record.id, status);
      for (const dependent of job.dependents ?? []) {
        if (!dependent.queueState.matches("outside")) fallen.push({ job: dependent, status: "FAILED" });
        this.send(dependent, { type: "abort", failure });
      }
    }
  }

  /** A deadline that passed while no runtime was open. The job must not slip in before its alarm rings. */
  #overdue({ record }: ActiveJob): Failure | undefined {
    const deadline = queueDeadlineOf(record);
    return deadline && deadline.at < Date.now() && this.#scheduler.isPaused ? deadline.failure : undefined;
  }

  #whyNever({ place, record }: ActiveJob): string | undefined {
    return place
      ? this.#scheduler.pool.whyNever(place.demand)
      : `no executor has labels that match its labelSelector, ${JSON.stringify(record.spec.labelSelector)}.`;
  }

  #awaitDependencies(job: ActiveJob): Failure | undefined {
    for (const seq of job.record.afterSeqs ?? []) {
      const unfinished = this.#jobs.get(seq);
      if (unfinished) {
        job.unmetDependencies++;
        unfinished.dependents ??= [];
        unfinished.dependents.push(job);
        continue;
      }
      // One that has been deleted succeeded: had it not, this job's failure would have been stored before the delete.
      const dependency = this.#parts.storedJobs.withSeq(seq);
      if (dependency && dependency.status !== "SUCCEEDED")
        return failures.dependencyFailed(dependency.id, dependency.status);
    }
    return undefined;
  }
}
