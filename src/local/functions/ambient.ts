import { AsyncLocalStorage } from "node:async_hooks";
import type { Call } from "./call.js";
import { tagChildProcesses } from "./child-processes.js";
import { provideCurrentJob } from "./current-job.js";

type Write = NodeJS.WriteStream["write"];

/** Gives each call on this thread what a process of its own would: its output, its environment and its children. */
export class Ambient {
  /** The call that has the thread to itself. Callbacks of a connection that an earlier call opened work for this one. */
  sole: Call | undefined;
  readonly #context = new AsyncLocalStorage<Call>();

  /** Changes `process` for good. Code outside any call sees no difference. */
  constructor() {
    const running = (): Call | undefined => this.running;
    provideCurrentJob(() => (this.running ?? this.origin)?.job);
    redirect(process.stdout, running);
    redirect(process.stderr, running);
    process.env = overlay(process.env, () => this.running?.order.env ?? {});
    tagChildProcesses(running);
  }

  /** The call that set the current callback going, even if it is over. */
  get origin(): Call | undefined {
    return this.#context.getStore();
  }

  get running(): Call | undefined {
    const { origin } = this;
    return origin && !origin.isOver ? origin : this.sole;
  }

  run(call: Call): void {
    this.within(call, () => void call.run());
  }

  within(call: Call, act: () => void): void {
    this.#context.run(call, act);
  }
}

/** Writes straight to the log: a thread's own streams wait for its event loop, which a busy function never reaches. */
function redirect(stream: NodeJS.WriteStream, running: () => Call | undefined): void {
  const original = stream.write.bind(stream) as (...args: unknown[]) => boolean;
  const write = (chunk: string | Uint8Array, encoding?: unknown, callback?: unknown): boolean => {
    const call = running();
    if (!call) return original(chunk, encoding, callback);
    const bytes =
      typeof chunk === "string"
        ? Buffer.from(chunk, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8")
        : chunk;
    call.print(bytes);
    const onWritten = callback ?? encoding;
    if (typeof onWritten === "function") process.nextTick(onWritten);
    return true;
  };
  stream.write = write as Write;
}

/** Writes go to the thread's environment, since a module sets its variables once, during whichever call loads it. */
function overlay(base: NodeJS.ProcessEnv, own: () => Record<string | symbol, string>): NodeJS.ProcessEnv {
  const ownerOf = (name: string | symbol): object => (Object.hasOwn(own(), name) ? own() : base);
  return new Proxy(base, {
    get: (_base, name) => Reflect.get(ownerOf(name), name),
    set: (_base, name, value) => Reflect.set(ownerOf(name), name, String(value)),
    has: (_base, name) => Reflect.has(ownerOf(name), name),
    deleteProperty: (_base, name) => Reflect.deleteProperty(ownerOf(name), name),
    getOwnPropertyDescriptor: (_base, name) => Reflect.getOwnPropertyDescriptor(ownerOf(name), name),
    ownKeys: () => [...new Set([...Reflect.ownKeys(base), ...Object.keys(own())])],
  });
}
