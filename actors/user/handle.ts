import type { AnyStateMachine, ContextFrom, EventFromLogic, OutputFrom, StateValue, StateValueFrom } from "xstate";
import { errorOf, type Packed, packArguments, type Settle, unpack } from "./protocol.js";

/** A machine actor's state, as plain data. */
export interface MachineState<Machine extends AnyStateMachine = AnyStateMachine> {
  status: "active" | "done";
  value: StateValueFrom<Machine>;
  context: ContextFrom<Machine>;
  tags: string[];
  output: OutputFrom<Machine> | undefined;
}

export interface MachineHandle<Machine extends AnyStateMachine = AnyStateMachine> {
  /** Resolves to the state after the event. */
  send(event: EventFromLogic<Machine>): Promise<MachineState<Machine>>;
  getSnapshot(): Promise<MachineState<Machine>>;
  /** Resolves once the machine is in that state, or is done. */
  waitFor(state: StateValue): Promise<MachineState<Machine>>;
}

type MethodNames<Instance> = {
  [Name in keyof Instance & string]: Instance[Name] extends (...args: never) => unknown ? Name : never;
}[keyof Instance & string];

export type ClassHandle<Instance> = {
  readonly [Name in Exclude<MethodNames<Instance>, "onStart" | "onStop">]: Instance[Name] extends (
    ...args: infer Args
  ) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

// biome-ignore lint/suspicious/noExplicitAny: a handle without a type argument lets any method be called.
export type Untyped = any;

/** An actor's methods, each returning a promise. `Actor` is the type of an instance, or of a machine. */
export type ActorHandle<Actor = Untyped> = 0 extends 1 & Actor
  ? Untyped
  : Actor extends AnyStateMachine
    ? MachineHandle<Actor>
    : ClassHandle<Actor>;

/** Where a handle's calls go. */
export interface Callee {
  call(method: string, args: Packed, timeoutMs: number | undefined, settle: Settle): void;
}

/** What stands behind a handle. It has no members that could hide a method of the actor's. */
class Handle {
  readonly #callee: Callee;
  readonly #timeoutMs: number | undefined;

  static readonly traps: ProxyHandler<Handle> = {
    get(handle, name) {
      // `await`, `JSON.stringify` and printing look these up on any object, and must not call the actor.
      if (typeof name === "symbol" || name === "then" || name === "toJSON" || name in Object.prototype)
        return Reflect.get(handle, name);
      return (...args: unknown[]) => handle.#call(name, args);
    },
    // Setting a field here would look as if it set the actor's.
    set: () => false,
  };

  constructor(callee: Callee, timeoutMs: number | undefined) {
    this.#callee = callee;
    this.#timeoutMs = timeoutMs;
  }

  #call(method: string, args: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#callee.call(method, packArguments(args, method), this.#timeoutMs, (value, fault) =>
        fault ? reject(errorOf(fault)) : resolve(unpack(value)),
      );
    });
  }
}

export function createHandle(callee: Callee, timeoutMs: number | undefined): object {
  return new Proxy(new Handle(callee, timeoutMs), Handle.traps);
}
