export const JOB_STATUSES = ["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"] as const;
export const FINAL_STATUSES = ["SUCCEEDED", "FAILED", "STOPPED"] as const;

export type JobStatus = (typeof JOB_STATUSES)[number];
export type FinalStatus = Exclude<JobStatus, "PENDING" | "RUNNING">;

export function isFinal(status: JobStatus): status is FinalStatus {
  return status !== "PENDING" && status !== "RUNNING";
}
