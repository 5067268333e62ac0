import { closedError } from "../basics/errors.js";
import { randomName } from "../basics/ids.js";
import type { Inspection } from "../inspection/inspection.js";
import type { Monitor } from "../monitoring/monitor.js";
import type { Registry } from "../monitoring/registry.js";
import { resolveModule } from "../user-code/module-reference.js";
import { ActorThreads } from "./actor-threads.js";
import type { ActorSettings } from "./options.js";
import { pack, type Request, type Settle } from "./protocol.js";
import { type ActorServices, UserActor } from "./user-actor.js";
import { Waits } from "./waits.js";

export interface SystemParts {
  registry: Registry;
  monitor: Monitor;
  inspection: Inspection;
  /** The file that an actor thread starts from. */
  entry: string;
}

export interface SystemSettings {
  actorThreads: number;
  startTimeoutMs: number;
}

/** All of a runtime's user actors. Their calls to each other pass through here, as the host's own do. */
export class ActorSystem {
  readonly #registry: Registry;
  readonly #threads: ActorThreads;
  readonly #services: ActorServices;
  readonly #byAddress = new Map<number, UserActor>();
  #lastKey = 0;
  #isClosed = false;

  constructor({ registry, monitor, inspection, entry }: SystemParts, { actorThreads, startTimeoutMs }: SystemSettings) {
    this.#registry = registry;
    const serve = (request: Request, settle: Settle): void => this.#serve(request, settle);
    this.#threads = new ActorThreads({ monitor, inspection, entry, startTimeoutMs, serve }, actorThreads);
    this.#services = {
      startTimeoutMs,
      waits: new Waits(),
      nextKey: () => ++this.#lastKey,
      threadFor: (settings) => this.#threads.threadFor(settings),
      onDead: (actor) => {
        registry.remove(actor);
        this.#byAddress.delete(actor.address);
      },
    };
  }

  assertOpen(): void {
    if (this.#isClosed) throw closedError();
  }

  /** Takes the name at once, so no other spawn can come between a look-up and this. */
  spawn(settings: ActorSettings): UserActor {
    this.assertOpen();
    const { exportName } = settings;
    const name = settings.name ?? `${exportName === "default" ? "actor" : exportName}-${randomName(10)}`;
    const args = pack(settings.args, "args");
    // In place, since V8 gives each spread copy a shape of its own, which outweighs the rest of an idle actor.
    Object.assign(settings, { module: resolveModule(settings.module, process.cwd()), args: undefined });
    const actor = new UserActor(settings, name, args, this.#services);
    this.#registry.add(actor);
    this.#byAddress.set(actor.address, actor);
    actor.start();
    return actor;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const kills = await Promise.allSettled([...this.#byAddress.values()].map((actor) => actor.kill("RUNTIME_CLOSED")));
    await this.#threads.close();
    this.#services.waits.close();
    for (const kill of kills) if (kill.status === "rejected") throw kill.reason;
  }

  #serve(request: Request, settle: Settle): void {
    if (request[0] === "find") {
      const found = this.#registry.get(request[2], request[3]);
      settle(found instanceof UserActor && found.state !== "stopping" ? found.address : undefined);
      return;
    }
    const [, , address, method, args, timeoutMs] = request;
    const actor = this.#byAddress.get(address);
    if (actor) actor.call(method, args, timeoutMs, settle);
    else settle(undefined, { code: "ACTOR_DIED", message: `The actor whose ${method}() was called is dead.` });
  }
}
