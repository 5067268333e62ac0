import { inspect } from "node:util";
import { isNativeError } from "node:util/types";
import { decodeValue, encodeValue, type InlineValue } from "./values.js";

const LONGEST_TEXT = 8000;
const MOST_PARTS = 20;

/** What a function threw, as JSON. Structured clone alone would drop an error's `code` and its other fields. */
export type Thrown =
  { name: string; message: string; stack: string; fields: [key: string, value: Thrown][] } | { value: InlineValue };

const isError = (value: unknown): value is Error => isNativeError(value) || value instanceof Error;

const clip = (text: unknown): string => String(text).slice(0, LONGEST_TEXT);

export function describeThrown(thrown: unknown, budget = { parts: MOST_PARTS }): Thrown {
  if (!isError(thrown)) return { value: encodeOrShow(thrown) };
  const keys = new Set(["code", "cause", "errors", ...Object.keys(thrown)].filter((key) => key in thrown));
  const fields: [string, Thrown][] = [];
  for (const key of keys) {
    if (budget.parts-- > 0) fields.push([key, describeThrown(Reflect.get(thrown, key), budget)]);
  }
  return { name: clip(thrown.name), message: clip(thrown.message), stack: clip(thrown.stack), fields };
}

export function reviveThrown(thrown: Thrown): unknown {
  if ("value" in thrown) return decodeValue(thrown.value);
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
    const encoded = encodeValue(value);
    if (!Buffer.isBuffer(encoded)) return encoded;
  } catch {
    // How it looks will have to do.
  }
  return JSON.stringify(clip(inspect(value)));
}
