import { join } from "node:path";
import { failures } from "../../machines/failures.js";
import type { JobEvent } from "../../machines/job-events.js";
import { initialJobSnapshot, stepJob } from "../../machines/job-steps.js";
import { failureOf } from "../../machines/outcome.js";
import { isFinal, type JobStatus } from "../../machines/statuses.js";
import { type AttemptRecord, type JobRecord, openAttemptOf } from "../jobs/records.js";
import { isFromThisBoot } from "../jobs/tokens.js";
import { keeperDirectoriesIn } from "../local/keeper/directories.js";
import { readLedger } from "../local/keeper/ledger.js";
import { type AttemptFacts, SOCKET_FILE } from "../local/keeper/protocol.js";
import type { JobTable } from "../store/job-table.js";
import { isListenedAt } from "../system/sockets.js";

/** The folders in which a state folder's keepers have theirs. */
const KEEPER_KINDS = ["launchers", "runners"];

interface Note extends AttemptFacts {
  isKeeperAlive: boolean;
}

/**
 * A journal stops at the moment when its runtime went away. This adds, in memory, what keepers have written down
 * since. It resolves to the jobs whose status is still in doubt, each with the reason.
 */
export async function catchUp(stateDir: string, table: JobTable): Promise<Map<JobRecord, string>> {
  const doubts = new Map<JobRecord, string>();
  const admitted = [...table.oldestFirst()].filter((job) => !isFinal(job.status) && openAttemptOf(job));
  const notes = admitted.length > 0 ? await readNotes(stateDir) : new Map<string, Note>();

  for (const job of admitted) {
    const { token, executor, startedAt } = openAttemptOf(job) as AttemptRecord;
    const note = notes.get(token);
    if (note?.startedAt !== undefined) table.apply(["start", job.seq, note.startedAt]);
    if (note?.outcome) conclude(table, job, note.outcome);
    else if (note?.isKeeperAlive) continue;
    else if (executor !== null) doubts.set(job, `it was handed to the executor ${JSON.stringify(executor)}`);
    else if (!isFromThisBoot(token)) doubts.set(job, "the machine has restarted since it was admitted");
    else if (note || startedAt !== null) doubts.set(job, "the process that watched it has gone");
  }
  return doubts;
}

async function readNotes(stateDir: string): Promise<Map<string, Note>> {
  const notes = new Map<string, Note>();
  for (const kind of KEEPER_KINDS) {
    for (const directory of await keeperDirectoriesIn(join(stateDir, kind))) {
      // Asked first: a keeper that leaves after this has by then written every outcome.
      const isKeeperAlive = await isListenedAt(join(directory, SOCKET_FILE));
      for (const [token, facts] of await readLedger(directory)) notes.set(token, { ...facts, isKeeperAlive });
    }
  }
  return notes;
}

/** The job machine decides what an outcome means, as it will for the next runtime. */
function conclude(table: JobTable, job: JobRecord, outcome: NonNullable<AttemptFacts["outcome"]>): void {
  const { endedAt: at = Date.now(), exitCode, signal, usage, interrupted = false } = outcome;
  if (!outcome.failure && !interrupted) table.apply(["start", job.seq, at]);
  const failure = failureOf(outcome);
  const cause = failure ?? failures.interrupted("its runtime was ending it when that runtime died.");
  const isStopping = job.stopRequestedAt !== null;
  const events: (JobEvent | false)[] = [
    { type: "admit", ahead: false },
    job.status === "RUNNING" && { type: "start" },
    isStopping && { type: "stop" },
    { type: "end", failure, interrupted },
    {
      type: "explain",
      failure: cause,
      retriesLeft: isStopping ? 0 : (job.spec.retries ?? 0) + 1 - job.attempts.length,
    },
  ];
  let snapshot = initialJobSnapshot;
  for (const event of events) if (event && snapshot.status === "active") snapshot = stepJob(snapshot, event).snapshot;
  const [status] = typeof snapshot.value === "string" ? [snapshot.value] : Object.keys(snapshot.value);
  const ending =
    status === "STOPPED"
      ? { at, usage }
      : { at, exitCode, signal, usage, failure: status === "SUCCEEDED" ? undefined : cause };
  table.apply(["end", job.seq, status as Exclude<JobStatus, "RUNNING">, ending]);
}
