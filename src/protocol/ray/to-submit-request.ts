import { TroupeError } from "../../../actors/basics/errors.js";
import { parseInput } from "../../../actors/basics/validation.js";
import type { JobSpec } from "../../../machines/job-spec.js";
import { commandSchema, type Submission } from "../../jobs/submission.js";
import type { Http } from "../http.js";
import { uploadRuntimeEnv } from "../upload.js";
import { toRayRuntimeEnv } from "./runtime-env.js";
import { type RaySubmitRequest, shellLineOf } from "./wire.js";

/** A submission for a real Ray cluster. What Ray could not honour is refused, never dropped. */
export async function toSubmitRequest(submission: Submission, http: Http): Promise<RaySubmitRequest> {
  if (submission?.module !== undefined) throw notInRay("module");
  const parsed = parseInput(commandSchema, submission, "The job");
  const { id, entrypoint, metadata, runtimeEnv = {}, resources = {}, labelSelector, ...rest } = parsed;
  const { stopSignal, stopGraceMs, defaultCwd = ".", ...others } = rest;
  const unsupported = {
    ...others,
    "resources.diskBytes": resources.diskBytes,
    "runtimeEnv.npm": runtimeEnv.npm,
    stopSignal: stopSignal === "SIGTERM" || stopSignal === "SIGINT" ? undefined : stopSignal,
  };
  for (const [field, value] of Object.entries(unsupported)) if (value !== undefined) throw notInRay(field);

  const envVars = { ...runtimeEnv.envVars, ...stopVariablesOf({ stopSignal, stopGraceMs }) };
  return {
    entrypoint: shellLineOf(entrypoint),
    submission_id: id,
    metadata,
    runtime_env: toRayRuntimeEnv({ ...(await uploadRuntimeEnv(http, runtimeEnv, defaultCwd)), envVars }),
    entrypoint_num_cpus: resources.cpus,
    entrypoint_num_gpus: resources.gpus,
    entrypoint_memory: resources.memoryBytes,
    entrypoint_resources: resources.custom,
    entrypoint_label_selector: labelSelector,
  };
}

/** Ray fails the job if its grace period is not whole seconds. */
export function stopVariablesOf({ stopSignal, stopGraceMs }: Pick<JobSpec, "stopSignal" | "stopGraceMs">) {
  return {
    ...(stopSignal && { RAY_JOB_STOP_SIGNAL: stopSignal }),
    ...(stopGraceMs !== undefined && { RAY_JOB_STOP_WAIT_TIME_S: String(Math.ceil(stopGraceMs / 1000)) }),
  };
}

function notInRay(field: string): TroupeError {
  const message = `${field} cannot be honoured by Ray's API. Leave it out, or use a runtime with the ray executor.`;
  return new TroupeError("NOT_SUPPORTED", message, { field });
}
