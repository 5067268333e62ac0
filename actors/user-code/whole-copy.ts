import { inspect } from "node:util";
import {
  isAnyArrayBuffer,
  isBoxedPrimitive,
  isDate,
  isMap,
  isNativeError,
  isProxy,
  isRegExp,
  isSet,
} from "node:util/types";
import { deserialize, serialize } from "node:v8";

// V8 copies an object's visible properties and an error's message, and says nothing of what it leaves behind.

const DEEPEST_REPAIR = 5;
const ERRORS = "\0troupe.errors";

/** What V8 leaves out of an error. The error itself is the same object as in the value, since both are copied at once. */
type ErrorParts = [error: object, hidden: Record<string, unknown>, fields: Record<string, unknown>];

export const isError = (value: unknown): value is Error => isNativeError(value) || value instanceof Error;

/** Like `v8.serialize`, but it keeps all of each error, and throws for an object that would arrive emptied. */
export function serializeWhole(value: unknown): Buffer {
  const errors: ErrorParts[] = [];
  walk(value, (error) => {
    const parts = partsOf(error);
    errors.push(parts);
    return [...Object.values(parts[1]), ...Object.values(parts[2])];
  });
  return serialize(errors.length > 0 ? { [ERRORS]: errors, value } : value);
}

/** Goes through all that V8 would copy, and throws at an object whose state it would miss. */
function walk(value: unknown, contentsOf: (error: Error) => unknown[]): void {
  const objects = new Set<object>();
  const visit = (parts: Iterable<unknown>): void => {
    for (const part of parts) if (typeof part === "object" && part !== null) objects.add(part);
  };
  visit([value]);
  for (const object of objects) {
    if (ArrayBuffer.isView(object) || isProxy(object)) continue;
    const prototype = Object.getPrototypeOf(object);
    if (prototype === Object.prototype || Array.isArray(object)) visit(Object.values(object));
    else if (isError(object)) visit(contentsOf(object));
    else if ((isMap(object) || isSet(object)) && Object.keys(object).length > 0)
      throw new HiddenState(prototype.constructor.name || "a class");
    else if (isMap(object) || isSet(object)) visit([...object.keys(), ...object.values()]);
    else if (isDate(object) || isRegExp(object) || isAnyArrayBuffer(object) || isBoxedPrimitive(object)) continue;
    else if (hidesState(object)) throw new HiddenState(prototype?.constructor?.name || "a class");
    else visit(Object.values(object));
  }
}

export function deserializeWhole(bytes: Uint8Array): unknown {
  const copy = deserialize(bytes);
  const errors: ErrorParts[] | undefined = copy?.[ERRORS];
  if (!errors) return copy;
  for (const [error, hidden, fields] of errors) {
    if (!isNativeError(error)) Object.setPrototypeOf(error, Error.prototype);
    for (const [key, value] of Object.entries(hidden))
      if (!Object.is(Reflect.get(error, key), value))
        Object.defineProperty(error, key, { value, writable: true, configurable: true });
    Object.assign(error, fields);
  }
  return copy.value;
}

/** Its message is the name of the class. */
export class HiddenState extends Error {}

function partsOf(error: Error): ErrorParts {
  const fields = Object.fromEntries(Object.entries(error).map(([key, value]) => [key, copyableOrShown(value)]));
  const hiddenKeys = ["name", "message", "stack", "code", "cause", "errors"].filter(
    (key) => key in error && !(key in fields),
  );
  return [error, Object.fromEntries(hiddenKeys.map((key) => [key, Reflect.get(error, key)])), fields];
}

/** Libraries hang sockets, URLs and callbacks on their errors. Those become descriptions, and the data around them stays. */
export function copyableOrShown(field: unknown, depth = DEEPEST_REPAIR): unknown {
  try {
    serialize(field);
    walk(field, () => []);
    return field;
  } catch {
    if (depth > 0 && Array.isArray(field)) return field.map((part) => copyableOrShown(part, depth - 1));
    if (depth === 0 || typeof field !== "object" || Object.getPrototypeOf(field) !== Object.prototype)
      return field instanceof URL ? field.href : inspect(field, { depth: -1 });
    return Object.fromEntries(
      Object.entries(field as object).map(([key, part]) => [key, copyableOrShown(part, depth - 1)]),
    );
  }
}

const hasPrivateFields = new WeakMap<object, boolean>();

/** Whether an instance of a class keeps its state where a copy cannot reach, as a URL does. */
function hidesState(object: object): boolean {
  const prototype = Object.getPrototypeOf(object);
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return false;
  if (!hasPrivateFields.has(prototype))
    hasPrivateFields.set(
      prototype,
      classesOf(prototype).some(({ constructor: made }) => /this\.#\w/.test(String(made))),
    );
  if (hasPrivateFields.get(prototype)) return true;
  if (Object.keys(object).length > 0) return false;
  if (Object.getOwnPropertySymbols(object).length > 0) return true;
  const hasGetter = (holder: object): boolean =>
    Object.values(Object.getOwnPropertyDescriptors(holder)).some(({ get }) => get);
  return Symbol.toStringTag in object || classesOf(prototype).some(hasGetter);
}

const classesOf = (prototype: object): object[] => {
  const parent = Object.getPrototypeOf(prototype);
  return parent === null ? [] : [prototype, ...classesOf(parent)];
};
