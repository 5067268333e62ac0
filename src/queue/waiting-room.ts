import { Alarm } from "../../actors/basics/timers.js";
import { type Failure, failures } from "../../machines/failures.js";
import type { Deadline } from "../../machines/job-events.js";
import type { FinalStatus } from "../../machines/statuses.js";
import { type JobRecord, queuedSince } from "../jobs/records.js";
import type { Store } from "../store/store.js";
import type { ActiveJob } from "./active-job.js";
import type { Places } from "./place.js";
import type { Scheduler } from "./scheduler/scheduler.js";

export function queueDeadlineOf(job: JobRecord): Deadline | undefined {
  const limit = job.spec.queueTimeoutMs;
  return limit === undefined ? undefined : { at: queuedSince(job) + limit, failure: failures.queueTimedOut(limit) };
}

/** Holds queued jobs until their dependencies have succeeded and their retry's delay is over, then for the scheduler. */
export class WaitingRoom {
  readonly #store: Store;
  readonly #scheduler: Scheduler<ActiveJob>;
  readonly #placement: Places;
  readonly #active: ReadonlyMap<number, ActiveJob>;

  constructor(
    store: Store,
    scheduler: Scheduler<ActiveJob>,
    placement: Places,
    active: ReadonlyMap<number, ActiveJob>,
  ) {
    this.#store = store;
    this.#scheduler = scheduler;
    this.#placement = placement;
    this.#active = active;
  }

  enter(job: ActiveJob): void {
    const { record } = job;
    job.isWaiting = true;
    job.place = this.#placement.choose(record.spec);
    const whyNever = job.isInherited ? undefined : this.#whyNever(job);
    const failure = whyNever === undefined ? this.#awaitDependencies(job) : failures.unschedulable(whyNever);
    if (record.stopRequestedAt !== null) this.end(job, "STOPPED");
    else if (failure) this.end(job, "FAILED", failure);
    else this.#wait(job);
  }

  /** The job was admitted, is ending, or the runtime is closing. */
  leave(job: ActiveJob): void {
    job.isWaiting = false;
    job.retryAlarm?.cancel();
    job.queueAlarm?.cancel();
    if (job.ticket?.isQueued) this.#scheduler.cancel(job.ticket);
    job.ticket = undefined;
    job.retryAlarm = undefined;
  }

  /** Ends a job if it is waiting, so that it never runs. */
  end(job: ActiveJob, status: FinalStatus, failure?: Failure): void {
    if (!job.isWaiting) return;
    this.leave(job);
    this.#store.record(["end", job.record.seq, status, { at: Date.now(), failure }]);
  }

  /** Fails an inherited job that this runtime could never run, and does not hold a retry of it either. */
  giveUpOnMisfit(job: ActiveJob): void {
    const why = job.isInherited ? this.#whyNever(job) : undefined;
    job.isInherited = false;
    if (why !== undefined) this.end(job, "FAILED", failures.unschedulable(why));
  }

  /** The whole chain goes in one write, rather than one sync for each link. */
  #failDependents(dependency: ActiveJob): void {
    const fallen = [{ job: dependency, status: dependency.record.status }];
    for (const { job, status } of fallen) {
      const failure = failures.dependencyFailed(job.record.id, status);
      for (const dependent of job.dependents ?? []) {
        if (dependent.isWaiting) fallen.push({ job: dependent, status: "FAILED" });
        this.end(dependent, "FAILED", failure);
      }
    }
  }

  /** Tells the jobs that depend on this one, whose final status is now stored. */
  finished(job: ActiveJob): void {
    if (!job.dependents) return;
    if (job.record.status !== "SUCCEEDED") {
      this.#failDependents(job);
      return;
    }
    for (const dependent of job.dependents) {
      if (--dependent.unmetDependencies === 0 && dependent.isWaiting) this.#enqueue(dependent);
    }
  }

  /** Completes "it is ...". */
  describe(job: ActiveJob): string | undefined {
    const { record, ticket, unmetDependencies } = job;
    if (!job.isWaiting) return undefined;
    const whyNever = job.isInherited ? this.#whyNever(job) : undefined;
    if (whyNever !== undefined) return `waiting for a runtime that can run it: ${whyNever.replace(/\.$/, "")}`;
    if (job.retryAlarm) return `waiting to be retried at ${new Date(queuedSince(record)).toISOString()}`;
    if (!ticket) {
      const first = this.#active.get(record.afterSeqs?.find((seq) => this.#active.has(seq)) ?? 0)?.record.id;
      const others = unmetDependencies > 1 ? ` and ${unmetDependencies - 1} more` : "";
      return `waiting for its dependency ${JSON.stringify(first)}${others}`;
    }
    if (this.#scheduler.isPaused) return "waiting for the queue to be resumed";
    const shortfalls = this.#scheduler.pool.shortfalls(ticket.demand);
    return shortfalls.length > 0 ? `waiting for resources, ${shortfalls.join(" and ")}` : "waiting for its turn";
  }

  #whyNever({ place, record }: ActiveJob): string | undefined {
    return place
      ? this.#scheduler.pool.whyNever(place.demand)
      : `no executor has labels that match its labelSelector, ${JSON.stringify(record.spec.labelSelector)}.`;
  }

  #awaitDependencies(job: ActiveJob): Failure | undefined {
    for (const seq of job.record.afterSeqs ?? []) {
      const unfinished = this.#active.get(seq);
      if (unfinished) {
        job.unmetDependencies++;
        unfinished.dependents ??= [];
        unfinished.dependents.push(job);
        continue;
      }
      // One that has been deleted succeeded: had it not, this job's failure would have been stored before the delete.
      const dependency = this.#store.table.withSeq(seq);
      if (dependency && dependency.status !== "SUCCEEDED")
        return failures.dependencyFailed(dependency.id, dependency.status);
    }
    return undefined;
  }

  #wait(job: ActiveJob): void {
    const deadline = queueDeadlineOf(job.record);
    if (deadline && deadline.at < Date.now() && this.#scheduler.isPaused) {
      // It ran out while no runtime was open, and must not slip in before its alarm rings.
      this.end(job, "FAILED", deadline.failure);
      return;
    }
    if (deadline) job.queueAlarm = new Alarm(deadline.at, () => this.end(job, "FAILED", deadline.failure));
    if (job.unmetDependencies > 0) return;
    const retryAt = job.record.attempts.length > 0 ? queuedSince(job.record) : 0;
    if (retryAt > 0 && retryAt > Date.now()) job.retryAlarm = new Alarm(retryAt, () => this.#enqueue(job));
    else this.#enqueue(job);
  }

  #enqueue(job: ActiveJob): void {
    const { seq, spec } = job.record;
    job.retryAlarm = undefined;
    if (job.isInherited && this.#whyNever(job) !== undefined) return;
    const { demand, laneKey } = job.place as NonNullable<ActiveJob["place"]>;
    job.ticket = { job, seq, priority: spec.priority ?? 0, demand, laneKey, overtaken: 0, isQueued: true };
    this.#scheduler.enqueue(job.ticket);
  }
}
