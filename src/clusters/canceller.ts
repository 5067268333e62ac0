import type { ClusterAdapter } from "./adapter.js";
import type { TrackedTask } from "./tracked-task.js";
import { WorkQueue } from "./work-queue.js";

/** Cancels the tasks that are no longer wanted, again and again until they are over. */
export class Canceller {
  /** Holds one item at most: all of the cancels that are due go together. */
  readonly queue: WorkQueue<"due">;
  readonly unwanted = new Set<TrackedTask>();
  readonly #adapter: ClusterAdapter;

  constructor(adapter: ClusterAdapter, retryMs: number, signal: AbortSignal) {
    this.#adapter = adapter;
    this.queue = new WorkQueue({ width: 1, retryMs }, () => this.#send(signal));
  }

  sendDue(): void {
    if (this.unwanted.size > 0) this.queue.add("due");
  }

  async #send(signal: AbortSignal): Promise<void> {
    // Stops that were asked for together arrive within one turn.
    await new Promise(setImmediate);
    const now = Date.now();
    const unwanted = [...this.unwanted];
    for (const force of [false, true]) {
      const tasks = unwanted.filter((task) => task.dueCancel(now) === (force ? "forced" : "gentle"));
      if (tasks.length === 0) continue;
      for (const task of tasks) {
        const { isCancelled, failure } = task.receipt;
        // A job is stopped even if the disk is full: it may be what filled it.
        if (!isCancelled) await task.noteIfPossible({ isCancelled: true, failure });
      }
      try {
        await this.#adapter.cancel(tasks, { force, signal });
      } catch (error) {
        for (const task of tasks) task.cancelRefused(error);
        throw error;
      }
      for (const task of tasks) task.cancelSent(force);
    }
  }
}
