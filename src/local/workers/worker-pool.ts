import { availableParallelism } from "node:os";
import type { Trees } from "../commands/trees.js";
import type { AttemptNotes } from "../keeper/keeper.js";
import type { FunctionAttempt, OrderQueue } from "./order-queue.js";
import type { WorkerProgram } from "./protocol.js";
import type { QueueFile } from "./queue-file.js";
import type { WorkerListener } from "./worker-process.js";
import { WorkerProcess } from "./worker-process.js";

/** How long jobs that share workers wait for a busy one before they get another. */
export const PATIENCE_MS = 50;
const MOST_SHARED_WORKERS = 32;
const CORES = availableParallelism();
const IDLE_WORKER_MS = 30_000;
/** For a worker that has no job, and so nothing to say as it exits. */
const IDLE_EXIT_MS = 1000;

/** The launcher's workers. They start when a queue wants one, and leave when they have long been idle. */
export class WorkerPool {
  readonly workers = new Map<number, WorkerProcess>();
  readonly #keeper: AttemptNotes;
  readonly #trees: Trees;
  readonly #program: WorkerProgram;
  readonly #listener: WorkerListener;
  #resting: WorkerProcess[] = [];
  #lastId = 0;

  constructor(keeper: AttemptNotes, trees: Trees, program: WorkerProgram, listener: WorkerListener) {
    this.#keeper = keeper;
    this.#trees = trees;
    this.#program = program;
    this.#listener = listener;
  }

  workersOn(queue: OrderQueue): WorkerProcess[] {
    return [...this.workers.values()].filter((worker) => worker.queue === queue);
  }

  /** Lets go of the workers that have nothing to do. */
  restIdle(): void {
    for (const worker of this.workers.values()) {
      if (worker.isClaiming || worker.attempts.size > 0) continue;
      if (worker.isClosed) worker.leave(IDLE_EXIT_MS);
      else if (worker.queue) this.#rest(worker);
      worker.queue = undefined;
    }
  }

  /** Shows the file to as many workers as its queue should have. Throws if one cannot be started. */
  staff(queue: OrderQueue, file: QueueFile<FunctionAttempt>): void {
    const workers = this.workersOn(queue);
    const open = workers.filter(({ isClosed }) => !isClosed);
    let wanted = Math.min(queue.width, queue.unfinished) - workers.length;
    if (queue.isShared) {
      const free = open.find((worker) => !worker.isClaiming && worker.canTake(file.hostEnv));
      free?.show(file);
      wanted = Number(
        !free &&
          wantsAnother(
            queue,
            open.filter(({ isClaiming }) => isClaiming),
          ),
      );
    }
    for (; wanted > 0; wanted--) {
      const worker = this.#wake(file) ?? this.#start(file);
      worker.queue = queue;
      queue.movedAt = performance.now();
      worker.show(file);
    }
  }

  remove(worker: WorkerProcess): void {
    this.workers.delete(worker.id);
    this.#resting = this.#resting.filter((other) => other !== worker);
    this.#keeper.forgetWorker(worker.token);
  }

  dismissAll(): void {
    for (const worker of this.workers.values()) worker.leave(IDLE_EXIT_MS);
  }

  #rest(worker: WorkerProcess): void {
    if (worker.hasWorked) this.#resting.push(worker);
    else this.#resting.unshift(worker);
    worker.timer = setTimeout(() => worker.leave(IDLE_EXIT_MS), IDLE_WORKER_MS);
  }

  /** The one that rested last, since its modules are likeliest to be the ones wanted. */
  #wake({ hostEnv }: QueueFile<FunctionAttempt>): WorkerProcess | undefined {
    for (let worker = this.#resting.pop(); worker; worker = this.#resting.pop()) {
      if (worker.isClosed || worker.tree?.exit) continue;
      clearTimeout(worker.timer);
      if (worker.canTake(hostEnv)) return worker;
      worker.leave(IDLE_EXIT_MS);
    }
    return undefined;
  }

  #start({ hostEnv, reader, attempts }: QueueFile<FunctionAttempt>): WorkerProcess {
    const {
      plan: { cwd },
      token: jobToken,
    } = attempts.get(reader.next?.index as number) as FunctionAttempt;
    const id = ++this.#lastId;
    const token = `${jobToken}w${id}`;
    const worker = new WorkerProcess(this.#trees, { id, token, program: this.#program, cwd, hostEnv }, this.#listener);
    this.workers.set(id, worker);
    this.#keeper.noteProcesses({
      token,
      workerId: id,
      leader: worker.tree?.leader,
      outputName: worker.tree?.outputName,
    });
    return worker;
  }
}

function wantsAnother({ waitingSince, movedAt }: OrderQueue, claiming: WorkerProcess[]): boolean {
  if (claiming.length === 0) return true;
  const since = performance.now() - PATIENCE_MS;
  if (waitingSince >= since || claiming.some(({ isReady }) => !isReady)) return false;
  // More workers than cores help only if those there are have stopped taking jobs altogether.
  return claiming.length < (movedAt < since ? MOST_SHARED_WORKERS : CORES);
}
