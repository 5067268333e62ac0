import { Worker, type WorkerOptions } from "node:worker_threads";
import type { Remote } from "comlink";
import type { StateValue } from "xstate";
import { messageOf, TroupeError } from "../basics/errors.js";
import { Outbox } from "../basics/outbox.js";
import type { Inspection } from "../inspection/inspection.js";
import { connect, type HostApi, movable, type ThreadApi, type Transferables } from "./protocol.js";

export interface ThreadOptions<Inbound, Outbound> extends WorkerOptions {
  entry: string;
  inspection: Inspection;
  transferablesOf?: Transferables<Inbound>;
  onMessage(message: Outbound): void;
  /** `cause` is the error that ended it, if one did. */
  onExit(reason: string, cause: unknown): void;
}

/** The host's end of a worker thread. Messages travel in batches, in order, and the thread keeps no program alive. */
export class Thread<Inbound, Outbound> {
  readonly id: number;
  readonly exited: Promise<unknown>;
  readonly workerData: unknown;
  readonly #worker: Worker;
  readonly #remote: Remote<ThreadApi<Inbound, Outbound>>;
  readonly #outbox: Outbox<Inbound>;
  readonly #rejectors = new Set<(error: Error) => void>();
  #batchesInFlight = 0;
  #death: TroupeError | undefined;

  constructor({
    entry,
    inspection,
    transferablesOf,
    onMessage,
    onExit,
    ...workerOptions
  }: ThreadOptions<Inbound, Outbound>) {
    this.#worker = new Worker(entry, workerOptions);
    this.id = this.#worker.threadId;
    this.workerData = workerOptions.workerData;

    const receive = (messages: Outbound[]): void => {
      for (const message of messages) onMessage(message);
    };
    const host: HostApi<Outbound> = { receive, report: (round, events) => inspection.report(this.id, round, events) };
    const { remote, disconnect } = connect<ThreadApi<Inbound, Outbound>>(this.#worker, host);
    this.#remote = remote;
    inspection.addThread(this.id, (round) => void this.#remote.inspect(round));

    // A thread whose handler throws has lost part of a batch, so it is ended like any other broken thread.
    let reason: string | undefined;
    let cause: unknown;
    const breakDown = (error: unknown): void => {
      reason ??= messageOf(error);
      cause ??= error;
      void this.terminate();
    };
    const deliver = this.#remote.deliver as (messages: Inbound[]) => Promise<Outbound[]>;
    const receiveReply = (messages: Outbound[]): void => {
      this.#batchesInFlight--;
      receive(messages);
    };
    this.#outbox = new Outbox((messages) => {
      this.#batchesInFlight++;
      deliver(movable(messages, transferablesOf)).then(receiveReply, breakDown);
    });

    this.exited = new Promise((resolve) => this.#worker.once("exit", resolve));
    this.#worker.on("error", breakDown);
    this.#worker.once("exit", (code) => {
      reason ??= `its thread exited with code ${code}.`;
      this.#death = new TroupeError("ACTOR_DIED", `The actor died: ${reason}`);
      this.#outbox.take();
      for (const reject of this.#rejectors) reject(this.#death);
      inspection.removeThread(this.id);
      disconnect();
      onExit(reason, cause);
    });
    this.#worker.unref();
  }

  post(message: Inbound): void {
    if (!this.#death) this.#outbox.post(message);
  }

  /** Like `post`, but an idle thread gets the message at once, and works on it while this thread goes on. */
  postEagerly(message: Inbound): void {
    if (this.#batchesInFlight === 0 && !this.#death) this.#outbox.postNow(message);
    else this.post(message);
  }

  /** Resolves to the keys of the actors alive after all earlier messages. Rejects if the thread dies first. */
  ping(): Promise<number[]> {
    return this.#ask(() => this.#remote.ping());
  }

  /** An actor's state after all earlier messages. Rejects if the thread dies first. */
  stateOf(key: number): Promise<StateValue | undefined> {
    return this.#ask(async () => this.#remote.stateOf(key));
  }

  async terminate(): Promise<void> {
    await this.#worker.terminate();
  }

  #ask<Answer>(question: () => Promise<Answer>): Promise<Answer> {
    if (this.#death) return Promise.reject(this.#death);
    this.#outbox.flush();
    // Comlink alone would never settle a call to a dead thread.
    return new Promise((resolve, reject) => {
      this.#rejectors.add(reject);
      question()
        .then(resolve, reject)
        .finally(() => this.#rejectors.delete(reject));
    });
  }
}
