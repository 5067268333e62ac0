import { TroupeError } from "../basics/errors.js";
import { ActorThread, type ThreadPlan, type ThreadServices } from "./actor-thread.js";
import type { ActorSettings } from "./options.js";

const MAX_ACTOR_THREADS = 256;
// Left to itself, V8 would give each of these threads 48 MB for new objects after one burst of spawns.
const SHARED = { pingTimeoutMs: Infinity, lingerMs: 1000, resourceLimits: { maxYoungGenerationSizeMb: 6 } };

/** Starts threads for actors as they are needed: a few to share, and one for each actor that asks. */
export class ThreadPool {
  readonly #services: ThreadServices;
  readonly #size: number;
  readonly #shared = new Set<ActorThread>();
  readonly #all = new Set<ActorThread>();
  readonly #endings = new Set<Promise<void>>();

  constructor(services: ThreadServices, size: number) {
    this.#services = services;
    this.#size = size;
  }

  /** Being busy is not being dead, so by default no silence is too long. */
  threadFor({ ownThread, pingTimeoutMs = Infinity }: ActorSettings): ActorThread {
    if (ownThread) return this.#start({ pingTimeoutMs, lingerMs: 0 });
    const trusted = [...this.#shared].filter((thread) => !thread.isSuspect);
    const isLate = (thread: ActorThread): number =>
      Number(this.#services.monitor.healthOf(thread.id).health === "late");
    let best = trusted[0];
    for (const thread of trusted)
      if (best && (isLate(thread) - isLate(best) || thread.residents.size - best.residents.size) < 0) best = thread;
    if (best && (best.residents.size === 0 || trusted.length >= this.#size)) return best;
    const thread = this.#start(SHARED);
    this.#shared.add(thread);
    return thread;
  }

  async close(): Promise<void> {
    for (const thread of this.#all) void thread.end();
    await Promise.all(this.#endings);
  }

  #start(plan: Omit<ThreadPlan, "onGone">): ActorThread {
    if (this.#all.size >= MAX_ACTOR_THREADS) {
      throw new TroupeError(
        "LIMIT_EXCEEDED",
        `Actors have ${MAX_ACTOR_THREADS} threads, which is the limit. Kill some that have ownThread, or let them share.`,
      );
    }
    const onGone = (gone: ActorThread): void => {
      this.#shared.delete(gone);
      this.#all.delete(gone);
      const ending = gone.end().finally(() => this.#endings.delete(ending));
      this.#endings.add(ending);
    };
    const thread = new ActorThread(this.#services, { ...plan, onGone });
    this.#all.add(thread);
    return thread;
  }
}
