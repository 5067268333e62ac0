import * as v from "valibot";
import { randomName } from "../../actors/basics/ids.js";
import { exportFields } from "../../actors/user-code/module-reference.js";
import { encodeArgs } from "../../actors/user-code/values.js";
import type { FunctionSpec, JobOptions } from "../../machines/job-spec.js";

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

export const functionFields = {
  ...exportFields,
  args: v.optional(v.custom<unknown[]>(Array.isArray, "must be an array of the function's arguments")),
  isolation: v.optional(v.picklist(["thread", "process"], 'must be "thread" or "process"')),
  inline: v.optional(v.boolean("must be true or false")),
};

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

/** A value too large for the journal, on its way to its file. */
export interface LargeValue {
  file: string;
  bytes: Buffer;
}
