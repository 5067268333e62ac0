import type { Failure } from "./failures.js";
import { failures } from "./failures.js";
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
  /** What a function returned, unless that was undefined. */
  result?: StoredValue;
  /** What a function threw, described in JSON. */
  thrown?: string;
  /** Its last report of progress, as JSON text. */
  progress?: string;
}

/** Null for an attempt that succeeded, or that we ended. */
export function failureOf({ failure, interrupted, signal, exitCode }: Outcome): Failure | null {
  if (failure || interrupted) return failure ?? null;
  if (signal) return failures.signalled(signal);
  return exitCode ? failures.exited(exitCode) : null;
}
