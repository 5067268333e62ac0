import { isProxy } from "node:util/types";
import type { StoredValue } from "../../machines/job-spec.js";
import { messageOf, TroupeError } from "../basics/errors.js";
import { deserializeWhole, HiddenState, serializeWhole } from "./whole-copy.js";

const MAX_VALUE_BYTES = 256 * 1024 * 1024;
/** Anything larger gets a file, so that neither the journal nor the host's memory grows with it. */
const MAX_INLINE_BYTES = 8 * 1024;
const MOST_JSON_PARTS = 64;

export type InlineValue = Exclude<StoredValue, { file: string }>;

/**
 * Copies a value by the rules of structured clone. Bytes come back for one that needs a file.
 * Throws an error whose message completes "the value ...".
 */
export function encodeValue(value: unknown): InlineValue | Buffer {
  let bytes: Buffer;
  try {
    if (isSmallJson(value, [])) {
      const json = JSON.stringify(value);
      if (json.length <= MAX_INLINE_BYTES) return json;
    }
    bytes = serializeWhole(value);
  } catch (error) {
    if (error instanceof HiddenState)
      throw new Error(
        `holds an instance of ${error.message}, of whose state not all can be copied. Use plain data, such as a URL's href`,
      );
    // V8 quotes the source of a function that it refuses, and that may hold a secret.
    const why = /could not be cloned/.test(messageOf(error))
      ? "holds something that structured clone cannot copy, such as a function, a promise, a module, or a Proxy like process.env"
      : `cannot be copied (${messageOf(error)})`;
    throw new Error(`${why}. Use plain data`);
  }
  if (bytes.length > MAX_VALUE_BYTES) {
    throw new RangeError(
      `takes ${bytes.length} bytes, and the limit is ${MAX_VALUE_BYTES}. Pass a file's path instead`,
    );
  }
  return bytes.length > MAX_INLINE_BYTES ? bytes : { v8: bytes.toString("base64") };
}

export function encodeArgs(args: readonly unknown[]): InlineValue | Buffer {
  try {
    return encodeValue(args);
  } catch (error) {
    const code = error instanceof RangeError ? "LIMIT_EXCEEDED" : "INVALID_INPUT";
    throw new TroupeError(code, `args ${messageOf(error)}.`, { field: "args" });
  }
}

export function decodeValue(value: InlineValue | Buffer): unknown {
  if (typeof value === "string") return JSON.parse(value);
  // Typed arrays come out as views of these bytes, so the bytes must not be part of Node's shared pool.
  return deserializeWhole("v8" in value ? new Uint8Array(Buffer.from(value.v8, "base64")) : value);
}

/** Whether JSON, which is ten times quicker on small values, would give back exactly what structured clone does. */
function isSmallJson(value: unknown, seen: unknown[]): boolean {
  switch (typeof value) {
    case "string":
      return value.length <= MAX_INLINE_BYTES;
    case "number":
      return Number.isFinite(value) && !Object.is(value, -0);
    case "boolean":
      return true;
    case "object": {
      if (value === null) return true;
      if (seen.includes(value) || seen.push(value) > MOST_JSON_PARTS || isProxy(value)) return false;
      const prototype = Object.getPrototypeOf(value);
      if (prototype !== (Array.isArray(value) ? Array.prototype : Object.prototype)) return false;
      if (Array.isArray(value) && value.length > MAX_INLINE_BYTES) return false;
      const parts = Object.values(value);
      // An array may have holes, or properties of its own.
      if (Array.isArray(value) && (parts.length !== value.length || value.includes(undefined))) return false;
      return parts.every((part) => isSmallJson(part, seen));
    }
    default:
      return false;
  }
}
