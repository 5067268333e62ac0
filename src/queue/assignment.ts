import { messageOf } from "../../actors/basics/errors.js";
import type { Order } from "../../actors/supervisor/supervisor.js";
import type { SupervisorPool } from "../../actors/supervisor/supervisor-pool.js";
import type { Subordinate, SupervisorRef } from "../../actors/supervisor/supervisor-ref.js";
import { type Failure, failures } from "../../machines/failures.js";
import type { Outcome } from "../../machines/outcome.js";
import { failureOf } from "../../machines/outcome.js";
import type { JobStatus } from "../../machines/statuses.js";
import type { Attempt, Executor, Reporter } from "../jobs/executor.js";
import type { Change, Detour, Ending, JobRecord } from "../jobs/records.js";
import { appendHeldOutput } from "../store/logs/log-cap.js";
import type { Store } from "../store/store.js";
import type { ActiveJob } from "./active-job.js";
import { planRetry } from "./attempt.js";
import type { Turn } from "./scheduler/in-order.js";
import type { Grant } from "./scheduler/lane.js";
import { queueDeadlineOf } from "./waiting-room.js";

const RETRY_STOP_MS = 1000;

export interface AssignmentServices {
  store: Store;
  supervisors: SupervisorPool;
  announce(event: "job.progress", job: JobRecord): void;
}

/**
 * Connects one attempt's supervisor, executor and record. It passes the executor's reports to the supervisor as events
 * and carries out the orders that come back. It decides nothing about the job.
 */
export class Assignment implements Reporter, Subordinate {
  readonly attempt: Attempt;
  readonly executor: Executor;
  readonly grant: Grant<ActiveJob>;
  readonly supervisor: SupervisorRef;
  /** The executor's reason for holding the attempt. */
  waitingReason: string | undefined = undefined;
  readonly #store: Store;
  readonly #services: AssignmentServices;
  /** Who has the attempt: "held" is here, until both its supervisor and the stored intent let it go. */
  #custody: "held" | "executor" | "over" | "detached" = "held";
  #isIntentStored = false;
  #isLaunchOrdered = false;
  /** If so, it may have begun under a log cap that this runtime does not have. */
  #isAdopted = false;
  #attaching: unknown = undefined;
  #hasPassedOnStop = false;
  #hasHeardOfStart = false;
  #startedAt: number | undefined = undefined;
  #outcome: Outcome | undefined = undefined;
  #launchTurn: Turn | undefined;
  #startTurn: Turn | undefined = undefined;
  #endTurn: Turn | undefined = undefined;
  #unrecordedStart: Change | undefined = undefined;

  constructor(services: AssignmentServices, grant: Grant<ActiveJob>, executor: Executor, attempt: Attempt) {
    this.#store = services.store;
    this.#services = services;
    this.grant = grant;
    this.executor = executor;
    this.attempt = attempt;
    this.#launchTurn = grant.lane?.launches.take();
    const retriesLeft = (attempt.spec.retries ?? 0) - (attempt.number - 1);
    this.supervisor = services.supervisors.spawn({ jobId: attempt.jobId, retriesLeft }, this);
    this.supervisor.send({ type: "admit", ahead: grant.isAhead });
  }

