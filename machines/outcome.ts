import type { Failure } from "./failures.js";
import { failures } from "./failures.js";
import type { EndEvent, LogPart } from "./job-events.js";
import type { StoredValue, Usage } from "./job-spec.js";

/** How an attempt ended. With no `failure`, `signal`, `interrupted` or non-zero `exitCode`, it succeeded. */
export interface Outcome {
  /** Epoch milliseconds. Default: now. */
  endedAt?: number;
  exitCode?: number;
  signal?: string;
  /** True when `Executor.stop` ended it, however it then exited. */
  interrupted?: boolean;
  /** A cause that the exit code does not tell. */
  failure?: Failure;
  usage?: Usage;
  /** A sentence for the job's message, such as which processes it left and had killed. */
  note?: string;
  /** What a function returned, unless that was undefined. */
  result?: StoredValue;
  /** What a function threw, described in JSON. */
  thrown?: string;
  /** Its last report of progress, as JSON text. */
  progress?: string;
}

// One object, so that a batch of them is cloned for a supervisor's thread only once.
const CLEAN_END = { type: "end", failure: null, interrupted: false } as const;

/** What an outcome means to the job machine. */
export function endEventOf({ failure, interrupted = false, signal, exitCode }: Outcome, log?: LogPart): EndEvent {
  if (failure || interrupted) return { type: "end", failure: failure ?? null, interrupted, log };
  if (!signal && !exitCode) return CLEAN_END;
  return {
    type: "end",
    failure: signal ? failures.signalled(signal) : failures.exited(exitCode as number),
    interrupted,
    log,
  };
}

/** Only something that ran has a result of its own, even if its start went unreported. */
export const provesStart = ({ failure, interrupted }: Outcome): boolean => !failure && !interrupted;
