import { type ErrorCode, messageOf, TroupeError } from "../basics/errors.js";
import { describeThrown, reviveThrown, type Thrown } from "../user-code/thrown.js";
import { decodeValue, encodeValue, type InlineValue } from "../user-code/values.js";

/** A value, copied when it was handed over. A batch is sent later, and one bad value must not fail the rest of it. */
export type Packed = InlineValue | Buffer | number | undefined | unknown[];

/** Why there is no value: the user's code threw, or the runtime refused. */
export type Fault = { thrown: Thrown } | { code: ErrorCode; message: string; cause?: Fault };

export type Settle = (value: Packed, fault?: Fault) => void;

/** What a thread needs to make an instance of an actor. */
export interface ActorDefinition {
  /** `namespace/name`. */
  id: string;
  module: string;
  exportName: string;
  args: Packed;
  maxConcurrency: number;
}

/** A `key` stands for one instance, so nothing meant for it reaches the next. An `address` outlasts restarts. */
export type ToThread =
  | [type: "start", key: number, definition: ActorDefinition]
  | [type: "call", key: number, call: number, method: string, args: Packed]
  | [type: "cancel", key: number, call: number]
  | [type: "stop", key: number]
  | [type: "answer", request: number, value: Packed, fault?: Fault];

export type FromInstance =
  | [type: "ready", key: number, kind: "class" | "machine"]
  | [type: "answer", key: number, call: number, value: Packed, fault?: Fault]
  | [type: "crash", key: number, fault: Fault]
  | [type: "stopped", key: number, fault?: Fault]
  | [type: "finished", key: number, snapshot: Packed];

/** From one actor, for another. */
export type Request =
  | [type: "find", request: number, namespace: string, name: string]
  | [type: "call", request: number, address: number, method: string, args: Packed, timeoutMs: number | undefined];

/** What an actor wrote to a standard stream. */
export type Output = [
  type: "output",
  stream: "stdout" | "stderr",
  pieces: { chunk: string | Uint8Array; encoding: BufferEncoding }[],
];

export type FromThread = FromInstance | Request | Output;

export type FindActor = (namespace: string, name: string, timeoutMs: number | undefined) => Promise<object | undefined>;

/** Where an actor thread keeps its `FindActor`. It is global so that an actor's module may have its own copy of Troupe. */
export const FIND_ACTOR = Symbol.for("troupe.findActor");

/** `subject` names the value in the error for one that cannot be copied. */
export function pack(value: unknown, subject: string): Packed {
  if (value === undefined || typeof value === "number") return value;
  try {
    return encodeValue(value);
  } catch (error) {
    throw new TroupeError(
      error instanceof RangeError ? "LIMIT_EXCEEDED" : "INVALID_INPUT",
      `${subject} ${messageOf(error)}.`,
    );
  }
}

const isFixed = (value: unknown): boolean =>
  typeof value === "number" || typeof value === "boolean" || (typeof value === "string" && value.length < 1 << 20);

/** Takes a call's own array of arguments, which needs no copy if nothing in it can change. */
export function packArguments(args: unknown[], method: string): Packed {
  if (args.length === 0) return undefined;
  return args.every(isFixed) ? args : pack(args, `An argument of ${method}()`);
}

export function unpack(packed: Packed): unknown {
  return packed === undefined || typeof packed === "number" || Array.isArray(packed) ? packed : decodeValue(packed);
}

/** The bytes of large values. They are copies already, so they can be moved to the other thread. */
export function transferablesOf(messages: (ToThread | FromThread)[]): ArrayBuffer[] {
  const buffers: ArrayBuffer[] = [];
  for (const message of messages)
    for (const part of message) if (part instanceof Uint8Array) buffers.push(part.buffer as ArrayBuffer);
  return buffers;
}

export function faultOf(error: unknown): Fault {
  try {
    if (!(error instanceof TroupeError)) return { thrown: describeThrown(error) };
    const { code, message, cause } = error;
    return { code, message, cause: cause === undefined ? undefined : faultOf(cause) };
  } catch {
    // A getter of the error threw in turn, which must not end the thread.
    return { thrown: describeThrown(new Error("The actor threw something that cannot be read.")) };
  }
}

export function errorOf(fault: Fault): unknown {
  if (!("code" in fault)) return reviveThrown(fault.thrown);
  return new TroupeError(fault.code, fault.message, fault.cause && { cause: errorOf(fault.cause) });
}
