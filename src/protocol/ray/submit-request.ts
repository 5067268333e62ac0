import * as v from "valibot";
import { TroupeError } from "../../../actors/basics/errors.js";
import { newId } from "../../../actors/basics/ids.js";
import {
  argumentProblem,
  dictionary,
  fields,
  invalidInput,
  parseInput,
  strings,
} from "../../../actors/basics/validation.js";
import { ORIGIN, type Submission } from "../../jobs/submission.js";
import { fromRayRuntimeEnv, toSnakeCase } from "./runtime-env.js";
import { jobConfigOf } from "./variables.js";

const text = v.string("must be a string");
const number = v.number("must be a number");
const anyValues = dictionary<unknown>(() => undefined);

// Only the shapes. The runtime checks the values, as it does for any job.
export const submitRequestSchema = fields({
  entrypoint: text,
  submission_id: v.optional(text),
  job_id: v.optional(text),
  metadata: v.optional(strings),
  runtime_env: v.optional(anyValues),
  entrypoint_num_cpus: v.optional(number),
  entrypoint_num_gpus: v.optional(number),
  entrypoint_memory: v.optional(number),
  entrypoint_resources: v.optional(anyValues),
  entrypoint_label_selector: v.optional(strings),
});

/** The resource with which Ray's users keep a job on the node that took it. Here, that is where jobs run anyway. */
const HEAD_NODE = "node:__internal_head__";

/** Ray's names for our fields. */
const RAY_NAMES = Object.entries({
  "resources.cpus": "entrypoint_num_cpus",
  "resources.gpus": "entrypoint_num_gpus",
  "resources.memoryBytes": "entrypoint_memory",
  "resources.custom": "entrypoint_resources",
  labelSelector: "entrypoint_label_selector",
  id: "submission_id",
});

export function fromSubmitRequest(body: unknown): Submission {
  const request = parseInput(submitRequestSchema, withoutNulls(body), "The body");
  const { entrypoint, metadata, runtime_env: sent } = request;
  const id = request.submission_id || request.job_id || `raysubmit_${newId(16)}`;
  if (/%[\da-f]{2}/i.test(id)) {
    throw invalidInput("submission_id", "must not hold % and two hex digits, which Ray's client sends as another id");
  }
  const tooLong = argumentProblem(`RAY_JOB_CONFIG_JSON_ENV_VAR=${jobConfigOf(id, metadata, sent)}`);
  if (tooLong) throw invalidInput("metadata", `and runtime_env go to the job in one variable, and together ${tooLong}`);

  const { [HEAD_NODE]: _, ...custom } = request.entrypoint_resources ?? {};
  const runtimeEnv = sent && fromRayRuntimeEnv(sent);
  const submission = {
    id,
    entrypoint,
    metadata,
    runtimeEnv,
    ...stopSettingsOf({ ...process.env, ...(runtimeEnv?.envVars as object) }),
    resources: {
      cpus: request.entrypoint_num_cpus ?? 0,
      gpus: request.entrypoint_num_gpus,
      memoryBytes: request.entrypoint_memory,
      custom: request.entrypoint_resources && custom,
    },
    labelSelector: request.entrypoint_label_selector,
    [ORIGIN]: { ray: { runtimeEnv: sent ?? null } },
  };
  return submission as Submission;
}

/** The runtime's refusal, with the field under the name that a Ray user knows. */
export function inRayTerms(error: unknown): unknown {
  if (!(error instanceof TroupeError) || !error.field) return error;
  const { code, message, field } = error;
  if (field.startsWith("runtimeEnv")) {
    // Up to a variable's name, which is the user's own.
    const [, keys = "", name = "", problem = ""] = /^(runtimeEnv(?:\.envVars)?)(\S*)(.*)$/s.exec(message) ?? [];
    const path = toSnakeCase(keys) + (keys.endsWith("envVars") ? name : toSnakeCase(name));
    return new TroupeError(code, path + problem.replace(/\b[a-z]+(?:[A-Z][a-z]+)+\b/g, toSnakeCase));
  }
  const [ours, theirs] = RAY_NAMES.find(([name]) => field.startsWith(name) && message.startsWith(name)) ?? [];
  return ours
    ? new TroupeError(code, theirs + message.slice(ours.length).replace(/use ([cg]pus)/, "use entrypoint_num_$1"))
    : error;
}

function withoutNulls(input: unknown): Record<string, unknown> {
  const entries = Object.entries(parseInput(anyValues, input, "The body"));
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

function stopSettingsOf({ RAY_JOB_STOP_SIGNAL: signal, RAY_JOB_STOP_WAIT_TIME_S: seconds }: NodeJS.ProcessEnv) {
  if (seconds && !/^\s*\d{1,8}(\.\d+)?\s*$/.test(seconds)) {
    throw invalidInput("RAY_JOB_STOP_WAIT_TIME_S", "must be a number of seconds");
  }
  return {
    stopSignal: signal === "SIGINT" ? signal : undefined,
    stopGraceMs: seconds ? Number(seconds) * 1000 : undefined,
  };
}
