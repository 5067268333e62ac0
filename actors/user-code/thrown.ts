import { inspect } from "node:util";
import { decodeValue, encodeValue, type InlineValue } from "./values.js";
import { copyableOrShown, isError } from "./whole-copy.js";

const LONGEST_TEXT = 8000;
const LONGEST_FIELD_BYTES = 64 * 1024;
const MOST_FIELDS = 20;
const MOST_ERRORS = 100;

/** What a function threw, as JSON. Structured clone alone would drop an error's `code` and its other fields. */
export type Thrown =
  | { name: string; message: string; stack: string; fields: [key: string, value: Thrown][] }
  | { value: InlineValue }
  /** An array with errors in it, each of which may be as long as any. */
  | { items: Thrown[] };

const clip = (text: unknown): string => String(text).slice(0, LONGEST_TEXT);

/** Each error keeps up to `MOST_FIELDS` of its fields, and all of them together up to `MOST_ERRORS` inner errors. */
export function describeThrown(thrown: unknown, within: unknown[] = [], budget = { errors: MOST_ERRORS }): Thrown {
  if (within.includes(thrown)) return { value: JSON.stringify("[Circular]") };
  const describe = (part: unknown): Thrown => describeThrown(part, [...within, thrown], budget);
  if (Array.isArray(thrown) && thrown.some(isError)) return { items: thrown.slice(0, MOST_ERRORS).map(describe) };
  if (!isError(thrown)) return { value: encodeOrShow(thrown) };
  if (budget.errors-- < 0) return { value: JSON.stringify(summarizeThrown(thrown).slice(0, 200)) };
  const keys = new Set(["code", "cause", "errors", ...Object.keys(thrown)].filter((key) => key in thrown));
  const fields = [...keys]
    .slice(0, MOST_FIELDS)
    .map((key): [string, Thrown] => [key, describe(Reflect.get(thrown, key))]);
  return { name: clip(thrown.name), message: clip(thrown.message), stack: clip(thrown.stack), fields };
}

export function reviveThrown(thrown: Thrown): unknown {
  if ("value" in thrown) return decodeValue(thrown.value);
  if ("items" in thrown) return thrown.items.map(reviveThrown);
  const { name, message, stack, fields } = thrown;
  const error = Object.defineProperty(new Error(message), "name", { value: name, writable: true, configurable: true });
  return Object.assign(error, { stack }, Object.fromEntries(fields.map(([key, value]) => [key, reviveThrown(value)])));
}

/** One line for a failure's message. */
export function summarizeThrown(thrown: unknown): string {
  return clip(isError(thrown) ? `${thrown.name}: ${thrown.message}` : `${inspect(thrown)}, which is not an Error.`);
}

function encodeOrShow(value: unknown): InlineValue {
  try {
    const encoded = encodeValue(copyableOrShown(value));
    if (!Buffer.isBuffer(encoded)) return encoded;
    if (encoded.length <= LONGEST_FIELD_BYTES) return { v8: encoded.toString("base64") };
  } catch {
    // How it looks will have to do.
  }
  return JSON.stringify(clip(inspect(value)));
}
