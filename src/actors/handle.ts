import type { AnyStateMachine, ContextFrom, EventFromLogic, OutputFrom, StateValue, StateValueFrom } from "xstate";
import { errorOf, type Packed, pack, type Settle, unpack } from "./protocol.js";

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

export type Dial = (method: string, args: Packed, settle: Settle) => void;

/** `await`, `JSON.stringify` and printing look these up on any object, and must not call the actor. */
const isProbe = (name: string): boolean => name === "then" || name === "toJSON" || name in Object.prototype;

/** The handle has no members of its own, so none can hide a method of the actor's. */
export function createHandle(id: string, dial: Dial): object {
  let methods: Map<string, unknown> | undefined;
  const callerOf = (method: string) => {
    const subject = `An argument of ${method}()`;
    return (...args: unknown[]) =>
      new Promise((resolve, reject) => {
        dial(method, args.length > 0 ? pack(args, subject) : undefined, (value, fault) =>
          fault ? reject(errorOf(fault)) : resolve(unpack(value)),
        );
      });
  };
  return new Proxy(
    { [Symbol.toStringTag]: `Actor ${id}` },
    {
      get(target, name) {
        if (typeof name === "symbol" || isProbe(name)) return Reflect.get(target, name);
        methods ??= new Map();
        return methods.get(name) ?? methods.set(name, callerOf(name)).get(name);
      },
      // Setting a field here would look as if it set the actor's.
      set: () => false,
    },
  );
}
