import * as v from "valibot";
import { TroupeError } from "../../../actors/basics/errors.js";
import { abortSignal, fields, invalidInput, parseInput, wholeNumber } from "../../../actors/basics/validation.js";
import type { LogOptions } from "../../jobs/job.js";
import { type JobRecord, logStartOf } from "../../jobs/records.js";
import { decodeText, type LogRange } from "./read-log.js";

const MAX_LOG_STRING_LENGTH = 256 * 1024 * 1024;

const logOptionsSchema = fields({
  tail: v.optional(wholeNumber(0)),
  attempt: v.optional(wholeNumber(1)),
  offset: v.optional(wholeNumber(0)),
  follow: v.optional(v.boolean("must be true or false")),
  signal: v.optional(abortSignal),
});

/** The bytes of a job's log that the options ask for. */
export function logRangeOf(job: JobRecord, options: LogOptions): LogRange {
  const { tail, attempt, offset = 0 } = parseInput(logOptionsSchema, options, "The options");
  if (attempt === undefined) return { start: offset, tail };
  if (attempt > job.attempts.length)
    throw invalidInput("attempt", `is ${attempt}, and the job has had ${job.attempts.length}`);
  return {
    start: logStartOf(job, attempt - 1) + offset,
    // The attempt may yet fail and be followed by another.
    get end() {
      return job.attempts[attempt - 1]?.ending?.retry?.logEnd;
    },
    tail,
  };
}

export async function joinText(chunks: AsyncIterable<Uint8Array>): Promise<string> {
  let whole = "";
  for await (const text of decodeText(chunks)) {
    whole += text;
    if (whole.length > MAX_LOG_STRING_LENGTH) {
      throw new TroupeError("LIMIT_EXCEEDED", "The log is over 256 MB. Read it with tailLogs(), or pass `tail`.");
    }
  }
  return whole;
}
