import type { Change, JobRecord } from "../jobs/records.js";
import { textLengthOfJob } from "../jobs/text-length.js";
import type { JobTable } from "./job-table.js";
import { encodeHeader, encodeLine } from "./journal-format.js";

const LENGTH_PER_LINE = 128 * 1024;

/** The lines of a journal that holds just what the table does now. It may change while they are being taken. */
export function snapshotOf(table: JobTable): Iterable<Buffer> {
  const jobs = [...table.oldestFirst()];
  // Of a job that has only been submitted, and they may be millions, just the parts that never change are needed.
  const copies = new Map<JobRecord, JobRecord>();
  for (const job of jobs) {
    if (job.attempts.length === 0 && job.stopRequestedAt === null && !job.ending) continue;
    copies.set(job, { ...job, progress: undefined, attempts: job.attempts.map((attempt) => ({ ...attempt })) });
  }
  return linesOf(encodeHeader(table), jobs, copies);
}

function* linesOf(header: Buffer, jobs: JobRecord[], copies: Map<JobRecord, JobRecord>): Generator<Buffer> {
  yield header;
  let changes: Change[] = [];
  let length = 0;
  for (const job of jobs) {
    const { seq, id, submittedAt, spec, afterSeqs } = job;
    const copy = copies.get(job);
    if (copy) changes.push(["record", seq, copy]);
    else if (afterSeqs) changes.push(["submit", seq, id, submittedAt, spec, afterSeqs]);
    else changes.push(["submit", seq, id, submittedAt, spec]);
    length += textLengthOfJob(job);
    if (length < LENGTH_PER_LINE) continue;
    yield encodeLine(changes);
    [changes, length] = [[], 0];
  }
  if (changes.length > 0) yield encodeLine(changes);
  // An empty last line shows that the one before it was complete, so damage there is not mistaken for a torn end.
  yield encodeLine([]);
}
