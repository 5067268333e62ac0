import type { Failure } from "../../../machines/failures.js";
import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { Exit } from "../../system/processes/invocation.js";
import { listNames } from "../../system/processes/kill-remnants.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import { nameOf, outputsOf, tokensOf } from "../../system/processes/process-table.js";
import { descendantsOf } from "../../system/processes/process-tree.js";
import { explainDeath } from "../calls/process-death.js";
import { graceOf, SweepTimer, TreeStop } from "../commands/stopping.js";
import type { Tree, TreeEnd, Trees } from "../commands/trees.js";
import type { FunctionAttempt } from "./order-queue.js";
import type { WorkerProcess } from "./worker-process.js";

/** For what a job's modules do as its worker exits, such as a logger's last flush. */
const EXIT_MS = 10_000;

export interface EndingServices {
  trees: Trees;
  workers: ReadonlyMap<number, WorkerProcess>;
  /** Takes in what the work files have to tell. */
  readWork(): void;
  end(attempt: FunctionAttempt, outcome: Outcome): void;
}

/**
 * Sees out the attempts that do not simply return. One with a worker to itself ends with that worker's whole tree, as a
 * command does. One that shares a worker ends with its own processes, and takes the worker only if it must be forced.
 */
export class FunctionEndings {
  readonly #services: EndingServices;
  readonly #ending = new Set<FunctionAttempt>();
  readonly #sweeps = new SweepTimer(() => this.#sweep());

  constructor(services: EndingServices) {
    this.#services = services;
  }

  stop(attempt: FunctionAttempt, force: boolean): void {
    const { plan } = attempt;
    const worker = this.#services.workers.get(attempt.workerId);
    // Its timers and sockets go with its worker, where nobody else needs that. It may also have ended a moment ago.
    if (worker && !plan.shares) this.#close(worker);
    if (!worker?.tree || attempt.state === "over") return;
    attempt.cause ??= attempt.timeLimit?.cause ?? { interrupted: true };
    worker.abort(attempt.token);
    // The tree of a worker that is leaving is all its last job's.
    if (!plan.shares || worker.isLeaving) {
      this.#services.trees.stop(worker.tree, plan, force);
      return;
    }
    attempt.stop ??= new TreeStop(plan);
    if (force) attempt.stop.force();
    this.watch(attempt);
  }

  /** Its function has returned, or it shares a worker and is being stopped. */
  watch(attempt: FunctionAttempt): void {
    this.#ending.add(attempt);
    this.#sweeps.request();
  }

  /** Ends the attempts of a worker of which nothing is left. */
  workerGone(worker: WorkerProcess, { exit, wasCutShort, failure, note }: TreeEnd): void {
    // A job that ends the thread says so itself, so one that shared the thread and did not is a bystander.
    const isBystander = ({ plan, returned }: FunctionAttempt): boolean =>
      plan.shares === true &&
      !returned &&
      worker.threadError !== undefined &&
      worker.threadError.code !== "ERR_WORKER_OUT_OF_MEMORY";
    const isAlone = worker.attempts.size === 1 && ![...worker.attempts].some(isBystander);
    const wasForced = [...worker.attempts].some(({ cause }) => cause);
    for (const attempt of [...worker.attempts]) {
      const { cause, returned } = attempt;
      const own = returned?.outcome ?? {
        failure: explainLoss(worker, exit, isAlone, wasForced),
        signal: isAlone ? exit.signal : undefined,
      };
      const isCutShort = cause && (wasCutShort || !returned || attempt.returnedAfterStop);
      const outcome = isCutShort
        ? { ...cause, progress: own.progress, usage: own.usage }
        : { ...own, failure: own.failure ?? failure };
      this.#end(attempt, outcome, isAlone ? note : undefined);
    }
  }

