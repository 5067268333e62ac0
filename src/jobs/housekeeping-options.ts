import * as v from "valibot";
import { duration, fields, invalidInput, parseInput, path, wholeNumber } from "../../actors/basics/validation.js";
import type { FinalStatus } from "../../machines/statuses.js";

const SMALLEST_LOG_CAP_BYTES = 1024;

/** A finished job is deleted once it is past either limit, and no unfinished job depends on it. */
export interface Retention {
  /** Time since it ended. */
  maxAgeMs?: number;
  /** How many of the jobs that ended last are kept. */
  maxCount?: number;
}

/** It needs a limit, a status or `all`. With neither limit, every finished job of that status goes. */
export interface PruneOptions extends Retention {
  /** Says that every finished job is meant. */
  all?: boolean;
  /** Leaves all other jobs alone, and does not count them. */
  status?: FinalStatus | readonly FinalStatus[];
}

export interface EventLogOptions {
  /** Default: `export_events/event_EXPORT_SUBMISSION_JOB.log` in the state folder. */
  path?: string;
  /** The size at which the file is rotated. Default: 100 MiB. */
  maxBytes?: number;
  /** How many rotated files are kept. Default: 20. */
  maxBackups?: number;
}

const limits = { maxAgeMs: v.optional(duration(0)), maxCount: v.optional(wholeNumber(0)) };
const finalStatus = v.picklist(["SUCCEEDED", "FAILED", "STOPPED"], "must be SUCCEEDED, FAILED or STOPPED");

export const pruneSchema = fields({
  ...limits,
  all: v.optional(v.boolean("must be true or false")),
  status: v.optional(v.lazy((input) => (Array.isArray(input) ? v.array(finalStatus) : finalStatus))),
});

export function parsePruneOptions(options: unknown): PruneOptions {
  const { all = false, ...choice } = parseInput(pruneSchema, options, "The options");
  const chooses = Object.values(choice).some((value) => value !== undefined);
  if (all && chooses) throw invalidInput("all", "cannot be given together with maxAgeMs, maxCount or status");
  if (!all && !chooses)
    throw invalidInput("all", "must be true to delete every finished job. Or give maxAgeMs, maxCount or status");
  return choice;
}

const eventLogFields = fields({
  path: v.optional(path),
  maxBytes: v.optional(wholeNumber(1024)),
  maxBackups: v.optional(wholeNumber(0, 1000)),
});

/** The runtime's options for housekeeping. All of it is off unless asked for. */
export const housekeepingOptions = {
  retention: v.optional(fields(limits)),
  maxLogBytes: v.optional(wholeNumber(SMALLEST_LOG_CAP_BYTES)),
  eventLog: v.optional(v.lazy((input) => (typeof input === "boolean" ? v.boolean() : eventLogFields))),
};
