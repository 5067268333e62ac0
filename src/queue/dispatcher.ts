import { setImmediate as nextTurn } from "node:timers/promises";
import { closedError, orIf } from "../../actors/basics/errors.js";
import { isFinal } from "../../machines/statuses.js";
import type { JobEventName } from "../jobs/events.js";
import type { JobInfo } from "../jobs/job-info.js";
import { toJobInfo } from "../jobs/job-info.js";
import type { Change, JobRecord } from "../jobs/records.js";
import { openAttemptOf } from "../jobs/records.js";
import type { StoreListener } from "../store/store.js";
import type { ActiveJob } from "./active-job.js";
import { ActiveJobs } from "./active-jobs.js";
import type { AdmissionParts } from "./admissions.js";
import { Admissions } from "./admissions.js";
import type { Scheduler } from "./scheduler/scheduler.js";
import { WaitingJobs, type WaitingParts } from "./waiting-jobs.js";

export interface DispatcherParts extends AdmissionParts, WaitingParts {
  announce(event: JobEventName, job: JobRecord): void;
}

const STOP = { type: "stop" } as const;

/** Passes each change that the store has made durable to whoever has the job: the queue, or its assignment. */
export class Dispatcher implements StoreListener {
  readonly jobs = new ActiveJobs();
  readonly admissions: Admissions;
  readonly scheduler: Scheduler<ActiveJob>;
  readonly #parts: DispatcherParts;
  readonly #waiting: WaitingJobs;
  #arrivals: ActiveJob[] = [];

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    this.admissions = new Admissions(parts, (job) => this.#waiting.send(job, { type: "admit" }));
    this.scheduler = this.admissions.scheduler;
    this.#waiting = new WaitingJobs(parts, this.scheduler, this.jobs);
    parts.store.listen(this);
  }

  /** Takes over the unfinished jobs of an earlier runtime, and resolves once their executors have been asked. */
  async adoptStoredJobs(): Promise<void> {
    const { store, placement } = this.#parts;
    for (const record of store.table.oldestFirst()) {
      if (isFinal(record.status)) continue;
      placement.checkStored(record, openAttemptOf(record)?.executor ?? record.spec.executor);
      this.jobs.add(record);
    }
    const takeOver = async (job: ActiveJob): Promise<void> => {
      const attempt = openAttemptOf(job.record);
      if (!attempt) return this.#waiting.enter(job);
      job.place = placement.place(job.record.spec, attempt.executor);
      await this.admissions.adopt(job, attempt);
    };
    await Promise.all(this.jobs.all().map(takeOver));
  }

  infoOf(record: JobRecord): JobInfo {
    const job = this.jobs.get(record.seq);
    if (!job) return toJobInfo(record);
    const { assignment } = job;
    const info = toJobInfo(record, assignment ? assignment.describeWait() : this.#waiting.describe(job));
    if (assignment?.stopRefusal)
      info.message += ` Its executor refused the stop, which is being tried again: ${assignment.stopRefusal}`;
    return info;
  }

  /** Resolves once the wish is stored, to false if the job was already over. */
  async requestStop(record: JobRecord): Promise<boolean> {
    if (isFinal(record.status)) return false;
    const job = this.jobs.get(record.seq);
    if (!job) throw closedError();
    const stored = this.#parts.store.request([["stop", record.seq, Date.now()]]);
    this.#waiting.send(job, STOP);
    if (job.assignment?.grant.isAhead) this.admissions.recall(job);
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
  async untilDirectivesAreOut(record: JobRecord): Promise<void> {
    const supervisor = this.jobs.get(record.seq)?.assignment?.supervisor;
    // The answer comes behind the directives. If the thread dies instead, a stand-in gives them.
    for (let tries = 2; supervisor && tries > 0; tries--) {
      const hasAnswered = await supervisor.state().then(() => true, orIf(false, "ACTOR_DIED"));
      await nextTurn();
      if (hasAnswered) return;
    }
  }

  /** Fails the jobs that are being kept for a runtime that can run them. */
  giveUpOnMisfits(): void {
    this.#waiting.giveUpOnMisfits();
  }

  /** Lets go of all jobs. */
  close(): void {
    this.admissions.close();
    for (const job of this.jobs.all()) this.#waiting.send(job, { type: "close" });
    this.jobs.close();
  }

  changed(change: Change, record: JobRecord): void {
    const { announce } = this.#parts;
    if (change[0] === "delete") announce("job.deleted", record);
    if (change[0] === "delete" || this.jobs.isClosed) return;
    const job = change[0] === "submit" ? this.jobs.add(record) : (this.jobs.get(record.seq) as ActiveJob);
    switch (change[0]) {
      case "submit":
        this.#arrivals.push(job);
        announce("job.submitted", record);
        break;
      case "admit":
        job.assignment?.send({ type: "stored" });
        break;
      case "start":
        announce("job.started", record);
        if (record.progress !== undefined) announce("job.progress", record);
        break;
      case "stop":
        this.#stop(job);
        break;
      case "withdraw":
        this.#moveOn(job);
        break;
      case "end":
        this.#moveOn(job);
        if (job.watchers) for (const watcher of job.watchers) watcher();
        announce(isFinal(record.status) ? "job.finished" : "job.retrying", record);
    }
  }

  /** Jobs enter the queue only now, since one may depend on another that was submitted with it but comes later. */
  batchApplied(): void {
    const arrivals = this.#arrivals;
    this.#arrivals = [];
    for (const job of arrivals) if (this.jobs.get(job.record.seq)) this.#waiting.enter(job);
  }

  folderLost(fault: Error): void {
    this.jobs.failWaits(fault);
  }

  #stop(job: ActiveJob): void {
    job.assignment?.supervisor.send(STOP);
    this.#waiting.send(job, STOP);
  }

  #moveOn(job: ActiveJob): void {
    this.admissions.release(job);
    if (isFinal(job.record.status)) {
      this.jobs.finish(job);
      this.#waiting.finished(job);
    } else {
      this.#arrivals.push(job);
    }
  }
}
