import { type JobRow, rowOf } from "./history/rows.js";
import type { HistoryThread } from "./history/thread.js";
import type { JobTable } from "./job-table.js";

// Moves share their syncs, and a short program never starts the history's thread.
const JOBS_WORTH_MOVING = 4000;
const LENGTH_WORTH_MOVING = 2_000_000;
/** The most that one move takes. With more, the jobs are made to wait for the history. */
export const MOST_BACKLOG = 4;
const ROWS_PER_TURN = 1000;

/** How much is waiting to move, where 1 is worth a move. */
export function backlogOf({ finishedCount, finishedLength }: JobTable): number {
  return Math.max(finishedCount / JOBS_WORTH_MOVING, finishedLength / LENGTH_WORTH_MOVING);
}

/** Adds the jobs that ended first to the history, in one move, and resolves to their numbers. */
export async function addBacklog(table: JobTable, thread: HistoryThread): Promise<number[]> {
  // Sent in parts, so that rows are garbage while they are young, which is far cheaper for the host.
  const rows: JobRow[] = [];
  let [count, length] = [0, 0];
  for (const job of table.finished()) {
    const row = rowOf(job);
    length += row[6].length;
    if (rows.push(row) === ROWS_PER_TURN) await thread.call("stage", rows.splice(0));
    if (++count >= MOST_BACKLOG * JOBS_WORTH_MOVING || length >= MOST_BACKLOG * LENGTH_WORTH_MOVING) break;
  }
  return thread.call("add", rows);
}
