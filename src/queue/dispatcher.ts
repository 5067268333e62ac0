import { setImmediate as nextTurn } from "node:timers/promises";
import { deferred } from "../../actors/basics/deferred.js";
import { closedError } from "../../actors/basics/errors.js";
import type { Registry } from "../../actors/monitoring/registry.js";
import type { SupervisorPool } from "../../actors/supervisor/supervisor-pool.js";
import { isFinal } from "../../machines/statuses.js";
import type { JobEventName } from "../jobs/events.js";
import { type JobInfo, toJobInfo } from "../jobs/job-info.js";
import { type Change, type JobRecord, openAttemptOf } from "../jobs/records.js";
import { createTokenMaker } from "../jobs/tokens.js";
import type { Store } from "../store/store.js";
import { ActiveJob } from "./active-job.js";
import { Assignment } from "./assignment.js";
import { describeAttempt } from "./attempt.js";
import type { Place, Places } from "./place.js";
import type { Grant, Lane } from "./scheduler/lane.js";
import type { ResourcePool } from "./scheduler/resource-pool.js";
import { Scheduler, type SchedulerClient } from "./scheduler/scheduler.js";
import { visibleDevices } from "./scheduler/visible-devices.js";
import { WaitingRoom } from "./waiting-room.js";

export interface DispatcherParts {
  stateDir: string;
  store: Store;
  pool: ResourcePool;
  gpuNames: readonly string[] | undefined;
  maxLogBytes: number | undefined;
  placement: Places;
  supervisors: SupervisorPool;
  registry: Registry;
  announce(event: JobEventName, job: JobRecord): void;
}

/** Moves unfinished jobs along. Each step follows a change that the store has made durable. */
export class Dispatcher implements SchedulerClient<ActiveJob> {
  readonly scheduler: Scheduler<ActiveJob>;
  readonly stateDir: string;
  readonly #parts: DispatcherParts;
  readonly #active = new Map<number, ActiveJob>();
  readonly #assignments = new Set<Assignment>();
  readonly #waitingRoom: WaitingRoom;
  readonly #newToken = createTokenMaker();
  // Threads and sockets are unreferenced. This alone holds the program open, while there are unfinished jobs.
  readonly #keepAlive = setInterval(() => {}, 2 ** 30).unref();
  #arrivals: ActiveJob[] = [];
  #isClosed = false;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    this.stateDir = parts.stateDir;
    this.scheduler = new Scheduler(parts.pool, this);
    this.#waitingRoom = new WaitingRoom(parts.store, this.scheduler, parts.placement, this.#active);
    parts.store.onChange = (change, record) => this.#follow(change, record);
    parts.store.afterChanges = () => this.#welcomeArrivals();
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  get assignments(): ReadonlySet<Assignment> {
    return this.#assignments;
  }

