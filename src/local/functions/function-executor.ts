import { invalidInput } from "../../../actors/basics/validation.js";
import { failures } from "../../../machines/failures.js";
import type { FunctionSpec, JobSpec } from "../../../machines/job-spec.js";
import type { Attempt, Executor, LookAhead, Reporter } from "../../jobs/executor.js";
import type { StateFolder } from "../../store/state-folder.js";
import type { ValuesFolder } from "../calls/function-order.js";
import { valuesFolderOf } from "../calls/function-order.js";
import { needForProcess } from "./isolation.js";
import { OwnProcesses } from "./own-process.js";

/** Where a function runs. Jobs can pass a slot on only to others of the same site. */
export type Site = "thread" | "process" | "inline";

/** Runs functions on this machine: on the threads of the launcher's workers, in processes of their own, or inline. */
export class FunctionExecutor implements Executor {
  readonly lookAhead: LookAhead | undefined;
  readonly #launcher: Executor;
  readonly #values: ValuesFolder;
  readonly #processes: OwnProcesses;
  readonly #inlineStops = new Map<string, Promise<() => void>>();
  #workersCwd: string | undefined;

  /** `launcher` is opened and closed by its owner. */
  constructor(folder: StateFolder, launcher: Executor) {
    this.lookAhead = launcher.lookAhead;
    this.#launcher = launcher;
    this.#values = valuesFolderOf(folder);
    this.#processes = new OwnProcesses(launcher, this.#values);
  }

  siteOf(spec: FunctionSpec): Site {
    if (spec.inline) return "inline";
    return spec.isolation === "process" || needForProcess(spec, this.#cwd) ? "process" : "thread";
  }

  check(job: JobSpec): void {
    const spec = job as FunctionSpec;
    if (spec.inline && spec.isolation)
      throw invalidInput("isolation", "cannot be set for an inline job, which has none");
    if (!spec.inline && spec.isolation !== "thread") return;
    const field = needForProcess(spec, spec.inline ? process.cwd() : this.#cwd);
    const remedy = spec.inline ? "inline" : 'isolation: "thread"';
    if (field) throw invalidInput(field, `takes a process of the job's own. Leave it out, or leave out ${remedy}`);
  }

  start(attempt: Attempt, report: Reporter): void | Promise<void> {
    const site = this.siteOf(attempt.spec as FunctionSpec);
    if (site === "thread") return this.#launcher.start(attempt, report);
    if (site === "process") return this.#processes.start(attempt, report);
    const started = import("./inline-calls.js").then(({ callInline }) => callInline(attempt, report, this.#values));
    this.#inlineStops.set(attempt.token, started);
    return started.then(() => {});
  }

  /** The earlier runtime may have chosen another site than this one would, so any may have a process of its own. */
  attach(attempt: Attempt, report: Reporter): void | Promise<void> {
    if (!(attempt.spec as FunctionSpec).inline) return this.#processes.attach(attempt, report);
    report.ended({ failure: failures.lost("it ran inline, in a runtime that has since closed or died.") });
  }

  stop(attempt: Attempt, options: { force: boolean }): void | Promise<void> {
    return this.#inlineStops.get(attempt.token)?.then((stop) => stop()) ?? this.#launcher.stop(attempt, options);
  }

  release(attempt: Attempt): void {
    if (this.#inlineStops.delete(attempt.token)) return;
    this.#launcher.release?.(attempt);
    this.#processes.removeFilesOf(attempt);
  }

  close(): void {
    this.#processes.close();
  }

  /** Workers run in the path that the host was in when its first function job came. */
  get #cwd(): string {
    this.#workersCwd ??= process.cwd();
    return this.#workersCwd;
  }
}
