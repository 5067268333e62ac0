import { type Failure, failures } from "../../machines/failures.js";
import type { Verdict } from "../../machines/health.js";
import { Outbox } from "../basics/outbox.js";
import type { Inspection } from "../inspection/inspection.js";
import type { Monitor } from "../monitoring/monitor.js";
import { Thread } from "../threads/thread.js";
import type { SupervisorBrief, SupervisorServices } from "./supervisor.js";
import { type FromSupervisor, isLastOrder, SupervisorGroup, type ToSupervisor } from "./supervisor-group.js";
import { type Subordinate, type SupervisorHost, SupervisorRef } from "./supervisor-ref.js";

export interface SupervisorPoolOptions {
  entry: string;
  size: number;
  monitor: Monitor;
  inspection: Inspection;
  services: SupervisorServices;
}

interface ThreadHost extends SupervisorHost {
  close(): Promise<void>;
}

/** A few threads that share all supervisors. A thread that the monitor gives up on is replaced on next use. */
export class SupervisorPool {
  readonly #options: SupervisorPoolOptions;
  readonly #threads: (ThreadHost | undefined)[] = [];
  readonly #standIn: ThreadHost;
  #lastKey = 0;

  constructor(options: SupervisorPoolOptions) {
    this.#options = options;
    this.#standIn = createStandIn(options);
    // The first job should not have to wait for a thread.
    this.#threadAt(0);
  }

  spawn(brief: SupervisorBrief, subordinate: Subordinate): SupervisorRef {
    const host = this.#threadAt(this.#lastKey % this.#options.size);
    return new SupervisorRef(++this.#lastKey, brief, subordinate, host, this.#standIn);
  }

  async close(): Promise<void> {
    await Promise.all([this.#standIn, ...this.#threads].map((host) => host?.close()));
  }

  #threadAt(slot: number): ThreadHost {
    this.#threads[slot] ??= this.#startThread(slot);
    return this.#threads[slot];
  }

  #startThread(slot: number): ThreadHost {
    const { entry, monitor, inspection, services } = this.#options;
    const residents = new Map<number, SupervisorRef>();
    let exitReason = "";

    const thread = new Thread<ToSupervisor, FromSupervisor>({
      entry,
      inspection,
      name: "troupe supervisors",
      workerData: { startTimeoutMs: services.startTimeoutMs },
      // The host's loaders, preloads and environment are for its own code, and none of that runs here.
      execArgv: [],
      env: {},
      resourceLimits: { maxYoungGenerationSizeMb: 12 },
      onMessage: (message) => route(residents, message),
      onExit: (reason) => {
        exitReason = reason;
        watch.exited();
      },
    });

    const watch = monitor.watch({
      threadId: thread.id,
      startTimeoutMs: services.startTimeoutMs,
      ping: async () => {
        const expected = [...residents.keys()];
        const alive = new Set(await thread.ping());
        for (const key of expected) {
          if (!alive.has(key)) residents.get(key)?.failOver(failures.supervisorDied("its thread no longer has it."));
        }
      },
      onVerdict: (verdict) => {
        this.#threads[slot] = undefined;
        void thread.terminate();
        const failure = this.#failureFor(verdict, exitReason);
        const hadStarted = verdict === "dead" || verdict === "unreachable";
        for (const supervisor of residents.values()) {
          if (hadStarted && supervisor.isOnlyAhead) supervisor.moveTo(this.#threadAt(slot));
          else supervisor.failOver(failure);
        }
      },
    });

    return {
      threadId: thread.id,
      residents,
      post: (message) => thread.post(message),
      stateOf: (key) => thread.stateOf(key),
      close: () => {
        watch.forget();
        residents.clear();
        return thread.terminate();
      },
    };
  }

  #failureFor(verdict: Verdict, exitReason: string): Failure {
    switch (verdict) {
      case "dead":
        return failures.supervisorDied(exitReason);
      case "failedToStart":
        return failures.supervisorNotStarted(exitReason);
      case "neverStarted":
        return failures.startTimedOut(this.#options.services.startTimeoutMs);
      case "unreachable":
        return failures.supervisorUnreachable(this.#options.monitor.pingTimeoutMs);
    }
  }
}

function route(residents: Map<number, SupervisorRef>, message: FromSupervisor): void {
  const [key, order] = message;
  residents.get(key)?.receive(message);
  if (isLastOrder(order)) residents.delete(key);
}

/** Hosts, on the calling thread, the supervisors that end the jobs of failed ones. */
function createStandIn({ inspection, services }: SupervisorPoolOptions): ThreadHost {
  const residents = new Map<number, SupervisorRef>();
  const group = new SupervisorGroup({ post: (message) => route(residents, message), tap: inspection.tap }, services);
  const outbox = new Outbox<ToSupervisor>((messages) => {
    for (const message of messages) group.receive(message);
  });
  return {
    threadId: 0,
    residents,
    post: (message) => outbox.post(message),
    stateOf: async (key) => {
      outbox.flush();
      return group.stateOf(key);
    },
    close: async () => {
      outbox.take();
      residents.clear();
      for (const key of group.keys()) group.receive([key]);
    },
  };
}
