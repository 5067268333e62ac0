import { constants } from "node:os";
import { describeWork, type Origin } from "../../../machines/job-spec.js";
import type { JobInfo } from "../../jobs/job-info.js";
import { type RayJobRecord, shellLineOf } from "./wire.js";

/** The one node that Ray's clients are told of. */
export interface RayNode {
  id: string;
  address: string;
}

/** Only a job that came through Ray's API shows its `runtime_env`, values and all. */
export function toRayRecord(info: JobInfo, origin: Origin | undefined, node: RayNode): RayJobRecord {
  const hasStarted = info.startedAt !== null;
  const signalNumber = info.status === "FAILED" ? constants.signals[info.signal as NodeJS.Signals] : undefined;
  return {
    type: "SUBMISSION",
    job_id: null,
    submission_id: info.id,
    driver_info: null,
    status: info.status,
    entrypoint: info.module === undefined ? shellLineOf(info.entrypoint) : describeWork(info),
    message: info.message,
    error_type: info.errorType,
    start_time: info.submittedAt,
    end_time: info.endedAt,
    metadata: info.metadata ?? null,
    runtime_env: origin?.ray?.runtimeEnv ?? null,
    driver_agent_http_address: hasStarted ? node.address : null,
    driver_node_id: hasStarted ? node.id : null,
    driver_exit_code: info.exitCode ?? (signalNumber ? -signalNumber : null),
  };
}

const EXIT_REASON_OF = { SUCCEEDED: "FINISHED", STOPPED: "KILLED" } as const;

/** Ray keeps only the time of the submit, so that also stands for the start. */
export function fromRayRecord(record: RayJobRecord): JobInfo {
  const { status, driver_exit_code: code, start_time: submittedAt } = record;
  const signal = code && code < 0 && Object.entries(constants.signals).find(([, number]) => number === -code)?.[0];
  const failure = signal ? "KILLED" : code ? "FAILED" : "ERROR";
  const info = {
    id: record.submission_id,
    status,
    message: record.message ?? "",
    errorType: record.error_type,
    exitReason: status === "FAILED" ? failure : (EXIT_REASON_OF[status as "STOPPED"] ?? null),
    exitCode: signal ? null : code,
    signal: signal || null,
    submittedAt,
    startedAt: status !== "PENDING" && record.driver_node_id ? submittedAt : null,
    stopRequestedAt: null,
    endedAt: record.end_time,
    usage: null,
    progress: null,
    attempts: [],
    entrypoint: record.entrypoint,
    cwd: "",
    metadata: record.metadata ?? undefined,
  };
  return info as JobInfo;
}
