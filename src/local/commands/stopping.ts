import { Alarm } from "../../../actors/basics/timers.js";
import type { Deadline } from "../../../machines/job-events.js";
import { runDeadlineOf } from "../../../machines/job-events.js";
import type { JobOptions } from "../../../machines/job-spec.js";
import { DEFAULT_STOP_GRACE_MS, DEFAULT_STOP_SIGNAL } from "../../../machines/job-spec.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import { readProc } from "../../system/processes/process-table.js";
import type { ProcessTree } from "../../system/processes/process-tree.js";
import { descendantsOf, signalMembers } from "../../system/processes/process-tree.js";

const SWEEP_MS = 10;

export type StopSettings = Pick<JobOptions, "stopSignal" | "stopGraceMs">;

export const graceOf = ({ stopSignal, stopGraceMs = DEFAULT_STOP_GRACE_MS }: StopSettings): number =>
  stopSignal === "SIGKILL" ? 0 : stopGraceMs;

/** Ends one process tree: the stop signal, the grace period, and then SIGKILL. Each sweep moves it on. */
export class TreeStop {
  /** By `performance.now()`, which no change of the wall clock moves. */
  killAt: number;
  readonly #signal: NodeJS.Signals;
  /** These are signalled only halfway through the grace period. */
  readonly #later: Set<number>;
  readonly #laterAt: number;
  #isSignalled = false;

  constructor(settings: StopSettings, later = new Set<number>()) {
    this.#signal = settings.stopSignal ?? DEFAULT_STOP_SIGNAL;
    this.#later = later;
    this.#laterAt = performance.now() + graceOf(settings) / 2;
    this.killAt = performance.now() + graceOf(settings);
  }

  /** Whether the process is still being given time to end by itself. */
  spares(pid: number): boolean {
    return this.#later.has(pid) && performance.now() < this.killAt;
  }

  force(): void {
    this.#isSignalled = true;
    this.killAt = Math.min(this.killAt, performance.now());
  }

  /** Returns whether any process may be left. */
  sweep(
    tree: Pick<ProcessTree, "leader">,
    members: ProcessRow[],
    kill = () => signalMembers(tree, members, "SIGKILL"),
  ): boolean {
    const now = performance.now();
    if (members.length === 0) return false;
    if (!this.#isSignalled) {
      this.#isSignalled = true;
      const nested = jobsOfLaunchersAmong(members);
      const due = members.filter((row) => !this.#later.has(row.pid) && !nested.has(row));
      // A signal to the whole group would reach those that are to wait.
      this.#send(this.#later.size > 0 ? {} : tree, due);
    } else if (now >= this.killAt) {
      return kill();
    } else if (now >= this.#laterAt) {
      this.#send(
        {},
        members.filter(({ pid }) => this.#later.delete(pid)),
      );
    }
    return true;
  }

  #send(tree: Pick<ProcessTree, "leader">, members: ProcessRow[]): void {
    signalMembers(tree, members, this.#signal);
    // A suspended process cannot handle the signal until it is continued.
    signalMembers(tree, members, "SIGCONT");
  }
}

/** A runtime inside a job gives its own jobs their own signals and grace periods. Our SIGKILL still reaches them. */
function jobsOfLaunchersAmong(members: ProcessRow[]): Set<ProcessRow> {
  const parents = new Set(members.map(({ parent }) => parent));
  const launchers = members.filter(
    ({ pid }) => parents.has(pid) && readProc(pid, "cmdline").includes('/dist/launcher.js\0{"'),
  );
  const jobs = descendantsOf(launchers, members);
  for (const launcher of launchers) jobs.delete(launcher);
  return jobs;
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
    return this.#alarm && this.#alarm.leftMs <= 0 ? { failure: this.#deadline?.failure } : { interrupted: true };
  }

  cancel(): void {
    this.#alarm?.cancel();
  }
}
