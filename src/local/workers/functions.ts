import { messageOf } from "../../../actors/basics/errors.js";
import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { LaneSlots } from "../../jobs/executor.js";
import { TimeLimit } from "../commands/stopping.js";
import type { TreeEnd, Trees } from "../commands/trees.js";
import type { AttemptNotes } from "../keeper/keeper.js";
import { LaneQueues } from "../keeper/lane-queues.js";
import { FunctionEndings } from "./function-endings.js";
import { FunctionAttempt, OrderQueue } from "./order-queue.js";
import type { PackedOrder, Plan } from "./packed-orders.js";
import type { WorkerProgram } from "./protocol.js";
import type { WorkEvent } from "./queue-file.js";
import { QueueFile } from "./queue-file.js";
import { PATIENCE_MS, WorkerPool } from "./worker-pool.js";
import type { WorkerListener, WorkerProcess } from "./worker-process.js";

/** Runs the launcher's function jobs. It shows workers their work, and passes on what they write down. */
export class Functions implements WorkerListener {
  readonly #keeper: AttemptNotes;
  readonly #directory: string;
  readonly #pool: WorkerPool;
  readonly #endings: FunctionEndings;
  readonly #attempts = new Map<string, FunctionAttempt>();
  readonly #shared = new OrderQueue(true);
  /** By lane. A lane's width is kept by the number of workers on it. */
  readonly #exclusive = new Map<number | undefined, OrderQueue>();
  /** Lanes come and go with each lull, so the last one's file is kept for the next. */
  #spare: OrderQueue | undefined;
  /** One worker runs many of these, so their lanes' widths are kept by holding them back. */
  readonly #sharedLanes = new LaneQueues<FunctionAttempt>((attempt) => this.#enqueue(attempt, this.#shared));
  readonly #events: WorkEvent<FunctionAttempt>[] = [];
  #lastPlan: Plan | undefined;
  #dispatchSoon: NodeJS.Immediate | undefined;
  #dispatchLater: NodeJS.Timeout | undefined;

