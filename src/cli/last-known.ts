import { join } from "node:path";
import { conclusionOf } from "../../machines/job-trail.js";
import type { Outcome } from "../../machines/outcome.js";
import { endEventOf, provesStart } from "../../machines/outcome.js";
import { isFinal, type JobStatus } from "../../machines/statuses.js";
import { toJobInfo } from "../jobs/job-info.js";
import { type AttemptRecord, endRecordOf, type JobRecord, openAttemptOf } from "../jobs/records.js";
import { isFromThisBoot } from "../jobs/tokens.js";
import { readFunctionOutcome } from "../local/functions/own-process.js";
import { keeperDirectoriesOf } from "../local/keeper/directories.js";
import { readLedger } from "../local/keeper/ledger.js";
import { type AttemptFacts, SOCKET_FILE } from "../local/keeper/protocol.js";
import type { JobTable } from "../store/job-table.js";
import { logPathOf } from "../store/logs/log-path.js";
import { valuesDirectoryOf } from "../store/value-files.js";
import { isListenedAt } from "../system/sockets.js";

interface Note extends AttemptFacts {
  isKeeperAlive: boolean;
}

/**
 * A journal stops at the moment when its runtime went away. This adds, in memory, what keepers have written down
 * since. It resolves to the jobs whose status is still in doubt, each with the reason.
 */
export async function catchUp(stateDir: string, table: JobTable): Promise<Map<JobRecord, string>> {
  const values = valuesDirectoryOf(stateDir);
  const doubts = new Map<JobRecord, string>();
  const admitted = [...table.oldestFirst()].filter((job) => !isFinal(job.status) && openAttemptOf(job));
  const notes = admitted.length > 0 ? await readNotes(stateDir) : new Map<string, Note>();

  for (const job of admitted) {
    const { token, executor, startedAt } = openAttemptOf(job) as AttemptRecord;
    const note = notes.get(token);
    if (note?.startedAt !== undefined) table.apply(["start", job.seq, note.startedAt]);
    if (note?.outcome)
      conclude(
        table,
        job,
        job.spec.module ? readFunctionOutcome(values, token, note.outcome, logPathOf(stateDir, job)) : note.outcome,
      );
    else if (note?.isKeeperAlive) continue;
    else if (executor !== null) doubts.set(job, `it was handed to the executor ${JSON.stringify(executor)}`);
    else if (!isFromThisBoot(token)) doubts.set(job, "the machine has restarted since it was admitted");
    else if (note || startedAt !== null) doubts.set(job, "the process that watched it has gone");
  }
  return doubts;
}

async function readNotes(stateDir: string): Promise<Map<string, Note>> {
  const notes = new Map<string, Note>();
  for (const directory of await keeperDirectoriesOf(stateDir)) {
    // Asked first: a keeper that leaves after this has by then written every outcome.
    const isKeeperAlive = await isListenedAt(join(directory, SOCKET_FILE));
    for (const [token, facts] of await readLedger(directory)) notes.set(token, { ...facts, isKeeperAlive });
  }
  return notes;
}

/** The job machine decides what an outcome means, as it will for the next runtime. */
function conclude(table: JobTable, job: JobRecord, outcome: Outcome): void {
  if (provesStart(outcome)) table.apply(["start", job.seq, outcome.endedAt ?? Date.now()]);
  const { status, failure } = conclusionOf(toJobInfo(job), endEventOf(outcome));
  table.apply(["end", job.seq, status as Exclude<JobStatus, "RUNNING">, endRecordOf(status, failure, outcome)]);
  // A retry goes back to the queue, where the stop is waiting for it.
  if (job.stopRequestedAt !== null)
    table.apply(["end", job.seq, "STOPPED", endRecordOf("STOPPED", undefined, outcome)]);
}
