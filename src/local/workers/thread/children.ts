import type { ChildProcess } from "node:child_process";
import { closeSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import type { Worker, WorkerOptions } from "node:worker_threads";
import { unless } from "../../../../actors/basics/errors.js";
import { UNREADABLE } from "../../../system/processes/process-table.js";
import type { Call } from "../../calls/call.js";
import { realSetImmediate } from "../../calls/call.js";
import type { ChildrenSite } from "../../calls/job-children.js";
import { makeNamedPipe } from "../../calls/job-children.js";
import type { Patches } from "../../calls/patches.js";
import type { Mark } from "../protocol.js";

const QUIET_MS = 100;
const LONGEST_RELAY_MS = 2000;

/** Keeps track of what a worker's calls start, so that the launcher is asked to look only when there may be something. */
export class Children implements ChildrenSite {
  readonly #mark: (mark: Mark) => void;
  readonly #pipePathOf: (call: Call) => string;
  readonly #parents = new WeakSet<Call>();
  /** The named pipes of calls that share the worker. A read end is held until the launcher has its own. */
  readonly #writeEnds = new Map<Call, number>();
  readonly #readEnds = new Map<string, number>();
  readonly #byInput = new WeakMap<object, { child: ChildProcess; call: Call }>();
  readonly #threads = new Set<Worker>();
  readonly #ownExitListeners = process.listenerCount("exit");
  #lastRelayAt = 0;
  /** Set once native code or another thread could start a process unseen. It holds the last pid given out. */
  #lastPid: string | undefined;

  constructor(patches: Patches, mark: (mark: Mark) => void, pipePathOf: (call: Call) => string) {
    this.#mark = mark;
    this.#pipePathOf = pipePathOf;
    patches.wrap(process, "dlopen", (dlopen) => (...args: unknown[]) => {
      this.#lastPid ??= readLastPid();
      return Reflect.apply(dlopen, process, args);
    });
  }

  /** Whether a thread that is still running expects to be flushed at the exit, as a logger's transport does. */
  get needsExit(): boolean {
    return this.#threads.size > 0 && process.listenerCount("exit") > this.#ownExitListeners;
  }

  spawning(call: Call): boolean {
    if (call.order.shares && !this.#parents.has(call)) this.#mark(["child", call.order.token]);
    this.#parents.add(call);
    // Nobody is left to answer for it, so it goes with the worker.
    if (call.isOver) this.#mark(["unfit"]);
    return call.order.shares === true;
  }

  outputOf(call: Call): number {
    const known = this.#writeEnds.get(call);
    if (known !== undefined) return known;
    const [readFd, writeFd] = makeNamedPipe(this.#pipePathOf(call));
    this.#readEnds.set(call.order.token, readFd);
    this.#writeEnds.set(call, writeFd);
    this.#mark(["pipe", call.order.token]);
    return writeFd;
  }

  /** Once a call has a named pipe, its own output goes there too, which keeps the order. */
  pipeOf(call: Call): number | undefined {
    return this.#writeEnds.size > 0 ? this.#writeEnds.get(call) : undefined;
  }

  opened(token: string): void {
    closeSync(this.#readEnds.get(token) as number);
    this.#readEnds.delete(token);
  }

  spawned(call: Call, child: ChildProcess): void {
    if (child.pid === undefined) return;
    this.#mark(call.isLoading ? ["helper", String(child.pid)] : ["child", call.order.token, String(child.pid)]);
    if (child.stdin) this.#byInput.set(child.stdin, { child, call });
  }

  /** A process that takes requests from another job, or that nobody waits for, is a library's helper. */
  wrote(socket: Socket, writer: Call): void {
    const { child, call } = this.#byInput.get(socket) ?? {};
    if (!child || (writer === call && Reflect.get(child, "_handle")?.hasRef() !== false)) return;
    this.#byInput.delete(socket);
    this.#mark(["helper", String(child.pid)]);
  }

  /** Node.js relays a thread's output in turns, of which the last may come after the thread's answer. */
  async untilThreadsAreQuiet(): Promise<void> {
    const giveUpAt = performance.now() + LONGEST_RELAY_MS;
    await new Promise(realSetImmediate);
    while (performance.now() < Math.min(this.#lastRelayAt + QUIET_MS, giveUpAt)) await delay(QUIET_MS / 5);
  }

  get hasThreads(): boolean {
    return this.#threads.size > 0;
  }

  startedThread(thread: Worker, options: WorkerOptions): void {
    for (const name of ["stdout", "stderr"] as const) {
      if (options[name]) continue;
      thread[name].on("data", () => {
        this.#lastRelayAt = performance.now();
      });
    }
    this.#lastPid ??= readLastPid();
    this.#threads.add(thread.once("exit", () => this.#threads.delete(thread)));
  }

  /** Returns whether the call may have left a process. */
  end(call: Call): boolean {
    const writeFd = this.pipeOf(call);
    if (writeFd !== undefined && this.#writeEnds.delete(call)) closeSync(writeFd);
    const before = this.#lastPid;
    if (before !== undefined) this.#lastPid = readLastPid();
    return this.#parents.has(call) || before !== this.#lastPid;
  }
}

/** While this stays the same, nothing on the machine has started a process. */
const readLastPid = (): string =>
  unless(UNREADABLE, () => readFileSync("/proc/loadavg", "latin1"))?.split(" ")[4] ?? "";
