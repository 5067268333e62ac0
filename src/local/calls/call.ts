import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf } from "../../../actors/basics/errors.js";
import { loadExport, MissingExport } from "../../../actors/user-code/load-export.js";
import { describeThrown, summarizeThrown } from "../../../actors/user-code/thrown.js";
import { decodeValue, encodeValue } from "../../../actors/user-code/values.js";
import { failures } from "../../../machines/failures.js";
import type { StoredValue } from "../../../machines/job-spec.js";
import type { Outcome } from "../../../machines/outcome.js";
import { PRIVATE_FILE, syncDirectoryNow } from "../../system/durable-files.js";
import type { CurrentJob } from "./current-job.js";
import type { FunctionOrder, ValuesFolder } from "./function-order.js";
import { Progress } from "./progress.js";

type Callable = (...args: unknown[]) => unknown;

/** What a call needs from wherever it runs: a worker's thread, a process of its own, or the host's thread. */
export interface CallSite {
  readonly values: ValuesFolder;
  progressed(call: Call, json: string): void;
  /** Called once. `isBroken` means that the function did not return, so its code may still be running. */
  ended(call: Call, outcome: Outcome, isBroken: boolean): void;
  /** Whether a stop is on its way, for a function that never lets a message in. */
  isStopping?(call: Call): boolean;
  /** Resolves once output that is on its way from another thread has been written. */
  outputUnderWay?(): Promise<void> | undefined;
  /** The function has returned or thrown, and the call will end within this turn of the event loop. */
  settling?(call: Call): void;
  /** The function had to be loaded first, and is about to be called. */
  loaded?(call: Call): void;
  /** Its module threw while it loaded, which Node.js remembers for good. */
  failedToLoad?(): void;
}

/** Taken before a function can install fake timers. */
export const realSetImmediate = setImmediate;

const loaded = new Map<string, Map<string, Callable>>();

/** One call of a job's function. */
export class Call {
  readonly order: FunctionOrder;
  readonly site: CallSite;
  isLoading = false;
  isOver = false;
  /** What it has set in `process.env`, or with undefined deleted. */
  envChanges: Map<string, string | undefined> | undefined = undefined;
  /** What it has assigned to `process.env`. */
  assignedEnv: NodeJS.ProcessEnv | undefined = undefined;
  #job: CurrentJob | undefined;
  #controller: AbortController | undefined;
  #progress: Progress | undefined;

  constructor(order: FunctionOrder, site: CallSite) {
    this.order = order;
    this.site = site;
  }

  get job(): CurrentJob {
    this.#job ??= this.#describeJob();
    return this.#job;
  }

  async run(): Promise<void> {
    const { module, exportName } = this.order;
    let outcome: Outcome = {};
    try {
      let callable = loaded.get(module)?.get(exportName);
      if (!callable) {
        this.isLoading = true;
        callable = await loadFunction(module, exportName);
        this.isLoading = false;
        this.site.loaded?.(this);
      }
      const isWanted = (): boolean => !this.isOver && !this.site.isStopping?.(this);
      const value = isWanted() ? await callable(...this.#loadArgs()) : undefined;
      if (value !== undefined && isWanted()) outcome = this.#keep(value);
    } catch (error) {
      // These two would be the same anywhere, until a file changes.
      if (this.isLoading && !(error instanceof MissingExport) && !isSyntaxErrorInCode(error))
        this.site.failedToLoad?.();
      outcome = error instanceof MissingExport ? notStarted(error) : thrownOutcome("threw", error);
    }
    const unwritten = this.site.outputUnderWay?.();
    if (unwritten) await unwritten;
    if (this.isOver) return;
    this.site.settling?.(this);
    // Node.js tells of a rejection that nobody handles only once all microtasks have run, and it must fail this job.
    realSetImmediate(() => this.#end(outcome, false));
  }

  abort(): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(new DOMException("The job is being stopped, or has run out of time.", "AbortError"));
  }

  /** An exception escaped from a callback or a promise that the function left unwatched. */
  threwUncaught(error: unknown): void {
    this.#end(thrownOutcome("left uncaught", error), true);
  }

  exited(exitCode: number): void {
    const failure = failures.functionFailed(`exited with code ${exitCode} without returning. Return, or throw.`);
    this.#end({ failure, exitCode }, true);
  }

  #end(outcome: Outcome, isBroken: boolean): void {
    if (this.isOver) return;
    this.isOver = true;
    outcome.endedAt = Date.now();
    if (this.#progress) outcome.progress = this.#progress.latest;
    this.#progress?.close();
    this.site.ended(this, outcome, isBroken);
  }

  #loadArgs(): unknown[] {
    const { args } = this.order;
    if (args === undefined) return [];
    const isFile = typeof args === "object" && "file" in args;
    return decodeValue(isFile ? readFileSync(join(this.site.values.directory, args.file)) : args) as unknown[];
  }

