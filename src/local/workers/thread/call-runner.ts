import { createHook } from "node:async_hooks";
import { appendFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";
import { inspect } from "node:util";
import { receiveMessageOnPort } from "node:worker_threads";
import { NO_ROOM, unless } from "../../../../actors/basics/errors.js";
import type { Outcome } from "../../../../machines/outcome.js";
import { PRIVATE_FILE } from "../../../system/durable-files.js";
import type { CallSite } from "../../calls/call.js";
import { Call, realSetImmediate } from "../../calls/call.js";
import { CallContext } from "../../calls/call-context.js";
import type { ValuesFolder } from "../../calls/function-order.js";
import { trackChildren } from "../../calls/job-children.js";
import { separateEnvironments } from "../../calls/job-environment.js";
import { redirectOutput, writeAll } from "../../calls/job-output.js";
import { Patches } from "../../calls/patches.js";
import { openChannel } from "../../keeper/protocol.js";
import { records } from "../../keeper/work-file.js";
import type { Mark, Returned, ThreadTask, ToWorker } from "../protocol.js";
import { encodeMark, MARKS_FD, MESSAGES_FD, namedPipeOf } from "../protocol.js";
import { Children } from "./children.js";
import type { Claim } from "./claims.js";
import { Claims } from "./claims.js";
import { LoadedCode } from "./loaded-code.js";
import { ThreadMeter } from "./thread-meter.js";

class ClaimedCall extends Call {
  readonly claim: Claim;
  isStopping = false;

  constructor(claim: Claim, site: CallSite) {
    super(claim.order, site);
    this.claim = claim;
  }
}

/** Thrown in place of an exit that would have ended another job. */
class RefusedExit extends Error {}

/** Runs on a worker's thread. It claims orders, calls their functions, and marks whose output is whose. */
export class CallRunner implements CallSite {
  readonly values: ValuesFolder;
  readonly #task: ThreadTask;
  readonly #baseEnv = process.env;
  readonly #code: LoadedCode;
  readonly #claims: Claims;
  readonly #context: CallContext;
  readonly #children: Children;
  readonly #meter = new ThreadMeter();
  readonly #exit = process.exit;
  // Where calls take turns, even what native code writes must follow the right mark.
  readonly #markingHook = createHook({ before: () => this.#markOutputOf(this.#context.running) });
  #state: "waiting" | "claiming" | "unfit" | "leaving" = "waiting";
  /** Calls that may be about to end. Claiming waits for them, or they would wait behind a job that never yields. */
  readonly #awaited = new Set<Call>();
  /** Calls that share the thread, and have yet to show whether they end at once. */
  readonly #yielding = new Set<Call>();
  readonly #exitHandlers = new WeakMap<object, Call>();
  #marked: Call | undefined;
  #lastCaught: { error: unknown } | undefined;
  #abortsHeard = 0;

  constructor(task: ThreadTask, hooks: URL) {
    this.#task = task;
    this.values = task.values;
    process.on("uncaughtException", (error) => this.#caught(error));
    process.on("exit", (code) => this.#context.running?.exited(code));
    task.port.on("message", (token: string) => this.#abort(token));
    openChannel<ToWorker, never>(new Socket({ fd: MESSAGES_FD, readable: true, writable: false }), (message) =>
      this.#handle(message),
    );

    const patches = new Patches();
    this.#code = new LoadedCode(patches, hooks);
    this.#claims = new Claims(task.id, this.#code);
    const pipePathOf = (call: Call): string => namedPipeOf((call as ClaimedCall).claim.file.path, call.order.token);
    this.#children = new Children(patches, (mark) => this.#mark(mark), pipePathOf);
    this.#context = new CallContext(patches, true, (socket, call) => this.#children.wrote(socket, call));
    separateEnvironments(patches, this.#context, this.#code);
    redirectOutput(patches, this.#context, (bytes) => this.#print(bytes));
    trackChildren(patches, this.#context, this.#children);
    Object.assign(process.stdout, { fd: 1 });
    Object.assign(process.stderr, { fd: 2 });
    (process as NodeJS.EventEmitter).on("newListener", (event, handler) => {
      const { origin } = this.#context;
      if (event === "exit" && origin && !origin.isLoading) this.#exitHandlers.set(handler, origin);
    });
    process.exit = (code) => {
      if (this.#context.origin?.isOver) throw new RefusedExit(`process.exit(${code ?? ""}) was called, and refused.`);
      return this.#exit(code);
    };
    syncBuiltinESMExports();
    this.#mark(["noted"]);
  }

  progressed({ claim }: ClaimedCall, json: string): void {
    this.#claims.report(claim, records.progress(claim.index, json), false);
    this.#tell(["noted"]);
  }

  isStopping(call: ClaimedCall): boolean {
    while (this.#abortsHeard < Atomics.load(this.#task.posted, 0))
      this.#abort(receiveMessageOnPort(this.#task.port)?.message);
    return call.isStopping;
  }

  outputUnderWay(): Promise<void> | undefined {
    return this.#children.hasThreads ? this.#children.untilThreadsAreQuiet() : undefined;
  }

  settling(call: Call): void {
    this.#awaited.add(call);
    this.#yielding.delete(call);
  }

  loaded(call: Call): void {
    if (call.order.shares) this.#awaitFirstStep(call);
  }

  failedToLoad(): void {
    this.#becomeUnfit();
  }

  ended(call: ClaimedCall, outcome: Outcome, isBroken: boolean): void {
    const { claim, order } = call;
    this.#context.calls.delete(call);
    this.#awaited.delete(call);
    if (!order.shares) outcome.usage = this.#meter.end();
    const mustLeave = isBroken || this.#children.needsExit;
    if (this.#children.end(call) || mustLeave || call.isStopping) {
      const returned: Returned = { outcome, mustLeave };
      this.#claims.report(claim, records.return(claim.index, JSON.stringify(returned)), true);
      // Its slot is not free until the launcher says so.
      if (mustLeave) this.#state = "unfit";
      else if (!order.shares && this.#state === "claiming") this.#state = "waiting";
    } else {
      this.#claims.report(claim, records.end(claim.index, JSON.stringify(outcome)), true);
    }
    if (!this.#claimNext()) this.#tell(["noted"]);
  }

  #handle(message: ToWorker): void {
    switch (message[0]) {
      case "work":
        if (this.#state !== "waiting") break;
        this.values.directory = message[3];
        if (this.#claims.join(message[1], message[2])) this.#state = "claiming";
        else this.#mark(["idle"]);
        this.#claimNext();
        break;
      case "env":
        for (const [name, value] of Object.entries(message[1])) {
          if (value === null) delete this.#baseEnv[name];
          else this.#baseEnv[name] = value;
          if (this.#code.wasRead(name)) this.#becomeUnfit();
        }
        break;
      case "opened":
        this.#children.opened(message[1]);
        break;
      case "leave":
        this.#leave();
    }
  }

  /** Each handler of the exit runs as the job that added it, or as the last job if its module did. */
  #leave(): void {
    this.#state = "leaving";
    for (const handler of process.listeners("exit")) {
      const call = this.#exitHandlers.get(handler) ?? this.#marked;
      process.off("exit", handler).on("exit", (code) => this.#context.within(call, () => handler(code)));
    }
    this.#exit(0);
  }

  #abort(token: string): void {
    this.#abortsHeard++;
    const call = [...this.#context.calls].find(({ order }) => order.token === token) as ClaimedCall | undefined;
    if (!call) return;
    call.isStopping = true;
    // Not at once, since this may be called from within another job's code.
    this.#context.within(call, () => queueMicrotask(() => call.abort()));
  }

  /** Returns whether it has written all that there was to write, and told the launcher. */
  #claimNext(): boolean {
    if (this.#state !== "claiming" || this.#awaited.size > 0) return false;
    const claim = this.#claims.next();
    if (typeof claim === "string") {
      this.#state = claim === "none" ? "waiting" : "unfit";
      this.#tell([claim === "none" ? "idle" : "unfit"]);
      return true;
    }
    const call = new ClaimedCall(claim, this);
    this.#context.calls.add(call);
    this.#awaited.add(call);
    this.#code.begin();
    this.#markOutputOf(call);
    if (!claim.order.shares) this.#meter.begin();
    else if (this.#context.calls.size === 2) this.#markingHook.enable();
    if (this.#context.calls.size === 1) this.#markingHook.disable();
    this.#context.within(call, () => {
      void call.run();
      if (claim.order.shares && !call.isLoading) this.#awaitFirstStep(call);
    });
    return true;
  }

  #awaitFirstStep(call: Call): void {
    this.#yielding.add(call);
    realSetImmediate(() => this.#yielding.delete(call) && this.#awaited.delete(call) && this.#claimNext());
  }

  #becomeUnfit(): void {
    if (this.#state !== "leaving") this.#state = "unfit";
    this.#tell(["unfit"]);
  }

  #print(bytes: Uint8Array): true {
    const call = this.#context.running;
    const { origin, calls } = this.#context;
    // What a finished job has left behind prints to nobody. Its handlers of the exit are still the last job's work.
    const isLastWord = this.#state === "leaving" && origin === this.#marked;
    if (!call && !isLastWord && (origin || calls.size > 1)) return true;
    this.#markOutputOf(call);
    writeAll((call && this.#children.pipeOf(call)) ?? MARKS_FD, bytes);
    return true;
  }

  #markOutputOf(call: Call | undefined): void {
    if (!call || call === this.#marked) return;
    this.#marked = call;
    this.#mark(["job", call.order.token]);
  }

  /** Marks something that the launcher must find the work file up to date for. */
  #tell(mark: Mark): void {
    this.#claims.flush();
    this.#mark(mark);
  }

  #mark(mark: Mark): void {
    writeAll(MARKS_FD, encodeMark(this.#task.markPrefix, mark));
  }

  #caught(error: unknown): void {
    const { origin, calls } = this.#context;
    // On a thread, Node.js 24 tells of a timer's error twice, the second time from outside the timer.
    const isRepeat = !origin && this.#lastCaught?.error === error;
    this.#lastCaught = isRepeat ? undefined : { error };
    if (isRepeat) return;
    const culprit = origin ?? (calls.size === 1 ? [...calls][0] : undefined);
    // With nobody to blame, any of the calls may now wait for good, so all of them end with the thread.
    if (!culprit) throw error;
    if (!culprit.isOver) {
      culprit.threwUncaught(error);
      return;
    }
    this.#becomeUnfit();
    const text = `Uncaught after the job ended: ${error instanceof RefusedExit ? error.message : inspect(error)}\n`;
    // The job may have been deleted, with its folder, or the disk may be full. Its result stands without this.
    unless(["ENOENT", ...NO_ROOM], () => appendFileSync(culprit.order.logPath, text, { mode: PRIVATE_FILE }));
  }
}
