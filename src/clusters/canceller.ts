import type { ClusterAdapter } from "./adapter.js";
import type { Flight } from "./flight.js";
import { WorkQueue } from "./work-queue.js";

/** Cancels the flights that are no longer wanted, again and again until they are over. */
export class Canceller {
  /** Holds one item at most: all of the cancels that are due go together. */
  readonly queue: WorkQueue<"due">;
  readonly unwanted = new Set<Flight>();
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
    const due = { gentle: [] as Flight[], forced: [] as Flight[] };
    for (const flight of this.unwanted) {
      const kind = flight.dueCancel(now);
      if (kind) due[kind].push(flight);
    }
    for (const flights of Object.values(due)) {
      if (flights.length === 0) continue;
      for (const flight of flights) {
        const { isCancelled, failure } = flight.receipt;
        // A job is stopped even if the disk is full: it may be what filled it.
        if (!isCancelled) await flight.note({ isCancelled: true, failure }).catch(() => {});
      }
      const force = flights === due.forced;
      await this.#adapter.cancel(flights, { force, signal });
      for (const flight of flights) flight.cancelSent(force);
    }
  }
}