  #keep(value: unknown): Outcome {
    try {
      const encoded = encodeValue(value);
      if (!Buffer.isBuffer(encoded)) return { result: encoded };
      const result: StoredValue = { file: `${this.order.token}.result` };
      writeValueFile(this.site.values, result.file, encoded);
      return { result };
    } catch (error) {
      return { failure: failures.functionFailed(`returned a value that ${whyUnstorable(error)}.`) };
    }
  }

  #describeJob(): CurrentJob {
    const { jobId: id, number: attempt, env } = this.order;
    const signal = (): AbortSignal => this.#signal();
    return {
      id,
      attempt,
      env,
      get signal() {
        return signal();
      },
      progress: (value) => {
        this.#progress ??= new Progress((json) => this.site.progressed(this, json));
        if (!this.isOver) this.#progress.report(value);
      },
    };
  }

  /** A signal that looks for a stop whenever it is asked, so that even a busy loop sees it. */
  #signal(): AbortSignal {
    if (this.#controller) return this.#controller.signal;
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    const isAborted = (): boolean => {
      if (!Reflect.get(AbortSignal.prototype, "aborted", signal) && this.site.isStopping?.(this)) this.abort();
      return Reflect.get(AbortSignal.prototype, "aborted", signal);
    };
    const throwIfAborted = (): void => {
      if (isAborted()) throw signal.reason;
    };
    return Object.defineProperties(signal, { aborted: { get: isAborted }, throwIfAborted: { value: throwIfAborted } });
  }
}

async function loadFunction(module: string, exportName: string): Promise<Callable> {
  const found = await loadExport(module, exportName);
  if (typeof found !== "function")
    throw new MissingExport(
      `the export ${JSON.stringify(exportName)} of ${module} is not a function. Set exportName to one that is.`,
    );
  loaded.set(module, (loaded.get(module) ?? new Map()).set(exportName, found));
  return found as Callable;
}

const whyUnstorable = (error: unknown): string =>
  codeOf(error) ? `could not be written: ${messageOf(error)}` : messageOf(error);

/** As opposed to one that `JSON.parse` threw, which has the module that called it on its stack. */
const isSyntaxErrorInCode = (error: unknown): boolean =>
  error instanceof SyntaxError && !/\n +at (?!.*node:internal)/.test(error.stack ?? "");

const notStarted = (error: Error): Outcome => ({ failure: failures.notStarted(error.message) });

function thrownOutcome(verb: string, error: unknown): Outcome {
  try {
    const summary = summarizeThrown(error);
    const remedy = /did not self-register|non[ -]context-aware/i.test(summary)
      ? ' That add-on cannot be loaded on a thread: set isolation: "process".'
      : "";
    const failure = failures.functionFailed(`${verb} ${summary}${remedy}`);
    return { failure, thrown: JSON.stringify(describeThrown(error)) };
  } catch {
    // A getter of the error threw in turn.
    return { failure: failures.functionFailed(`${verb} something that cannot be read.`) };
  }
}

export function writeValueFile({ directory, isDurable }: ValuesFolder, name: string, content: Buffer | string): void {
  writeFileSync(join(directory, name), content, { mode: PRIVATE_FILE, flush: isDurable });
  if (isDurable) syncDirectoryNow(directory);
}
