import { isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as v from "valibot";
import type { FunctionSpec, JobOptions } from "../../machines/job-spec.js";
import { invalidInput, path } from "../jobs/validation.js";
import { randomName } from "../keeper/tokens.js";
import type { LargeValue } from "./value-files.js";
import { encodeArgs } from "./values.js";

// biome-ignore lint/suspicious/noExplicitAny: only `any` lets every function's type stand here.
export type AnyFunction = (...args: any[]) => unknown;

type ArgsOf<Fn extends AnyFunction> =
  [] extends Parameters<Fn> ? { args?: Readonly<Parameters<Fn>> } : { args: Readonly<Parameters<Fn>> };

/** With the function's type, as in `submit<typeof resize>(...)`, `args` is checked and `result()` is typed. */
export type FunctionSubmission<Fn extends AnyFunction = AnyFunction> = JobOptions &
  ArgsOf<Fn> &
  Partial<Pick<FunctionSpec, "exportName" | "isolation" | "inline">> & {
    /** Up to 256 printable characters other than `/ ? #`. Default: a new one. */
    id?: string;
    /** A file URL, or a path from the job's `cwd`. */
    module: string | URL;
    entrypoint?: undefined;
  };

const MODULE_RULE = "must be a path or a file: URL";
const url = v.instance(URL);

export const functionFields = {
  // Not a union, which would word a refusal for each URL before accepting it.
  module: v.lazy((input) => (input instanceof URL ? url : path)),
  exportName: v.optional(v.pipe(v.string("must be a string"), v.maxLength(1000, "is too long")), "default"),
  args: v.optional(v.custom<unknown[]>(Array.isArray, "must be an array of the function's arguments")),
  isolation: v.optional(v.picklist(["thread", "process"], 'must be "thread" or "process"')),
  inline: v.optional(v.boolean("must be true or false")),
};

// Most jobs name the module that the job before them did, and then they share one string.
let lastModule = { name: "", cwd: "", path: "" };

export function resolveModule(module: string | URL, cwd: string): string {
  const name = typeof module === "string" ? module : module.href;
  if (name !== lastModule.name || cwd !== lastModule.cwd) lastModule = { name, cwd, path: pathOf(module, cwd) };
  return lastModule.path;
}

function pathOf(module: string | URL, cwd: string): string {
  if (typeof module === "string" && (isAbsolute(module) || !/^\w+:\/\//.test(module))) return resolve(cwd, module);
  try {
    return fileURLToPath(module);
  } catch {
    throw invalidInput("module", MODULE_RULE);
  }
}

/** Puts a copy of the arguments into the spec. Large ones are only named there, and are returned. */
export function setArgs(spec: FunctionSpec, args: unknown[]): LargeValue | undefined {
  const encoded = encodeArgs(args);
  if (Buffer.isBuffer(encoded)) return setLargeArgs(spec, encoded);
  spec.args = encoded;
  return undefined;
}

export function setLargeArgs(spec: FunctionSpec, bytes: Buffer): LargeValue {
  const file = `${randomName(20)}.args`;
  spec.args = { file };
  return { file, bytes };
}
