import { TroupeError } from "../basics/errors.js";
import type { MachineObserver } from "../inspection/machine-observer.js";
import type { ActorGroup, ThreadPort } from "../threads/thread-server.js";
import { loadExport, MissingExport } from "../user-code/load-export.js";
import { type Callee, createHandle } from "./handle.js";
import { Instance, type Stage } from "./instance.js";
import type { FindActor, FromThread, Settle, ToThread } from "./protocol.js";

/** Answers wait for company, since a message costs more than most calls, but not for much longer than this. */
const BATCH_MS = 1;

/** The users' actors of one thread. */
export class UserActorGroup implements ActorGroup<ToThread>, Stage {
  pendingCalls = 0;
  readonly observer: MachineObserver;
  readonly post: (message: FromThread) => void;
  readonly #flush: () => void;
  readonly #lastEntered: Int32Array;
  readonly #instances = new Map<number, Instance>();
  readonly #exports = new Map<string, Promise<unknown>>();
  readonly #requests = new Map<number, Settle>();
  readonly #quickWork = new WeakSet<object>();
  #lastRequest = 0;
  #flushedAt = 0;

  constructor({ observer, post, flush }: ThreadPort<FromThread>, lastEntered: Int32Array) {
    this.observer = observer;
    this.post = post;
    this.#flush = flush;
    this.#lastEntered = lastEntered;
    observer.addSource(() => [...this.#instances.values()].flatMap(({ inspectable }) => inspectable ?? []));
  }

  get owesAnswers(): boolean {
    return this.pendingCalls > 0;
  }

  receive(message: ToThread): void {
    const key = message[1];
    switch (message[0]) {
      case "call":
        this.#instances.get(key)?.call(message[2], message[3], message[4]);
        break;
      case "start":
        this.#instances.set(key, new Instance(key, message[2], this));
        break;
      case "cancel":
        this.#instances.get(key)?.cancel(message[2]);
        break;
      case "stop":
        void this.#instances.get(key)?.stop();
        break;
      case "answer":
        this.#requests.get(key)?.(message[2], message[3]);
        this.#requests.delete(key);
    }
  }

  /** The host knows who lives here, and a list of ten thousand keys in each answer to a ping would tell it nothing. */
  keys(): number[] {
    return [];
  }

  load(module: string, exportName: string): Promise<unknown> {
    const id = `${module}\0${exportName}`;
    const loading =
      this.#exports.get(id) ??
      loadExport(module, exportName).catch((error) => {
        this.#exports.delete(id);
        throw error instanceof MissingExport
          ? new TroupeError("INVALID_INPUT", `The actor cannot start: ${error.message}`)
          : error;
      });
    this.#exports.set(id, loading);
    return loading;
  }

  /** Answers that are ready leave first, unless the work was quick last time, so they do not wait for a slow call. */
  run(
    key: number,
    work: (...args: unknown[]) => unknown,
    self: unknown,
    args: unknown[],
    kind: object = work,
  ): unknown {
    const wasQuick = this.#quickWork.has(kind);
    let startedAt = performance.now();
    if (!wasQuick || startedAt - this.#flushedAt > BATCH_MS) {
      this.#flush();
      startedAt = this.#flushedAt = performance.now();
    }
    this.#lastEntered[0] = key;
    const result = work.apply(self, args);
    if (performance.now() - startedAt > BATCH_MS) this.#quickWork.delete(kind);
    else if (!wasQuick) this.#quickWork.add(kind);
    return result;
  }

  remove(key: number): void {
    this.#instances.delete(key);
  }

  readonly find: FindActor = async (namespace, name, timeoutMs) => {
    const address = await new Promise((resolve) => this.post(["find", this.#request(resolve), namespace, name]));
    if (typeof address !== "number") return undefined;
    const call: Callee["call"] = (method, args, limit, settle) =>
      this.post(["call", this.#request(settle), address, method, args, limit]);
    return createHandle({ call }, timeoutMs);
  };

  #request(settle: Settle): number {
    this.#requests.set(++this.#lastRequest, settle);
    return this.#lastRequest;
  }
}
