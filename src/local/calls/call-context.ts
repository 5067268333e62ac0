import { AsyncResource, createHook, executionAsyncResource } from "node:async_hooks";
import { Socket } from "node:net";
import type { Call } from "./call.js";
import { provideCurrentJob } from "./current-job.js";
import type { Patches } from "./patches.js";

const ORIGIN = Symbol("origin");
const IS_KEPT = Symbol("isKept");

interface Resource {
  [ORIGIN]?: Call;
  /** Whose jobs it goes on serving. A timer that a module starts as it loads is the module's, and no job's. */
  [IS_KEPT]?: "byAny" | "byModule";
}

/** What a module may open during one job and go on using for the next. */
const KEPT_TYPES: ReadonlySet<string> = new Set([
  "TCPWRAP",
  "TCPSERVERWRAP",
  "TLSWRAP",
  "UDPWRAP",
  "PIPEWRAP",
  "PIPESERVERWRAP",
  "HTTP2SESSION",
  "PROCESSWRAP",
  "MESSAGEPORT",
  "WORKER",
]);

/**
 * Tells which call the running code belongs to. A timer or a promise belongs to the call that made it, and to nobody
 * once that has ended. A connection belongs to the call that last wrote to it, or else to the only one that runs.
 */
export class CallContext {
  /** Those that are running. */
  readonly calls = new Set<Call>();
  readonly #ownsThread: boolean;
  /** The running calls that have written to each socket, and how much it had read by the last write. */
  readonly #uses = new WeakMap<Socket, { writers: Call[]; bytesRead: number }>();

  /** Unless calls own the thread, code that none of them set going is the host's, and stays so. */
  constructor(patches: Patches, ownsThread: boolean, onWrite?: (socket: Socket, call: Call) => void) {
    this.#ownsThread = ownsThread;
    const hook = createHook({
      init: (_id, type, _trigger, resource: Resource) => {
        const { origin } = this;
        resource[ORIGIN] = origin;
        if (type !== "PROMISE" && KEPT_TYPES.has(type)) resource[IS_KEPT] = "byAny";
        else if (type === "Timeout" && origin?.isLoading) resource[IS_KEPT] = "byModule";
      },
    }).enable();
    patches.add(() => hook.disable());
    patches.add(provideCurrentJob(() => this.origin?.job));
    if (!ownsThread) return;
    const context = this;
    patches.wrap(
      Socket.prototype,
      "write",
      (write) =>
        function (this: Socket, ...args: unknown[]) {
          const call = context.running;
          if (call) context.#passOn(this, call);
          if (call) onWrite?.(this, call);
          return Reflect.apply(write, this, args);
        },
    );
  }

  /** The call that the running code works for, even if it is over. */
  get origin(): Call | undefined {
    const resource = executionAsyncResource() as Resource;
    const call = resource[ORIGIN];
    const kept = resource[IS_KEPT];
    if (!kept || call?.isOver === false || !this.#ownsThread || this.calls.size !== 1) return call;
    const [only] = this.calls;
    return kept === "byAny" || only?.order.module === call?.order.module ? only : call;
  }

  get running(): Call | undefined {
    const { origin } = this;
    return origin?.isOver ? undefined : origin;
  }

  within(call: Call | undefined, act: () => void): void {
    const resource: AsyncResource & Resource = new AsyncResource("troupe.call");
    resource[ORIGIN] = call;
    resource.runInAsyncScope(act);
  }

  #passOn(socket: Socket, call: Call): void {
    const handle: Resource | null = Reflect.get(socket, "_handle");
    const last = this.#uses.get(socket);
    const others = last?.writers.filter((writer) => writer !== call && !writer.isOver) ?? [];
    // With an earlier request unanswered, the next answer may be for either, so it must not get the variables of one.
    const isContested = others.length > 0 && (last?.bytesRead === socket.bytesRead || (last?.writers.length ?? 0) > 1);
    if (handle) handle[ORIGIN] = isContested ? undefined : call;
    this.#uses.set(socket, { writers: isContested ? [...others, call] : [call], bytesRead: socket.bytesRead });
  }
}
