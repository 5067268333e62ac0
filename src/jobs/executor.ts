import type { JobSpec } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";

/** Slots that jobs of one size pass on to each other. At most `width` attempts of a lane may run at once. */
export interface LaneSlots {
  readonly id: number;
  readonly width: number;
}

/** One try at running a job. The same object is passed to every call about it. */
export interface Attempt {
  /** Letters and digits, unique to this attempt and on disk before `start`. Tag the work with it, to find it again. */
  readonly token: string;
  readonly jobId: string;
  /** Counts from 1. */
  readonly number: number;
  readonly spec: JobSpec;
  /** The job's `envVars`, and the variables that Troupe sets. */
  readonly env: Record<string, string>;
  /** The file to append the attempt's output to. Earlier attempts have written `logStart` bytes of it. */
  readonly logPath: string;
  readonly logStart: number;
  /** The most output to keep of this attempt, if the runtime has a limit. */
  readonly maxLogBytes?: number;
  /** Set only for an executor with `lookAhead`. */
  readonly lane?: LaneSlots;
}

/** How an executor tells an attempt's supervisor what happened. Repeats, and anything after the end, are ignored. */
export interface Reporter {
  /** The attempt is in the executor's own queue. This is queue time, so the start timeout no longer applies. */
  waiting(reason: string): void;
  /** The entrypoint really started. */
  started(at?: number): void;
  /** How far the running attempt says it has come, as JSON text. */
  progressed(json: string): void;
  /** The attempt is over and nothing of it is left running. */
  ended(outcome: Outcome): void;
  /** The attempt did not start and never will. The job goes back to the queue, unless it was being stopped. */
  withdrawn(): void;
}

export interface ExecutorContext {
  /** A private folder for this executor's own files. It may not exist yet. */
  readonly directory: string;
}

/** For executors that take attempts ahead of time and start each as a slot of its lane comes free. */
export interface LookAhead {
  widen(lane: LaneSlots): void;
  /** Reports the attempt as withdrawn if it has not started, and otherwise leaves it alone. */
  recall(attempt: Attempt): void;
}

/** Runs attempts somewhere. It lives on the runtime's thread, and reports facts; supervisors draw the conclusions. */
export interface Executor {
  /** What a job's `labelSelector` is matched against. */
  readonly labels?: Readonly<Record<string, string>>;
  /** The most attempts that it is given at once. Default: 1024. */
  readonly maxInFlight?: number;
  readonly lookAhead?: LookAhead;

  /** Called once, before anything else. */
  open?(context: ExecutorContext): void | Promise<void>;
  /** Throws if the job asks for something that this executor cannot honour. The submit is then refused. */
  check?(spec: JobSpec): void;
  /** Called once an attempt. If it throws, the attempt fails as not started. */
  start(attempt: Attempt, report: Reporter): void | Promise<void>;
  /**
   * Takes up an attempt of an earlier runtime, which may have died just before calling `start`. Report what became of
   * it: `withdrawn` only if it certainly never started.
   */
  attach(attempt: Attempt, report: Reporter): void | Promise<void>;
  /** Called once every `attach` has returned. What an earlier runtime left and nobody attached is garbage. */
  recovered?(): void | Promise<void>;
  /** Ends the attempt, with the job's stop signal and grace period or by `force`, and then reports. May be repeated. */
  stop(attempt: Attempt, options: { force: boolean }): void | Promise<void>;
  /** The attempt's outcome is on disk, so the executor may forget it and clean up. */
  release?(attempt: Attempt): void;
  /** Lets go of connections and timers. Attempts that are still going must be left to go on. */
  close?(): void | Promise<void>;
}
