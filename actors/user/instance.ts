import { TroupeError } from "../basics/errors.js";
import type { Inspectable, MachineObserver } from "../inspection/machine-observer.js";
import { type ActorDefinition, type Fault, type FromThread, faultOf, type Packed, pack, unpack } from "./protocol.js";

type Method = (...args: unknown[]) => unknown;

/** An object of the user's class, or the wrapper of the user's machine. */
interface Target {
  onStart?(): unknown;
  onStop?(): unknown;
}

/** What an instance needs of its thread. */
export interface Stage {
  readonly observer: MachineObserver;
  /** Of all its instances. */
  pendingCalls: number;
  post(message: FromThread): void;
  load(module: string, exportName: string): Promise<unknown>;
  /** Runs the user's code. `kind`, or else `work`, stands for it in the thread's memory of what is quick. */
  run(key: number, work: Method, self: unknown, args: unknown[], kind?: object): unknown;
  remove(key: number): void;
}

const HOOKS = new Set(["constructor", "onStart", "onStop"]);

// Each `import()` would resolve the module anew.
let machineSupport: Promise<typeof import("./machine-actor.js")> | undefined;

const isMachine = (value: unknown): boolean =>
  typeof Reflect.get(Object(value), "getInitialSnapshot") === "function" && "root" in Object(value);
const isClass = (value: unknown): value is new (...args: unknown[]) => Target =>
  typeof value === "function" && "prototype" in value;
const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === "function";

/** One life of an actor, on its thread: it takes calls in order, and at most `maxConcurrency` at once. */
export class Instance {
  inspectable: Inspectable | undefined;
  readonly #key: number;
  readonly #stage: Stage;
  #target: Target | undefined;
  #starting: Promise<void> | undefined;
  #freeSlots: number;
  #isOver = false;
  #waiting: Map<number, [method: string, args: Packed]> | undefined;
  /** HeldAttempt, since a new iterator would walk past the holes of all the calls taken before. */
  #turns: Iterator<[number, [method: string, args: Packed]]> | undefined;

  constructor(key: number, definition: ActorDefinition, stage: Stage) {
    this.#key = key;
    this.#stage = stage;
    this.#freeSlots = definition.maxConcurrency;
    this.#starting = this.#start(definition).catch((error) => this.#end(["crash", key, faultOf(error)]));
  }

  call(call: number, method: string, args: Packed): void {
    if (this.#freeSlots > 0 && !this.#waiting) {
      this.#run(call, method, args);
      return;
    }
    this.#waiting ??= new Map();
    this.#turns ??= this.#waiting.entries();
    this.#waiting.set(call, [method, args]);
  }

  /** Its caller has given up, so a call that has not begun never does. */
  cancel(call: number): void {
    if (this.#waiting?.delete(call)) this.#stage.post(["answer", this.#key, call, undefined]);
  }

  async stop(): Promise<void> {
    this.#leave();
    let fault: Fault | undefined;
    try {
      await this.#starting;
      const target = this.#target;
      if (target?.onStop) await this.#stage.run(this.#key, target.onStop, target, []);
    } catch (error) {
      fault = faultOf(error);
    }
    this.#stage.post(["stopped", this.#key, fault]);
  }

  async #start({ id, module, exportName, args: packedArgs }: ActorDefinition): Promise<void> {
    const key = this.#key;
    const exported = await this.#stage.load(module, exportName);
    const args = (unpack(packedArgs) ?? []) as unknown[];
    let create: () => Target;
    if (isMachine(exported)) {
      machineSupport ??= import("./machine-actor.js");
      const { MachineActor } = await machineSupport;
      this.#freeSlots = Infinity;
      create = () => {
        const machine = new MachineActor(exported, id, args[0], {
          onError: (error) => this.#end(["crash", key, faultOf(error)]),
          // After the microtask in which the call that finished it is answered.
          onDone: (state) => setImmediate(() => this.#end(["finished", key, pack(state, "The machine's state")])),
        });
        this.inspectable = machine.inspectable;
        this.#stage.observer.add(this.inspectable);
        return machine;
      };
    } else if (isClass(exported)) {
      create = () => new exported(...args);
    } else {
      const message = `The export ${JSON.stringify(exportName)} of ${module} must be a class or an XState machine.`;
      throw new TroupeError("INVALID_INPUT", message);
    }
    if (this.#isOver) return;

    const target = this.#stage.run(key, create, undefined, [], exported as object) as Target;
    if (target.onStart) await this.#stage.run(key, target.onStart, target, []);
    this.#target = target;
    this.#starting = undefined;
    this.#stage.post(["ready", key, this.inspectable ? "machine" : "class"]);
  }

  #run(call: number, name: string, args: Packed): void {
    try {
      const method = Reflect.get(this.#target as Target, name);
      if (typeof method !== "function" || HOOKS.has(name)) throw noSuchMethod(this.#target, name);
      const result = this.#stage.run(this.#key, method, this.#target, (unpack(args) ?? []) as unknown[]);
      if (isThenable(result)) void this.#await(call, name, result);
      else this.#answer(call, name, result);
    } catch (error) {
      this.#refuse(call, error);
    }
  }

  async #await(call: number, name: string, result: PromiseLike<unknown>): Promise<void> {
    this.#freeSlots--;
    this.#stage.pendingCalls++;
    try {
      this.#answer(call, name, await result);
    } catch (error) {
      this.#refuse(call, error);
    }
    this.#freeSlots++;
    this.#stage.pendingCalls--;
    while (this.#waiting && this.#freeSlots > 0) {
      const turn = this.#turns?.next();
      if (turn?.done === false) {
        const [next, [method, args]] = turn.value;
        this.#waiting.delete(next);
        this.#run(next, method, args);
      } else {
        this.#waiting = undefined;
        this.#turns = undefined;
      }
    }
  }

  #answer(call: number, name: string, result: unknown): void {
    this.#stage.post(["answer", this.#key, call, pack(result, `The result of ${name}()`)]);
  }

  #refuse(call: number, error: unknown): void {
    this.#stage.post(["answer", this.#key, call, undefined, faultOf(error)]);
  }

  #end(lastMessage: FromThread): void {
    this.#leave();
    this.#stage.post(lastMessage);
  }

  #leave(): void {
    this.#isOver = true;
    this.#waiting = undefined;
    this.#stage.remove(this.#key);
  }
}

function noSuchMethod(target: unknown, name: string): TroupeError {
  const known = methodsOf(target).join(", ") || "none";
  return new TroupeError("INVALID_INPUT", `The actor has no method ${JSON.stringify(name)}. It has ${known}.`);
}

function methodsOf(target: unknown): string[] {
  if (!target || target === Object.prototype) return [];
  const own = Object.entries(Object.getOwnPropertyDescriptors(target))
    .filter(([name, { value }]) => typeof value === "function" && !HOOKS.has(name))
    .map(([name]) => name);
  return [...new Set([...own, ...methodsOf(Object.getPrototypeOf(target))])];
}
