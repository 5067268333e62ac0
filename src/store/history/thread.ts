import { Worker } from "node:worker_threads";
import type { Remote } from "comlink";
import { deferred } from "../../../actors/basics/deferred.js";
import { connect } from "../../../actors/threads/protocol.js";
import { entryPath } from "../../system/entry-path.js";
import type { HistoryApi } from "./thread-api.js";
import type { WriterOptions } from "./writer.js";

/** Comlink keeps only an error's name, message and stack, so the thread sends its code in the reply. */
export type Reply = { value: unknown } | { error: { message: string; code: string | undefined } };
export type Call = (method: keyof HistoryApi, args: unknown[]) => Reply;

/** The host's side of the history's thread. It starts at the first call, and again after it has died. */
export class HistoryThread {
  readonly #options: WriterOptions;
  readonly #waiting = new Set<(error: unknown) => void>();
  #running: { worker: Worker; remote: Remote<Call> } | undefined;

  constructor(options: WriterOptions) {
    this.#options = options;
  }

  async call<Method extends keyof HistoryApi>(
    method: Method,
    ...args: Parameters<HistoryApi[Method]>
  ): Promise<ReturnType<HistoryApi[Method]>> {
    this.#running ??= this.#start();
    const { worker, remote } = this.#running;
    const { promise, resolve, reject } = deferred<Reply>();
    remote(method, args).then(resolve, reject);
    this.#waiting.add(reject);
    worker.ref();
    const reply = await promise.finally(() => {
      this.#waiting.delete(reject);
      if (this.#waiting.size === 0) worker.unref();
    });
    if ("error" in reply) throw Object.assign(new Error(reply.error.message), reply.error);
    return reply.value as ReturnType<HistoryApi[Method]>;
  }

  async close(): Promise<void> {
    const worker = this.#running?.worker;
    if (worker) await this.call("close").finally(() => worker.terminate());
  }

  #start(): { worker: Worker; remote: Remote<Call> } {
    const worker = new Worker(entryPath("history-thread"), { workerData: this.#options, execArgv: [] });
    const { remote, disconnect } = connect<Call>(worker, {});
    let cause: unknown = new Error("the history's thread ended");
    worker.on("error", (error) => {
      cause = error;
    });
    worker.once("exit", () => {
      this.#running = undefined;
      for (const reject of this.#waiting) reject(cause);
      disconnect();
    });
    return { worker, remote };
  }
}
