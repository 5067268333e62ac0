import { codeOf, messageOf } from "../../../actors/basics/errors.js";
import { type Failure, failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { LaneSlots } from "../../jobs/executor.js";
import type { AttemptRunner, Keeper } from "../keeper/keeper.js";
import { LaneQueues } from "../keeper/lane-queues.js";
import type { AttemptFacts } from "../keeper/protocol.js";
import { TimeLimit } from "../keeper/stopping.js";
import type { PoolThread } from "./backlog.js";
import { Backlog, PATIENCE_MS, RunnerJob } from "./backlog.js";
import { Endings } from "./endings.js";
import type { FunctionOrder, ValuesFolder } from "./function-order.js";
import { Notes } from "./notes.js";
import { Pool } from "./pool.js";
import type { FromThread } from "./pool-protocol.js";

// Reading notes at each word from a thread would wake the runner for every job.
const READ_DELAY_MS = 2;

export interface RunnerSettings {
  threadEntry: string;
  execArgv: string[];
  values: ValuesFolder;
}

/** Runs inside the runner process. It shows the pool's threads their work, and passes on what they write down. */
export class Runner implements AttemptRunner<FunctionOrder> {
  readonly #keeper: Keeper<FunctionOrder>;
  readonly #notes: Notes;
  readonly #pool: Pool<RunnerJob, Backlog>;
  readonly #endings: Endings;
  readonly #jobs = new Map<string, RunnerJob>();
  readonly #shared = new Backlog(true);
  /** By lane. A lane's width is kept by the number of threads that work on it. */
  readonly #exclusive = new Map<number | undefined, Backlog>();
  /** One thread runs many of these, so their lanes' widths are kept by holding them back. */
  readonly #sharedLanes = new LaneQueues<RunnerJob>((job) => this.#shared.add(job));
  #dispatchSoon: NodeJS.Immediate | undefined;
  #dispatchLater: NodeJS.Timeout | undefined;
  #readLater: NodeJS.Timeout | undefined;

  constructor(keeper: Keeper<FunctionOrder>, directory: string, { threadEntry, execArgv, values }: RunnerSettings) {
    this.#keeper = keeper;
    this.#notes = new Notes(directory);
    this.#pool = new Pool({
      entry: threadEntry,
      execArgv,
      values,
      unread: this.#notes.unread,
      onMessage: (thread, message) => this.#hear(thread, message),
      onGone: (thread, error) => this.#bury(thread, error),
    });
    this.#endings = new Endings({
      threads: this.#pool.threads,
      readNotes: () => this.#readNotes(),
      end: (job, outcome) => this.#end(job, outcome, false),
      resume: () => this.#dispatchSoonAfter(),
      noteFinalOutcomes: (attempts) => keeper.noteFinalOutcomes(attempts),
    });
  }

  take(token: string, order: FunctionOrder, lane: LaneSlots | undefined): void {
    const job = new RunnerJob(order, lane?.id);
    this.#jobs.set(token, job);
    if (!order.shares) this.#backlogOf(lane).add(job);
    else if (lane) this.#sharedLanes.add(lane, job);
    else this.#shared.add(job);
    this.#dispatchSoonAfter();
  }

  widen(lane: LaneSlots): void {
    if (this.#exclusive.has(lane.id)) this.#backlogOf(lane);
    else this.#sharedLanes.resize(lane);
    this.#dispatchSoonAfter();
  }

  withdraw(token: string): boolean {
    const job = this.#jobs.get(token);
    if (!job || job.isOver || job.backlog?.takeBack(job) === false) return false;
    this.#retire(job);
    return true;
  }

  stop(token: string, force: boolean): void {
    const job = this.#jobs.get(token);
    const thread = job?.board && (job.thread ?? this.#pool.threads.get(job.board.ownerOf(job.index)));
    if (job && thread && !job.isOver) this.#endings.stop(job, thread, force);
  }

  hasBacklog(laneId: number): boolean {
    const backlog = this.#exclusive.get(laneId);
    return backlog ? backlog.unfinished > 3 * backlog.width : this.#sharedLanes.hasBacklog(laneId);
  }

  release(token: string): void {
    const notes = this.#jobs.get(token)?.notes;
    this.#jobs.delete(token);
    if (notes) this.#notes.release(notes);
  }

  #backlogOf(lane: LaneSlots | undefined): Backlog {
    const backlog = this.#exclusive.get(lane?.id) ?? new Backlog(false);
    this.#exclusive.set(lane?.id, backlog);
    if (lane) backlog.width = lane.width;
    return backlog;
  }

  #dispatchSoonAfter(): void {
    this.#dispatchSoon ??= setImmediate(this.#dispatch);
  }

  readonly #dispatch = (): void => {
    clearImmediate(this.#dispatchSoon);
    clearTimeout(this.#dispatchLater);
    this.#dispatchSoon = undefined;
    for (const thread of this.#pool.threads.values()) if (thread.isHungry && thread.jobs.size === 0) this.#free(thread);
    if (this.#endings.isRunnerDoomed) return;
    for (const [laneId, backlog] of this.#exclusive) {
      this.#staff(backlog);
      if (backlog.unfinished === 0 && backlog.threads.size === 0) this.#exclusive.delete(laneId);
    }
    if (this.#staff(this.#shared)) this.#dispatchLater = setTimeout(this.#dispatch, PATIENCE_MS / 2);
  };

  /** Returns whether there was anything to claim. */
  #staff(backlog: Backlog): boolean {
    try {
      backlog.post(this.#notes);
    } catch (error) {
      this.#failWaiting(backlog, messageOf(error));
    }
    const { boards } = backlog;
    if (boards.length === 0) return false;
    const { hostEnv } = this.#keeper;
    const hungry = backlog.isShared && [...backlog.threads].find(({ isHungry, closedAt }) => isHungry && !closedAt);
    if (hungry) hungry.show(boards, hostEnv);
    while (backlog.wantsThread) {
      const thread = this.#pool.take();
      thread.backlog = backlog;
      backlog.threads.add(thread);
      backlog.moved(performance.now());
      thread.show(boards, hostEnv);
      if (backlog.isShared) break;
    }
    return true;
  }

  #free(thread: PoolThread): void {
    if (thread.closedAt !== undefined) thread.terminate();
    else if (thread.backlog) this.#pool.rest(thread);
    thread.backlog?.threads.delete(thread);
    thread.backlog = undefined;
  }

  #hear(thread: PoolThread, message: FromThread): void {
    if (message[0] === "noted") {
      this.#readLater ??= setTimeout(() => this.#readNotes(), READ_DELAY_MS);
      return;
    }
    // Whatever the thread wrote before it spoke comes first.
    this.#readNotes();
    switch (message[0]) {
      case "ready":
        thread.isReady = true;
        thread.backlog?.moved(performance.now());
        break;
      case "hungry":
        // A thread that was shown more since it said this is not hungry any longer.
        thread.isHungry = message[1] === thread.showings;
        break;
      case "progressed":
        this.#keeper.progressed(message[1], message[2]);
        break;
      case "facts":
        for (const facts of message[1]) this.#learn(facts, false);
        break;
      case "returned":
        if (message[3]) thread.close();
        this.#endings.hold(this.#jobs.get(message[1]) as RunnerJob, thread, message[2]);
        break;
      case "spoiled":
        thread.close();
    }
    this.#dispatchSoonAfter();
  }

  #readNotes(): void {
    clearTimeout(this.#readLater);
    this.#readLater = undefined;
    for (const facts of this.#notes.read()) this.#learn(facts, true);
  }

  #learn(facts: AttemptFacts, isWritten: boolean): void {
    const job = this.#jobs.get(facts.token);
    if (!job?.board || job.isOver) return;
    if (facts.outcome) {
      this.#end(job, facts.outcome, isWritten);
      return;
    }
    const { token, timeoutMs } = job.order;
    job.startedAt = facts.startedAt as number;
    job.thread = this.#pool.threads.get(job.board.ownerOf(job.index));
    job.thread?.jobs.add(job);
    job.backlog?.moved(performance.now());
    if (timeoutMs !== undefined) job.timeLimit = new TimeLimit(job.startedAt, timeoutMs, () => this.stop(token, false));
    this.#keeper.note(facts, isWritten);
  }

  #end(job: RunnerJob, outcome: Outcome, isWritten: boolean): void {
    this.#retire(job);
    this.#keeper.note({ token: job.order.token, outcome }, isWritten);
  }

  #retire(job: RunnerJob): void {
    const { backlog, laneId, order } = job;
    job.isOver = true;
    job.board = undefined;
    job.timeLimit?.cancel();
    job.thread?.jobs.delete(job);
    this.#endings.forget(job);
    if (backlog) backlog.unfinished--;
    if (order.shares && laneId !== undefined) {
      if (backlog) this.#sharedLanes.vacate(laneId);
      else this.#sharedLanes.withdraw(laneId, job);
    }
    this.#dispatchSoonAfter();
  }

  #bury(thread: PoolThread, error: unknown): void {
    this.#readNotes();
    const { backlog } = thread;
    backlog?.threads.delete(thread);
    const failure = whyGone(thread, error);
    for (const job of thread.jobs) this.#endings.orphan(job, thread, failure);
    for (const [token, job] of this.#jobs) {
      if (job.thread || job.board?.ownerOf(job.index) !== thread.id) continue;
      this.#retire(job);
      this.#keeper.withdrawn(token);
    }
    // The next thread would fail to start in just the same way.
    if (backlog && !thread.isReady && !this.#endings.isRunnerDoomed)
      this.#failWaiting(backlog, `no thread could be started for it: ${messageOf((error as Error).cause ?? error)}`);
    this.#dispatchSoonAfter();
  }

  #failWaiting(backlog: Backlog, why: string): void {
    for (const job of this.#jobs.values()) {
      if (job.backlog === backlog && !job.isOver && backlog.takeBack(job))
        this.#end(job, { endedAt: Date.now(), failure: failures.notStarted(why) }, false);
    }
  }
}

function whyGone(thread: PoolThread, error: unknown): Failure {
  if (codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY") return failures.functionOutOfMemory();
  if (thread.terminatedAt !== undefined)
    return failures.interrupted(
      "another job on its thread had to be forced to end. Give it cpus above 0 for a thread of its own.",
    );
  return failures.interrupted(`its thread died (${messageOf(error)}).`);
}
