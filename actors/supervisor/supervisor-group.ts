import type { StateValue } from "xstate";
import { type Failure, failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import { messageOf } from "../basics/errors.js";
import type { MachineObserver } from "../inspection/machine-observer.js";
import type { ActorGroup, ThreadPort } from "../threads/thread-server.js";
import { type Directive, Supervisor, type SupervisorPort, type SupervisorServices } from "./supervisor.js";

/** An event for a supervisor, which creates it when a job id comes along; or a key alone, which ends it. */
export type ToSupervisor = [key: number, event?: JobEvent, jobId?: string, retriesLeft?: number];
export type FromSupervisor = [key: number, directive: Directive | "crash", failure?: Failure];

const LAST_DIRECTIVES: ReadonlySet<string> = new Set(["requeue", "retry", "succeed", "fail", "stop", "crash"]);

export function isLastDirective(directive: FromSupervisor[1]): boolean {
  return LAST_DIRECTIVES.has(directive);
}

/** The supervisors of one thread. An exception in one of them ends that one alone. */
export class SupervisorGroup implements ActorGroup<ToSupervisor>, SupervisorPort {
  readonly #supervisors = new Map<number, Supervisor>();
  readonly #post: (message: FromSupervisor) => void;
  readonly #observer: MachineObserver;
  readonly #services: SupervisorServices;

  constructor({ post, observer }: Omit<ThreadPort<FromSupervisor>, "flush">, services: SupervisorServices) {
    this.#post = post;
    this.#observer = observer;
    observer.addSource(() => this.#supervisors.values());
    this.#services = services;
  }

  receive([key, event, jobId, retriesLeft = 0]: ToSupervisor): void {
    if (jobId !== undefined) {
      const supervisor = new Supervisor(key, { jobId, retriesLeft }, this, this.#services);
      this.#observer.add(supervisor);
      this.#supervisors.set(key, supervisor);
      supervisor.start();
    }
    if (event) this.send(key, event);
    else this.#remove(key);
  }

  keys(): number[] {
    return [...this.#supervisors.keys()];
  }

  stateOf(key: number): StateValue | undefined {
    return this.#supervisors.get(key)?.state;
  }

  send(key: number, event: JobEvent): void {
    try {
      this.#supervisors.get(key)?.send(event);
    } catch (error) {
      this.direct(key, "crash", failures.supervisorThrew(messageOf(error)));
    }
  }

  direct(key: number, directive: FromSupervisor[1], failure?: Failure): void {
    this.#post(failure ? [key, directive, failure] : [key, directive]);
    if (isLastDirective(directive)) this.#remove(key);
  }

  #remove(key: number): void {
    this.#supervisors.get(key)?.dispose();
    this.#supervisors.delete(key);
  }
}
