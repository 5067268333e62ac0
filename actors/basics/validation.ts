import * as v from "valibot";
import { TroupeError } from "./errors.js";

export function invalidInput(field: string, problem: string): TroupeError {
  return new TroupeError("INVALID_INPUT", `${field} ${problem}.`, { field });
}

/** Each schema's message says what a field must be. The value is never quoted, since it may be a secret. */
export function parseInput<Schema extends v.GenericSchema>(
  schema: Schema,
  input: unknown,
  name: string,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw invalidInput(issue.path?.map(({ key }) => String(key)).join(".") ?? name, issue.message);
}

/** An object that refuses keys it does not know, and names the ones it does. `refusals` words it for some keys. */
export function fields<Entries extends v.ObjectEntries>(entries: Entries, refusals: Record<string, string> = {}) {
  const schema = v.strictObject(entries, ({ expected, input }) => {
    if (expected === "never" && Object.hasOwn(refusals, String(input))) return refusals[String(input)] as string;
    if (expected === "never") return `is not a known field. The known ones are ${Object.keys(entries).join(", ")}`;
    return expected === "Object" ? "must be an object" : "is required";
  });
  const run = schema["~run"];
  // Valibot would take a Date, a Map or an AbortSignal for an object that sets nothing.
  const runIfPlain: typeof run = (dataset, config) =>
    run.call(schema, isPlainObject(dataset.value) ? dataset : { value: null }, config);
  Object.assign(schema, { "~run": runIfPlain });
  return schema;
}

export function wholeNumber(least: number, most: number = Number.MAX_SAFE_INTEGER) {
  const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
  const message = `must be a whole number ${range}`;
  return v.pipe(v.number(message), v.integer(message), v.minValue(least, message), v.maxValue(most, message));
}

const TEN_YEARS_MS = 10 * 365 * 86_400_000;

export function duration(least: number) {
  const message = `must be a number of milliseconds, from ${least} to ten years`;
  return v.pipe(v.number(message), v.minValue(least, message), v.maxValue(TEN_YEARS_MS, message));
}

/** Linux takes no longer argument or environment entry. */
export const MAX_ARGUMENT_BYTES = 131_071;

const fitsInArgument = (text: string): boolean =>
  text.length * 3 <= MAX_ARGUMENT_BYTES || Buffer.byteLength(text) <= MAX_ARGUMENT_BYTES;

/** What is wrong with text that is to be passed to a program, if anything. */
export function argumentProblem(text: unknown): string | undefined {
  if (typeof text !== "string") return "must be a string";
  if (text.includes("\0")) return "must not contain a NUL character";
  return fitsInArgument(text) ? undefined : `must be at most ${MAX_ARGUMENT_BYTES} bytes; put long text in a file`;
}

export const path = v.pipe(
  v.string("must be a string"),
  v.nonEmpty("must not be empty"),
  v.excludes("\0", "must not contain a NUL character"),
);

/** A plain object with any keys. Valibot's own `record` would silently drop `constructor` and `prototype`. */
export function dictionary<Value>(problemWith: (key: string, value: unknown) => string | undefined) {
  return v.pipe(
    v.custom<Record<string, Value>>(isPlainObject, "must be a plain object"),
    v.metadata({ type: "object" }),
    v.rawTransform(({ dataset: { value: input }, addIssue }) => {
      const copy = { ...input };
      for (const key of Object.keys(copy)) {
        const value = copy[key];
        const message = problemWith(key, value);
        if (message) addIssue({ message, path: [{ type: "unknown", origin: "value", input, key, value }] });
      }
      return copy;
    }),
  );
}

export const strings = dictionary<string>((_key, value) =>
  typeof value === "string" ? undefined : "must be a string",
);

export const abortSignal = v.instance(AbortSignal, "must be an AbortSignal");

function isPlainObject(value: unknown): boolean {
  return Object.prototype.toString.call(value) === "[object Object]";
}
