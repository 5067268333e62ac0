import type { StateValue } from "xstate";
import { type Failure, failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import { messageOf } from "../basics/errors.js";
import type { Tap } from "../inspection/machine-observer.js";
import type { ActorGroup, ThreadPort } from "../threads/thread-server.js";
import { type Order, Supervisor, type SupervisorPort, type SupervisorServices } from "./supervisor.js";

/** An event for a supervisor, which creates it when a job id comes along; or a key alone, which ends it. */
export type ToSupervisor = [key: number, event?: JobEvent, jobId?: string, retriesLeft?: number];
export type FromSupervisor = [key: number, order: Order | "crash", failure?: Failure];

const LAST_ORDERS: ReadonlySet<string> = new Set(["requeue", "retry", "succeed", "fail", "stop", "crash"]);

export function isLastOrder(order: FromSupervisor[1]): boolean {
  return LAST_ORDERS.has(order);
}

/** The supervisors of one thread. An exception in one of them ends that one alone. */
export class SupervisorGroup implements ActorGroup<ToSupervisor>, SupervisorPort {
  readonly #supervisors = new Map<number, Supervisor>();
  readonly #post: (message: FromSupervisor) => void;
  readonly #tap: Tap;
  readonly #services: SupervisorServices;

  constructor({ post, tap }: Omit<ThreadPort<FromSupervisor>, "flush">, services: SupervisorServices) {
    this.#post = post;
    this.#tap = tap;
    tap.addSource(() => this.#supervisors.values());
    this.#services = services;
  }

  receive([key, event, jobId, retriesLeft = 0]: ToSupervisor): void {
    if (jobId !== undefined) {
      const supervisor = new Supervisor(key, { jobId, retriesLeft }, this, this.#services);
      this.#tap.add(supervisor);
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
      this.order(key, "crash", failures.supervisorThrew(messageOf(error)));
    }
  }

  order(key: number, order: FromSupervisor[1], failure?: Failure): void {
    this.#post(failure ? [key, order, failure] : [key, order]);
    if (isLastOrder(order)) this.#remove(key);
  }

  #remove(key: number): void {
    this.#supervisors.get(key)?.dispose();
    this.#supervisors.delete(key);
  }
}
