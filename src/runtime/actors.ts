import { TroupeError } from "../../actors/errors.js";
import type { Monitor } from "../../actors/monitor.js";
import type { RegisteredActor, Registry } from "../../actors/registry.js";
import type { Health } from "../../machines/health.js";

const DEFAULT_NAMESPACE = "default";

export interface ActorInfo {
  /** "class" and "machine" are the actors that users spawn. */
  kind: "supervisor" | "monitor" | "class" | "machine";
  namespace: string;
  name: string;
  /** 0 is the thread that opened the runtime. */
  threadId: number;
  health: Health | "restarting";
  /** When its thread last answered the monitor, in epoch milliseconds. */
  lastPingAt: number | null;
  restarts: number;
}

const MONITOR: ActorInfo = {
  kind: "monitor",
  namespace: "system",
  name: "monitor",
  threadId: 0,
  health: "healthy",
  lastPingAt: null,
  restarts: 0,
};

/** A job's supervisor, found in the namespace "supervisors" under the job's id. */
export type SupervisorHandle = Readonly<Pick<ActorInfo, "kind" | "namespace" | "name" | "threadId">>;

/** `runtime.actors`. */
export class Actors {
  readonly #registry: Registry;
  readonly #monitor: Monitor;
  readonly #actorOf = new WeakMap<object, RegisteredActor>();

  constructor(registry: Registry, monitor: Monitor) {
    this.#registry = registry;
    this.#monitor = monitor;
  }

  async get(name: string, { namespace = DEFAULT_NAMESPACE } = {}): Promise<SupervisorHandle | undefined> {
    const actor = this.#registry.get(namespace, name);
    if (!actor) return undefined;
    const handle = Object.freeze(identify(actor));
    this.#actorOf.set(handle, actor);
    return handle;
  }

  async list({ namespace }: { namespace?: string } = {}): Promise<ActorInfo[]> {
    const actors = this.#registry
      .list(namespace)
      .map((actor) => ({ ...identify(actor), ...this.#monitor.healthOf(actor.threadId), restarts: 0 }));
    return namespace === undefined || namespace === MONITOR.namespace ? [{ ...MONITOR }, ...actors] : actors;
  }

  /** Ends the actor at once. Killing a supervisor kills its job's processes and fails the attempt. */
  async kill(handle: object): Promise<void> {
    const actor = this.#actorOf.get(handle);
    if (!actor) throw new TroupeError("INVALID_INPUT", "kill() takes a handle from this runtime's actors.get().");
    await actor.kill();
  }
}

function identify({ kind, namespace, name, threadId }: RegisteredActor): SupervisorHandle {
  return { kind, namespace, name, threadId };
}
