import { appendFileSync, existsSync, statfsSync, statSync } from "node:fs";
import { NO_ROOM, unless } from "../../../actors/basics/errors.js";
import type { FinalStatus } from "../../../machines/statuses.js";
import { JobFiles, type LooseFile, tidyFiles } from "./job-files.js";
import { columnsOf, type JobRow } from "./rows.js";
import { createHistory, historyPathOf, PAGE_BYTES, readSummary, type Summary } from "./schema.js";
import { Connection, type SqlValue } from "./sqlite.js";

const MIB = 1024 * 1024;
const ROWS_PER_INSERT = 100;
const MOST_FILE_BYTES_PER_MOVE = 8 * MIB;
const FILES_PER_TIDYING = 5000;
/** What the write-ahead log keeps beyond a move's needs, so that a full disk has room for deletions. */
const WAL_RESERVE_BYTES = MIB;
const PAGES_PER_SHRINKING = WAL_RESERVE_BYTES / PAGE_BYTES / 2;
const FREE_BYTES_WORTH_KEEPING = 8 * MIB;
const NEARLY_FULL_BYTES = 256 * MIB;

export interface WriterOptions extends Pick<Summary, "folderId" | "isDraft"> {
  stateDir: string;
  /** Whether a commit must survive a power cut. */
  isDurable: boolean;
}

/** The one writer of a history. It blocks, so it has a thread to itself. Each call is all or nothing. */
export class HistoryWriter {
  readonly #options: WriterOptions;
  readonly #path: string;
  readonly #database: Connection;

