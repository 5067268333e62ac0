import { invalidInput } from "../../../actors/basics/validation.js";
import { heapFlags, loaderFlags } from "../../../actors/user-code/node-flags.js";
import { failures } from "../../../machines/failures.js";
import type { FunctionSpec, JobSpec } from "../../../machines/job-spec.js";
import type { Attempt, Executor, ExecutorContext, LookAhead, Reporter } from "../../jobs/executor.js";
import type { StateFolder } from "../../store/state-folder.js";
import { valuesDirectoryOf } from "../../store/value-files.js";
import { entryPath } from "../../system/entry-path.js";
import { hostEnvironment } from "../../system/host-environment.js";
import { KeeperExecutor } from "../keeper/keeper-executor.js";
import { type FunctionOrder, functionOrderFor, type ValuesFolder } from "./function-order.js";
import { needForProcess } from "./isolation.js";
import { OwnProcesses } from "./own-process.js";
import type { RunnerSettings } from "./runner.js";

/** Where a function runs. Jobs can pass a slot on only to others of the same site. */
export type Site = "thread" | "process" | "inline";

/** Runs functions on this machine: on the runner's threads, in processes of their own, or inline. */
export class FunctionExecutor implements Executor {
  readonly lookAhead: LookAhead = {
    widen: (lane) => {
      this.#runner.lookAhead.widen(lane);
      this.#commands.lookAhead?.widen(lane);
    },
    recall: (attempt) => (this.#runner.has(attempt.token) ? this.#runner : this.#commands).lookAhead?.recall(attempt),
  };
  readonly #commands: Executor;
  readonly #values: ValuesFolder;
  readonly #runner: KeeperExecutor<FunctionOrder>;
  readonly #processes: OwnProcesses;
  readonly #inlineStops = new Map<string, Promise<() => void>>();
  #runnerCwd: string | undefined;

  /** `commands` is opened and closed by its owner. */
  constructor(folder: StateFolder, commands: Executor) {
    this.#commands = commands;
    this.#values = { directory: valuesDirectoryOf(folder.path), isDurable: !folder.isTemporary };
    this.#processes = new OwnProcesses(commands, this.#values);
    this.#runner = new KeeperExecutor({
      role: "runner",
      program: () => {
        const settings: RunnerSettings = {
          threadEntry: entryPath("function-thread"),
          execArgv: loaderFlags(),
          values: this.#values,
        };
        return { entry: entryPath("runner"), execArgv: heapFlags(), env: hostEnvironment(), cwd: this.#cwd, settings };
      },
      isEager: false,
      temporaryFolder: folder.isTemporary ? folder.path : undefined,
      orderFor: functionOrderFor,
    });
  }

  siteOf(spec: FunctionSpec): Site {
    if (spec.inline) return "inline";
    return spec.isolation === "process" || needForProcess(spec, this.#cwd) ? "process" : "thread";
  }

  open(context: ExecutorContext): Promise<void> {
    return this.#runner.open(context);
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
    if (site === "thread") return this.#runner.start(attempt, report);
    if (site === "process") return this.#processes.start(attempt, report);
    const started = import("./inline-calls.js").then(({ callInline }) => callInline(attempt, report, this.#values));
    this.#inlineStops.set(attempt.token, started);
    return started.then(() => {});
  }

  /** The earlier runtime may have chosen another site than this one would, so whoever has the attempt is asked. */
  attach(attempt: Attempt, report: Reporter): void | Promise<void> {
    if (!(attempt.spec as FunctionSpec).inline) return this.#holderOf(attempt).attach(attempt, report);
    report.ended({ failure: failures.lost("it ran inline, in a runtime that has since closed or died.") });
  }

  recovered(): void {
    this.#runner.recovered();
  }

  stop(attempt: Attempt, options: { force: boolean }): void | Promise<void> {
    return (
      this.#inlineStops.get(attempt.token)?.then((stop) => stop()) ?? this.#holderOf(attempt).stop(attempt, options)
    );
  }

  release(attempt: Attempt): void {
    if (!this.#inlineStops.delete(attempt.token)) this.#holderOf(attempt).release(attempt);
  }

  close(): Promise<void> {
    this.#processes.close();
    return this.#runner.close();
  }

  /** All threads of a process have one working directory: here, the host's when its first function job came. */
  get #cwd(): string {
    this.#runnerCwd ??= process.cwd();
    return this.#runnerCwd;
  }

  #holderOf({ token }: Attempt): KeeperExecutor<FunctionOrder> | OwnProcesses {
    return this.#runner.has(token) ? this.#runner : this.#processes;
  }
}
