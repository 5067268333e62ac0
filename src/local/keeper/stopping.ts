import { Alarm } from "../../../actors/basics/timers.js";
import type { Deadline } from "../../../machines/job-events.js";
import { runDeadlineOf } from "../../../machines/job-events.js";
import type { JobOptions } from "../../../machines/job-spec.js";
import { DEFAULT_STOP_GRACE_MS, DEFAULT_STOP_SIGNAL } from "../../../machines/job-spec.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import type { ProcessTree } from "../../system/processes/process-tree.js";
import { signalMembers } from "../../system/processes/process-tree.js";

const SWEEP_MS = 10;

type StopSettings = Pick<JobOptions, "stopSignal" | "stopGraceMs">;

export const graceOf = ({ stopSignal, stopGraceMs = DEFAULT_STOP_GRACE_MS }: StopSettings): number =>
  stopSignal === "SIGKILL" ? 0 : stopGraceMs;

/** Ends one process tree: the stop signal, the grace period, and then SIGKILL. Each sweep moves it on. */
export class TreeStop {
  /** By `performance.now()`, which no change of the wall clock moves. */
  killAt: number;
  readonly #signal: NodeJS.Signals;
  #isSignalled = false;

  constructor(settings: StopSettings) {
    this.#signal = settings.stopSignal ?? DEFAULT_STOP_SIGNAL;
    this.killAt = performance.now() + graceOf(settings);
  }

  force(): void {
    this.#isSignalled = true;
    this.killAt = Math.min(this.killAt, performance.now());
  }

  /** Returns whether any process may be left. */
  sweep(tree: ProcessTree, members: ProcessRow[], kill = () => signalMembers(tree, members, "SIGKILL")): boolean {
    if (members.length === 0) return false;
    if (this.#isSignalled) return performance.now() < this.killAt || kill();
    this.#isSignalled = true;
    signalMembers(tree, members, this.#signal);
    // A suspended process cannot handle the signal until it is continued.
    signalMembers(tree, members, "SIGCONT");
    return true;
  }
}

/** Calls `sweep` soon after each request, and then again for as long as it returns true. */
export class SweepTimer {
  readonly #sweep: () => boolean;
  #soon: NodeJS.Immediate | undefined;
  #later: NodeJS.Timeout | undefined;

  constructor(sweep: () => boolean) {
    this.#sweep = sweep;
  }

  request(): void {
    this.#soon ??= setImmediate(this.#run);
  }

  readonly #run = (): void => {
    clearImmediate(this.#soon);
    clearTimeout(this.#later);
    this.#soon = undefined;
    const began = performance.now();
    // A sweep over many trees takes a while, and must leave time for everything else.
    if (this.#sweep()) this.#later = setTimeout(this.#run, Math.max(SWEEP_MS, 2 * (performance.now() - began)));
  };
}

/** Keeps an attempt's `timeoutMs` in its keeper, where it holds with or without a host. */
export class TimeLimit {
  readonly #deadline: Deadline | undefined;
  readonly #alarm: Alarm | undefined;

  constructor(startedAt: number, timeoutMs: number | undefined, stop: () => void) {
    this.#deadline = runDeadlineOf(startedAt, timeoutMs);
    this.#alarm = this.#deadline && new Alarm(this.#deadline.at, stop);
  }

  /** Why a stop now cuts it short. The supervisor's alarm and ours ring together, and either may be heard first. */
  get cause(): Outcome {
    const isLate = this.#deadline !== undefined && Date.now() >= this.#deadline.at;
    return isLate ? { failure: this.#deadline.failure } : { interrupted: true };
  }

  cancel(): void {
    this.#alarm?.cancel();
  }
}