  #sweep(): boolean {
    const pairs = [...this.#ending].flatMap((attempt) => {
      const worker = this.#services.workers.get(attempt.workerId);
      if (worker?.tree && !worker.tree.exit && attempt.state !== "over") return [[attempt, worker] as const];
      this.#ending.delete(attempt);
      return [];
    });
    const trees = [...new Set(pairs.map(([, { tree }]) => tree as Tree))];
    const members = this.#services.trees.membersOf(trees);
    for (const [attempt, worker] of pairs) {
      const tree = worker.tree as Tree;
      const others =
        members[trees.indexOf(tree)]?.filter(({ pid, isZombie }) => pid !== tree.leader.pid && !isZombie) ?? [];
      if (attempt.state !== "over") this.#sweepOne(attempt, worker, others);
    }
    return this.#ending.size > 0;
  }

  /** `others` is the worker's tree without the worker. */
  #sweepOne(attempt: FunctionAttempt, worker: WorkerProcess, others: ProcessRow[]): void {
    const { plan, stop, returned } = attempt;
    const own = plan.shares ? processesOf(attempt, worker, others) : others;
    const helpers = descendantsOf(
      others.filter(({ pid }) => worker.helpers.has(pid)),
      others,
    );
    const isStopping = stop?.sweep(
      {},
      own.filter((row) => !helpers.has(row)),
    );
    if (!returned) {
      if (stop && performance.now() >= stop.killAt) this.#force(attempt, worker, stop);
      return;
    }
    if (isStopping) return;
    this.#ending.delete(attempt);
    const isInTheWay =
      own.length > 0 ||
      others.some(({ parent }) => parent !== worker.tree?.leader.pid && !others.some(({ pid }) => pid === parent));
    const mustLeave = returned.mustLeave || isInTheWay || (attempt.cause !== undefined && !plan.shares);
    if (mustLeave) this.#close(worker);
    if (mustLeave && worker.attempts.size === 1) {
      worker.limits = plan;
      worker.leave(EXIT_MS);
      return;
    }
    const names = listNames(own.map(({ pid }) => nameOf(pid)));
    const note = names
      ? `It left processes running, which stay until the jobs that share its worker have ended: ${names}.`
      : undefined;
    const { outcome } = returned;
    this.#end(attempt, attempt.returnedAfterStop ? { ...attempt.cause, progress: outcome.progress } : outcome, note);
  }

  /** The other jobs on the worker get one more grace period. */
  #force({ plan }: FunctionAttempt, worker: WorkerProcess, { killAt }: TreeStop): void {
    this.#close(worker);
    const now = performance.now();
    const isSpared = ({ stop }: FunctionAttempt): boolean => !stop || now < stop.killAt;
    if (now >= killAt + graceOf(plan) || ![...worker.attempts].some(isSpared))
      this.#services.trees.stop(worker.tree as Tree, plan, true);
  }

  #close(worker: WorkerProcess): void {
    worker.close();
    this.#services.readWork();
  }

  #end(attempt: FunctionAttempt, outcome: Outcome, note: string | undefined): void {
    this.#services.workers.get(attempt.workerId)?.tree?.output.drain();
    attempt.pipe?.drain();
    if (note) attempt.log.remark(note);
    this.#services.end(attempt, { ...outcome, note, endedAt: Date.now() });
  }
}

/** The processes of an attempt that shares its worker: by their token, their output, or descent from one that it started. */
function processesOf(
  { token, pids, pipe }: FunctionAttempt,
  worker: WorkerProcess,
  others: ProcessRow[],
): ProcessRow[] {
  if (worker.attempts.size === 1 || (worker.parents.size === 1 && worker.parents.has(token))) return others;
  const isOwn = ({ pid, session }: ProcessRow): boolean =>
    pids?.includes(pid) ||
    pids?.includes(session) ||
    tokensOf(pid).includes(token) ||
    outputsOf(pid).includes(pipe?.name as string);
  return [...descendantsOf(others.filter(isOwn), others)];
}

/** Why an attempt that had not returned went with its worker. */
function explainLoss(
  { threadError, lastOutput }: WorkerProcess,
  exit: Exit,
  isAlone: boolean,
  wasForced: boolean,
): Failure {
  const isOutOfHeap = threadError?.code === "ERR_WORKER_OUT_OF_MEMORY";
  const died = threadError
    ? failures.functionFailed(`did not return: its thread died (${threadError.message}).`)
    : explainDeath(exit, lastOutput);
  const failure = isOutOfHeap ? failures.functionOutOfMemory() : died;
  if (isAlone) return failure;
  const how =
    failure.errorType === "JOB_MEMORY_LIMIT"
      ? "ran out of JavaScript heap"
      : `died (${threadError?.message ?? exit.signal ?? exit.exitCode})`;
  const why = wasForced
    ? "another job in its worker had to be forced to end"
    : `the worker that it shared with other jobs ${how}`;
  return failures.interrupted(`${why}. Give it cpus above 0 for a worker of its own.`);
}
