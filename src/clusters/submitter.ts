import { messageOf } from "../../actors/basics/errors.js";
import { failures } from "../../machines/failures.js";
import { type ClusterAdapter, type Ended, SubmitError } from "./adapter.js";
import type { Flight } from "./flight.js";
import { WorkQueue } from "./work-queue.js";

const SUBMITS_AT_ONCE = 4;
const MOST_LOST_SUBMITS = 5;

export interface SubmitListener {
  accepted(flight: Flight): void;
  refused(flight: Flight, ended: Ended): void;
}

/** Hands flights to the engine. A submit that goes unanswered is left "unsure", and is never repeated from here. */
export class Submitter {
  readonly queue: WorkQueue<Flight>;
  /** Why submits are held back, while they are. */
  problem: string | undefined;
  readonly #adapter: ClusterAdapter;
  readonly #listener: SubmitListener;

  constructor(adapter: ClusterAdapter, retryMs: number, signal: AbortSignal, listener: SubmitListener) {
    this.#adapter = adapter;
    this.#listener = listener;
    this.queue = new WorkQueue({ width: SUBMITS_AT_ONCE, retryMs }, (flight) => this.#submit(flight, signal));
  }

  /** For a flight that the engine certainly does not have. */
  offer(flight: Flight): void {
    if (flight.isUnwanted) {
      flight.withdraw();
    } else if (flight.submitErrors.length >= MOST_LOST_SUBMITS) {
      this.#refuse(flight, flight.submitErrors.at(-1) as string);
    } else {
      flight.custody = "unsent";
      flight.report.waiting(this.problem ?? "being submitted");
      this.queue.add(flight);
    }
  }

  async #submit(flight: Flight, signal: AbortSignal): Promise<void> {
    if (flight.custody !== "unsent") return;
    flight.custody = "sending";
    let id: string | undefined;
    try {
      if (flight.receipt.offeredAt === undefined) await flight.note({ offeredAt: Date.now() });
      id = await this.#adapter.submit(flight, signal);
    } catch (error) {
      return this.#failed(flight, error);
    }
    this.problem = undefined;
    await flight.accept(id);
    flight.report.waiting("submitted");
    this.#listener.accepted(flight);
  }

  #failed(flight: Flight, error: unknown): void {
    const isCertain = error instanceof SubmitError;
    if (isCertain && !error.isTemporary) {
      this.problem = undefined;
      this.#refuse(flight, error.message);
      return;
    }
    this.problem = `${this.#adapter.name} is not taking jobs, and will be tried again (${messageOf(error)})`;
    if (isCertain) {
      this.offer(flight);
    } else {
      flight.custody = "unsure";
      flight.submitErrors.push(messageOf(error));
      flight.report.waiting(this.problem);
    }
    // This holds back the other submits.
    throw error;
  }

  #refuse(flight: Flight, why: string): void {
    this.#listener.refused(flight, { state: "ended", outcome: { failure: failures.notStarted(why) } });
  }
}
