import { setTimeout as delay } from "node:timers/promises";
import { backoffMs } from "../../../machines/backoff.js";
import { describeWork } from "../../../machines/job-spec.js";
import type { Job } from "../../jobs/job.js";
import type { JobRecord } from "../../jobs/records.js";
import { decodeText } from "../../store/logs/read-log.js";

const LONGEST_RECHECK_MS = 25;
const LONGEST_COMMAND = 1000;

const hasStarted = ({ attempts }: JobRecord): boolean => attempts.some(({ startedAt }) => startedAt !== null);

/**
 * A job's log as Ray's clients expect it. It is empty until the job has started or ended, since they take output to
 * mean RUNNING. It opens with a line of ours, since `ray job logs` joins the first line to a prefix of its own.
 */
export async function* rayLogText(job: Job, record: JobRecord, follow: boolean, signal: AbortSignal) {
  const isHeldBack = (): boolean => !hasStarted(record) && !record.ending;
  if (!follow && isHeldBack()) return;
  let isFirst = true;
  for await (const text of decodeText(job.streamLogs({ follow, signal }))) {
    // Mostly for the moment in which the start is being stored.
    for (let looks = 0; isHeldBack(); looks++) await delay(backoffMs(1, looks, LONGEST_RECHECK_MS), null, { signal });
    yield isFirst ? openingOf(record) + text : text;
    isFirst = false;
  }
}

function openingOf(record: JobRecord): string {
  const command = describeWork(record.spec).slice(0, LONGEST_COMMAND).replace(/\s+/g, " ");
  return hasStarted(record) ? `Running entrypoint for job ${record.id}: ${command}\n` : "";
}
