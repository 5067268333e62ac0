import type { Failure } from "../../machines/failures.js";
import type { JobSpec } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";
import type { Attempt } from "../jobs/executor.js";

/** An attempt, as an adapter sees it. */
export interface Task {
  /** Lower-case letters, digits and a dash, the same after a restart. Name or tag the engine's job with it. */
  readonly key: string;
  readonly attempt: Attempt;
  /** What `submit` returned. Undefined if its answer was lost. */
  readonly id: string | undefined;
  readonly hasStarted: boolean;
}

/** A state that a job will not leave by itself. The job is cancelled and then fails. */
export interface Trouble {
  failure: Failure;
  /** How long it may last first. */
  toleranceMs: number;
}

export interface Ended {
  state: "ended";
  /** With no `failure`, `signal` or non-zero `exitCode` it is a success, so leave none of those out. */
  outcome: Omit<Outcome, "interrupted">;
  /** It was cancelled, by us or by anyone else. */
  wasCancelled?: boolean;
  /** Epoch milliseconds, if it started. */
  startedAt?: number;
}

/** What an engine says of one job. */
export type Observation =
  | { state: "waiting"; reason: string; trouble?: Trouble }
  | { state: "running"; startedAt?: number; trouble?: Trouble }
  /** Nothing of it runs any more. */
  | Ended
  /** The engine gave it back without having started it. The job is queued again. */
  | { state: "dropped" };

export interface LogRequest {
  /** How many bytes of this attempt's output have been copied. */
  offset: number;
  /** The job is running, so the reader may stay and follow it. If it returns, it is called again after the next poll. */
  follow: boolean;
  signal: AbortSignal;
}

/** What is particular to one engine. `clusterExecutor` supplies the rest. */
export interface ClusterAdapter {
  /** For messages, such as "Slurm". */
  readonly name: string;
  /** Throws if the engine cannot honour something that the job asks for. */
  check?(spec: JobSpec): void;
  /**
   * Hands the job to the engine, and may return the engine's id for it. After any error but a `SubmitError`, it is
   * called again only once a poll has not found the key.
   */
  submit(task: Task, signal: AbortSignal): Promise<string | undefined>;
  /** Looks at all of the tasks, by key. Leave out one that the engine does not know; throw if it cannot be asked. */
  poll(tasks: readonly Task[], signal: AbortSignal): Promise<ReadonlyMap<string, Observation>>;
  /** Asks for the jobs to end. It is repeated, with `force` after the grace period, until a poll shows that they have. */
  cancel(tasks: readonly Task[], options: { force: boolean; signal: AbortSignal }): Promise<void>;
  /** The job's output from `offset` on. */
  readLog?(task: Task, request: LogRequest): AsyncIterable<Uint8Array>;
  /** What can be learnt elsewhere about a job that the engine no longer knows. */
  lastWord?(task: Task): Promise<Ended | undefined>;
  /** Removes what is left of a job whose result is stored, if anything. It is repeated later if it throws or gives false. */
  cleanUp?(key: string, signal: AbortSignal): Promise<unknown>;
  /** Lets go of connections. Every signal has been aborted by then. Another runtime may use the adapter afterwards. */
  close?(): void;
}

/** Thrown by `submit` when the engine certainly did not take the job. */
export class SubmitError extends Error {
  override name = "SubmitError";
  /** Whether to try again later, as for an engine that is down or full. Otherwise the attempt fails. */
  readonly isTemporary: boolean;

  constructor(message: string, { isTemporary = false, ...options }: { isTemporary?: boolean; cause?: unknown } = {}) {
    super(message, options);
    this.isTemporary = isTemporary;
  }
}