  constructor(options: WriterOptions) {
    this.#options = options;
    this.#path = historyPathOf(options.stateDir);
    if (!existsSync(this.#path)) createHistory(this.#path, options);
    this.#database = new Connection(this.#path, "rw");
    this.#database.exec(`
      PRAGMA history.journal_mode = WAL;
      PRAGMA history.synchronous = ${options.isDurable ? "FULL" : "OFF"};
      PRAGMA history.cache_size = -16000;
      PRAGMA history.secure_delete = FAST;
      PRAGMA history.journal_size_limit = ${64 * MIB};
    `);
  }

  /** Adds the first jobs, as many as make a move of a modest size, and returns their numbers. */
  add(offered: readonly JobRow[]): number[] {
    const files = new JobFiles(this.#options.stateDir, offered.length);
    const rows: JobRow[] = [];
    for (const row of offered) {
      if (files.bytes > MOST_FILE_BYTES_PER_MOVE) break;
      files.add(row);
      rows.push(row);
    }
    this.#reserveRoom(rows.reduce((bytes, row) => bytes + row[5].length + row[6].length + 200, files.bytes));
    const tags = rows.filter((row) => row[7]).flatMap((row) => row[7]?.map((tag) => [tag, row[0]]) ?? []);
    this.#database.transaction(() => {
      this.#insert("jobs", rows.map(columnsOf));
      this.#insert("tags", tags);
      this.#insert("files", files.small);
      this.#insert("loose_files", files.loose);
      this.#count(
        rows.map((row) => row[2]),
        1,
      );
      this.#database.exec("UPDATE summary SET moves = moves + 1");
    });
    return rows.map((row) => row[0]);
  }

  /** Removes the files that moves have copied. A draft thereby becomes the folder's history. */
  tidy(): void {
    const database = this.#database;
    if (readSummary(database).isDraft) database.exec("UPDATE summary SET is_draft = 0");
    const first = `FROM loose_files ORDER BY rowid LIMIT ${FILES_PER_TIDYING}`;
    for (;;) {
      const files = database.rows<LooseFile>(`SELECT path, new_path ${first}`);
      if (files.length === 0) return;
      tidyFiles(this.#options.stateDir, files);
      database.run(`DELETE FROM loose_files WHERE rowid IN (SELECT rowid ${first})`);
    }
  }

  remove(jobs: readonly [seq: number, tags: string[]][]): void {
    const database = this.#database;
    const seqs = [JSON.stringify(jobs.map(([seq]) => seq))];
    const chosen = "seq IN (SELECT value FROM json_each(?))";
    if (this.#isDiskNearlyFull()) this.#checkpoint();
    database.transaction(() => {
      this.#count(database.rows<[FinalStatus]>(`SELECT status FROM jobs WHERE ${chosen}`, seqs).flat(), -1);
      database.run(`DELETE FROM jobs WHERE ${chosen}`, seqs);
      database.run(`DELETE FROM files WHERE ${chosen}`, seqs);
      for (const [seq, tags] of jobs)
        for (const tag of tags) database.run("DELETE FROM tags WHERE tag = ? AND seq = ?", [tag, seq]);
    });
  }

  /** Gives free pages back to the file system, unless they are few, and later moves can as well use them. */
  shrink(): void {
    const freeBytes = (): number => PAGE_BYTES * (this.#database.value<number>("PRAGMA history.freelist_count") ?? 0);
    const isTight = this.#isDiskNearlyFull();
    if (!isTight && freeBytes() < FREE_BYTES_WORTH_KEEPING) return;
    while (freeBytes() > 0) {
      if (isTight) this.#checkpoint();
      this.#database.exec(`PRAGMA history.incremental_vacuum(${PAGES_PER_SHRINKING * (isTight ? 1 : 16)})`);
    }
    this.#checkpoint();
  }

  /** A write-ahead log with nothing in it spares the next runtime its replay. */
  close(): void {
    try {
      this.#checkpoint();
      // The next write starts the log again, and cuts it to this size.
      this.#database.exec(`PRAGMA history.journal_size_limit = ${WAL_RESERVE_BYTES}; PRAGMA history.user_version = 2`);
    } finally {
      this.#database.close();
    }
  }

  /** Lets the next write use the write-ahead log from its start. */
  #checkpoint(): void {
    unless(["SQLITE_FULL"], () => this.#database.rows("PRAGMA history.wal_checkpoint(PASSIVE)"));
  }

  /** SQLite ignores what follows the last commit in its log, and takes no lock on that file, so zeros can be added. */
  #reserveRoom(bytes: number): void {
    const isTight = this.#isDiskNearlyFull();
    if (isTight) this.#checkpoint();
    // The move is written twice. If the database could not take it, the log could not be used again.
    if (isTight && this.#freeDiskBytes() < 3 * bytes + WAL_RESERVE_BYTES)
      throw Object.assign(new Error("the disk has too little room"), { code: NO_ROOM[0] });
    const wal = `${this.#path}-wal`;
    const lacking = WAL_RESERVE_BYTES + (isTight ? 2 * bytes : 0) - statSync(wal).size;
    if (lacking > 0) appendFileSync(wal, Buffer.alloc(lacking));
  }

  #isDiskNearlyFull(): boolean {
    return this.#freeDiskBytes() < NEARLY_FULL_BYTES;
  }

  #freeDiskBytes(): number {
    const { bavail, bsize } = statfsSync(this.#options.stateDir);
    return bavail * bsize;
  }

  #count(statuses: readonly FinalStatus[], sign: 1 | -1): void {
    const counts = { SUCCEEDED: 0, FAILED: 0, STOPPED: 0 };
    for (const status of statuses) counts[status] += sign;
    const sql = "UPDATE summary SET succeeded = succeeded + ?, failed = failed + ?, stopped = stopped + ?";
    this.#database.run(sql, [counts.SUCCEEDED, counts.FAILED, counts.STOPPED]);
  }

  /** Many rows to a statement, since a call into SQLite costs more than a row. */
  #insert(table: string, rows: readonly SqlValue[][]): void {
    const slots = `(${rows[0]?.map(() => "?")})`;
    const [one, many] = [1, ROWS_PER_INSERT].map(
      (count) => `INSERT OR FAIL INTO ${table} VALUES ${Array(count).fill(slots)}`,
    );
    for (let done = 0; done < rows.length; ) {
      const count = rows.length - done >= ROWS_PER_INSERT ? ROWS_PER_INSERT : 1;
      const values: SqlValue[] = [];
      for (const row of rows.slice(done, done + count)) values.push(...row);
      this.#database.run((count === 1 ? one : many) as string, values);
      done += count;
    }
  }
}
