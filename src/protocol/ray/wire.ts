import type { JobStatus } from "../../../machines/statuses.js";

/** The release of Ray whose Jobs API this speaks. Clients refuse a server whose version they cannot parse. */
export const RAY_VERSION = "2.54.0";
export const RAY_API_VERSION = "4";

/** The body of `POST /api/jobs/`. */
export interface RaySubmitRequest {
  entrypoint: string;
  submission_id?: string;
  metadata?: Record<string, string>;
  runtime_env?: Record<string, unknown>;
  entrypoint_num_cpus?: number;
  entrypoint_num_gpus?: number;
  entrypoint_memory?: number;
  entrypoint_resources?: Record<string, number>;
  entrypoint_label_selector?: Record<string, string>;
}

export interface RayJobRecord {
  /** "DRIVER" marks a Ray program that was started in some other way, and has no `submission_id`. */
  type: "SUBMISSION" | "DRIVER";
  job_id: string | null;
  submission_id: string | null;
  driver_info: { id: string; node_ip_address: string; pid: string } | null;
  status: JobStatus;
  entrypoint: string;
  message: string | null;
  error_type: string | null;
  /** When it was submitted, in epoch milliseconds. */
  start_time: number | null;
  end_time: number | null;
  metadata: Record<string, string> | null;
  runtime_env: Record<string, unknown> | null;
  driver_agent_http_address: string | null;
  driver_node_id: string | null;
  /** Minus the signal's number, if one ended it. */
  driver_exit_code: number | null;
}

/** An entrypoint as Ray takes it: always one shell line. */
export function shellLineOf(entrypoint: string | readonly string[]): string {
  if (typeof entrypoint === "string") return entrypoint;
  return entrypoint
    .map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}
