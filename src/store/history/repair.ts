import { existsSync, linkSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { syncDirectoryNow } from "../../system/durable-files.js";
import { isDamage } from "./history.js";
import { scanRows } from "./page-scan.js";
import { columnsOf, RECORD_COLUMNS, type RecordRow, recordOf, rowOf } from "./rows.js";
import { createHistory, historyPathOf, PAGE_BYTES, readSummary, removeDatabase } from "./schema.js";
import { Connection, type SqlValue } from "./sqlite.js";
import type { WriterOptions } from "./writer.js";

const ROWS_PER_READ = 200;
const FILE_COLUMNS = "CAST(seq AS INTEGER), CAST(name AS BLOB), CAST(bytes AS BLOB)";

type FileRow = [seq: number, name: Buffer, bytes: Buffer];

/** A damaged history. It has no connection if SQLite cannot even open it. */
interface Damaged {
  path: string;
  database: Connection | undefined;
}

export interface HistoryRepair {
  /** How many finished jobs could not be read. Null if not even their number could. */
  lostJobs: number | null;
  /** Where the damaged database now is. Null if it was missing, or only out of date. */
  backupPath: string | null;
}

function unlessDamaged<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (isDamage(error)) return undefined;
    throw error;
  }
}

/**
 * Checks all of a history, and rebuilds a damaged one from the rows that can be read. Afterwards it is one that a
 * journal with this folder's id and `leastMoves` accepts. Returns undefined if it already was.
 */
export function repairHistory({ stateDir, folderId }: WriterOptions, leastMoves: number): HistoryRepair | undefined {
  const path = historyPathOf(stateDir);
  if (!existsSync(path) && leastMoves === 0) return undefined;
  const next = `${path}.repaired`;
  const old = existsSync(path) ? unlessDamaged(() => new Connection(path, "ro")) : undefined;
  let lostJobs: number | null = null;
  try {
    const summary = old && unlessDamaged(() => readSummary(old));
    const isCurrent = summary?.folderId === folderId && summary.moves >= leastMoves;
    if (old && isCurrent && unlessDamaged(() => isSound(old, path))) return undefined;

    createHistory(next, { folderId, isDraft: false });
    // The numbers of another folder's jobs would clash with those of this one's.
    const isForeign = summary !== undefined && summary.folderId !== folderId;
    const damaged = isForeign || !existsSync(path) ? undefined : { path, database: old };
    const kept = rebuild(damaged, next, Math.max(leastMoves, summary?.moves ?? 0));
    if (isCurrent) lostJobs = Math.max(0, Object.values(summary.counts).reduce((sum, n) => sum + n) - kept);
  } finally {
    old?.close();
  }
  const backupPath = existsSync(path) ? `${path}.damaged-${Date.now()}` : null;
  if (backupPath) linkSync(path, backupPath);
  if (backupPath && existsSync(`${path}-wal`)) renameSync(`${path}-wal`, `${backupPath}-wal`);
  for (const suffix of ["-wal", "-shm"]) rmSync(path + suffix, { force: true });
  renameSync(next, path);
  removeDatabase(next);
  syncDirectoryNow(dirname(path));
  return { lostJobs, backupPath };
}

function isSound(database: Connection, path: string): boolean {
  // SQLite's own check takes a last page that is cut short for one that ends in zeros.
  if (statSync(path).size % PAGE_BYTES !== 0) return false;
  if (database.value("PRAGMA history.integrity_check(1)") !== "ok") return false;
  for (const row of readableRows<RecordRow>(database, "jobs", RECORD_COLUMNS)) recordOf(row);
  return true;
}

