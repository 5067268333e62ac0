import { setMaxListeners } from "node:events";
import { messageOf } from "../../actors/basics/errors.js";
import { withTimeout } from "../../actors/basics/with-timeout.js";
import type { Attempt, Reporter } from "../jobs/executor.js";
import { rest } from "../system/retry.js";
import type { ClusterAdapter, Ended, Observation } from "./adapter.js";
import { Canceller } from "./canceller.js";
import { clusterFailures } from "./cluster-failures.js";
import { PollLoop } from "./poll-loop.js";
import { Receipts } from "./receipts.js";
import { Submitter } from "./submitter.js";
import { keyOf, TrackedTask } from "./tracked-task.js";
import { WorkQueue } from "./work-queue.js";

const CONCLUSIONS_AT_ONCE = 16;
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
  readonly #tasks = new Map<string, TrackedTask>();
  readonly #closer = new AbortController();
  readonly #signal = this.#closer.signal;
  readonly #submitter: Submitter;
  readonly #canceller: Canceller;
  readonly #polls: PollLoop;
  readonly #conclusions: WorkQueue<[TrackedTask, Ended]>;
  readonly #cleanUps: WorkQueue<string>;
  #inherited = new Set<string>();

  constructor(adapter: ClusterAdapter, timing: Timing, directory: string) {
    this.#adapter = adapter;
    this.#timing = timing;
    this.#receipts = new Receipts(directory);
    setMaxListeners(0, this.#signal);
    const retryMs = timing.pollIntervalMs;
    this.#submitter = new Submitter(adapter, retryMs, this.#signal, {
      accepted: (task) => task.isUnwanted && this.#canceller.sendDue(),
      refused: (task, ended) => this.#end(task, ended),
    });
    this.#canceller = new Canceller(adapter, retryMs, this.#signal);
    this.#polls = new PollLoop(timing.pollIntervalMs, this.#signal, {
      isBusy: () => this.#tasks.size > 0,
      poll: () => this.#poll(),
    });
    this.#conclusions = new WorkQueue({ width: CONCLUSIONS_AT_ONCE, retryMs }, ([task, end]) =>
      this.#conclude(task, end),
    );
    this.#cleanUps = new WorkQueue({ width: CLEAN_UPS_AT_ONCE, retryMs }, (key) => this.#cleanUp(key));
  }

  get isOpen(): boolean {
    return !this.#signal.aborted;
  }

  async open(): Promise<void> {
    this.#inherited = new Set(await this.#receipts.keys());
  }

  start(attempt: Attempt, report: Reporter): void {
    const task = new TrackedTask(this.#adapter, this.#receipts, attempt, report, "unsent");
    this.#tasks.set(task.key, task);
    this.#submitter.offer(task);
    void this.#polls.runWhileBusy();
  }

  attach(attempt: Attempt, report: Reporter): void {
    const task = new TrackedTask(this.#adapter, this.#receipts, attempt, report, "unsure");
    this.#tasks.set(task.key, task);
    if (this.#inherited.delete(task.key)) Object.assign(task.receipt, this.#receipts.read(task.key));
    if (task.receipt.failure) this.#cancel(task, true);
  }

  async recovered(): Promise<void> {
    for (const key of this.#inherited) this.#cleanUps.add(key);
    this.#inherited.clear();
    const firstLook = this.#polls.pollNow().then(async () => {
      void this.#polls.runWhileBusy();
      await this.#conclusions.drained();
    });
    await withTimeout(firstLook, PATIENCE_MS, () => {});
  }

  /** Rejects with the engine's refusal of a cancel. Cancels are repeated whether or not this is. */
  async stop(attempt: Attempt, force: boolean): Promise<void> {
    const task = this.#tasks.get(keyOf(attempt));
    if (!task) return;
    this.#cancel(task, force);
    if (task.phase !== "over" && this.isOpen) await task.stopAnswer();
  }

  release(attempt: Attempt): void {
    const key = keyOf(attempt);
    const task = this.#tasks.get(key);
    if (!task) return;
    this.#tasks.delete(key);
    this.#canceller.unwanted.delete(task);
    task.confirmStop();
    if (task.receipt.offeredAt !== undefined || task.receipt.isAccepted) this.#cleanUps.add(key);
  }

  /** Whatever is not done in time is done by the next runtime. */
  async close(): Promise<void> {
    const queues = [this.#submitter.queue, this.#canceller.queue, this.#conclusions, this.#cleanUps];
    const drain = async (): Promise<void> => {
      for (const queue of queues) await queue.drained();
    };
    await withTimeout(drain(), PATIENCE_MS, () => {});
    for (const queue of queues) queue.close();
    for (const task of this.#tasks.values()) task.confirmStop();
    this.#closer.abort();
    const leaving = Promise.all([drain(), ...Array.from(this.#tasks.values(), ({ log }) => log.close())]);
    await withTimeout<unknown>(leaving, PATIENCE_MS, () => {});
    this.#adapter.close?.();
  }

  /** Resolves to false if the engine gave no answer, which says nothing about any job. */
  async #poll(): Promise<boolean> {
    const { problem } = this.#submitter;
    const asked: TrackedTask[] = [];
    for (const task of this.#tasks.values()) {
      if (task.phase === "engine" || task.phase === "unsure") asked.push(task);
      else if (task.phase === "unsent" && problem) task.report.waiting(problem);
    }
    if (asked.length === 0) return true;
    const at = Date.now();
    try {
      const answers = await this.#adapter.poll(asked, this.#signal);
      for (const task of asked) {
        const observation = answers.get(task.key);
        if (!this.isOpen) break;
        if (!observation) await this.#miss(task, at);
        else if (task.receipt.isAccepted) this.#observe(task, observation, at);
        else await task.accept(undefined).then(() => this.#observe(task, observation, at));
      }
      return true;
    } catch (error) {
      const reason = `${this.#adapter.name} does not answer, and will be asked again (${messageOf(error)})`;
      for (const task of asked) task.report.waiting(reason);
      return false;
    } finally {
      this.#canceller.sendDue();
    }
  }

  #observe(task: TrackedTask, observation: Observation, at: number): void {
    task.phase = "engine";
    if (observation.state === "ended") this.#end(task, observation);
    else if (observation.state === "dropped") task.withdraw();
    else {
      if (observation.state === "running") task.running(observation.startedAt);
      else task.report.waiting(observation.reason);
      task.seen(at, observation.trouble);
      if (task.isUnwanted) this.#canceller.unwanted.add(task);
    }
  }

  async #miss(task: TrackedTask, at: number): Promise<void> {
    const { receipt } = task;
    const { name } = this.#adapter;
    if (receipt.isAccepted) task.phase = "engine";
    const wasCancelled = task.wasCancelledBefore(at);
    if (receipt.isAccepted && !wasCancelled && task.missed(at) < this.#timing.missingAfterMs) return;

    const lastWord = await this.#adapter.lastWord?.(task);
    if (lastWord || wasCancelled) this.#end(task, lastWord ?? CANCELLED);
    else if (receipt.isAccepted)
      this.#end(task, { state: "ended", outcome: { failure: clusterFailures.missing(name) } });
    else this.#submitter.offer(task);
  }

  #cancel(task: TrackedTask, force: boolean): void {
    task.planCancel(force);
    this.#canceller.unwanted.add(task);
    if (task.phase === "unsent") task.withdraw();
    else this.#canceller.sendDue();
  }

  #end(task: TrackedTask, ended: Ended): void {
    task.end();
    this.#conclusions.add([task, ended]);
  }

  /** The log comes first: followers leave when the job ends, and a failure's message quotes it. */
  async #conclude(task: TrackedTask, ended: Ended): Promise<void> {
    const outcome = task.outcomeOf(ended, this.#adapter.name);
    try {
      if (task.receipt.isAccepted || task.hasStarted) await task.log.finish(this.#timing.pollIntervalMs, this.#signal);
    } catch (error) {
      task.report.waiting(`its log could not be finished, and will be tried again (${messageOf(error)})`);
      throw error;
    }
    if (this.isOpen) task.report.ended(outcome);
  }

  async #cleanUp(key: string): Promise<void> {
    try {
      if ((await this.#adapter.cleanUp?.(key, this.#signal)) !== false) return await this.#receipts.remove(key);
    } catch (error) {
      // The job is over, so its receipt is all that is left to tell why.
      const cleanUpError = messageOf(error);
      if (this.isOpen && this.#receipts.read(key).cleanUpError === undefined)
        await this.#receipts.note(key, { cleanUpError });
    }
    // It waits by itself, since one job that the engine will not let go of says nothing about the others.
    const againMs = CLEAN_UP_AGAIN_POLLS * this.#timing.pollIntervalMs;
    void rest(againMs, { signal: this.#signal, ref: false }).then(() => this.#cleanUps.add(key));
  }
}
