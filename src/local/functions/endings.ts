import { type Failure, failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import { killRemnants } from "../../system/processes/kill-remnants.js";
import { type ProcessTree, scanMembers } from "../../system/processes/process-tree.js";
import type { AttemptFacts } from "../keeper/protocol.js";
import { graceOf, SweepTimer, TreeStop } from "../keeper/stopping.js";
import type { PoolThread, RunnerJob } from "./backlog.js";
import { HAS_SPAWNED, STOPPING } from "./board.js";
import { reapOrphans } from "./zombies.js";

const SWEEP_MS = 10;
/** A thread that has not ended this long after it was told to is inside native code, which only a kill interrupts. */
const STUCK_MS = 2000;

export interface EndingServices {
  threads: ReadonlyMap<number, PoolThread>;
  readNotes(): void;
  end(job: RunnerJob, outcome: Outcome): void;
  /** The runner is no longer doomed. */
  resume(): void;
  noteFinalOutcomes(attempts: AttemptFacts[]): void;
}

interface StoppingJob extends ProcessTree {
  readonly job: RunnerJob;
  readonly thread: PoolThread;
  /** Set if we are cutting it short. */
  cause?: Outcome;
  /** Set once its function is no longer running. */
  outcome?: Outcome;
  readonly stop: TreeStop;
  hasProcesses: boolean;
}

/**
 * Sees out the attempts that do not simply return: it signals, then ends the thread, then the whole runner. An attempt
 * is reported as over only once its code cannot run any more and its processes are gone.
 */
export class Endings {
  readonly #services: EndingServices;
  readonly #endings = new Map<RunnerJob, StoppingJob>();
  #doom: { at: number; isUnderWay: boolean } | undefined;
  readonly #sweeps = new SweepTimer(() => this.#sweep());

  constructor(services: EndingServices) {
    this.#services = services;
  }

  /** While it is, nothing new may start. */
  get isRunnerDoomed(): boolean {
    return this.#doom !== undefined;
  }

  stop(job: RunnerJob, thread: PoolThread, force: boolean): void {
    const ending = this.#endingOf(job, thread);
    if (!ending.cause && !ending.outcome) {
      const { token, shares } = job.order;
      ending.cause = job.timeLimit?.cause ?? { interrupted: true };
      // Its timers and sockets go with its thread, where nobody else needs that.
      if (!shares) thread.close();
      job.board?.raise(job.index, STOPPING);
      thread.post(["abort", token]);
    }
    if (force) ending.stop.force();
  }

  /** Its function is done. */
  hold(job: RunnerJob, thread: PoolThread, outcome: Outcome): void {
    const ending = this.#endingOf(job, thread);
    ending.outcome ??= outcome;
    if (!ending.cause) ending.stop.force();
  }

  /** Its thread is gone. */
  orphan(job: RunnerJob, thread: PoolThread, failure: Failure): void {
    this.hold(job, thread, { failure });
  }

  forget(job: RunnerJob): void {
    if (this.#endings.size > 0) this.#endings.delete(job);
  }

  #endingOf(job: RunnerJob, thread: PoolThread): StoppingJob {
    const { token } = job.order;
    const fresh = { job, thread, token, isWatched: false, stop: new TreeStop(job.order), hasProcesses: false };
    const ending = this.#endings.get(job) ?? fresh;
    this.#endings.set(job, ending);
    this.#sweeps.request();
    return ending;
  }

  #sweep(): boolean {
    if (this.#doom?.isUnderWay) return false;
    // Taken before the notes are read, so that they show whatever a thread claimed before it was closed.
    const now = performance.now();
    this.#services.readNotes();
    this.#treatProcesses();
    for (const ending of this.#endings.values()) if (!ending.hasProcesses && ending.outcome) this.#finish(ending);
    const forced = [...this.#endings.values()].filter(({ outcome, stop }) => !outcome && now >= stop.killAt);
    for (const thread of new Set(forced.map(({ thread }) => thread))) this.#force(thread, now);
    this.#watchForStuckThreads(now);
    return this.#endings.size > 0;
  }

  #treatProcesses(): void {
    const parents = [...this.#endings.values()].filter(({ job }) => job.board?.has(job.index, HAS_SPAWNED));
    const members = parents.length > 0 ? scanMembers(parents) : [];
    for (const [index, ending] of parents.entries()) {
      const rows = members[index] ?? [];
      // A module that keeps a helper process would find it dead in the next job.
      if (rows.length > 0 && ending.outcome) ending.thread.close();
      ending.hasProcesses = ending.stop.sweep(ending, rows);
    }
  }

  #finish(ending: StoppingJob): void {
    const { job, thread } = ending;
    // A thread that is not to be used again ends first, since the job's timers or child processes' callbacks may be on it.
    if (!thread.isGone && thread.closedAt !== undefined && !job.order.shares) {
      thread.terminate();
      return;
    }
    if (thread.closedAt !== undefined && job.board?.has(job.index, HAS_SPAWNED)) void thread.gone.then(reapOrphans);
    this.#services.end(job, outcomeOf(ending));
  }

  #force(thread: PoolThread, now: number): void {
    thread.close();
    if (now < (thread.closedAt as number) + SWEEP_MS) return;
    const endings = [...this.#endings.values()].filter((ending) => ending.thread === thread && !ending.outcome);
    const isSpared = (job: RunnerJob): boolean => {
      const ending = this.#endings.get(job);
      return !ending || (!ending.outcome && now < ending.stop.killAt);
    };
    const neighboursHaveTime = endings.every(({ job, stop }) => now < stop.killAt + graceOf(job.order));
    if (!neighboursHaveTime || ![...thread.jobs].some(isSpared)) thread.terminate();
  }

  #watchForStuckThreads(now: number): void {
    const isStuck = ({ isGone, terminatedAt = now }: PoolThread): boolean => !isGone && now > terminatedAt + STUCK_MS;
    const stuck = [...this.#endings.values()].find(({ thread }) => isStuck(thread));
    if (!stuck) {
      if (this.#doom) {
        this.#doom = undefined;
        this.#services.resume();
      }
      return;
    }
    const threads = [...this.#services.threads.values()];
    for (const thread of threads) thread.close();
    // Threads that were closed only now get a moment to write down what they had claimed.
    this.#doom ??= { at: now + Math.max(graceOf(stuck.job.order), SWEEP_MS), isUnderWay: false };
    const isAnyoneWorking = threads.some(
      (thread) => !isStuck(thread) && (thread.jobs.size > 0 || now < (thread.closedAt as number) + SWEEP_MS),
    );
    if (isAnyoneWorking && now < this.#doom.at) return;
    this.#doom.isUnderWay = true;
    void this.#killRunner(threads);
  }

  async #killRunner(threads: PoolThread[]): Promise<void> {
    const failure = failures.interrupted(
      "another job was stuck in native code, and ending it took the whole runner process.",
    );
    for (const thread of threads) for (const job of thread.jobs) this.orphan(job, thread, failure);
    for (const thread of threads) thread.terminate();
    await killRemnants([...this.#endings.values()]);
    this.#services.readNotes();
    this.#services.noteFinalOutcomes(
      [...this.#endings.values()].map((ending) => ({ token: ending.token, outcome: outcomeOf(ending) })),
    );
    killOwnGroup();
  }
}

function outcomeOf({ cause, outcome }: StoppingJob): Outcome {
  // However a function answers a stop, its work was cut short.
  return {
    ...(cause ? { ...cause, progress: outcome?.progress, usage: outcome?.usage } : outcome),
    endedAt: Date.now(),
  };
}

/**
 * Ends the runner, and whatever it started that no token marks. It leads a process group of its own.
 * A plain exit would wait for every thread, even one that is stuck.
 */
export function killOwnGroup(): void {
  // To a container's first process, -1 would mean every process.
  process.kill(process.pid > 1 ? -process.pid : process.pid, "SIGKILL");
}
