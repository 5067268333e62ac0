import { type Failure, failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import type { FinalStatus } from "../../machines/statuses.js";
import { Outbox } from "../basics/outbox.js";
import type { Inspection } from "../inspection/inspection.js";
import type { Monitor } from "../monitoring/monitor.js";
import type { Loss } from "../threads/thread-pool.js";
import { ThreadPool } from "../threads/thread-pool.js";
import type { SupervisedJob, SupervisorPort, SupervisorServices } from "./supervisor.js";
import { Supervisor } from "./supervisor.js";
import { type FromSupervisor, isLastDirective, SupervisorGroup, type ToSupervisor } from "./supervisor-group.js";
import { type DirectiveHandler, type SupervisorHost, SupervisorRef } from "./supervisor-ref.js";

export interface SupervisorPoolOptions {
  entry: string;
  size: number;
  monitor: Monitor;
  inspection: Inspection;
  services: SupervisorServices;
}

/** A few threads that share all supervisors. */
export class SupervisorPool {
  readonly #options: SupervisorPoolOptions;
  readonly #threads: ThreadPool<ToSupervisor, FromSupervisor, SupervisorRef>;
  readonly #standIn: SupervisorHost & { close(): void };
  #lastKey = 0;

  constructor(options: SupervisorPoolOptions) {
    const { entry, size, monitor, inspection } = options;
    const { startTimeoutMs } = options.services;
    this.#options = options;
    this.#standIn = createStandIn(options);
    this.#threads = new ThreadPool(monitor, size, {
      options: () => ({
        entry,
        inspection,
        name: "troupe supervisors",
        workerData: { startTimeoutMs },
        // The host's loaders, preloads and environment are for its own code, and none of that runs here.
        execArgv: [],
        env: {},
        resourceLimits: { maxYoungGenerationSizeMb: 12 },
      }),
      startTimeoutMs,
      onMessage: (thread, message) => route(thread.residents, message),
      onMissing: (supervisor) => supervisor.failOver(failures.supervisorDied("its thread no longer has it.")),
      onLost: (supervisor, loss) => {
        const hadStarted = loss.verdict === "dead" || loss.verdict === "unreachable";
        if (hadStarted && supervisor.isOnlyAhead) supervisor.moveTo(this.#threads.pick());
        else supervisor.failOver(this.#failureFor(loss));
      },
    });
    // The first job should not have to wait for a thread.
    this.#threads.pick();
  }

  spawn(job: SupervisedJob, handler: DirectiveHandler): SupervisorRef {
    return new SupervisorRef(++this.#lastKey, job, handler, this.#threads.pick(), this.#standIn);
  }

  /** Runs the job machine for a job that ends in the queue, at once and on this thread. Returns its final status. */
  endUnadmitted(jobId: string, event: JobEvent): FinalStatus {
    const { inspection, services } = this.#options;
    const supervisor = new Supervisor(0, { jobId, retriesLeft: 0 }, NO_ATTEMPT, services);
    inspection.observer.add(supervisor);
    supervisor.start();
    supervisor.send(event);
    return supervisor.state as FinalStatus;
  }

  close(): Promise<void> {
    this.#standIn.close();
    return this.#threads.close();
  }

  #failureFor({ verdict, reason }: Loss): Failure {
    switch (verdict) {
      case "failedToStart":
        return failures.supervisorNotStarted(reason);
      case "neverStarted":
        return failures.startTimedOut(this.#options.services.startTimeoutMs);
      case "unreachable":
        return failures.supervisorUnreachable(this.#options.monitor.pingTimeoutMs);
      default:
        return failures.supervisorDied(reason);
    }
  }
}

const NO_ATTEMPT: SupervisorPort = { direct() {}, send() {} };

function route(residents: Map<number, SupervisorRef>, message: FromSupervisor): void {
  const [key, directive] = message;
  residents.get(key)?.receive(message);
  if (isLastDirective(directive)) residents.delete(key);
}

/** Hosts, on the calling thread, the supervisors that end the jobs of failed ones. */
function createStandIn({ inspection, services }: SupervisorPoolOptions): SupervisorHost & { close(): void } {
  const residents = new Map<number, SupervisorRef>();
  const group = new SupervisorGroup(
    { post: (message) => route(residents, message), observer: inspection.observer },
    services,
  );
  const outbox = new Outbox<ToSupervisor>((messages) => {
    for (const message of messages) group.receive(message);
  });
  return {
    id: 0,
    residents,
    post: (message) => outbox.post(message),
    stateOf: async (key) => {
      outbox.flush();
      return group.stateOf(key);
    },
    close: () => {
      outbox.take();
      residents.clear();
      for (const key of group.keys()) group.receive([key]);
    },
  };
}
