import { warn } from "../../actors/basics/errors.js";
import type { Registry } from "../../actors/monitoring/registry.js";
import type { AttemptRecord } from "../jobs/records.js";
import { createTokenMaker } from "../jobs/tokens.js";
import type { ActiveJob } from "./active-job.js";
import type { AssignmentServices } from "./assignment.js";
import { Assignment } from "./assignment.js";
import { describeAttempt } from "./attempt.js";
import type { Place } from "./place.js";
import type { Grant, Lane } from "./scheduler/lane.js";
import type { ResourcePool } from "./scheduler/resource-pool.js";
import type { SchedulerClient } from "./scheduler/scheduler.js";
import { Scheduler } from "./scheduler/scheduler.js";
import { visibleDevices } from "./scheduler/visible-devices.js";

export interface AdmissionParts extends AssignmentServices {
  stateDir: string;
  pool: ResourcePool;
  gpuNames: readonly string[] | undefined;
  maxLogBytes: number | undefined;
  registry: Registry;
}

/** Gives each job that the scheduler lets go an attempt and a supervisor, and frees its resources afterwards. */
export class Admissions implements SchedulerClient<ActiveJob> {
  readonly scheduler: Scheduler<ActiveJob>;
  readonly assignments = new Set<Assignment<ActiveJob>>();
  readonly #parts: AdmissionParts;
  readonly #onAdmitted: (job: ActiveJob) => void;
  readonly #newToken = createTokenMaker();

  constructor(parts: AdmissionParts, onAdmitted: (job: ActiveJob) => void) {
    this.#parts = parts;
    this.#onAdmitted = onAdmitted;
    this.scheduler = new Scheduler(parts.pool, this);
  }

  admit(grant: Grant<ActiveJob>): void {
    const { job, gpus } = grant;
    const { seq, attempts } = job.record;
    const { name } = job.place as Place;
    const token = this.#newToken();
    this.#onAdmitted(job);
    const { store } = this.#parts;
    if (grant.isAhead) store.record(["admit", seq, Date.now(), token, name, gpus, 1]);
    else if (name || gpus) store.record(["admit", seq, Date.now(), token, name, gpus]);
    else store.record(["admit", seq, Date.now(), token]);
    this.#assign(grant, token, attempts.length).begin();
  }

  /** Takes up the open attempt of an earlier runtime. */
  adopt(job: ActiveJob, { token, gpus }: AttemptRecord): Promise<void> {
    const grant = this.scheduler.adopt(job, (job.place as Place).demand, gpus);
    return this.#assign(grant, token, job.record.attempts.length - 1).adopt();
  }

  recall(job: ActiveJob): void {
    job.assignment?.send({ type: "recall" });
  }

  widen(job: ActiveJob, lane: Lane<ActiveJob>): void {
    job.place?.executor.lookAhead?.widen(lane);
  }

  /** The end of the job's attempt is stored, if it had one. */
  release(job: ActiveJob): void {
    const { assignment } = job;
    if (!assignment) return;
    if (job.record.progress !== undefined) job.record.progress = undefined;
    job.assignment = undefined;
    this.assignments.delete(assignment);
    this.#parts.registry.remove(assignment.supervisor);
    const { startedAt, ending } = job.record.attempts[assignment.attempt.number - 1] ?? {};
    this.scheduler.release(assignment.grant, startedAt && ending ? ending.at - startedAt : undefined);
    try {
      assignment.executor.release?.(assignment.attempt);
    } catch (error) {
      warn(`clean up after job ${JSON.stringify(job.record.id)}`, error);
    }
  }

  close(): void {
    for (const assignment of this.assignments) {
      assignment.send({ type: "detach" });
      this.#parts.registry.remove(assignment.supervisor);
    }
    this.scheduler.pause();
  }

  #assign(grant: Grant<ActiveJob>, token: string, index: number): Assignment<ActiveJob> {
    const { job, gpus, lane } = grant;
    const { stateDir, gpuNames, maxLogBytes, registry } = this.#parts;
    const devices = job.place?.name ? undefined : visibleDevices(job.record.spec, gpus, gpuNames);
    const attempt = describeAttempt(stateDir, job.record, { token, index, devices, lane, maxLogBytes });
    const assignment = new Assignment(this.#parts, grant, (job.place as Place).executor, attempt);
    job.assignment = assignment;
    this.assignments.add(assignment);
    registry.add(assignment.supervisor);
    return assignment;
  }
}
