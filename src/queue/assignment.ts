import { messageOf } from "../../actors/basics/errors.js";
import type { Directive } from "../../actors/supervisor/supervisor.js";
import type { SupervisorPool } from "../../actors/supervisor/supervisor-pool.js";
import type { DirectiveHandler, SupervisorRef } from "../../actors/supervisor/supervisor-ref.js";
import { type CustodyAction, type CustodyEvent, custodySteps } from "../../machines/custody.js";
import type { Failure } from "../../machines/failures.js";
import { failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import { runDeadlineOf } from "../../machines/job-events.js";
import type { Detour } from "../../machines/job-trail.js";
import { trailOf } from "../../machines/job-trail.js";
import type { Outcome } from "../../machines/outcome.js";
import { endEventOf, provesStart } from "../../machines/outcome.js";
import type { Attempt, Executor, Reporter } from "../jobs/executor.js";
import type { AttemptInfo } from "../jobs/job-info.js";
import { toJobInfo } from "../jobs/job-info.js";
import type { Change, JobRecord } from "../jobs/records.js";
import { endRecordOf, queueDeadlineOf } from "../jobs/records.js";
import { appendHeldOutput } from "../store/logs/log-cap.js";
import type { Store } from "../store/store.js";
import { planRetry } from "./attempt.js";
import type { Place } from "./place.js";
import type { Grant } from "./scheduler/lane.js";
import type { Turn } from "./scheduler/sequencer.js";

const RETRY_STOP_MS = 1000;

export interface AssignmentServices {
  store: Store;
  supervisors: SupervisorPool;
  announce(event: "job.progress", job: JobRecord): void;
}

/**
 * Connects one attempt's supervisor, executor and record, by running the custody machine. It passes the executor's
 * reports to the supervisor as events, and carries out the directives that come back.
 */
export class Assignment<Job extends { record: JobRecord; place: Place | undefined }>
  implements Reporter, DirectiveHandler
{
  readonly attempt: Attempt;
  readonly executor: Executor;
  readonly grant: Grant<Job>;
  readonly supervisor: SupervisorRef;
  /** What the executor threw at the latest stop. */
  stopRefusal: string | undefined = undefined;
  readonly #services: AssignmentServices;
  #custody = custodySteps.initial;
  #waitingReason: string | undefined = undefined;
  #attaching: Promise<void> | undefined = undefined;
  /** When it started, and whether its supervisor has heard of that. */
  #start: { at: number; turn: Turn | undefined; isRecorded: boolean } | undefined = undefined;
  #outcome: Outcome | undefined = undefined;
  #launchTurn: Turn | undefined;
  #endTurn: Turn | undefined = undefined;

  constructor(services: AssignmentServices, grant: Grant<Job>, executor: Executor, attempt: Attempt) {
    this.#services = services;
    this.grant = grant;
    this.executor = executor;
    this.attempt = attempt;
    this.#launchTurn = grant.lane?.launches.take();
    const retriesLeft = (attempt.spec.retries ?? 0) - (attempt.number - 1);
    this.supervisor = services.supervisors.spawn({ jobId: attempt.jobId, retriesLeft }, this);
  }

  /** Whether the executor has it and the store knows all there is to know, so a runtime can leave or finish opening. */
  get isSettled(): boolean {
    const { status, stopRequestedAt } = this.grant.job.record;
    const isAtRest = this.#custody.hasTag(status === "RUNNING" ? "started" : "queued");
    return isAtRest && (stopRequestedAt === null || this.#custody.hasTag("stopping"));
  }

  /** Whether the executor has reported something that the store does not show yet. */
  get hasNews(): boolean {
    return (
      this.#custody.hasTag("returned") ||
      (this.#custody.hasTag("started") && this.grant.job.record.status === "PENDING")
    );
  }

  /** Completes "it is ...". */
  describeWait(): string {
    const { isAhead, job } = this.grant;
    if (this.#waitingReason !== undefined)
      return `waiting on ${job.place?.name ?? "its executor"}: ${this.#waitingReason}`;
    return isAhead ? "waiting for resources, and next in line" : "being prepared";
  }

  begin(): void {
    this.supervisor.send({ type: "admit", ahead: this.grant.isAhead });
  }

  /** Takes up an attempt of an earlier runtime, and brings its supervisor to the state that its record is in. */
  adopt(): Promise<void> {
    const info = toJobInfo(this.grant.job.record);
    const attempt = info.attempts.at(-1) as AttemptInfo;
    this.send({ type: "adopt" });
    // Before the executor reports, since a stop may be what ended it.
    for (const { cause } of trailOf(info).filter((step) => step.attempt === attempt)) {
      if (cause?.type === "start") this.started(attempt.startedAt as number);
      else if (cause?.type === "wait") this.send(cause);
      else this.supervisor.send(cause as JobEvent);
    }
    this.#attaching = Promise.resolve(this.executor.attach(this.attempt, this));
    return this.#attaching;
  }

  send(event: CustodyEvent): void {
    if (this.#custody.status === "done") return;
    const { snapshot, actions } = custodySteps.step(this.#custody, event);
    this.#custody = snapshot;
    for (const action of actions) this.#perform(action, event);
  }

  waiting(reason: string): void {
    this.send({ type: "wait" });
    if (this.#custody.hasTag("queued")) this.#waitingReason = reason;
  }

  started(at: number = Date.now()): void {
    this.send({ type: "start", at });
  }

  progressed(json: string): void {
    const { record } = this.grant.job;
    if (!this.#custody.hasTag("withExecutor") || record.progress === json) return;
    record.progress = json;
    // Otherwise it is announced once the start has been.
    if (record.status === "RUNNING") this.#services.announce("job.progress", record);
  }

  ended(outcome: Outcome): void {
    if (!this.#start && provesStart(outcome)) this.started(outcome.endedAt);
    if (outcome.progress !== undefined) this.progressed(outcome.progress);
    this.send({ type: "end", outcome });
  }

  withdrawn(): void {
    this.send({ type: "withdraw" });
  }

  carryOut(directive: Directive, failure: Failure | undefined): void {
    if (this.#custody.status === "done") return;
    switch (directive) {
      case "launch":
        this.send({ type: "launch" });
        break;
      case "recordStart":
        this.#recordStart();
        break;
      case "signal":
      case "kill":
        this.#recordDetour(directive === "kill" ? "abort" : failure ? "expire" : "stop");
        this.send({ type: "stop", force: directive === "kill" });
        break;
      default:
        this.send({ type: "conclude" });
        this.#recordStart();
        this.#record(this.#endTurn, this.#lastChange(directive, failure));
    }
  }

  #perform(action: CustodyAction, event: CustodyEvent): void {
    const { attempt, grant, supervisor } = this;
    switch (action) {
      case "takeLaunchTurn":
        if (!grant.lane) this.send({ type: "turn" });
        else if (this.#launchTurn) grant.lane.launches.play(this.#takeLaunchTurn(), () => this.send({ type: "turn" }));
        break;
      case "startAttempt":
        this.#startAttempt();
        break;
      case "recallAttempt":
        this.executor.lookAhead?.recall(attempt);
        break;
      case "stopAttempt":
        void this.#stopAttempt(event as CustodyEvent & { type: "stop" });
        break;
      case "reportWait":
        supervisor.send({ type: "wait", deadline: queueDeadlineOf(grant.job.record) });
        this.#recordDetour("wait");
        break;
      case "reportStart": {
        const { at } = event as CustodyEvent & { type: "start" };
        this.#start = { at, turn: grant.lane?.reports.take(), isRecorded: false };
        const deadline = runDeadlineOf(at, attempt.spec.timeoutMs);
        supervisor.send(deadline ? { type: "start", deadline } : START);
        break;
      }
      case "reportEnd":
        this.#outcome = (event as CustodyEvent & { type: "end" }).outcome;
        // An adopted attempt may have begun under a log cap that this runtime does not have.
        if (attempt.maxLogBytes !== undefined || this.#attaching) appendHeldOutput(attempt.logPath);
        // One that never started had no slot, so the reports of others need not wait for its supervisor.
        if (this.#start) this.#endTurn = grant.lane?.reports.take();
        supervisor.send(endEventOf(this.#outcome, { path: attempt.logPath, start: attempt.logStart }));
        break;
      case "reportLoss":
        this.ended({ failure: failures.lost("it had started, and its executor no longer knows of it.") });
        break;
      case "reportWithdrawal":
        supervisor.send({ type: "withdraw" });
    }
  }

  #takeLaunchTurn(): Turn {
    const turn = this.#launchTurn as Turn;
    this.#launchTurn = undefined;
    return turn;
  }

  #startAttempt(): void {
    const failToStart = (error: unknown): void => this.ended({ failure: failures.notStarted(messageOf(error)) });
    try {
      this.executor.start(this.attempt, this)?.catch(failToStart);
    } catch (error) {
      failToStart(error);
    }
  }

  /** The job's status stays what it is until the executor confirms, so a stop that fails is tried again. */
  async #stopAttempt(event: CustodyEvent & { type: "stop" }): Promise<void> {
    try {
      if (this.#attaching) await this.#attaching;
      if (this.#custody.hasTag("withExecutor")) await this.executor.stop(this.attempt, { force: event.force });
      this.stopRefusal = undefined;
    } catch (error) {
      this.stopRefusal = messageOf(error);
      setTimeout(() => this.send(event), RETRY_STOP_MS).unref();
    }
  }

  #recordStart(): void {
    const start = this.#start;
    if (!start || start.isRecorded) return;
    start.isRecorded = true;
    const { seq, status } = this.grant.job.record;
    if (start.turn || status === "PENDING") this.#record(start.turn, ["start", seq, start.at]);
  }

  #recordDetour(event: Detour["event"]): void {
    const detour = { event, at: Date.now(), afterStart: this.#start?.isRecorded === true };
    this.#services.store.record(["detour", this.grant.job.record.seq, detour]);
  }

  #record(turn: Turn | undefined, change: Change): void {
    const { store } = this.#services;
    if (turn) this.grant.lane?.reports.play(turn, () => store.record(change));
    else store.record(change);
  }

  #lastChange(directive: "requeue" | keyof typeof STATUS_AFTER, failure: Failure | undefined): Change {
    const { seq, progress } = this.grant.job.record;
    if (directive === "requeue") return ["withdraw", seq];
    const status = STATUS_AFTER[directive];
    const end = endRecordOf(status, failure, this.#outcome);
    if (progress !== undefined) end.progress = progress;
    if (status === "PENDING") end.retry = planRetry(this.attempt, end.at);
    return ["end", seq, status, end];
  }
}

// One object, so that a batch of them is cloned for the thread only once.
const START = { type: "start" } as const;

const STATUS_AFTER = { retry: "PENDING", succeed: "SUCCEEDED", fail: "FAILED", stop: "STOPPED" } as const;
