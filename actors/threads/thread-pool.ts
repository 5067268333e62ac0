import type { Verdict } from "../../machines/health.js";
import { withTimeout } from "../basics/with-timeout.js";
import type { Monitor, Watch } from "../monitoring/monitor.js";
import { Thread, type ThreadOptions } from "./thread.js";

/** A thread inside a native call cannot be ended until the call returns. */
const TERMINATE_WAIT_MS = 2000;

/** Why a thread went. `reason` is a sentence, and `cause` the error that ended it, if one did. */
export interface Loss {
  verdict?: Verdict;
  reason: string;
  cause?: unknown;
}

export interface ThreadPlan<Inbound, Outbound, Resident> {
  /** Called for each thread. */
  options(): Omit<ThreadOptions<Inbound, Outbound>, "onMessage" | "onExit">;
  startTimeoutMs: number;
  /** Default: the monitor's. */
  pingTimeoutMs?: number;
  /** How long it waits for another resident after its last has left. Default: for good. */
  lingerMs?: number;
  onMessage(thread: WatchedThread<Inbound, Outbound, Resident>, message: Outbound): void;
  /** Called for each resident of a thread that has gone. */
  onLost(resident: Resident, loss: Loss): void;
  /** The thread's answer to a ping left this resident out. */
  onMissing?(resident: Resident): void;
}

/** A thread under the monitor, with the host's side of each actor on it: its residents. */
export class WatchedThread<Inbound, Outbound, Resident> extends Thread<Inbound, Outbound> {
  readonly residents = new Map<number, Resident>();
  /** While above 0, it may be about to be ended, and gets no more residents. */
  suspicions = 0;
  ending: Promise<void> | undefined;
  readonly #plan: ThreadPlan<Inbound, Outbound, Resident>;
  readonly #watch: Watch;
  #exit: Loss = { reason: "" };
  #linger: NodeJS.Timeout | undefined;

  constructor(monitor: Monitor, plan: ThreadPlan<Inbound, Outbound, Resident>) {
    super({
      ...plan.options(),
      onMessage: (message) => plan.onMessage(this, message),
      onExit: (reason, cause) => {
        this.#exit = { reason, cause };
        this.#watch.exited();
      },
    });
    this.#plan = plan;
    this.#watch = monitor.watch({
      threadId: this.id,
      startTimeoutMs: plan.startTimeoutMs,
      pingTimeoutMs: plan.pingTimeoutMs,
      ping: () => this.#checkResidents(),
      onVerdict: (verdict) => void this.end({ ...this.#exit, verdict }),
    });
  }

  admit(key: number, resident: Resident): void {
    clearTimeout(this.#linger);
    this.residents.set(key, resident);
  }

  release(key: number): void {
    const { lingerMs } = this.#plan;
    if (!this.residents.delete(key) || this.residents.size > 0 || this.ending || lingerMs === undefined) return;
    // Ending the thread also ends whatever timers and sockets its actors left behind.
    if (lingerMs === 0) void this.end();
    else this.#linger = setTimeout(() => this.end(), lingerMs).unref();
  }

  end(loss: Loss = { reason: "its thread was ended." }): Promise<void> {
    if (this.ending) return this.ending;
    clearTimeout(this.#linger);
    this.#watch.forget();
    this.ending = withTimeout(this.terminate(), TERMINATE_WAIT_MS, () => {});
    for (const resident of [...this.residents.values()]) this.#plan.onLost(resident, loss);
    return this.ending;
  }

  async #checkResidents(): Promise<void> {
    const expected = this.#plan.onMissing ? [...this.residents] : [];
    const alive = new Set(await this.ping());
    for (const [key, resident] of expected)
      if (!alive.has(key) && this.residents.has(key)) this.#plan.onMissing?.(resident);
  }
}

/** Up to `size` watched threads, started as they are needed. One that has gone is replaced on next use. */
export class ThreadPool<Inbound, Outbound, Resident> {
  readonly #monitor: Monitor;
  readonly #size: number;
  readonly #plan: ThreadPlan<Inbound, Outbound, Resident>;
  readonly #shared = new Set<WatchedThread<Inbound, Outbound, Resident>>();
  readonly #all = new Set<WatchedThread<Inbound, Outbound, Resident>>();

  constructor(monitor: Monitor, size: number, plan: ThreadPlan<Inbound, Outbound, Resident>) {
    this.#monitor = monitor;
    this.#size = size;
    this.#plan = plan;
  }

  /** The shared thread with the fewest residents, among those that keep up with their pings. */
  pick(): WatchedThread<Inbound, Outbound, Resident> {
    let best: WatchedThread<Inbound, Outbound, Resident> | undefined;
    let usable = 0;
    for (const thread of this.#shared) {
      if (thread.ending || thread.suspicions > 0) continue;
      usable++;
      if (!best || (this.#lateness(thread) - this.#lateness(best) || thread.residents.size - best.residents.size) < 0)
        best = thread;
    }
    if (best && (best.residents.size === 0 || usable >= this.#size)) return best;
    const thread = this.start();
    this.#shared.add(thread);
    return thread;
  }

  /** A thread that `pick` never gives. */
  start(changes?: Partial<ThreadPlan<Inbound, Outbound, Resident>>): WatchedThread<Inbound, Outbound, Resident> {
    const thread = new WatchedThread(this.#monitor, { ...this.#plan, ...changes });
    this.#all.add(thread);
    void thread.exited.then(() => this.#all.delete(thread) && this.#shared.delete(thread));
    return thread;
  }

  get liveCount(): number {
    return [...this.#all].filter(({ ending }) => !ending).length;
  }

  /** Residents that are left are told nothing. */
  async close(): Promise<void> {
    for (const thread of this.#all) thread.residents.clear();
    await Promise.all([...this.#all].map((thread) => thread.end()));
  }

  #lateness({ id }: Thread<Inbound, Outbound>): number {
    return Number(this.#monitor.healthOf(id).health === "late");
  }
}
