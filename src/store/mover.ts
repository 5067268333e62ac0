import { codeOf, warn } from "../../actors/basics/errors.js";
import type { JobRecord } from "../jobs/records.js";
import { SerialQueue } from "../system/serial-queue.js";
import { addBacklog, backlogOf, MOST_BACKLOG } from "./backlog.js";
import { tagsOf } from "./history/rows.js";
import { HistoryThread } from "./history/thread.js";
import type { WatchedFolder } from "./state-folder.js";
import { type Store, writeErrorOf } from "./store.js";
import type { StoredJobs } from "./stored-jobs.js";

const JOBS_WORTH_MOVING_AT_CLOSE = 100;
const LONGEST_WAIT_MS = 5000;

/**
 * Moves finished jobs from the working set into the history, and makes every other change to it. A job is committed
 * there first, so a crash leaves it in one place or in both, and `StoredJobs.catchUp` drops the double.
 */
export class Mover {
  readonly #folder: WatchedFolder;
  readonly #store: Store;
  readonly #jobs: StoredJobs;
  readonly #thread: HistoryThread;
  readonly #queue = new SerialQueue();
  #state: "idle" | "moving" | "resting" | "closed" = "idle";
  #timer: NodeJS.Timeout | undefined;
  #adding: Promise<unknown> | undefined;

  constructor(folder: WatchedFolder, store: Store, jobs: StoredJobs) {
    this.#folder = folder;
    this.#store = store;
    this.#jobs = jobs;
    const { folderId } = store.table;
    this.#thread = new HistoryThread({
      stateDir: folder.path,
      folderId,
      isDraft: false,
      isDurable: !folder.isTemporary,
    });
  }

  /** Finishes a move or a migration that a crash interrupted. */
  async open(): Promise<void> {
    this.#catchUp();
    const { isDraft, hasLooseFiles } = this.#jobs.summary ?? {};
    if (isDraft || hasLooseFiles) await this.#thread.call("tidy");
  }

  /** Called when a job has finished. */
  plan(): void {
    if (this.#state !== "idle") return;
    const backlog = backlogOf(this.#store.table);
    if (backlog >= 1) void this.#moveInBackground();
    else if (backlog > 0 && !this.#folder.isTemporary)
      this.#timer ??= setTimeout(() => this.#moveInBackground(), LONGEST_WAIT_MS).unref();
  }

  /** What the store must wait for, lest jobs finish faster than the history takes them and fill the heap. */
  room(): Promise<unknown> | undefined {
    return backlogOf(this.#store.table) >= MOST_BACKLOG ? this.#adding : undefined;
  }

  /** No job moves while `work` is under way. */
  betweenMoves<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#queue.run(work);
  }

  /** Deletes jobs from the history, and tells of each part that has gone. Call it between moves. */
  async remove(jobs: readonly JobRecord[], removed: (jobs: readonly JobRecord[]) => void): Promise<void> {
    // Or a crash would bring them back, from the journal.
    const moves = this.#jobs.summary?.moves ?? 0;
    if (this.#store.table.moves < moves) await this.#store.request([["moved", 0, moves, []]]);
    await this.#removeInParts(jobs, removed);
    await this.#thread.call("shrink").catch((error) => warn("shrink the history", error));
  }

  async close(): Promise<void> {
    this.#state = "closed";
    clearTimeout(this.#timer);
    const { table } = this.#store;
    const isWorthIt = (): boolean =>
      !this.#folder.isTemporary && (table.finishedCount >= JOBS_WORTH_MOVING_AT_CLOSE || backlogOf(table) >= 1);
    await this.betweenMoves(async () => {
      while (isWorthIt()) await this.#move();
    }).catch((error) => warn("move finished jobs to the history", error));
    await this.#thread.close().catch((error) => warn("close the history", error));
  }

  async #moveInBackground(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#state = "moving";
    const hasMoved = await this.betweenMoves(() => this.#move()).then(
      () => true,
      // The journal still has the jobs.
      (error) => warn("move finished jobs to the history", error),
    );
    if (this.#state !== "moving") return;
    this.#state = hasMoved ? "idle" : "resting";
    if (hasMoved) this.plan();
    else this.#timer = setTimeout(() => this.#moveInBackground(), LONGEST_WAIT_MS).unref();
  }

  async #move(): Promise<void> {
    if (this.#store.table.finishedCount === 0) return;
    this.#folder.check();
    const adding = addBacklog(this.#store.table, this.#thread);
    this.#adding = Promise.allSettled([adding]);
    try {
      const moved = await adding;
      this.#jobs.catchUp([]);
      this.#store.table.forget(moved);
      this.#store.record(["moved", 0, this.#jobs.summary?.moves as number, moved]);
    } catch (error) {
      // The thread may have died after its commit.
      this.#catchUp();
      throw error;
    } finally {
      this.#adding = undefined;
    }
    if (this.#jobs.summary?.hasLooseFiles) await this.#thread.call("tidy");
  }

  #catchUp(): void {
    const moved = this.#jobs.catchUp();
    const moves = this.#jobs.summary?.moves ?? 0;
    if (moves > this.#store.table.moves) this.#store.record(["moved", 0, moves, moved]);
  }

  /** On a full disk, only so much fits in the room that the history keeps. */
  async #removeInParts(jobs: readonly JobRecord[], removed: (jobs: readonly JobRecord[]) => void): Promise<void> {
    this.#folder.check();
    try {
      await this.#thread.call(
        "remove",
        jobs.map((job) => [job.seq, tagsOf(job)]),
      );
    } catch (error) {
      if (codeOf(error) !== "SQLITE_FULL" || jobs.length === 1) throw writeErrorOf(error);
      const half = jobs.length >> 1;
      await this.#removeInParts(jobs.slice(0, half), removed);
      return await this.#removeInParts(jobs.slice(half), removed);
    } finally {
      this.#jobs.catchUp([]);
    }
    removed(jobs);
  }
}
