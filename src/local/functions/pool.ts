import { once } from "node:events";
import { MessageChannel, type MessagePort } from "node:worker_threads";
import { Piscina } from "piscina";
import type { Board } from "./board.js";
import type { ValuesFolder } from "./function-order.js";
import type { FromThread, Shift, ToThread } from "./pool-protocol.js";

const IDLE_THREAD_MS = 30_000;

export interface PoolOptions<Job, Work> {
  entry: string;
  execArgv: string[];
  values: ValuesFolder;
  unread: Int32Array;
  onMessage(thread: PoolThread<Job, Work>, message: FromThread): void;
  onGone(thread: PoolThread<Job, Work>, error: unknown): void;
}

/** The runner's end of one pool thread. */
export class PoolThread<Job = unknown, Work = unknown> {
  readonly id: number;
  /** Those that it has started and that have not ended. */
  readonly jobs = new Set<Job>();
  /** What it works on. Undefined while it is idle. */
  backlog: Work | undefined;
  /** Resolves once none of its JavaScript will run again. */
  readonly gone: Promise<void>;
  showings = 0;
  isReady = false;
  isHungry = false;
  isGone = false;
  /** When it was told to claim nothing more, and when it was told to end. */
  closedAt: number | undefined;
  terminatedAt: number | undefined;
  idleTimer: NodeJS.Timeout | undefined;
  readonly #port: MessagePort;
  readonly #closed = new Int32Array(new SharedArrayBuffer(4));
  readonly #task = new AbortController();
  #hostEnv: Record<string, string> | undefined;

  constructor(id: number, piscina: Piscina, { values, unread, onMessage, onGone }: PoolOptions<Job, Work>) {
    const { port1, port2 } = new MessageChannel();
    this.id = id;
    this.#port = port1.on("message", (message: FromThread) => onMessage(this, message));
    const shift: Shift = { id, port: port2, values, unread, closed: this.#closed };
    const failed = piscina.run(shift, { transferList: [port2], signal: this.#task.signal }).catch((error) => {
      // In case the task never reached a thread.
      port2.close();
      return error;
    });
    // Piscina gives up on a task at once. The port closes only when the thread has really stopped.
    this.gone = Promise.all([failed, once(port1, "close")]).then(([error]) => onGone(this, error));
  }

  show(boards: readonly Board[], hostEnv: Record<string, string>): void {
    if (hostEnv !== this.#hostEnv) this.post(["env", hostEnv]);
    this.#hostEnv = hostEnv;
    this.showings++;
    this.isHungry = false;
    this.post(["work", boards.map(({ data }) => data)]);
  }

  post(message: ToThread): void {
    this.#port.postMessage(message);
  }

  close(): void {
    this.closedAt ??= performance.now();
    Atomics.store(this.#closed, 0, 1);
  }

  terminate(reason?: unknown): void {
    this.close();
    this.terminatedAt ??= performance.now();
    this.#task.abort(reason);
  }
}

/** The runner's threads. They start when they are wanted, and end when they have long been idle. */
export class Pool<Job, Work> {
  readonly threads = new Map<number, PoolThread<Job, Work>>();
  readonly #options: PoolOptions<Job, Work>;
  readonly #piscina: Piscina;
  #idle: PoolThread<Job, Work>[] = [];
  #lastId = 0;

  constructor(options: PoolOptions<Job, Work>) {
    const onGone = (thread: PoolThread<Job, Work>, error: unknown): void => {
      thread.isGone = true;
      options.onGone(thread, error);
      this.threads.delete(thread.id);
    };
    this.#options = { ...options, onGone };
    this.#piscina = new Piscina({
      filename: options.entry,
      execArgv: options.execArgv,
      minThreads: 0,
      // The scheduler has set the limit already.
      maxThreads: Number.MAX_SAFE_INTEGER,
      atomics: "disabled",
      recordTiming: false,
    });
    // A thread failed before it was given a task.
    this.#piscina.on("error", (error) => {
      for (const thread of this.threads.values()) if (!thread.isReady) thread.terminate(error);
    });
  }

  /** The thread that rested last, since its modules are likeliest to be the ones wanted. */
  take(): PoolThread<Job, Work> {
    for (let thread = this.#idle.pop(); thread; thread = this.#idle.pop()) {
      clearTimeout(thread.idleTimer);
      if (!thread.isGone && thread.closedAt === undefined) return thread;
    }
    const thread = new PoolThread(++this.#lastId, this.#piscina, this.#options);
    this.threads.set(thread.id, thread);
    return thread;
  }

  rest(thread: PoolThread<Job, Work>): void {
    this.#idle.push(thread);
    thread.idleTimer = setTimeout(() => {
      this.#idle = this.#idle.filter((other) => other !== thread);
      thread.terminate();
    }, IDLE_THREAD_MS);
  }
}
