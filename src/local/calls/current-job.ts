import type { JsonValue } from "../../../machines/job-spec.js";

/** What a running function can know of its own job. */
export interface CurrentJob {
  readonly id: string;
  /** Counts from 1. */
  readonly attempt: number;
  /** The job's `envVars` and the variables that Troupe sets. `process.env` has them too, over the host's. */
  readonly env: Readonly<Record<string, string>>;
  /** Aborted when the job is stopped or times out. The job is forced to end `stopGraceMs` later. */
  readonly signal: AbortSignal;
  /** Sets the job's `progress` to a value of up to 4,096 characters as JSON. Call it as often as you like. */
  progress(value: JsonValue): void;
}

// HeldAttempt on the global object, since a function may import another copy of Troupe than the one that runs it.
const FINDER = Symbol.for("troupe.currentJob");
const shared = globalThis as { [FINDER]?: () => CurrentJob | undefined };

/** The job that the calling code runs in, or undefined outside one. */
export function currentJob(): CurrentJob | undefined {
  return shared[FINDER]?.();
}

/** Returns the function that undoes this. */
export function provideCurrentJob(find: () => CurrentJob | undefined): () => void {
  const before = shared[FINDER];
  shared[FINDER] = find;
  return () => (before ? Reflect.set(shared, FINDER, before) : Reflect.deleteProperty(shared, FINDER));
}
