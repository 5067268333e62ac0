import { availableParallelism } from "node:os";
import type { TimeLimit } from "../keeper/stopping.js";
import { Board } from "./board.js";
import type { FunctionOrder } from "./function-order.js";
import type { Notes, NotesPart } from "./notes.js";
import type { PoolThread as Thread } from "./pool.js";

export type PoolThread = Thread<RunnerJob, Backlog>;

/** How long jobs that share threads wait for a busy one before they get another. */
export const PATIENCE_MS = 50;
const MOST_SHARED_THREADS = 32;
const CORES = availableParallelism();

/** What the runner holds for an attempt. */
export class RunnerJob {
  readonly order: FunctionOrder;
  readonly laneId: number | undefined;
  /** From when it may start. */
  backlog: Backlog | undefined = undefined;
  /** From when threads can see it. */
  board: Board | undefined = undefined;
  index = 0;
  notes: NotesPart | undefined = undefined;
  /** From when its start has been read. */
  thread: PoolThread | undefined = undefined;
  startedAt: number | undefined = undefined;
  timeLimit: TimeLimit | undefined = undefined;
  isOver = false;

  constructor(order: FunctionOrder, laneId: number | undefined) {
    this.order = order;
    this.laneId = laneId;
  }
}

/** Jobs that threads take in order: those of one lane, which get a thread each, or all those that share threads. */
export class Backlog {
  readonly isShared: boolean;
  readonly threads = new Set<PoolThread>();
  /** The most threads that may work on it. */
  width = Number.POSITIVE_INFINITY;
  unfinished = 0;
  /** Not on a board yet. */
  readonly fresh = new Set<RunnerJob>();
  #boards: { board: Board; postedAt: number }[] = [];
  #lastMovedAt = 0;

  constructor(isShared: boolean) {
    this.isShared = isShared;
  }

  /** The boards with something left to claim. */
  get boards(): Board[] {
    this.#boards = this.#boards.filter(({ board }) => board.left > 0);
    return this.#boards.map(({ board }) => board);
  }

  add(job: RunnerJob): void {
    job.backlog = this;
    this.unfinished++;
    this.fresh.add(job);
  }

  /** Returns false if a thread has claimed the job. */
  takeBack(job: RunnerJob): boolean {
    return job.board ? job.board.takeBack(job.index) : this.fresh.delete(job);
  }

  /** Puts the fresh jobs on a board. */
  post(notes: Notes): void {
    if (this.fresh.size === 0) return;
    const jobs = [...this.fresh];
    const part = notes.use(jobs.length);
    const board = Board.of(
      jobs.map(({ order }) => order),
      part.fd,
    );
    for (const [index, job] of jobs.entries()) {
      job.board = board;
      job.index = index;
      job.notes = part;
    }
    this.fresh.clear();
    this.#boards.push({ board, postedAt: performance.now() });
  }

  /** A thread has just become ready, or started a job. */
  moved(now: number): void {
    this.#lastMovedAt = now;
  }

  /** Asked only while there is something to claim. */
  get wantsThread(): boolean {
    if (!this.isShared) return this.threads.size < Math.min(this.width, this.unfinished);
    const open = [...this.threads].filter(({ closedAt }) => closedAt === undefined);
    if (open.length === 0) return true;
    const since = performance.now() - PATIENCE_MS;
    if ((this.#boards[0]?.postedAt ?? since) >= since || open.some(({ isReady }) => !isReady)) return false;
    // More threads than cores help only if those there are have stopped taking jobs altogether.
    return open.length < (this.#lastMovedAt < since ? MOST_SHARED_THREADS : CORES);
  }
}