/** Returns how many jobs it kept. */
function rebuild(old: Damaged | undefined, path: string, moves: number): number {
  const database = new Connection(path, "rw");
  const insert = (table: string, row: SqlValue[]): void =>
    database.run(`INSERT OR IGNORE INTO ${table} VALUES (${row.map(() => "?")})`, row);
  try {
    database.exec("PRAGMA history.journal_mode = OFF");
    const kept = database.transaction(() => {
      for (const stored of old ? recordsIn(old) : []) {
        const row = unlessDamaged(() => rowOf(recordOf(stored)));
        if (row) insert("jobs", columnsOf(row));
        for (const tag of row?.[7] ?? []) insert("tags", [tag, stored[0]]);
      }
      for (const [seq, name, bytes] of old ? filesIn(old) : []) {
        if (database.value("SELECT 1 FROM jobs WHERE seq = ?", [seq])) insert("files", [seq, String(name), bytes]);
      }
      for (const row of readableRows<SqlValue[]>(old?.database, "loose_files", "*")) insert("loose_files", row);
      const count = "(SELECT count(*) FROM jobs WHERE status = ?)";
      const sql = `UPDATE summary SET moves = ?, succeeded = ${count}, failed = ${count}, stopped = ${count}`;
      database.run(sql, [moves, "SUCCEEDED", "FAILED", "STOPPED"]);
      return database.value<number>("SELECT count(*) FROM jobs") as number;
    });
    database.exec("PRAGMA history.journal_mode = WAL");
    return kept;
  } finally {
    database.close();
  }
}

function* recordsIn({ path, database }: Damaged): Generator<RecordRow> {
  yield* readableRows<RecordRow>(database, "jobs", RECORD_COLUMNS);
  for (const [seq, ...columns] of scanRows(path)) {
    const [, id, status, submittedAt, , , record, checksum] = columns;
    if (typeof checksum !== "number" || (database && isDeleted(database, seq as number, String(id)))) continue;
    yield [seq as number, checksum, Buffer.from([seq, id, status, submittedAt, record].join("\n"))];
  }
}

/** A scan does not see the write-ahead log, which may have deleted the job. One damaged tree may deny it falsely. */
function isDeleted(database: Connection, seq: number, id: string): boolean {
  const answers = [
    unlessDamaged(() => database.rows("SELECT 1 FROM jobs WHERE seq = ?", [seq])),
    unlessDamaged(() => database.rows("SELECT 1 FROM jobs INDEXED BY jobs_by_id WHERE id = ? AND seq = ?", [id, seq])),
  ].filter((rows) => rows !== undefined);
  return answers.length > 0 && answers.every((rows) => rows.length === 0);
}

function* filesIn({ path, database }: Damaged): Generator<FileRow> {
  yield* readableRows<FileRow>(database, "files", FILE_COLUMNS);
  for (const [, ...row] of scanRows(path))
    if (row.length === 3 && typeof row[0] === "number" && row.slice(1).every(Buffer.isBuffer)) yield row as FileRow;
}

/** A table's rows, but for those on damaged pages. It leaps over damage, and then looks back for where that ended. */
function* readableRows<Row extends unknown[]>(
  database: Connection | undefined,
  table: string,
  columns: string,
): Generator<Row> {
  if (!database) return;
  const sql = `SELECT rowid, ${columns} FROM ${table} WHERE rowid >= ? ORDER BY rowid LIMIT ?`;
  const read = (from: number, limit: number) =>
    unlessDamaged(() => database.rows<[number, ...Row]>(sql, [from, limit]));
  for (let from = 0; ; ) {
    const rows = read(from, ROWS_PER_READ) ?? read(from, 1);
    if (rows?.length === 0) return;
    for (const [rowid, ...row] of rows ?? []) {
      yield row as Row;
      from = Math.max(from, rowid) + 1;
    }
    if (rows) continue;
    let leap = 1;
    while (!read(from + leap, 1)) {
      leap *= 2;
      if (leap > Number.MAX_SAFE_INTEGER) return;
    }
    let [bad, good] = [from + Math.floor(leap / 2), from + leap];
    while (good - bad > 1) {
      const middle = Math.floor((bad + good) / 2);
      if (read(middle, 1)) good = middle;
      else bad = middle;
    }
    from = good;
  }
}
