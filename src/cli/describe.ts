import { stripVTControlCharacters } from "node:util";
import { describeWork } from "../../machines/job-spec.js";
import type { JobInfo } from "../jobs/job-info.js";
import { formatDuration, formatSize } from "../system/quantities.js";
import type { SeenInfo, SeenStatus } from "./job-reader.js";
import { printable, quoted, type Style } from "./terminal.js";

export const STATUS_STYLES: Record<SeenStatus, Style> = {
  PENDING: "dim",
  RUNNING: "cyan",
  SUCCEEDED: "green",
  FAILED: "red",
  STOPPED: "yellow",
  UNKNOWN: "yellow",
};

const CAUSES: Partial<Record<NonNullable<JobInfo["errorType"]>, string>> = {
  JOB_ENTRYPOINT_COMMAND_START_ERROR: "could not start",
  RUNTIME_ENV_SETUP_FAILURE: "setup failed",
  JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE: "unschedulable",
  JOB_TIMEOUT: "timed out",
  JOB_QUEUE_TIMEOUT: "queued too long",
  JOB_MEMORY_LIMIT: "over memory limit",
  JOB_DEPENDENCY_FAILED: "dependency failed",
  JOB_FUNCTION_ERROR: "threw",
  JOB_INTERRUPTED: "interrupted",
  JOB_LOST: "lost",
};

export function commandOf(job: Parameters<typeof describeWork>[0]): string {
  const isWords = job.module === undefined && Array.isArray(job.entrypoint);
  return isWords ? (job.entrypoint as string[]).map(quoted).join(" ") : describeWork(job).trim();
}

/** Why a job or an attempt failed, in a word or two. */
export function causeOf({ errorType, exitCode, signal }: Pick<JobInfo, "errorType" | "exitCode" | "signal">): string {
  if (errorType === null) return "";
  if (errorType === "JOB_ENTRYPOINT_COMMAND_ERROR") return exitCode ? `exit ${exitCode}` : (signal ?? "killed");
  return CAUSES[errorType] ?? "supervisor failed";
}

/** How long its latest attempt ran, or has been running. */
export function runTimeOf({ status, startedAt, endedAt }: SeenInfo): string {
  return startedAt === null || status === "UNKNOWN" ? "" : formatDuration((endedAt ?? Date.now()) - startedAt);
}

/** The API's messages name its fields, as in `timeoutMs of 90000`. Here the same limit was typed as `90s`. */
function withUnits(message: string): string {
  return message
    .replace(
      /its (queueT|t)imeoutMs of (\d+)/,
      (_, kind, ms) => `its ${kind === "t" ? "" : "queue "}timeout of ${formatDuration(Number(ms))}`,
    )
    .replace(
      /(\d+) bytes of memory, over its memoryLimitBytes of (\d+)/,
      (_, used, limit) => `${formatSize(Number(used))} of memory, over its limit of ${formatSize(Number(limit))}`,
    );
}

/** A message's own sentence, and the lines of the log that follow it, less their colours. Both are printable. */
export function partsOf(message: string): { summary: string; lastLines: string[] } {
  const [, summary = message, log] = /^(.*?) Last lines of its log:\n(.*)$/s.exec(message) ?? [];
  // What a carriage return wrote over was never meant to stay.
  const asShown = (line: string): string => (line.trimEnd().split("\r").at(-1) as string).replaceAll("\t", "    ");
  const lastLines = log === undefined ? [] : stripVTControlCharacters(log).split("\n").map(asShown);
  return { summary: printable(withUnits(summary)), lastLines: lastLines.map(printable) };
}
