import { resolve } from "node:path";
import * as v from "valibot";
import { newId } from "../../actors/basics/ids.js";
import {
  argumentProblem,
  dictionary,
  duration,
  fields,
  parseInput,
  path,
  strings,
  wholeNumber,
} from "../../actors/basics/validation.js";
import { resolveModule } from "../../actors/user-code/module-reference.js";
import {
  type FunctionSpec,
  type JobOptions,
  type JobSpec,
  type Origin,
  STOP_SIGNALS,
} from "../../machines/job-spec.js";
import type { LargeValue } from "./function-submission.js";
import { type FunctionSubmission, functionFields, setArgs } from "./function-submission.js";
import { LABEL_KEY, LABEL_SELECTOR } from "./labels.js";
import { resourcesSchema } from "./resources-schema.js";
import { resolvePaths, runtimeEnvSchema } from "./runtime-env.js";

const MAX_ID_LENGTH = 256;
const MAX_METADATA_LENGTH = 1_000_000;
const MAX_RETRIES = 10_000;

export interface CommandSubmission extends JobOptions {
  /** Up to 256 printable characters other than `/ ? #`. Default: a new one. */
  id?: string;
  /** A shell line, or a program and its arguments to run with no shell. */
  entrypoint: string | readonly string[];
  /** For clients: stands in for the host's directory when there is no `cwd`. Kubernetes and Ray ignore it. */
  defaultCwd?: string;
  module?: undefined;
}

export type Submission = CommandSubmission | FunctionSubmission;

/** The key under which the server adds a job's origin to its submission. No JSON can hold it. */
export const ORIGIN = Symbol("origin");

const id = v.pipe(
  v.string("must be a string"),
  v.nonEmpty("must not be empty"),
  v.maxLength(MAX_ID_LENGTH, `must be at most ${MAX_ID_LENGTH} characters`),
  v.regex(/^[^/?#\p{Cc}\p{Cs}\p{Zl}\p{Zp}]*$/u, "must hold only printable characters other than / ? and #"),
  v.check((text) => text !== "." && text !== "..", 'must not be "." or "..", which cannot be part of a URL'),
);

function entrypointProblem(entrypoint: unknown): string | undefined {
  if (typeof entrypoint === "string") return argumentProblem(entrypoint);
  if (!Array.isArray(entrypoint)) return "must be a shell line, or an array of a program and its arguments";
  if (!entrypoint[0]) return "must begin with the program to run";
  const problem = Array.from(entrypoint, argumentProblem).find(Boolean);
  return problem && `has a word that ${problem}`;
}

const entrypoint = v.pipe(
  v.custom<string | string[]>(
    (input) => entrypointProblem(input) === undefined,
    ({ input }) => entrypointProblem(input) as string,
  ),
  v.metadata({ type: ["string", "array"], items: { type: "string" } }),
  v.transform((words) => (typeof words === "string" ? words : [...words])),
);

const metadata = v.pipe(
  strings,
  v.check(
    (entries) =>
      Object.entries(entries).reduce((sum, [key, text]) => sum + key.length + text.length, 0) <= MAX_METADATA_LENGTH,
    `must be at most ${MAX_METADATA_LENGTH} characters in all`,
  ),
);

const labelSelector = dictionary<string>((key, condition) => {
  if (!LABEL_KEY.test(key))
    return "is not a label's key: up to 63 letters, digits and _ . -, after an optional prefix/";
  return typeof condition === "string" && LABEL_SELECTOR.test(condition)
    ? undefined
    : "must be v, !v, in(a,b) or !in(a,b)";
});

const jobOptions = {
  id: v.optional(id),
  cwd: v.optional(path),
  defaultCwd: v.optional(path),
  metadata: v.optional(metadata),
  runtimeEnv: v.optional(runtimeEnvSchema),
  stopSignal: v.optional(v.picklist(STOP_SIGNALS, `must be one of ${STOP_SIGNALS.join(", ")}`)),
  stopGraceMs: v.optional(duration(0)),
  resources: v.optional(resourcesSchema),
  labelSelector: v.optional(labelSelector),
  priority: v.optional(wholeNumber(-1e9, 1e9)),
  timeoutMs: v.optional(duration(1)),
  queueTimeoutMs: v.optional(duration(1)),
  memoryLimitBytes: v.optional(wholeNumber(1)),
  retries: v.optional(wholeNumber(0, MAX_RETRIES)),
  retryDelayMs: v.optional(duration(0)),
  after: v.optional(v.array(id, "must be an array of job ids")),
  executor: v.optional(v.string("must be the name of an executor")),
};

export const commandSchema = fields({ entrypoint, ...jobOptions });
export const functionSchema = fields(
  { ...functionFields, ...jobOptions },
  { entrypoint: "cannot be given together with module. A job is a command or a function" },
);

export interface ParsedSubmission {
  id: string;
  /** Set if the id was made just now, so that no stored job can have it. */
  hasNewId?: boolean;
  spec: JobSpec;
  /** Arguments that the spec only names. */
  largeArgs?: LargeValue;
}

/** Validates and copies a submission, so that nothing the caller does to it later reaches the job. */
export function parseSubmission(input: unknown): ParsedSubmission {
  const isFunction = (input as Partial<FunctionSubmission> | undefined)?.module !== undefined;
  const {
    id: givenId,
    defaultCwd,
    ...given
  } = parseInput(
    isFunction ? functionSchema : commandSchema,
    without(isFunction ? "entrypoint" : "module", input),
    "The job",
  );
  const spec = given as JobSpec;
  const [id, hasNewId] = [givenId ?? newId(), givenId === undefined];
  const cwd = given.cwd ?? defaultCwd;
  if (given.cwd === undefined && (given.executor !== undefined || given.labelSelector)) spec.inheritsCwd = true;
  spec.cwd = cwd === undefined ? process.cwd() : resolve(cwd);
  if (spec.runtimeEnv) resolvePaths(spec.runtimeEnv, spec.cwd);
  const origin = (input as { [ORIGIN]?: Origin })[ORIGIN];
  if (origin) spec.origin = origin;
  if (!("module" in given)) return { id, hasNewId, spec };
  given.module = resolveModule(given.module, spec.cwd);
  return { id, hasNewId, spec, largeArgs: given.args && setArgs(spec as FunctionSpec, given.args) };
}

/** The types let a job set the other kind's field to undefined. */
function without(field: string, input: unknown): unknown {
  if (!Object.hasOwn(Object(input), field)) return input;
  const { [field]: value, ...rest } = input as Record<string, unknown>;
  return value === undefined ? rest : input;
}

const rerunSchema = fields({ id: v.optional(id, () => newId()) });

/** The id that the options of `rerun` give the new job. */
export function parseRerun(options: unknown): string {
  return parseInput(rerunSchema, options, "The options").id;
}
