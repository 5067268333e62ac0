import { messageOf } from "../../actors/basics/errors.js";
import { failures } from "../../machines/failures.js";
import { type ClusterAdapter, type Ended, SubmitError } from "./adapter.js";
import type { TrackedTask } from "./tracked-task.js";
import { WorkQueue } from "./work-queue.js";

const SUBMITS_AT_ONCE = 4;
const MOST_LOST_SUBMITS = 5;

export interface SubmitListener {
  accepted(task: TrackedTask): void;
  refused(task: TrackedTask, ended: Ended): void;
}

/** Hands tasks to the engine. A submit that goes unanswered is left "unsure", and is never repeated from here. */
export class Submitter {
  readonly queue: WorkQueue<TrackedTask>;
  /** Why submits are held back, while they are. */
  problem: string | undefined;
  readonly #adapter: ClusterAdapter;
  readonly #listener: SubmitListener;

  constructor(adapter: ClusterAdapter, retryMs: number, signal: AbortSignal, listener: SubmitListener) {
    this.#adapter = adapter;
    this.#listener = listener;
    this.queue = new WorkQueue({ width: SUBMITS_AT_ONCE, retryMs }, (task) => this.#submit(task, signal));
  }

  /** For a task that the engine certainly does not have. */
  offer(task: TrackedTask): void {
    if (task.isUnwanted) {
      task.withdraw();
    } else if (task.submitErrors.length >= MOST_LOST_SUBMITS) {
      this.#refuse(task, task.submitErrors.at(-1) as string);
    } else {
      task.phase = "unsent";
      task.report.waiting(this.problem ?? "being submitted");
      this.queue.add(task);
    }
  }

  async #submit(task: TrackedTask, signal: AbortSignal): Promise<void> {
    if (task.phase !== "unsent") return;
    task.phase = "sending";
    let id: string | undefined;
    try {
      if (task.receipt.offeredAt === undefined) await task.note({ offeredAt: Date.now() });
      id = await this.#adapter.submit(task, signal);
    } catch (error) {
      return this.#failed(task, error);
    }
    this.problem = undefined;
    await task.accept(id);
    task.report.waiting("submitted");
    this.#listener.accepted(task);
  }

  #failed(task: TrackedTask, error: unknown): void {
    const isCertain = error instanceof SubmitError;
    if (isCertain && !error.isTemporary) {
      this.problem = undefined;
      this.#refuse(task, error.message);
      return;
    }
    this.problem = `${this.#adapter.name} is not taking jobs, and will be tried again (${messageOf(error)})`;
    if (isCertain) {
      this.offer(task);
    } else {
      task.phase = "unsure";
      task.submitErrors.push(messageOf(error));
      task.report.waiting(this.problem);
    }
    // This holds back the other submits.
    throw error;
  }

  #refuse(task: TrackedTask, why: string): void {
    this.#listener.refused(task, { state: "ended", outcome: { failure: failures.notStarted(why) } });
  }
}
