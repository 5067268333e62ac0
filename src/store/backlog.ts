import { setImmediate as nextTurn } from "node:timers/promises";
import { type JobRow, rowOf } from "./history/rows.js";
import type { JobTable } from "./job-table.js";

// Moves share their syncs, and a short program never starts the history's thread.
const JOBS_WORTH_MOVING = 4000;
const LENGTH_WORTH_MOVING = 2_000_000;
/** The most that one move takes. With more, the jobs are made to wait for the history. */
export const MOST_BACKLOG = 4;
const ROWS_PER_TURN = 500;

/** How much is waiting to move, where 1 is worth a move. */
export function backlogOf({ finished, finishedLength }: JobTable): number {
  return Math.max(finished.size / JOBS_WORTH_MOVING, finishedLength / LENGTH_WORTH_MOVING);
}

/** The rows of the next move. */
export async function nextRowsOf(table: JobTable): Promise<JobRow[]> {
  const rows: JobRow[] = [];
  let length = 0;
  for (const job of table.finished.keys()) {
    const row = rowOf(job);
    length += row[6].length;
    if (rows.push(row) >= MOST_BACKLOG * JOBS_WORTH_MOVING || length >= MOST_BACKLOG * LENGTH_WORTH_MOVING) break;
    if (rows.length % ROWS_PER_TURN === 0) await nextTurn();
  }
  return rows.sort((a, b) => a[0] - b[0]);
}
