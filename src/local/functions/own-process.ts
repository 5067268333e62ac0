import { closeSync, fstatSync, openSync, readFileSync, readSync, rm } from "node:fs";
import { join } from "node:path";
import { unless } from "../../../actors/basics/errors.js";
import { jobFlags } from "../../../actors/user-code/node-flags.js";
import type { CommandSpec } from "../../../machines/job-spec.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { Attempt, Executor, Reporter } from "../../jobs/executor.js";
import { entryPath } from "../../system/entry-path.js";
import {
  CALL_VARIABLE,
  functionOrderFor,
  type OwnProcessOrder,
  outcomeFileOf,
  progressFileOf,
  type ValuesFolder,
} from "../calls/function-order.js";
import { explainDeath, LAST_WORDS_BYTES } from "../calls/process-death.js";
import { parseWhole } from "../keeper/protocol.js";

const POLL_PROGRESS_MS = 100;

/**
 * Gives each function a process of its own, as a command of the launcher's. Limits, usage, stops and recovery are
 * then a command's. The process leaves its progress and its outcome in files.
 */
export class OwnProcesses {
  readonly #launcher: Executor;
  readonly #values: ValuesFolder;
  readonly #running = new Map<string, Reporter>();
  readonly #withFiles = new Set<string>();
  #poll: NodeJS.Timeout | undefined;

  constructor(launcher: Executor, values: ValuesFolder) {
    this.#launcher = launcher;
    this.#values = values;
  }

  start(attempt: Attempt, report: Reporter): void | Promise<void> {
    const { env, ...rest } = functionOrderFor(attempt);
    const order: OwnProcessOrder = { ...rest, envNames: Object.keys(env), values: this.#values };
    const entrypoint = [process.execPath, ...jobFlags(), entryPath("function-process")];
    const spec: CommandSpec = { ...attempt.spec, module: undefined, entrypoint };
    const command = { ...attempt, spec, env: { ...env, [CALL_VARIABLE]: JSON.stringify(order) } };
    return this.#launcher.start(command, this.#translate(attempt, report));
  }

  attach(attempt: Attempt, report: Reporter): void | Promise<void> {
    return this.#launcher.attach(attempt, this.#translate(attempt, report));
  }

  removeFilesOf(attempt: Attempt): void {
    if (!this.#withFiles.delete(attempt.token)) return;
    // What is left behind is removed when the folder is next opened.
    for (const fileOf of [outcomeFileOf, progressFileOf])
      rm(join(this.#values.directory, fileOf(attempt.token)), () => {});
  }

  close(): void {
    clearInterval(this.#poll);
  }

  #translate({ token, logPath }: Attempt, report: Reporter): Reporter {
    let isOver = false;
    this.#withFiles.add(token);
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
        report.ended(readFunctionOutcome(this.#values.directory, token, exit, logPath));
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
export function readFunctionOutcome(valuesDirectory: string, token: string, noted: Outcome, logPath: string): Outcome {
  const { endedAt, usage, exitCode, signal, failure, interrupted } = noted;
  const isExit = (exitCode !== undefined || signal !== undefined) && failure?.errorType !== "JOB_FUNCTION_ERROR";
  if (!isExit) return noted;
  const own = parseWhole<Outcome>(readText(join(valuesDirectory, outcomeFileOf(token))));
  if (failure || interrupted) return { ...noted, exitCode: undefined, progress: own?.progress };
  if (own) return { ...own, endedAt, usage, note: noted.note };
  return { ...noted, failure: explainDeath(noted, readEnd(logPath)) };
}

function readEnd(logPath: string): string {
  const fd = unless(["ENOENT"], () => openSync(logPath, "r"));
  if (fd === undefined) return "";
  const buffer = Buffer.alloc(LAST_WORDS_BYTES);
  try {
    return buffer.toString(
      "latin1",
      0,
      readSync(fd, buffer, 0, buffer.length, Math.max(0, fstatSync(fd).size - buffer.length)),
    );
  } finally {
    closeSync(fd);
  }
}
