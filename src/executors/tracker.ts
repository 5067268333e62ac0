import { setMaxListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "../../actors/errors.js";
import type { Attempt, Reporter } from "../../actors/executor.js";
import { failures } from "../../machines/failures.js";
import { withTimeout } from "../runtime/with-timeout.js";
import { type ClusterAdapter, type Ended, type Observation, SubmitError } from "./adapter.js";
import { backoffMs } from "./backoff.js";
import { clusterFailures } from "./cluster-failures.js";
import { Flight, keyOf } from "./flight.js";
import { type Receipt, Receipts } from "./receipts.js";
import { WorkQueue } from "./work-queue.js";

const SUBMITS_AT_ONCE = 4;
const ENDINGS_AT_ONCE = 16;
const CLEAN_UP_AGAIN_POLLS = 10;
const MOST_LOST_SUBMITS = 5;
/** The longest that opening or closing a runtime waits for the engine. */
const PATIENCE_MS = 5000;

const CANCELLED: Ended = { state: "ended", outcome: {}, wasCancelled: true };

export interface Timing {
  pollIntervalMs: number;
  missingAfterMs: number;
}

/** Sees one runtime's attempts through one engine. */
export class Tracker {
  readonly #adapter: ClusterAdapter;
  readonly #timing: Timing;
  readonly #receipts: Receipts;
  readonly #flights = new Map<string, Flight>();
  readonly #unwanted = new Set<Flight>();
  readonly #closer = new AbortController();
  readonly #signal = this.#closer.signal;
  readonly #submits: WorkQueue<Flight>;
  /** Holds one item at most: all of the cancels that are due go together. */
  readonly #cancels: WorkQueue<"due">;
  readonly #endings: WorkQueue<[Flight, Ended]>;
  readonly #cleanUps: WorkQueue<string>;
  #inherited = new Set<string>();
  /** Why submits are held back, while they are. */
  #submitProblem: string | undefined;
  #hasPollLoop = false;

  constructor(adapter: ClusterAdapter, timing: Timing, directory: string) {
    this.#adapter = adapter;
    this.#timing = timing;
    this.#receipts = new Receipts(directory);
    setMaxListeners(0, this.#signal);
    const retryMs = timing.pollIntervalMs;
    this.#submits = new WorkQueue({ width: SUBMITS_AT_ONCE, retryMs }, (flight) => this.#submit(flight));
    this.#cancels = new WorkQueue({ width: 1, retryMs }, () => this.#cancelDue());
    this.#endings = new WorkQueue({ width: ENDINGS_AT_ONCE, retryMs }, ([flight, end]) => this.#conclude(flight, end));
    this.#cleanUps = new WorkQueue({ width: SUBMITS_AT_ONCE, retryMs }, (key) => this.#cleanUp(key));
  }

  get isOpen(): boolean {
    return !this.#signal.aborted;
  }

  async open(): Promise<void> {
    this.#inherited = new Set(await this.#receipts.keys());
  }

  start(attempt: Attempt, report: Reporter): void {
    const flight = new Flight(this.#adapter, attempt, report, "unsent");
    this.#flights.set(flight.key, flight);
    this.#offer(flight);
    void this.#pollWhileBusy(0);
  }

  attach(attempt: Attempt, report: Reporter): void {
    const flight = new Flight(this.#adapter, attempt, report, "unsure");
    this.#flights.set(flight.key, flight);
    if (this.#inherited.delete(flight.key)) Object.assign(flight.receipt, this.#receipts.read(flight.key));
    if (flight.receipt.failure) this.stop(attempt, true);
  }

  async recovered(): Promise<void> {
    for (const key of this.#inherited) this.#cleanUps.add(key);
    this.#inherited.clear();
    const firstLook = this.#poll().then(async (isAnswered) => {
      void this.#pollWhileBusy(isAnswered ? 0 : 1);
      await this.#endings.drained();
    });
    await withTimeout(firstLook, PATIENCE_MS, () => {});
  }

  stop(attempt: Attempt, force: boolean): void {
    const flight = this.#flights.get(keyOf(attempt));
    if (!flight) return;
    flight.wishToEnd(force);
    this.#unwanted.add(flight);
    if (flight.custody === "unsent") this.#withdraw(flight);
    else this.#cancels.add("due");
  }

  release(attempt: Attempt): void {
    const key = keyOf(attempt);
    const flight = this.#flights.get(key);
    if (!flight) return;
    this.#flights.delete(key);
    this.#unwanted.delete(flight);
    if (flight.receipt.offeredAt !== undefined || flight.receipt.isAccepted) this.#cleanUps.add(key);
  }

  /** Whatever is not done in time is done by the next runtime. */
  async close(): Promise<void> {
    const queues = [this.#submits, this.#cancels, this.#endings, this.#cleanUps];
    const drain = async (): Promise<void> => {
      for (const queue of queues) await queue.drained();
    };
    await withTimeout(drain(), PATIENCE_MS, () => {});
    for (const queue of queues) queue.close();
    this.#closer.abort();
    const leaving = Promise.all([drain(), ...Array.from(this.#flights.values(), ({ log }) => log.close())]);
    await withTimeout<unknown>(leaving, PATIENCE_MS, () => {});
    this.#adapter.close?.();
  }

  #offer(flight: Flight): void {
    flight.custody = "unsent";
    if (flight.isUnwanted) {
      this.#withdraw(flight);
      return;
    }
    flight.report.waiting(this.#submitProblem ?? "being submitted");
    this.#submits.add(flight);
  }

  async #submit(flight: Flight): Promise<void> {
    if (flight.custody !== "unsent") return;
    flight.custody = "sending";
    let id: string | undefined;
    try {
      if (flight.receipt.offeredAt === undefined) await this.#note(flight, { offeredAt: Date.now() });
      id = await this.#adapter.submit(flight, this.#signal);
    } catch (error) {
      return this.#submitFailed(flight, error);
    }
    this.#submitProblem = undefined;
    await this.#accept(flight, id);
    flight.report.waiting("submitted");
    if (flight.isUnwanted) this.#cancels.add("due");
  }

  #submitFailed(flight: Flight, error: unknown): void {
    const isCertain = error instanceof SubmitError;
    const { name } = this.#adapter;
    if (isCertain && !error.isTemporary) {
      this.#end(flight, { state: "ended", outcome: { failure: failures.notStarted(messageOf(error)) } });
      return;
    }
    this.#submitProblem = `${name} is not taking jobs, and will be tried again (${messageOf(error)})`;
    if (isCertain) {
      this.#offer(flight);
    } else {
      flight.custody = "unsure";
      flight.submitErrors.push(messageOf(error));
      flight.report.waiting(this.#submitProblem);
    }
    // This holds back the other submits.
    throw error;
  }

  async #accept(flight: Flight, id: string | undefined): Promise<void> {
    // Without this note, the next runtime still finds the job by its key.
    await this.#note(flight, { isAccepted: true, id }).catch(() => {});
    flight.custody = "engine";
  }

  #note(flight: Flight, facts: Receipt): Promise<void> {
    Object.assign(flight.receipt, facts);
    return this.#receipts.note(flight.key, facts);
  }

  async #cancelDue(): Promise<void> {
    // Stops that were asked for together arrive within one turn.
    await new Promise(setImmediate);
    const now = Date.now();
    const due = { gentle: [] as Flight[], forced: [] as Flight[] };
    for (const flight of this.#unwanted) {
      const kind = flight.dueCancel(now);
      if (kind) due[kind].push(flight);
    }
    for (const flights of Object.values(due)) {
      if (flights.length === 0) continue;
      for (const flight of flights) {
        const { isCancelled, failure } = flight.receipt;
        // A job is stopped even if the disk is full: it may be what filled it.
        if (!isCancelled) await this.#note(flight, { isCancelled: true, failure }).catch(() => {});
      }
      const force = flights === due.forced;
      await this.#adapter.cancel(flights, { force, signal: this.#signal });
      for (const flight of flights) flight.cancelSent(force);
    }
  }

  async #pollWhileBusy(failuresSoFar: number): Promise<void> {
    if (this.#hasPollLoop) return;
    this.#hasPollLoop = true;
    let failuresInARow = failuresSoFar;
    let tookMs = 0;
    while (this.#flights.size > 0 && this.isOpen) {
      const periodMs = backoffMs(this.#timing.pollIntervalMs, failuresInARow);
      // Polls begin a period apart, but a slow one earns the engine a rest.
      const restMs = Math.max(periodMs - tookMs, periodMs / 2);
      await this.#rest(restMs);
      const began = performance.now();
      failuresInARow = (await this.#poll()) ? 0 : failuresInARow + 1;
      tookMs = performance.now() - began;
    }
    this.#hasPollLoop = false;
  }

  /** Resolves to false if the engine gave no answer, which says nothing about any job. */
  async #poll(): Promise<boolean> {
    if (!this.isOpen) return false;
    const asked: Flight[] = [];
    for (const flight of this.#flights.values()) {
      if (flight.custody === "engine" || flight.custody === "unsure") asked.push(flight);
      else if (flight.custody === "unsent" && this.#submitProblem) flight.report.waiting(this.#submitProblem);
    }
    if (asked.length === 0) return true;
    const at = Date.now();
    try {
      const answers = await this.#adapter.poll(asked, this.#signal);
      for (const flight of asked) {
        const observation = answers.get(flight.key);
        if (!this.isOpen) break;
        if (!observation) await this.#miss(flight, at);
        else if (flight.receipt.isAccepted) this.#observe(flight, observation, at);
        else await this.#accept(flight, undefined).then(() => this.#observe(flight, observation, at));
      }
      return true;
    } catch (error) {
      const reason = `${this.#adapter.name} does not answer, and will be asked again (${messageOf(error)})`;
      for (const flight of asked) flight.report.waiting(reason);
      return false;
    } finally {
      if (this.#unwanted.size > 0) this.#cancels.add("due");
    }
  }

  #observe(flight: Flight, observation: Observation, at: number): void {
    flight.custody = "engine";
    if (observation.state === "ended") this.#end(flight, observation);
    else if (observation.state === "dropped") this.#withdraw(flight);
    else {
      if (observation.state === "running") flight.running(observation.startedAt);
      else flight.report.waiting(observation.reason);
      flight.seen(at, observation.trouble);
      if (flight.isUnwanted) this.#unwanted.add(flight);
    }
  }

  async #miss(flight: Flight, at: number): Promise<void> {
    const { receipt, submitErrors } = flight;
    const { name } = this.#adapter;
    if (receipt.isAccepted) flight.custody = "engine";
    const wasCancelled = flight.wasCancelledBefore(at);
    if (receipt.isAccepted && !wasCancelled && flight.missed(at) < this.#timing.missingAfterMs) return;

    const lastWord = await this.#adapter.lastWord?.(flight);
    if (lastWord || wasCancelled) this.#end(flight, lastWord ?? CANCELLED);
    else if (receipt.isAccepted)
      this.#end(flight, { state: "ended", outcome: { failure: clusterFailures.missing(name) } });
    else if (submitErrors.length < MOST_LOST_SUBMITS) this.#offer(flight);
    else
      this.#end(flight, { state: "ended", outcome: { failure: failures.notStarted(submitErrors.at(-1) as string) } });
  }

  #withdraw(flight: Flight): void {
    flight.custody = "over";
    flight.report.withdrawn();
  }

  #end(flight: Flight, ended: Ended): void {
    flight.custody = "over";
    this.#endings.add([flight, ended]);
  }

  /** The log comes first: followers leave when the job ends, and a failure's message quotes it. */
  async #conclude(flight: Flight, ended: Ended): Promise<void> {
    const outcome = flight.outcomeOf(ended, this.#adapter.name);
    if (flight.receipt.isAccepted || flight.hasStarted)
      await flight.log.finish(this.#timing.pollIntervalMs, this.#signal);
    if (this.isOpen) flight.report.ended(outcome);
  }

  async #cleanUp(key: string): Promise<void> {
    try {
      if ((await this.#adapter.cleanUp?.(key, this.#signal)) !== false) return await this.#receipts.remove(key);
    } catch {
      // It waits by itself, since one job that the engine will not let go of says nothing about the others.
    }
    void this.#rest(CLEAN_UP_AGAIN_POLLS * this.#timing.pollIntervalMs).then(() => this.#cleanUps.add(key));
  }

  /** Closing cuts it short. */
  #rest(ms: number): Promise<void> {
    return delay(ms, undefined, { signal: this.#signal, ref: false }).catch(() => {});
  }
}
