import { setImmediate as nextTurn } from "node:timers/promises";
import { FINAL_STATUSES } from "../../../machines/statuses.js";
import { type ListOptions, matcherFor } from "../../jobs/listing.js";
import type { JobRecord } from "../../jobs/records.js";
import type { History } from "./history.js";
import { metadataTag, RECORD_COLUMNS, type RecordRow, recordOf } from "./rows.js";
import type { Connection, SqlValue } from "./sqlite.js";

// A search may have to read the whole history. It lets the event loop turn after this many rows.
const ROWS_PER_TURN = 2000;
const MATCHES_PER_TURN = 500;

/** Rows that an index gives in the order of `seq`. Its condition takes `key`. */
interface Run {
  from: "jobs" | "tags";
  where: string;
  key: SqlValue;
}

const ALL_JOBS: Run = { from: "jobs", where: "? IS NULL", key: null };

/** Up to `limit` matching jobs whose numbers lie between two, newest first. */
export async function findJobs(
  history: History,
  filter: ListOptions,
  { afterSeq, beforeSeq, limit }: { afterSeq: number; beforeSeq: number; limit: number },
): Promise<JobRecord[]> {
  const statuses = FINAL_STATUSES.filter((status) => [filter.status ?? status].flat().includes(status));
  const tags = Object.entries(filter.metadata ?? {}).map(([key, value]) => metadataTag(key, value));
  // Each of these sets of runs has every match in it.
  const covers: Run[][] = tags.map((key) => [{ from: "tags", where: "tag = ?", key }]);
  if (statuses.length < FINAL_STATUSES.length)
    covers.push(statuses.map((key) => ({ from: "jobs", where: "status = ?", key })));
  if (covers.length === 0) covers.push([ALL_JOBS]);
  // Then every row that is read is a match, and the limit alone bounds a turn.
  const isExact = covers.length === 1 && !filter.search;
  const conditions = [JSON.stringify(statuses), tags.length > 1 ? JSON.stringify(tags) : null, filter.search || null];

  // SQL narrows the rows down, and this has the last word, so that a filter means the same as in the working set.
  const matches = matcherFor(filter);
  const found: JobRecord[] = [];
  for (let below = beforeSeq; statuses.length > 0; await nextTurn()) {
    const wanted = Math.min(limit - found.length, MATCHES_PER_TURN);
    const step = history.read((database) => {
      const { runs, floor } = isExact ? { runs: covers.flat(), floor: 0 } : widestStep(database, covers, below);
      const range = [Math.max(floor, afterSeq + 1), below, wanted];
      const rows = runs.flatMap((run) => database.rows<RecordRow>(queryOf(run), [...conditions, ...range, run.key]));
      const newest = rows.sort(([a], [b]) => b - a).slice(0, wanted);
      return { jobs: newest.map(recordOf), floor: newest[wanted - 1]?.[0] ?? floor };
    });
    found.push(...(step?.jobs.filter(matches) ?? []));
    if (!step || found.length === limit || step.floor <= afterSeq + 1) break;
    below = step.floor;
  }
  return found;
}

/** The cover that reaches furthest back in one turn, and the number that it reaches. */
function widestStep(database: Connection, covers: Run[][], below: number): { runs: Run[]; floor: number } {
  const floorOf = ({ from, where, key }: Run): number => {
    const sql = `SELECT seq FROM ${from} WHERE ${where} AND seq < ? ORDER BY seq DESC LIMIT 1 OFFSET ${ROWS_PER_TURN}`;
    return database.value<number>(sql, [key, below]) ?? 0;
  };
  return covers
    .map((runs) => ({ runs, floor: Math.max(...runs.map(floorOf)) }))
    .reduce((widest, step) => (step.floor < widest.floor ? step : widest));
}

function queryOf({ from, where }: Run): string {
  return `SELECT ${RECORD_COLUMNS} FROM ${from === "tags" ? "tags CROSS JOIN jobs ON jobs.seq = tags.seq" : "jobs"}
    WHERE instr(?1, status)
      AND (?2 IS NULL OR NOT EXISTS (
        SELECT 1 FROM json_each(?2) WHERE NOT EXISTS (SELECT 1 FROM tags t WHERE t.tag = value AND t.seq = jobs.seq)))
      AND (?3 IS NULL OR instr(jobs.id, ?3) OR instr(search_text, ?3))
      AND ${from}.seq >= ?4 AND ${from}.seq < ?5 AND ${where.replace("?", "?7")}
    ORDER BY ${from}.seq DESC LIMIT ?6`;
}
