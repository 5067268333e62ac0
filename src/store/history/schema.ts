import { renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { FinalStatus } from "../../../machines/statuses.js";
import { PRIVATE_FILE, syncDirectoryNow } from "../../system/durable-files.js";
import { Connection, corruption } from "./sqlite.js";

export const HISTORY_FILE = "history.sqlite";
/** What SQLite adds to a database's name for each of its files. */
export const SQLITE_SUFFIXES = ["-wal", "-shm", ""];

export const PAGE_BYTES = 8192;

export const historyPathOf = (stateDir: string): string => join(stateDir, HISTORY_FILE);

// docs/state-folder.md describes these for those who open the file with their own tools.
const SCHEMA = `
  CREATE TABLE history.summary (
    folder_id TEXT NOT NULL, moves INTEGER NOT NULL, is_draft INTEGER NOT NULL,
    succeeded INTEGER NOT NULL, failed INTEGER NOT NULL, stopped INTEGER NOT NULL
  );
  CREATE TABLE history.jobs (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL, status TEXT NOT NULL,
    submitted_at INTEGER NOT NULL, ended_at INTEGER NOT NULL, search_text TEXT NOT NULL, record TEXT NOT NULL,
    checksum INTEGER NOT NULL
  );
  CREATE INDEX history.jobs_by_id ON jobs (id);
  CREATE INDEX history.jobs_by_status ON jobs (status);
  CREATE INDEX history.jobs_by_end ON jobs (status, ended_at);
  CREATE TABLE history.tags (tag TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (tag, seq)) WITHOUT ROWID;
  CREATE TABLE history.files (seq INTEGER NOT NULL, name TEXT NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (seq, name));
  CREATE TABLE history.loose_files (path TEXT NOT NULL, new_path TEXT);
`;

/** The name of a job's log in the table `files`. Its values have their files' names. */
export const LOG_NAME = "log";
/** Stands in that table for a log that kept its file, so that the file's loss cannot pass for an empty log. */
export const LOG_PATH_NAME = "log-path";

export interface Summary {
  folderId: string;
  /** Counts the moves, so that a journal can tell a history that is older than itself. */
  moves: number;
  /** Set until the migration that is filling it has replaced the journal. */
  isDraft: boolean;
  counts: Record<FinalStatus, number>;
  lastSeq: number;
  /** Whether a move has yet to remove or rename some of its jobs' files. */
  hasLooseFiles: boolean;
}

export function readSummary(database: Connection): Summary {
  const [row] = database.rows<[string, number, number, number, number, number, number | null, number]>(
    "SELECT *, (SELECT max(seq) FROM jobs), EXISTS (SELECT 1 FROM loose_files) FROM summary",
  );
  if (!row) throw corruption("its summary is missing");
  const [folderId, moves, isDraft, SUCCEEDED, FAILED, STOPPED, lastSeq, hasLooseFiles] = row;
  return {
    folderId,
    moves,
    isDraft: isDraft === 1,
    counts: { SUCCEEDED, FAILED, STOPPED },
    lastSeq: lastSeq ?? 0,
    hasLooseFiles: hasLooseFiles === 1,
  };
}

export function removeDatabase(path: string): void {
  for (const suffix of SQLITE_SUFFIXES) rmSync(path + suffix, { force: true });
}

/** Makes an empty history, which appears whole or not at all. */
export function createHistory(path: string, { folderId, isDraft }: Pick<Summary, "folderId" | "isDraft">): void {
  const next = `${path}.next`;
  removeDatabase(next);
  // SQLite gives its other files the mode of this one.
  writeFileSync(next, "", { mode: PRIVATE_FILE });
  try {
    const database = new Connection(next, "rw");
    try {
      database.exec(`PRAGMA history.page_size = ${PAGE_BYTES}`);
      database.exec("PRAGMA history.auto_vacuum = INCREMENTAL; PRAGMA history.journal_mode = MEMORY");
      database.transaction(() => {
        database.exec(SCHEMA);
        database.run("INSERT INTO summary VALUES (?, 0, ?, 0, 0, 0)", [folderId, Number(isDraft)]);
      });
      database.exec("PRAGMA history.journal_mode = WAL");
    } finally {
      database.close();
    }
    removeDatabase(path);
    renameSync(next, path);
    syncDirectoryNow(dirname(path));
  } finally {
    removeDatabase(next);
  }
}