  /** Whether the executor has it and the store knows all there is to know, so a runtime can leave or finish opening. */
  get isSettled(): boolean {
    const { status, stopRequestedAt } = this.grant.job.record;
    const isAtRest = status === "RUNNING" || (this.waitingReason !== undefined && this.#startedAt === undefined);
    return this.#custody === "executor" && isAtRest && (stopRequestedAt === null || this.#hasPassedOnStop);
  }

  /** Whether the executor has reported something that the store does not show yet. */
  get hasNews(): boolean {
    return this.#custody === "over" || (this.#startedAt !== undefined && this.grant.job.record.status === "PENDING");
  }

  intentStored(): void {
    this.#isIntentStored = true;
    if (this.#isLaunchOrdered) this.#takeLaunchTurn();
  }

  /** Takes up an attempt of an earlier runtime. */
  async adopt(startedAt: number | null): Promise<void> {
    this.#custody = "executor";
    this.#isAdopted = true;
    if (startedAt !== null) this.started(startedAt);
    // Before the executor reports, since the stop may be what ended it.
    if (this.grant.job.record.stopRequestedAt !== null) this.supervisor.send({ type: "stop" });
    this.#attaching = this.executor.attach(this.attempt, this);
    await this.#attaching;
  }

  /** Takes back an attempt that was handed out ahead, unless it has started. */
  recall(): void {
    if (this.#custody === "held") this.withdrawn();
    else if (this.#custody === "executor" && this.#startedAt === undefined)
      this.executor.lookAhead?.recall(this.attempt);
  }

  /** The runtime is closing, and the next one will hear the rest. */
  detach(): void {
    this.#custody = "detached";
  }

  waiting(reason: string): void {
    if (this.#custody !== "executor" || this.#startedAt !== undefined) return;
    if (this.waitingReason === undefined) {
      this.supervisor.send({ type: "wait", deadline: queueDeadlineOf(this.grant.job.record) });
      this.#recordDetour("wait");
    }
    this.waitingReason = reason;
  }

  started(at: number = Date.now()): void {
    if (this.#custody !== "executor" || this.#startedAt !== undefined) return;
    const { seq, status, spec } = this.grant.job.record;
    this.#startedAt = at;
    if (status === "PENDING") this.#unrecordedStart = ["start", seq, at];
    this.#startTurn = this.grant.lane?.reports.take();
    const { timeoutMs } = spec;
    if (timeoutMs === undefined) this.supervisor.send(START);
    else
      this.supervisor.send({ type: "start", deadline: { at: at + timeoutMs, failure: failures.timedOut(timeoutMs) } });
  }

  progressed(json: string): void {
    const { record } = this.grant.job;
    if (this.#custody !== "executor" || record.progress === json) return;
    record.progress = json;
    // Otherwise it is announced once the start has been.
    if (record.status === "RUNNING") this.#services.announce("job.progress", record);
  }

  ended(outcome: Outcome): void {
    if (this.#custody !== "executor") return;
    const interrupted = outcome.interrupted === true;
    // Only something that ran has a result of its own, even if its start went unreported.
    if (!outcome.failure && !interrupted) this.started(outcome.endedAt);
    if (outcome.progress !== undefined) this.progressed(outcome.progress);
    this.#outcome = outcome;
    if (this.attempt.maxLogBytes !== undefined || this.#isAdopted) appendHeldOutput(this.attempt.logPath);
    this.#leaveExecutor();
    const failure = failureOf(outcome);
    const log = { path: this.attempt.logPath, start: this.attempt.logStart };
    this.supervisor.send(failure || interrupted ? { type: "end", failure, interrupted, log } : CLEAN_END);
  }

  withdrawn(): void {
    if (this.#custody !== "held" && this.#custody !== "executor") return;
    if (this.#startedAt !== undefined) {
      this.ended({ failure: failures.lost("it had started, and its executor no longer knows of it.") });
      return;
    }
    this.#leaveExecutor();
    this.supervisor.send({ type: "withdraw" });
  }

  obey(order: Order, failure: Failure | undefined): void {
    if (this.#custody === "detached") return;
    switch (order) {
      case "launch":
        this.#isLaunchOrdered = true;
        if (this.#isIntentStored) this.#takeLaunchTurn();
        break;
      case "recordStart":
        this.#hasHeardOfStart = true;
        this.#recordStart();
        break;
      case "signal":
        this.#recordDetour(failure ? "expire" : "stop");
        this.#stop(false);
        break;
      case "kill":
        this.#recordDetour("abort");
        this.#stop(true);
        break;
      case "requeue":
        this.#conclude(["withdraw", this.grant.job.record.seq]);
        break;
      default:
        this.#conclude(this.#endAs(STATUS_AFTER[order], failure));
    }
  }

  #takeLaunchTurn(): void {
    const turn = this.#launchTurn;
    this.#launchTurn = undefined;
    if (turn) this.grant.lane?.launches.play(turn, () => this.#launch());
    else if (!this.grant.lane) this.#launch();
  }

  #launch(): void {
    if (this.#custody !== "held") return;
    this.#custody = "executor";
    try {
      this.executor.start(this.attempt, this)?.catch((error) => this.#failedToStart(error));
    } catch (error) {
      this.#failedToStart(error);
    }
  }

  #failedToStart(error: unknown): void {
    this.ended({ failure: failures.notStarted(messageOf(error)) });
  }

  #stop(force: boolean): void {
    this.#hasPassedOnStop = true;
    if (this.#custody === "held") this.withdrawn();
    if (this.#custody !== "executor") return;
    // The job's status stays what it is until the executor confirms, so a stop that fails is tried again.
    const stop = async (): Promise<void> => {
      if (this.#attaching) await this.#attaching;
      if (this.#custody === "executor") await this.executor.stop(this.attempt, { force });
    };
    stop().catch(() => setTimeout(() => this.#stop(force), RETRY_STOP_MS).unref());
  }

  #leaveExecutor(): void {
    this.#custody = "over";
    // One that never started had no slot, so the reports of others need not wait for its supervisor.
    if (this.#startedAt !== undefined) this.#endTurn = this.grant.lane?.reports.take();
    this.#takeLaunchTurn();
  }

  #recordStart(): void {
    const change = this.#unrecordedStart;
    this.#record(this.#startTurn, change);
    this.#unrecordedStart = undefined;
    this.#startTurn = undefined;
  }

  #recordDetour(event: Detour["event"]): void {
    const detour = { event, at: Date.now(), afterStart: this.#hasHeardOfStart };
    this.#store.record(["detour", this.grant.job.record.seq, detour]);
  }

  #conclude(change: Change): void {
    this.#custody = "over";
    this.#recordStart();
    this.#record(this.#endTurn, change);
  }

  #record(turn: Turn | undefined, change: Change | undefined): void {
    const record = (): void => change && this.#store.record(change);
    if (turn) this.grant.lane?.reports.play(turn, record);
    else record();
  }

  #endAs(status: Exclude<JobStatus, "RUNNING">, failure: Failure | undefined): Change {
    const { endedAt: at = Date.now(), exitCode, signal, usage, result, thrown } = this.#outcome ?? {};
    const { seq, progress } = this.grant.job.record;
    // How a stopped job happened to exit says nothing about its work.
    const ending: Ending = status === "STOPPED" ? { at, usage } : { at, failure, exitCode, signal, usage };
    if (status === "SUCCEEDED" && result !== undefined) ending.result = result;
    if (status === "FAILED" && thrown !== undefined) ending.thrown = thrown;
    if (progress !== undefined) ending.progress = progress;
    if (status === "PENDING") ending.retry = planRetry(this.attempt, at);
    return ["end", seq, status, ending];
  }
}

// One object each, so that a batch of them is cloned for the thread only once.
const START = { type: "start" } as const;
const CLEAN_END = { type: "end", failure: null, interrupted: false } as const;

const STATUS_AFTER = { retry: "PENDING", succeed: "SUCCEEDED", fail: "FAILED", stop: "STOPPED" } as const;
