import type { ResourceLimits } from "node:worker_threads";
import type { Verdict } from "../../machines/health.js";
import { withTimeout } from "../basics/with-timeout.js";
import type { Inspection } from "../inspection/inspection.js";
import type { Monitor, Watch } from "../monitoring/monitor.js";
import { Thread } from "../threads/thread.js";
import { loaderFlags } from "../user-code/node-flags.js";
import {
  type FromInstance,
  type FromThread,
  type Request,
  type Settle,
  type ToThread,
  transferablesOf,
} from "./protocol.js";

/** A thread that answers no ping for this long, after an actor's deadline, is taken to be blocked. */
const BLOCKED_AFTER_MS = 1000;
/** A thread inside a native call cannot be ended until the call returns. */
const TERMINATE_WAIT_MS = 2000;

/** The host's side of an actor that has an instance on a thread. */
export interface Resident {
  receive(message: FromInstance): void;
  /** `reason` is a sentence. */
  threadLost(reason: string, cause: unknown): void;
}

export interface ThreadServices {
  monitor: Monitor;
  inspection: Inspection;
  entry: string;
  startTimeoutMs: number;
  serve(request: Request, settle: Settle): void;
}

export interface ThreadPlan {
  pingTimeoutMs: number;
  /** How long it waits for another actor after its last has left. */
  lingerMs: number;
  resourceLimits?: ResourceLimits;
  onGone(thread: ActorThread): void;
}

/** The host's end of a thread that runs users' actors. */
export class ActorThread {
  readonly id: number;
  readonly residents = new Map<number, Resident>();
  readonly #thread: Thread<ToThread, FromThread>;
  readonly #watch: Watch;
  readonly #plan: ThreadPlan;
  /** The key of the instance whose code the thread entered last, readable while that code blocks the thread. */
  readonly #lastEntered = new Int32Array(new SharedArrayBuffer(4));
  #exit: { reason: string; cause?: unknown } = { reason: "" };
  #linger: NodeJS.Timeout | undefined;
  #ending: Promise<void> | undefined;
  #suspicions = 0;

  constructor({ monitor, inspection, entry, startTimeoutMs, serve }: ThreadServices, plan: ThreadPlan) {
    this.#plan = plan;
    this.#thread = new Thread<ToThread, FromThread>({
      entry,
      name: "troupe actors",
      inspection,
      workerData: this.#lastEntered,
      execArgv: loaderFlags(),
      resourceLimits: plan.resourceLimits,
      transferablesOf,
      onMessage: (message) => {
        if (message[0] === "output")
          for (const { chunk, encoding } of message[2]) process[message[1]].write(chunk, encoding);
        else if (message[0] !== "find" && message[0] !== "call") this.residents.get(message[1])?.receive(message);
        else serve(message, (value, fault) => this.post(["answer", message[1], value, fault]));
      },
      onExit: (reason, cause) => {
        this.#exit = { reason: cause === undefined ? reason : `its thread had an uncaught error: ${reason}`, cause };
        this.#watch.exited();
      },
    });
    this.id = this.#thread.id;
    this.#watch = monitor.watch({
      threadId: this.id,
      startTimeoutMs,
      pingTimeoutMs: plan.pingTimeoutMs,
      ping: () => this.#thread.ping(),
      onVerdict: (verdict) => void this.end(this.#explain(verdict, startTimeoutMs), this.#exit.cause),
    });
  }

  /** Whether it may be about to be ended, and so should get no more actors. */
  get isSuspect(): boolean {
    return this.#suspicions > 0;
  }

  post(message: ToThread): void {
    this.#thread.postEagerly(message);
  }

  admit(key: number, resident: Resident): void {
    clearTimeout(this.#linger);
    this.residents.set(key, resident);
  }

  release(key: number): void {
    if (!this.residents.delete(key) || this.residents.size > 0 || this.#ending) return;
    // Ending the thread also ends whatever timers and sockets its actors left behind.
    if (this.#plan.lingerMs === 0) void this.end();
    else this.#linger = setTimeout(() => this.end(), this.#plan.lingerMs).unref();
  }

  /** Gets rid of an instance that is past its deadline. Its neighbours go with it only if it blocks their thread. */
  async force(key: number, subject: string): Promise<void> {
    this.residents.delete(key);
    if (this.residents.size === 0) return this.end();
    this.post(["stop", key]);
    this.#suspicions++;
    const answered = this.#thread.ping().catch(() => []);
    const isBlocked = !(await withTimeout<unknown>(answered, BLOCKED_AFTER_MS, () => false));
    this.#suspicions--;
    if (isBlocked && this.#lastEntered[0] === key)
      await this.end(`its thread was ended, because it was blocked by ${subject}.`);
  }

  end(reason = "its thread was ended.", cause?: unknown): Promise<void> {
    if (this.#ending) return this.#ending;
    clearTimeout(this.#linger);
    this.#watch.forget();
    this.#ending = withTimeout(this.#thread.terminate(), TERMINATE_WAIT_MS, () => {});
    this.#plan.onGone(this);
    for (const resident of [...this.residents.values()]) resident.threadLost(reason, cause);
    return this.#ending;
  }

  #explain(verdict: Verdict, startTimeoutMs: number): string {
    if (verdict === "neverStarted") return `its thread did not start within the startTimeoutMs of ${startTimeoutMs}.`;
    if (verdict === "unreachable")
      return `it blocked its thread past its pingTimeoutMs of ${this.#plan.pingTimeoutMs}.`;
    return this.#exit.reason;
  }
}
