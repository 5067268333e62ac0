import { type Actor, type ActorRefFrom, createActor } from "xstate";
import type { Health, healthMachine, Verdict } from "../../machines/health.js";
import { monitorMachine } from "../../machines/monitor.js";

const PINGS_PER_TIMEOUT = 5;

/** A thread, as the monitor needs it. */
export interface Subject {
  threadId: number;
  startTimeoutMs: number;
  /** How long it may leave a ping unanswered. Default: the monitor's `pingTimeoutMs`. */
  pingTimeoutMs?: number;
  ping(): Promise<unknown>;
  /** Called at most once, after which the subject is no longer watched. */
  onVerdict(verdict: Verdict): void;
}

export interface Watch {
  exited(): void;
  forget(): void;
}

export interface ThreadHealth {
  health: Health;
  /** When it last answered, in epoch milliseconds. */
  lastPingAt: number | null;
}

interface Watched {
  subject: Subject;
  pingInFlight: boolean;
  lastPingAt: number | null;
}

const nameOf = (threadId: number): string => `thread-${threadId}`;

/** Pings threads for the monitor machine, and passes on its verdicts. */
export class Monitor {
  readonly pingTimeoutMs: number;
  readonly actor: Actor<typeof monitorMachine>;
  readonly #watched = new Map<string, Watched>();

  constructor(pingTimeoutMs: number) {
    this.pingTimeoutMs = pingTimeoutMs;
    const pingAll = (): void => {
      for (const name of this.#watched.keys()) this.#ping(name);
    };
    this.actor = createActor(monitorMachine.provide({ actions: { pingAll } }), {
      id: "monitor",
      input: { pingIntervalMs: pingTimeoutMs / PINGS_PER_TIMEOUT },
      clock: {
        setTimeout: (callback, ms) => setTimeout(callback, ms).unref(),
        clearTimeout: (timer) => clearTimeout(timer),
      },
    }).start();
  }

  watch(subject: Subject): Watch {
    const name = nameOf(subject.threadId);
    const ticksIn = (ms: number): number => Math.ceil((ms * PINGS_PER_TIMEOUT) / this.pingTimeoutMs);
    const limits = {
      ticksToStart: ticksIn(subject.startTimeoutMs),
      ticksToAnswer: ticksIn(subject.pingTimeoutMs ?? this.pingTimeoutMs),
    };
    this.#watched.set(name, { subject, pingInFlight: false, lastPingAt: null });
    this.actor.send({ type: "watch", subject: name, limits });

    const forget = (): void => {
      this.#tell("forget", name);
      this.#watched.delete(name);
    };
    this.#healthActor(name)?.subscribe(({ status, value }) => {
      if (status !== "done") return;
      // Outside the machine's step, so that whatever the verdict sets off may call the monitor again.
      queueMicrotask(() => {
        if (!this.#watched.has(name)) return;
        forget();
        subject.onVerdict(value as Verdict);
      });
    });
    this.#ping(name);
    return { exited: () => this.#tell("exit", name), forget };
  }

  healthOf(threadId: number): ThreadHealth {
    const name = nameOf(threadId);
    return {
      health: this.#healthActor(name)?.getSnapshot().value ?? "dead",
      lastPingAt: this.#watched.get(name)?.lastPingAt ?? null,
    };
  }

  close(): void {
    this.#watched.clear();
    this.actor.stop();
  }

  #healthActor(name: string): ActorRefFrom<typeof healthMachine> | undefined {
    return this.actor.getSnapshot().children[name] as ActorRefFrom<typeof healthMachine> | undefined;
  }

  #tell(type: "answer" | "exit" | "forget", name: string): void {
    if (!this.#watched.has(name)) return;
    if (type === "forget" || this.#healthActor(name)?.getSnapshot().status === "active") {
      this.actor.send({ type, subject: name });
    }
  }

  #ping(name: string): void {
    const watched = this.#watched.get(name);
    if (!watched || watched.pingInFlight) return;
    watched.pingInFlight = true;
    watched.subject.ping().then(
      () => {
        watched.pingInFlight = false;
        watched.lastPingAt = Date.now();
        this.#tell("answer", name);
      },
      // A ping fails only when its thread exits, which `exited` reports.
      () => {},
    );
  }
}
