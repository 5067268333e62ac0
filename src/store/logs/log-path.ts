import type { JobRecord } from "../../jobs/records.js";

export const LOGS_FOLDER = "logs";

/** Names a job's files. Ids stay out of paths: they may be long, differ only in case, or be used again. */
export function fileKeyOf({ seq, submittedAt }: Pick<JobRecord, "seq" | "submittedAt">): string {
  return `${seq}-${submittedAt.toString(36)}`;
}

export function logPathOf(stateDir: string, job: JobRecord): string {
  return logPathOfKey(stateDir, fileKeyOf(job));
}

export const logPathOfKey = (stateDir: string, fileKey: string): string => `${stateDir}/${LOGS_FOLDER}/${fileKey}.log`;
