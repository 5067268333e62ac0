import { type Deferred, deferred } from "../../actors/basics/deferred.js";
import { type Failure, failures } from "../../machines/failures.js";
import { DEFAULT_STOP_GRACE_MS } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";
import type { Attempt, Reporter } from "../jobs/executor.js";
import type { ClusterAdapter, Ended, Task, Trouble } from "./adapter.js";
import { LogCopy } from "./log-copy.js";
import type { Receipt, Receipts } from "./receipts.js";

// The engine gets this long past the grace period to end a job by itself.
const FORCE_MARGIN_MS = 5000;
const REPEAT_CANCEL_MS = 10_000;
// Engines round times down to whole seconds, and a timeout must not count from before the start.
const ROUNDING_MS = 1000;

export const keyOf = ({ token }: Attempt): string => `troupe-${token}`;

/** How far a task has come. It is "unsure" while a poll must tell: after a submit that went unanswered, or a restart. */
type Phase = "unsent" | "sending" | "unsure" | "engine" | "over";

const clamp = (value: number, least: number, most: number): number => Math.min(Math.max(value, least), most);

/** What is known about one attempt on a cluster. */
export class TrackedTask implements Task {
  readonly key: string;
  readonly attempt: Attempt;
  readonly report: Reporter;
  readonly log: LogCopy;
  readonly receipt: Receipt = {};
  phase: Phase;
  hasStarted = false;
  /** Of the submits that went unanswered. */
  readonly submitErrors: string[] = [];
  readonly #receipts: Receipts;
  #stopAnswer: Deferred<void> | undefined = undefined;
  #wasCancelRefused = false;
  #cancelledAt: number | undefined = undefined;
  #cancelPlan: { forceAt: number; sendAt: number } | undefined = undefined;
  /** The last time that it was known to be in the state it is in. It bounds the times from the engine's clocks. */
  #seenAt = 0;
  #missingSince: number | undefined = undefined;
  #troubledSince: number | undefined = undefined;

  constructor(adapter: ClusterAdapter, receipts: Receipts, attempt: Attempt, report: Reporter, phase: Phase) {
    this.#receipts = receipts;
    this.key = keyOf(attempt);
    this.attempt = attempt;
    this.report = report;
    this.phase = phase;
    this.log = new LogCopy(adapter, this);
  }

  get id(): string | undefined {
    return this.receipt.id;
  }

  get isUnwanted(): boolean {
    return this.#cancelPlan !== undefined;
  }

  note(facts: Receipt): Promise<void> {
    Object.assign(this.receipt, facts);
    return this.#receipts.note(this.key, facts);
  }

  /** For facts that must not hold the job up. */
  noteIfPossible(facts: Receipt): Promise<void> {
    return this.note(facts).catch((error) => this.log.remark("A note for the next runtime could not be stored", error));
  }

  async accept(id: string | undefined): Promise<void> {
    // Without this note, the next runtime still finds the job by its key.
    await this.noteIfPossible({ isAccepted: true, id });
    this.phase = "engine";
  }

  end(): void {
    this.phase = "over";
    this.confirmStop();
  }

  withdraw(): void {
    this.end();
    this.report.withdrawn();
  }

  planCancel(force: boolean): void {
    const { stopGraceMs = DEFAULT_STOP_GRACE_MS } = this.attempt.spec;
    if (force) this.#cancelPlan = { forceAt: 0, sendAt: 0 };
    else this.#cancelPlan ??= { forceAt: Date.now() + stopGraceMs + FORCE_MARGIN_MS, sendAt: 0 };
  }

  /** The kind of cancel that it is time to send, if any. */
  dueCancel(now: number): "gentle" | "forced" | undefined {
    if (!this.#cancelPlan || this.phase !== "engine" || now < this.#cancelPlan.sendAt) return undefined;
    return now < this.#cancelPlan.forceAt ? "gentle" : "forced";
  }

  /** Rejects when the engine next refuses a cancel, and resolves once there is none left for it to refuse. */
  stopAnswer(): Promise<void> {
    this.#stopAnswer ??= deferred();
    return this.#stopAnswer.promise;
  }

  confirmStop(): void {
    this.#stopAnswer?.resolve();
    this.#stopAnswer = undefined;
  }

  cancelRefused(error: unknown): void {
    this.#wasCancelRefused = true;
    this.#stopAnswer?.reject(error);
    this.#stopAnswer = undefined;
  }

  cancelSent(wasForced: boolean): void {
    // After a gentle cancel the forced one may yet be refused, so the answer waits, unless it has a refusal to lift.
    if (wasForced || this.#wasCancelRefused) this.confirmStop();
    this.#wasCancelRefused = false;
    this.#cancelledAt ??= Date.now();
    if (this.#cancelPlan)
      this.#cancelPlan.sendAt = wasForced ? Date.now() + REPEAT_CANCEL_MS : this.#cancelPlan.forceAt;
  }

  wasCancelledBefore(at: number): boolean {
    return this.#cancelledAt !== undefined && this.#cancelledAt <= at;
  }

  /** It is waiting or running. */
  seen(at: number, trouble: Trouble | undefined): void {
    this.#seenAt = Math.max(this.#seenAt, at);
    this.#missingSince = undefined;
    this.#troubledSince = trouble && (this.#troubledSince ?? at);
    if (!trouble || this.isUnwanted || at - (this.#troubledSince ?? at) < trouble.toleranceMs) return;
    this.receipt.failure = trouble.failure;
    this.planCancel(true);
  }

  /** For how long the engine has known nothing of it. */
  missed(at: number): number {
    this.#missingSince ??= at;
    return at - this.#missingSince;
  }

  running(startedAt: number | undefined): void {
    if (!this.hasStarted) this.#start(startedAt === undefined ? Date.now() : startedAt + ROUNDING_MS);
    this.log.follow();
  }

  outcomeOf({ outcome, wasCancelled, startedAt }: Ended, engine: string): Outcome {
    if (startedAt !== undefined && !this.hasStarted) this.#start(startedAt);
    const endedAt = this.#plausible(outcome.endedAt ?? Date.now());
    if (!wasCancelled) return { ...outcome, endedAt };
    const { failure, isCancelled } = this.receipt;
    if (isCancelled && !failure) return { endedAt, interrupted: true };
    const cause: Failure = failure ?? failures.interrupted(`someone else cancelled it on ${engine}.`);
    return { ...outcome, endedAt, exitCode: outcome.exitCode || undefined, failure: cause };
  }

  #start(at: number): void {
    this.hasStarted = true;
    this.#seenAt = this.#plausible(at);
    this.report.started(this.#seenAt);
  }

  #plausible(at: number): number {
    return clamp(at, this.#seenAt || (this.receipt.offeredAt ?? 0), Date.now());
  }
}