  unfinished(): JobRecord[] {
    return Array.from(this.#active.values(), (job) => job.record);
  }

  /** Takes over the unfinished jobs of an earlier runtime, and resolves once their executors have been asked. */
  async adoptStoredJobs(): Promise<void> {
    const { store, placement } = this.#parts;
    for (const record of store.table.oldestFirst()) {
      if (isFinal(record.status)) continue;
      placement.checkStored(record, openAttemptOf(record)?.executor ?? record.spec.executor);
      this.#activate(record).isInherited = true;
    }
    await Promise.all([...this.#active.values()].map((job) => this.#takeOver(job)));
  }

  infoOf(record: JobRecord): JobInfo {
    const job = record.status === "PENDING" ? this.#active.get(record.seq) : undefined;
    return toJobInfo(
      record,
      job && (job.assignment ? describeAdmitted(job.assignment) : this.#waitingRoom.describe(job)),
    );
  }

  /** Resolves when the job has finished, and rejects if the runtime closes first. */
  endOf(record: JobRecord): Promise<JobRecord> {
    if (isFinal(record.status)) return Promise.resolve(record);
    const job = this.#active.get(record.seq);
    if (!job) return Promise.reject(closedError());
    job.end ??= deferred();
    return job.end.promise;
  }

  /** Calls back when the job or an attempt of it ends, or the runtime closes. Returns the function that cancels this. */
  watch(record: JobRecord, watcher: () => void): () => void {
    const job = this.#active.get(record.seq);
    if (job) job.watchers = (job.watchers ?? new Set()).add(watcher);
    return () => job?.watchers?.delete(watcher);
  }

  /** Resolves once the wish is stored, to false if the job was already over. */
  async requestStop(record: JobRecord): Promise<boolean> {
    if (isFinal(record.status)) return false;
    const job = this.#active.get(record.seq);
    if (!job) throw closedError();
    const stored = this.#parts.store.request([["stop", record.seq, Date.now()]]);
    this.#waitingRoom.end(job, "STOPPED");
    if (job.assignment?.grant.isAhead) job.assignment.recall();
    try {
      await stored;
    } catch (error) {
      // The job may be what is filling the disk, so it is stopped all the same.
      this.#stop(job);
      throw error;
    }
    return true;
  }

  /** Resolves once the job's executor has been sent all that its supervisor has to say, so the host may then die. */
  async untilOrdersAreOut(record: JobRecord): Promise<void> {
    const supervisor = this.#active.get(record.seq)?.assignment?.supervisor;
    if (!supervisor) return;
    // The answer comes behind the orders. If the thread dies instead, a stand-in gives them.
    await supervisor.state().catch(() =>
      nextTurn()
        .then(() => supervisor.state())
        .catch(() => {}),
    );
    await nextTurn();
  }

  /** Fails the jobs that are being kept for a runtime that can run them. */
  giveUpOnMisfits(): void {
    for (const job of this.#active.values()) this.#waitingRoom.giveUpOnMisfit(job);
  }

  /** Lets go of all jobs. Whoever still waits for one is told that the runtime is closed. */
  close(): void {
    this.#isClosed = true;
    clearInterval(this.#keepAlive);
    for (const assignment of this.#assignments) {
      assignment.detach();
      this.#parts.registry.remove(assignment.supervisor);
    }
    this.scheduler.pause();
    const jobs = [...this.#active.values()];
    const error = closedError();
    this.#active.clear();
    for (const job of jobs) {
      this.#waitingRoom.leave(job);
      job.end?.reject(error);
      for (const watcher of job.watchers ?? []) watcher();
    }
  }

  admit(grant: Grant<ActiveJob>): void {
    const { job, gpus } = grant;
    const { seq, attempts } = job.record;
    const { name } = job.place as Place;
    const token = this.#newToken();
    this.#waitingRoom.leave(job);
    const { store } = this.#parts;
    if (grant.isAhead) store.record(["admit", seq, Date.now(), token, name, gpus, 1]);
    else if (name || gpus) store.record(["admit", seq, Date.now(), token, name, gpus]);
    else store.record(["admit", seq, Date.now(), token]);
    this.#assign(grant, token, attempts.length);
  }

  recall(job: ActiveJob): void {
    job.assignment?.recall();
  }

  widen(job: ActiveJob, lane: Lane<ActiveJob>): void {
    job.place?.executor.lookAhead?.widen(lane);
  }

  async #takeOver(job: ActiveJob): Promise<void> {
    const { record } = job;
    const attempt = openAttemptOf(record);
    if (!attempt) return this.#waitingRoom.enter(job);
    job.place = this.#parts.placement.place(record.spec, attempt.executor);
    const grant = this.scheduler.adopt(job, job.place.demand, attempt.gpus);
    await this.#assign(grant, attempt.token, record.attempts.length - 1).adopt(attempt.startedAt);
  }

  #assign(grant: Grant<ActiveJob>, token: string, index: number): Assignment {
    const { job, gpus, lane } = grant;
    const { gpuNames, maxLogBytes } = this.#parts;
    const devices = job.place?.name ? undefined : visibleDevices(job.record.spec, gpus, gpuNames);
    const attempt = describeAttempt(this.stateDir, job.record, { token, index, devices, lane, maxLogBytes });
    job.assignment = new Assignment(this.#parts, grant, (job.place as Place).executor, attempt);
    this.#assignments.add(job.assignment);
    this.#parts.registry.add(job.assignment.supervisor);
    return job.assignment;
  }

  #follow(change: Change, record: JobRecord): void {
    if (change[0] === "delete") {
      this.#parts.announce("job.deleted", record);
      return;
    }
    if (this.#isClosed) return;
    const job = change[0] === "submit" ? this.#activate(record) : (this.#active.get(record.seq) as ActiveJob);
    switch (change[0]) {
      case "submit":
        this.#arrivals.push(job);
        this.#parts.announce("job.submitted", record);
        break;
      case "admit":
        job.assignment?.intentStored();
        break;
      case "start":
        this.#parts.announce("job.started", record);
        if (record.progress !== undefined) this.#parts.announce("job.progress", record);
        break;
      case "detour":
        break;
      case "stop":
        this.#stop(job);
        break;
      default:
        this.#unassign(job);
        if (isFinal(record.status)) this.#finish(job);
        else this.#arrivals.push(job);
        if (job.watchers && change[0] === "end") for (const watcher of job.watchers) watcher();
        if (change[0] === "end") this.#parts.announce(isFinal(record.status) ? "job.finished" : "job.retrying", record);
    }
  }

  /** After the whole batch, since a job may depend on one that was submitted with it but comes later. */
  #welcomeArrivals(): void {
    const arrivals = this.#arrivals;
    this.#arrivals = [];
    for (const job of arrivals) if (this.#active.has(job.record.seq)) this.#waitingRoom.enter(job);
  }

  #activate(record: JobRecord): ActiveJob {
    const job = new ActiveJob(record);
    if (this.#active.set(record.seq, job).size === 1) this.#keepAlive.ref();
    return job;
  }

  #stop(job: ActiveJob): void {
    if (job.assignment) job.assignment.supervisor.send({ type: "stop" });
    else this.#waitingRoom.end(job, "STOPPED");
  }

  #unassign(job: ActiveJob): void {
    const { assignment } = job;
    if (!assignment) return;
    job.assignment = undefined;
    if (job.record.progress !== undefined) job.record.progress = undefined;
    this.#assignments.delete(assignment);
    this.#parts.registry.remove(assignment.supervisor);
    const { startedAt, ending } = job.record.attempts[assignment.attempt.number - 1] ?? {};
    this.scheduler.release(assignment.grant, startedAt && ending ? ending.at - startedAt : undefined);
    try {
      assignment.executor.release?.(assignment.attempt);
    } catch {
      // The outcome is stored. A failed clean-up changes nothing about the job.
    }
  }

  #finish(job: ActiveJob): void {
    this.#active.delete(job.record.seq);
    if (this.#active.size === 0) this.#keepAlive.unref();
    this.#waitingRoom.finished(job);
    job.end?.resolve(job.record);
  }
}

function describeAdmitted({ waitingReason, grant }: Assignment): string {
  if (waitingReason !== undefined) return `waiting on ${grant.job.place?.name ?? "its executor"}: ${waitingReason}`;
  return grant.isAhead ? "waiting for resources, and next in line" : "being prepared";
}
