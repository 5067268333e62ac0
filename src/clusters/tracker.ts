import { setMaxListeners } from "node:events";
import { messageOf } from "../../actors/basics/errors.js";
import { withTimeout } from "../../actors/basics/with-timeout.js";
import type { Attempt, Reporter } from "../jobs/executor.js";
import type { ClusterAdapter, Ended, Observation } from "./adapter.js";
import { rest } from "./backoff.js";
import { Canceller } from "./canceller.js";
import { clusterFailures } from "./cluster-failures.js";
import { Flight, keyOf } from "./flight.js";
import { PollLoop } from "./poll-loop.js";
import { Receipts } from "./receipts.js";
import { Submitter } from "./submitter.js";
import { WorkQueue } from "./work-queue.js";

const ENDINGS_AT_ONCE = 16;
const CLEAN_UPS_AT_ONCE = 4;
const CLEAN_UP_AGAIN_POLLS = 10;
/** The longest that opening or closing a runtime waits for the engine. */
const PATIENCE_MS = 5000;

const CANCELLED: Ended = { state: "ended", outcome: {}, wasCancelled: true };

export interface Timing {
  pollIntervalMs: number;
  missingAfterMs: number;
}

/** Sees one runtime's attempts through one engine: follows each from its submit to its clean-up. */
export class Tracker {
  readonly #adapter: ClusterAdapter;
  readonly #timing: Timing;
  readonly #receipts: Receipts;
  readonly #flights = new Map<string, Flight>();
  readonly #closer = new AbortController();
  readonly #signal = this.#closer.signal;
  readonly #submitter: Submitter;
  readonly #canceller: Canceller;
  readonly #polls: PollLoop;
  readonly #endings: WorkQueue<[Flight, Ended]>;
  readonly #cleanUps: WorkQueue<string>;
  #inherited = new Set<string>();

  constructor(adapter: ClusterAdapter, timing: Timing, directory: string) {
    this.#adapter = adapter;
    this.#timing = timing;
    this.#receipts = new Receipts(directory);
    setMaxListeners(0, this.#signal);
    const retryMs = timing.pollIntervalMs;
    this.#submitter = new Submitter(adapter, retryMs, this.#signal, {
      accepted: (flight) => flight.isUnwanted && this.#canceller.sendDue(),
      refused: (flight, ended) => this.#end(flight, ended),
    });
    this.#canceller = new Canceller(adapter, retryMs, this.#signal);
    this.#polls = new PollLoop(timing.pollIntervalMs, this.#signal, {
      isBusy: () => this.#flights.size > 0,
      poll: () => this.#poll(),
    });
    this.#endings = new WorkQueue({ width: ENDINGS_AT_ONCE, retryMs }, ([flight, end]) => this.#conclude(flight, end));
    this.#cleanUps = new WorkQueue({ width: CLEAN_UPS_AT_ONCE, retryMs }, (key) => this.#cleanUp(key));
  }

  get isOpen(): boolean {
    return !this.#signal.aborted;
  }

  async open(): Promise<void> {
    this.#inherited = new Set(await this.#receipts.keys());
  }

  start(attempt: Attempt, report: Reporter): void {
    const flight = new Flight(this.#adapter, this.#receipts, attempt, report, "unsent");
    this.#flights.set(flight.key, flight);
    this.#submitter.offer(flight);
    void this.#polls.runWhileBusy();
  }

  attach(attempt: Attempt, report: Reporter): void {
    const flight = new Flight(this.#adapter, this.#receipts, attempt, report, "unsure");
    this.#flights.set(flight.key, flight);
    if (this.#inherited.delete(flight.key)) Object.assign(flight.receipt, this.#receipts.read(flight.key));
    if (flight.receipt.failure) this.stop(attempt, true);
  }

  async recovered(): Promise<void> {
    for (const key of this.#inherited) this.#cleanUps.add(key);
    this.#inherited.clear();
    const firstLook = this.#polls.pollNow().then(async () => {
      void this.#polls.runWhileBusy();
      await this.#endings.drained();
    });
    await withTimeout(firstLook, PATIENCE_MS, () => {});
  }

  stop(attempt: Attempt, force: boolean): void {
    const flight = this.#flights.get(keyOf(attempt));
    if (!flight) return;
    flight.wishToEnd(force);
    this.#canceller.unwanted.add(flight);
    if (flight.custody === "unsent") flight.withdraw();
    else this.#canceller.sendDue();
  }

  release(attempt: Attempt): void {
    const key = keyOf(attempt);
    const flight = this.#flights.get(key);
    if (!flight) return;
    this.#flights.delete(key);
    this.#canceller.unwanted.delete(flight);
    if (flight.receipt.offeredAt !== undefined || flight.receipt.isAccepted) this.#cleanUps.add(key);
  }

  /** Whatever is not done in time is done by the next runtime. */
  async close(): Promise<void> {
    const queues = [this.#submitter.queue, this.#canceller.queue, this.#endings, this.#cleanUps];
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

  /** Resolves to false if the engine gave no answer, which says nothing about any job. */
  async #poll(): Promise<boolean> {
    const { problem } = this.#submitter;
    const asked: Flight[] = [];
    for (const flight of this.#flights.values()) {
      if (flight.custody === "engine" || flight.custody === "unsure") asked.push(flight);
      else if (flight.custody === "unsent" && problem) flight.report.waiting(problem);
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
        else await flight.accept(undefined).then(() => this.#observe(flight, observation, at));
      }
      return true;
    } catch (error) {
      const reason = `${this.#adapter.name} does not answer, and will be asked again (${messageOf(error)})`;
      for (const flight of asked) flight.report.waiting(reason);
      return false;
    } finally {
      this.#canceller.sendDue();
    }
  }

  #observe(flight: Flight, observation: Observation, at: number): void {
    flight.custody = "engine";
    if (observation.state === "ended") this.#end(flight, observation);
    else if (observation.state === "dropped") flight.withdraw();
    else {
      if (observation.state === "running") flight.running(observation.startedAt);
      else flight.report.waiting(observation.reason);
      flight.seen(at, observation.trouble);
      if (flight.isUnwanted) this.#canceller.unwanted.add(flight);
    }
  }

  async #miss(flight: Flight, at: number): Promise<void> {
    const { receipt } = flight;
    const { name } = this.#adapter;
    if (receipt.isAccepted) flight.custody = "engine";
    const wasCancelled = flight.wasCancelledBefore(at);
    if (receipt.isAccepted && !wasCancelled && flight.missed(at) < this.#timing.missingAfterMs) return;

    const lastWord = await this.#adapter.lastWord?.(flight);
    if (lastWord || wasCancelled) this.#end(flight, lastWord ?? CANCELLED);
    else if (receipt.isAccepted)
      this.#end(flight, { state: "ended", outcome: { failure: clusterFailures.missing(name) } });
    else this.#submitter.offer(flight);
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
    void rest(CLEAN_UP_AGAIN_POLLS * this.#timing.pollIntervalMs, this.#signal).then(() => this.#cleanUps.add(key));
  }
}
