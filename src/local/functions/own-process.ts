import { readFileSync, rm } from "node:fs";
import { join } from "node:path";
import { unless } from "../../../actors/basics/errors.js";
import { heapFlags, loaderFlags } from "../../../actors/user-code/node-flags.js";
import { failures } from "../../../machines/failures.js";
import type { CommandSpec } from "../../../machines/job-spec.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { Attempt, Executor, Reporter } from "../../jobs/executor.js";
import { entryPath } from "../../system/entry-path.js";
import { parseWhole } from "../keeper/protocol.js";
import {
  CALL_VARIABLE,
  functionOrderFor,
  type OwnProcessOrder,
  outcomeFileOf,
  progressFileOf,
  type ValuesFolder,
} from "./function-order.js";

const POLL_PROGRESS_MS = 100;

/**
 * Gives each function a process of its own, as a command of the launcher's. Limits, usage, stops and recovery are
 * then a command's. The process leaves its progress and its outcome in files.
 */
export class OwnProcesses implements Executor {
  readonly #commands: Executor;
  readonly #values: ValuesFolder;
  readonly #running = new Map<string, Reporter>();
  #poll: NodeJS.Timeout | undefined;

  constructor(commands: Executor, values: ValuesFolder) {
    this.#commands = commands;
    this.#values = values;
  }

  start(attempt: Attempt, report: Reporter): void | Promise<void> {
    const { env, ...rest } = functionOrderFor(attempt);
    const order: OwnProcessOrder = { ...rest, envNames: Object.keys(env), values: this.#values };
    const entrypoint = [process.execPath, ...heapFlags(), ...loaderFlags(), entryPath("function-process")];
    const spec: CommandSpec = { ...attempt.spec, module: undefined, entrypoint };
    const command = { ...attempt, spec, env: { ...env, [CALL_VARIABLE]: JSON.stringify(order) } };
    return this.#commands.start(command, this.#translate(attempt.token, report));
  }

  attach(attempt: Attempt, report: Reporter): void | Promise<void> {
    return this.#commands.attach(attempt, this.#translate(attempt.token, report));
  }

  stop(attempt: Attempt, options: { force: boolean }): void | Promise<void> {
    return this.#commands.stop(attempt, options);
  }

  release(attempt: Attempt): void {
    this.#commands.release?.(attempt);
    // What is left behind is removed when the folder is next opened.
    for (const fileOf of [outcomeFileOf, progressFileOf])
      rm(join(this.#values.directory, fileOf(attempt.token)), () => {});
  }

  close(): void {
    clearInterval(this.#poll);
  }

  #translate(token: string, report: Reporter): Reporter {
    let isOver = false;
    return {
      waiting: (reason) => report.waiting(reason),
      progressed: (json) => report.progressed(json),
      withdrawn: () => report.withdrawn(),
      started: (at) => {
        report.started(at);
        if (!isOver) this.#running.set(token, report);
        this.#poll ??= setInterval(() => this.#pollProgress(), POLL_PROGRESS_MS).unref();
      },
      ended: (exit) => {
        isOver = true;
        this.#running.delete(token);
        this.#passOnProgress(token, report);
        report.ended(readFunctionOutcome(this.#values.directory, token, exit));
      },
    };
  }

  #pollProgress(): void {
    for (const [token, report] of this.#running) this.#passOnProgress(token, report);
    if (this.#running.size > 0) return;
    clearInterval(this.#poll);
    this.#poll = undefined;
  }

  #passOnProgress(token: string, report: Reporter): void {
    const text = readText(join(this.#values.directory, progressFileOf(token)));
    // Without its newline, it is being written.
    if (text.endsWith("\n")) report.progressed(text.trimEnd());
  }
}

const readText = (path: string): string => unless(["ENOENT"], () => readFileSync(path, "utf8")) ?? "";

/** What a function's attempt came to. The exit of a process of its own does not tell: the file that it left does. */
export function readFunctionOutcome(valuesDirectory: string, token: string, noted: Outcome): Outcome {
  const { endedAt, usage, exitCode, signal, failure, interrupted } = noted;
  const isExit = (exitCode !== undefined || signal !== undefined) && failure?.errorType !== "JOB_FUNCTION_ERROR";
  if (!isExit) return noted;
  const own = parseWhole<Outcome>(readText(join(valuesDirectory, outcomeFileOf(token))));
  if (failure || interrupted) return { ...noted, exitCode: undefined, progress: own?.progress };
  if (own) return { ...own, endedAt, usage };
  const how = signal ? `was killed by ${signal}` : `exited with code ${exitCode}`;
  return { ...noted, failure: failures.functionFailed(`did not return: its process ${how}.`) };
}