  constructor(keeper: AttemptNotes, trees: Trees, directory: string, program: WorkerProgram) {
    this.#keeper = keeper;
    this.#directory = directory;
    this.#pool = new WorkerPool(keeper, trees, program, this);
    this.#endings = new FunctionEndings({
      trees,
      workers: this.#pool.workers,
      readWork: () => this.#readWork(),
      end: (attempt, outcome) => this.#end(attempt, outcome, false),
    });
  }

  has(token: string): boolean {
    return this.#attempts.has(token);
  }

  take(token: string, [particulars, plan = this.#lastPlan as Plan]: PackedOrder, lane: LaneSlots | undefined): void {
    const attempt = new FunctionAttempt(token, particulars, plan, lane?.id);
    this.#lastPlan = plan;
    this.#attempts.set(token, attempt);
    if (!plan.shares) this.#enqueue(attempt, this.#queueFor(lane));
    else if (lane) this.#sharedLanes.add(lane, attempt);
    else this.#enqueue(attempt, this.#shared);
  }

  widen(lane: LaneSlots): void {
    if (this.#exclusive.has(lane.id)) this.#queueFor(lane);
    else this.#sharedLanes.resize(lane);
    this.heard();
  }

  withdraw(token: string): boolean {
    const attempt = this.#attempts.get(token);
    if (!attempt || attempt.state === "claimed" || attempt.state === "over") return false;
    this.heard();
    if (attempt.state !== "held" && !attempt.queue?.takeBack(attempt)) return false;
    this.#retire(attempt);
    return true;
  }

  stop(token: string, force: boolean): void {
    this.#readWork();
    const attempt = this.#attempts.get(token);
    if (attempt?.state === "claimed") this.#endings.stop(attempt, force);
    // A full disk kept it from being taken back, so it is stopped as it starts.
    else if (attempt?.state === "posted") attempt.cause = { interrupted: true };
    else attempt?.openedLog?.close();
  }

  hasBacklog(laneId: number): boolean {
    const queue = this.#exclusive.get(laneId);
    return queue ? queue.unfinished > 3 * queue.width : this.#sharedLanes.hasBacklog(laneId);
  }

  release(token: string): void {
    const attempt = this.#attempts.get(token);
    if (!attempt) return;
    const { queue } = attempt;
    const file = queue?.fileOf(attempt);
    this.#attempts.delete(token);
    file?.attempts.delete(attempt.index);
    if (file?.attempts.size === 0) queue?.tidy(!this.#queues().includes(queue) && queue !== this.#spare);
  }

  dismissWorkers(): void {
    this.#pool.dismissAll();
  }

  attemptWith(token: string): FunctionAttempt | undefined {
    return this.#attempts.get(token);
  }

  heard(): void {
    this.#dispatchSoon ??= setImmediate(this.#dispatch);
  }

  gone(worker: WorkerProcess, end: TreeEnd): void {
    const { queue, isReady, isClosed, threadError, lastOutput } = worker;
    this.#readWork();
    this.#endings.workerGone(worker, end);
    // The next would fail in just the same way, unless this one was killed from outside.
    if (queue && !isReady && !isClosed && end.exit.signal !== "SIGKILL") {
      const why =
        end.failure?.message ??
        threadError?.message ??
        (lastOutput.trim().slice(-2000) || `it ended with ${end.exit.signal ?? end.exit.exitCode}`);
      this.#failWaiting(queue, `no worker could be started for it: ${why}`);
    }
    this.#pool.remove(worker);
    this.heard();
  }

  #queues(): OrderQueue[] {
    return [...this.#exclusive.values(), this.#shared];
  }

  #queueFor(lane: LaneSlots | undefined): OrderQueue {
    let queue = this.#exclusive.get(lane?.id);
    if (!queue) {
      queue = this.#spare ?? new OrderQueue(false);
      this.#spare = undefined;
      this.#exclusive.set(lane?.id, queue);
    }
    queue.width = lane?.width ?? Number.POSITIVE_INFINITY;
    return queue;
  }

  #enqueue(attempt: FunctionAttempt, queue: OrderQueue): void {
    queue.add(attempt);
    this.heard();
  }

  readonly #dispatch = (): void => {
    clearImmediate(this.#dispatchSoon);
    clearTimeout(this.#dispatchLater);
    this.#dispatchSoon = undefined;
    // Taken first, so that the files show whatever a worker claimed before it spoke.
    const speakers = [...this.#pool.workers.values()].filter(({ news }) => news);
    for (const worker of speakers) {
      if (worker.news === "unfit") worker.isClosed = true;
      worker.isClaiming = false;
      worker.news = undefined;
    }
    this.#readWork();
    this.#pool.restIdle();
    for (const [laneId, queue] of this.#exclusive) {
      const workers = this.#pool.workersOn(queue).length;
      // After its lane has narrowed, a worker too many must first find that there is nothing to claim.
      if (workers <= queue.width) this.#staff(queue);
      if (queue.unfinished > 0 || workers > 0) continue;
      this.#exclusive.delete(laneId);
      this.#spare?.tidy(true);
      this.#spare = queue;
    }
    if (this.#staff(this.#shared)) this.#dispatchLater = setTimeout(this.#dispatch, PATIENCE_MS / 2);
  };

  /** Returns whether there is anything to claim. */
  #staff(queue: OrderQueue): boolean {
    const { hostEnv } = this.#keeper;
    try {
      for (const attempt of queue.post(() => new QueueFile(this.#directory, hostEnv, this.#events), hostEnv))
        this.#end(attempt, { endedAt: Date.now(), failure: failures.notStarted("the disk is full.") }, false);
      if (this.#events.length > 0) this.heard();
      const file = queue.openFile;
      if (file) this.#pool.staff(queue, file);
      return file !== undefined;
    } catch (error) {
      this.#failWaiting(queue, messageOf(error));
      return false;
    }
  }

  #readWork(): void {
    for (const queue of this.#queues()) if (queue.unfinished > 0) for (const { reader } of queue.files) reader.read();
    const events = this.#events.splice(0);
    // A job's output was in the pipe before its end was in the file.
    const printers = new Set<number>();
    for (const [kind, { workerId }] of events) if (kind === "E") printers.add(workerId);
    for (const id of printers) this.#pool.workers.get(id)?.tree?.output.drain();
    const stopped = events.filter((event) => this.#learn(event));
    for (const [, attempt] of stopped) this.#endings.stop(attempt, true);
  }

  /** Returns true for the start of an attempt that is to be stopped at once. */
  #learn([kind, attempt, value]: WorkEvent<FunctionAttempt>): boolean {
    const {
      token,
      plan: { timeoutMs, shares },
    } = attempt;
    const worker = this.#pool.workers.get(attempt.workerId);
    if (attempt.state === "over") return false;
    if (kind === "C") {
      if (shares) this.#shared.movedAt = performance.now();
      // Most are over by the time that their start is read.
      if (attempt.endJson && !attempt.cause && !attempt.openedLog) {
        this.#retire(attempt);
        this.#keeper.note({ token, startedAt: value, outcome: JSON.parse(attempt.endJson) }, true);
        return false;
      }
      worker?.attempts.add(attempt);
      if (timeoutMs !== undefined) attempt.timeLimit = new TimeLimit(value, timeoutMs, () => this.stop(token, false));
      this.#keeper.note({ token, startedAt: value, workerId: attempt.workerId }, true);
      return attempt.cause !== undefined;
    }
    if (kind === "P") {
      this.#keeper.progressed(token, value);
    } else if (kind === "E" && !attempt.cause) {
      this.#end(attempt, JSON.parse(value), true);
    } else {
      attempt.returned = kind === "R" ? JSON.parse(value) : { outcome: JSON.parse(value), mustLeave: false };
      attempt.returnedAfterStop = attempt.cause !== undefined;
      if (worker && attempt.returned?.mustLeave) worker.isClosed = true;
      if (worker && (!shares || attempt.returned?.mustLeave)) worker.isClaiming = false;
      this.#endings.watch(attempt);
    }
    return false;
  }

  #end(attempt: FunctionAttempt, outcome: Outcome, isWritten: boolean): void {
    const { openedLog: log, token, cause } = attempt;
    this.#retire(attempt);
    if (!log) {
      this.#keeper.note({ token, outcome }, isWritten);
      return;
    }
    // On a full disk, a job's end waits for its last output, unless somebody wants it ended.
    if (cause) log.close();
    log.whenWritten(() => {
      const failure = log.close();
      const isSpoiled = failure !== undefined && !outcome.failure && !outcome.interrupted;
      this.#keeper.note({ token, outcome: isSpoiled ? { ...outcome, failure } : outcome }, isWritten && !isSpoiled);
    });
  }

  #retire(attempt: FunctionAttempt): void {
    const { laneId, plan, state } = attempt;
    const { queue } = attempt;
    attempt.state = "over";
    attempt.timeLimit?.cancel();
    this.#pool.workers.get(attempt.workerId)?.attempts.delete(attempt);
    if (queue) queue.unfinished--;
    if (plan.shares && laneId !== undefined) {
      if (state === "held") this.#sharedLanes.withdraw(laneId, attempt);
      else this.#sharedLanes.vacate(laneId);
    }
    this.heard();
  }

  #failWaiting(queue: OrderQueue, why: string): void {
    for (const attempt of [...this.#attempts.values()]) {
      if (attempt.queue === queue && attempt.state !== "over" && queue.takeBack(attempt))
        this.#end(attempt, { endedAt: Date.now(), failure: failures.notStarted(why) }, false);
    }
  }
}
