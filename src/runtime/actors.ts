import type { StateValue } from "xstate";
import { TroupeError } from "../../actors/basics/errors.js";
import { invalidInput, parseInput } from "../../actors/basics/validation.js";
import type { RegisteredActor } from "../../actors/monitoring/registry.js";
import { SupervisorRef } from "../../actors/supervisor/supervisor-ref.js";
import { type ActorHandle, createHandle, type Untyped } from "../../actors/user/handle.js";
import {
  type GetOptions,
  getSchema,
  listSchema,
  nameSchema,
  type SpawnOptions,
  SYSTEM,
  spawnSchema,
} from "../../actors/user/options.js";
import { UserActor } from "../../actors/user/user-actor.js";
import type { Health } from "../../machines/health.js";
import type { RuntimeCore } from "./core.js";

export interface ActorInfo {
  /** "class" and "machine" are the actors that users spawn. */
  kind: "supervisor" | "monitor" | "class" | "machine";
  namespace: string;
  name: string;
  /** 0 is the thread that opened the runtime. */
  threadId: number;
  /** "late" is an actor whose thread is too busy to answer pings. */
  health: Health | "restarting" | "stopping";
  /** When its thread last answered the monitor, in epoch milliseconds. */
  lastPingAt: number | null;
  restarts: number;
}

/** A job's supervisor, found in the namespace "supervisors" under the job's id. */
export interface SupervisorHandle extends Readonly<Pick<ActorInfo, "kind" | "namespace" | "name" | "threadId">> {
  /** Asks it for its state in the job machine, such as `{ RUNNING: "active" }`. Rejects once it has ended. */
  state(): Promise<StateValue>;
}

const MONITOR: ActorInfo = {
  kind: "monitor",
  namespace: SYSTEM,
  name: "monitor",
  threadId: 0,
  health: "healthy",
  lastPingAt: null,
  restarts: 0,
};

/** `runtime.actors`. */
export class Actors {
  readonly #core: RuntimeCore;
  readonly #actorOf = new WeakMap<object, RegisteredActor>();

  /** @internal */
  constructor(core: RuntimeCore) {
    this.#core = core;
  }

  /** Starts an exported class or XState machine on an actor thread. Rejects with whatever kept it from starting. */
  async spawn<Actor = Untyped>(options: SpawnOptions): Promise<ActorHandle<Actor>> {
    const actor = this.#core.actors.spawn(parseInput(spawnSchema, options, "The options"));
    await actor.started;
    return this.#handleOf(actor);
  }

  /** The actor of that name, spawned if there is none. However many callers race, there is one actor. */
  async getOrSpawn<Actor = Untyped>(options: SpawnOptions & { name: string }): Promise<ActorHandle<Actor>> {
    const settings = parseInput(spawnSchema, options, "The options");
    if (settings.name === undefined) throw invalidInput("name", "is required");
    for (;;) {
      const found = this.#find(settings.namespace, settings.name);
      const actor = found instanceof UserActor ? found : this.#core.actors.spawn(settings);
      if (actor.state !== "stopping") {
        await actor.started;
        return this.#handleOf(actor);
      }
      // What its `onStop` throws is for whoever killed it.
      await Promise.allSettled([actor.kill()]);
    }
  }

  get(name: string, options: { namespace: "supervisors" }): Promise<SupervisorHandle | undefined>;
  get<Actor = Untyped>(name: string, options?: GetOptions): Promise<ActorHandle<Actor> | undefined>;
  async get(name: string, options: GetOptions = {}): Promise<Untyped> {
    const { namespace, callTimeoutMs } = parseInput(getSchema, options, "The options");
    const actor = this.#find(namespace, parseInput(nameSchema, name, "name"));
    if (actor instanceof SupervisorRef) return this.#remember(supervisorHandleOf(actor), actor);
    return actor instanceof UserActor && actor.state !== "stopping" ? this.#handleOf(actor, callTimeoutMs) : undefined;
  }

  async list(options: { namespace?: string } = {}): Promise<ActorInfo[]> {
    const { namespace } = parseInput(listSchema, options, "The options");
    this.#core.actors.assertOpen();
    const actors = this.#core.registry.list(namespace).map((actor) => this.#describe(actor));
    return namespace === undefined || namespace === SYSTEM ? [{ ...MONITOR }, ...actors] : actors;
  }

  /** The actor behind a handle, as `list` shows it. It also answers for one that is dead. */
  async info(handle: object): Promise<ActorInfo> {
    return this.#describe(this.#resolve(handle, "info"));
  }

  /**
   * Ends an actor for good. Resolves once its `onStop` has returned or had its grace period, and its name is free.
   * Killing a supervisor kills its job's processes and fails the attempt.
   */
  async kill(handle: object): Promise<void> {
    await this.#resolve(handle, "kill").kill();
  }

  #find(namespace: string, name: string): RegisteredActor | undefined {
    this.#core.actors.assertOpen();
    return this.#core.registry.get(namespace, name);
  }

  #resolve(handle: object, method: string): RegisteredActor {
    const actor = this.#actorOf.get(handle);
    if (actor) return actor;
    throw new TroupeError("INVALID_INPUT", `${method}() takes a handle from this runtime's actors.spawn() or get().`);
  }

  #handleOf(actor: UserActor, timeoutMs?: number): Untyped {
    return this.#remember(createHandle(actor, timeoutMs), actor);
  }

  #remember<Handle extends object>(handle: Handle, actor: RegisteredActor): Handle {
    this.#actorOf.set(handle, actor);
    return handle;
  }

  #describe(actor: RegisteredActor): ActorInfo {
    const { kind, namespace, name, threadId } = actor;
    const info = { kind, namespace, name, threadId, ...this.#core.monitor.healthOf(threadId), restarts: 0 };
    if (actor instanceof UserActor) {
      const { state, restarts } = actor;
      return { ...info, health: state === "alive" ? info.health : state, restarts: restarts.count };
    }
    if (this.#core.registry.get(namespace, name) !== actor) return { ...info, health: "dead" };
    // A supervisor on this thread is ending the job of one that failed, and needs no pings.
    return threadId === 0 ? { ...info, health: "stopping" } : info;
  }
}

function supervisorHandleOf(supervisor: SupervisorRef): SupervisorHandle {
  const { kind, namespace, name, threadId } = supervisor;
  const state = async (): Promise<StateValue> => {
    const value = await supervisor.state();
    if (value !== undefined) return value;
    throw new TroupeError(
      "ACTOR_DIED",
      `The supervisor of job ${JSON.stringify(name)} has ended. Ask the job instead.`,
    );
  };
  return Object.freeze({ kind, namespace, name, threadId, state });
}
