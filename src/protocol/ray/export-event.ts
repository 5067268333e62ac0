import { customAlphabet } from "nanoid";
import type { JobSpec } from "../../../machines/job-spec.js";
import type { JobInfo } from "../../jobs/job-info.js";
import { toRayRecord } from "./job-record.js";
import { toRayRuntimeEnv } from "./runtime-env.js";

const newEventId = customAlphabet("0123456789abcdefABCDEF", 18);

/** A status change in the format of Ray's EXPORT_SUBMISSION_JOB events, less the values of environment variables. */
export function exportEventOf(info: JobInfo, spec: JobSpec): object {
  const record = toRayRecord(info, undefined, { id: "", address: "" });
  return {
    event_id: newEventId(),
    timestamp: Math.floor(Date.now() / 1000),
    source_type: "EXPORT_SUBMISSION_JOB",
    event_data: {
      submission_job_id: info.id,
      status: info.status,
      entrypoint: record.entrypoint,
      message: info.message,
      metadata: info.metadata ?? {},
      start_time: String(info.submittedAt),
      end_time: info.endedAt?.toString(),
      error_type: info.errorType ?? undefined,
      driver_exit_code: record.driver_exit_code ?? undefined,
      runtime_env_json: JSON.stringify(publicRuntimeEnvOf(spec)),
    },
  };
}

function publicRuntimeEnvOf({ origin, runtimeEnv }: JobSpec): object | null {
  const whole = origin?.ray ? origin.ray.runtimeEnv : runtimeEnv && toRayRuntimeEnv(runtimeEnv);
  return whole ? { ...whole, env_vars: undefined } : null;
}
