import { orIf, TroupeError } from "../basics/errors.js";
import { withTimeout } from "../basics/with-timeout.js";
import type { Inspection } from "../inspection/inspection.js";
import type { Monitor } from "../monitoring/monitor.js";
import { type Loss, ThreadPool, type WatchedThread } from "../threads/thread-pool.js";
import { loaderFlags } from "../user-code/node-flags.js";
import type { ActorSettings } from "./options.js";
import {
  type FromInstance,
  type FromThread,
  type Request,
  type Settle,
  type ToThread,
  transferablesOf,
} from "./protocol.js";

const MAX_ACTOR_THREADS = 256;
/** A thread that answers no ping for this long, after an actor's deadline, is taken to be blocked. */
const BLOCKED_AFTER_MS = 1000;

/** The host's side of an actor that has an instance on a thread. */
export interface Resident {
  receive(message: FromInstance): void;
  threadLost(loss: Loss): void;
}

export type ActorThread = WatchedThread<ToThread, FromThread, Resident>;

export interface ThreadServices {
  monitor: Monitor;
  inspection: Inspection;
  /** The file that an actor thread starts from. */
  entry: string;
  startTimeoutMs: number;
  serve(request: Request, settle: Settle): void;
}

/** The threads of users' actors: a few to share, and one for each actor that asks. */
export class ActorThreads {
  readonly #pool: ThreadPool<ToThread, FromThread, Resident>;
  readonly #optionsOf;

  constructor({ monitor, inspection, entry, startTimeoutMs, serve }: ThreadServices, size: number) {
    this.#optionsOf = () => ({
      entry,
      inspection,
      transferablesOf,
      name: "troupe actors",
      execArgv: loaderFlags(),
      // The key of the instance whose code the thread entered last, readable while that code blocks the thread.
      workerData: new Int32Array(new SharedArrayBuffer(4)),
    });
    this.#pool = new ThreadPool<ToThread, FromThread, Resident>(monitor, size, {
      // Left to itself, V8 would give each of these threads 48 MB for new objects after one burst of spawns.
      options: () => ({ ...this.#optionsOf(), resourceLimits: { maxYoungGenerationSizeMb: 6 } }),
      startTimeoutMs,
      // Being busy is not being dead, so by default no silence is too long.
      pingTimeoutMs: Infinity,
      lingerMs: 1000,
      onMessage: (thread, message) => {
        if (message[0] === "output")
          for (const { chunk, encoding } of message[2]) process[message[1]].write(chunk, encoding);
        else if (message[0] !== "find" && message[0] !== "call") thread.residents.get(message[1])?.receive(message);
        else serve(message, (value, fault) => thread.postEagerly(["answer", message[1], value, fault]));
      },
      onLost: (resident, loss) => resident.threadLost(loss),
    });
  }

  threadFor({ ownThread, pingTimeoutMs = Infinity }: ActorSettings): ActorThread {
    if (!ownThread) return this.#pool.pick();
    if (this.#pool.liveCount < MAX_ACTOR_THREADS)
      return this.#pool.start({ options: this.#optionsOf, pingTimeoutMs, lingerMs: 0 });
    throw new TroupeError(
      "LIMIT_EXCEEDED",
      `Actors have ${MAX_ACTOR_THREADS} threads, which is the limit. Kill some that have ownThread, or let them share.`,
    );
  }

  close(): Promise<void> {
    return this.#pool.close();
  }
}

/** Gets rid of an instance that is past its deadline. Its neighbours go with it only if it blocks their thread. */
export async function forceOff(thread: ActorThread, key: number, subject: string): Promise<void> {
  thread.residents.delete(key);
  if (thread.residents.size === 0) return thread.end();
  thread.postEagerly(["stop", key]);
  thread.suspicions++;
  const answered = thread.ping().catch(orIf([], "ACTOR_DIED"));
  const isBlocked = !(await withTimeout<unknown>(answered, BLOCKED_AFTER_MS, () => false));
  thread.suspicions--;
  if (isBlocked && (thread.workerData as Int32Array)[0] === key)
    await thread.end({ reason: `its thread was ended, because it was blocked by ${subject}.` });
}
