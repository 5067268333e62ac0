import type { StateValue } from "xstate";
import { type Failure, failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import type { RegisteredActor } from "../monitoring/registry.js";
import type { Directive, SupervisedJob } from "./supervisor.js";
import type { FromSupervisor, ToSupervisor } from "./supervisor-group.js";

export const SUPERVISORS = "supervisors";

/** Where a supervisor runs. */
export interface SupervisorHost {
  /** Of its thread. */
  readonly id: number;
  readonly residents: Map<number, SupervisorRef>;
  post(message: ToSupervisor): void;
  stateOf(key: number): Promise<StateValue | undefined>;
}

/** The runtime's side of an attempt, which carries out its supervisor's directives. */
export interface DirectiveHandler {
  carryOut(directive: Directive, failure: Failure | undefined): void;
}

/** The host's reference to one supervisor. */
export class SupervisorRef implements RegisteredActor {
  readonly kind = "supervisor";
  readonly namespace = SUPERVISORS;
  readonly name: string;
  readonly #key: number;
  readonly #retriesLeft: number;
  readonly #handler: DirectiveHandler;
  readonly #standIn: SupervisorHost;
  readonly #events: JobEvent[] = [];
  #host: SupervisorHost;

  constructor(
    key: number,
    job: SupervisedJob,
    handler: DirectiveHandler,
    host: SupervisorHost,
    standIn: SupervisorHost,
  ) {
    this.name = job.jobId;
    this.#key = key;
    this.#retriesLeft = job.retriesLeft;
    this.#handler = handler;
    this.#host = host;
    this.#standIn = standIn;
    host.residents.set(key, this);
  }

  get threadId(): number {
    return this.#host.id;
  }

  /** Undefined once the supervisor has ended. */
  state(): Promise<StateValue | undefined> {
    return this.#host.stateOf(this.#key);
  }

  send(event: JobEvent): void {
    const isFirst = this.#events.push(event) === 1;
    this.#host.post(isFirst ? [this.#key, event, this.name, this.#retriesLeft] : [this.#key, event]);
  }

  receive([, directive, failure]: FromSupervisor): void {
    const isStandIn = this.#host === this.#standIn;
    if (directive !== "crash") {
      // The stand-in replays the admission, but is there to end the job, not to start it.
      if (directive !== "launch" || !isStandIn) this.#handler.carryOut(directive, failure);
    } else if (isStandIn) {
      // The replay hit the same exception. There is nobody left to wait for the kill, but the job must still end.
      this.#handler.carryOut("kill", undefined);
      this.#handler.carryOut("fail", failure);
    } else {
      this.failOver(failure as Failure);
    }
  }

  kill(): void {
    this.failOver(failures.supervisorDied("it was killed through actors.kill()."));
  }

  /**
   * The supervisor is gone or cannot be trusted. A stand-in on this thread replays its events and then aborts, so the
   * same machine sees to it that the processes die first and that a result already known is kept.
   */
  failOver(failure: Failure): void {
    if (this.#host !== this.#standIn && this.moveTo(this.#standIn)) this.send({ type: "abort", failure });
  }

  /** Whether its job is only waiting in line. Such a job would still be a record, had it not been handed out ahead. */
  get isOnlyAhead(): boolean {
    const [first] = this.#events;
    return this.#events.length === 1 && first?.type === "admit" && first.ahead;
  }

  /** Recreates the supervisor elsewhere from its events. Returns false if it has already ended. */
  moveTo(host: SupervisorHost): boolean {
    if (!this.#host.residents.delete(this.#key)) return false;
    this.#host.post([this.#key]);
    this.#host = host;
    host.residents.set(this.#key, this);
    for (const event of this.#events.splice(0)) this.send(event);
    return true;
  }
}
