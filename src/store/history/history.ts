import { existsSync } from "node:fs";
import { codeOf, messageOf, TroupeError } from "../../../actors/basics/errors.js";
import type { FinalStatus } from "../../../machines/statuses.js";
import type { JobRecord } from "../../jobs/records.js";
import { RECORD_COLUMNS, type RecordRow, recordOf } from "./rows.js";
import { historyPathOf, readSummary, type Summary } from "./schema.js";
import { Connection } from "./sqlite.js";

/** A finished job's place in the order in which jobs ended. */
export type End = [at: number, seq: number];

export function historyDamage(path: string, problem: string, cause?: unknown): TroupeError {
  return new TroupeError(
    "STATE_DAMAGED",
    `${path} ${problem}. Restore the folder from a backup, or keep what is intact with \`troupe salvage --state-dir DIR\`.`,
    { cause },
  );
}

/** Whether an error says that the file's content is not what was written. */
export function isDamage(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB|ERROR$|IOERR_(SHORT_)?READ)/.test(codeOf(error) ?? "");
}

/**
 * Reads the finished jobs in the database. Each read is synchronous and bounded, so that a submit can check its id in
 * microseconds and keep its place in line. A folder has no database until its first move.
 */
export class History {
  readonly path: string;
  #exists = false;
  #connection: Connection | undefined;
  #keepsConnection: boolean;

  /** Unless it keeps its connection, each read has its own, and there is nothing to close. */
  constructor(stateDir: string, { keepsConnection }: { keepsConnection: boolean }) {
    this.path = historyPathOf(stateDir);
    this.#keepsConnection = keepsConnection;
  }

  /** Undefined if there is no database. The other reads see a new one only after this has. */
  summary(): Summary | undefined {
    this.#exists ||= existsSync(this.path);
    return this.read(readSummary);
  }

  withId(id: string): JobRecord | undefined {
    return this.#first(`SELECT ${RECORD_COLUMNS} FROM jobs WHERE id = ? ORDER BY seq DESC LIMIT 1`, id);
  }

  withSeq(seq: number): JobRecord | undefined {
    return this.#first(`SELECT ${RECORD_COLUMNS} FROM jobs WHERE seq = ?`, seq);
  }

  seqOf(id: string): number | undefined {
    return this.read(
      (database) => database.value<number | null>("SELECT max(seq) FROM jobs WHERE id = ?", [id]) ?? undefined,
    );
  }

  hasTagBetween(first: string, last: string): boolean {
    const sql = "SELECT 1 FROM tags WHERE tag BETWEEN ? AND ? LIMIT 1";
    return this.read((database) => database.value(sql, [first, last])) !== undefined;
  }

  /** A log or value that was small enough to move here with its job. */
  file(seq: number, name: string): Buffer | undefined {
    const sql = "SELECT CAST(bytes AS BLOB) FROM files WHERE seq = ? AND name = ?";
    return this.read((database) => database.value<Buffer>(sql, [seq, name]));
  }

  /** The first jobs of a status to end after `end`. */
  endsAfter(status: FinalStatus, [at, seq]: End, limit: number): End[] {
    const sql = "SELECT ended_at, seq FROM jobs WHERE status = ? AND (ended_at, seq) > (?, ?) ORDER BY 1, 2 LIMIT ?";
    return this.read((database) => database.rows<End>(sql, [status, at, seq, limit])) ?? [];
  }

  /** Undefined if there is no database. Reads made within `use` share its connection. */
  read<Result>(use: (database: Connection) => Result): Result | undefined {
    if (!this.#exists) return undefined;
    const isBorrowed = this.#connection !== undefined;
    try {
      this.#connection ??= new Connection(this.path, "ro");
      return use(this.#connection);
    } catch (cause) {
      if (isDamage(cause)) throw historyDamage(this.path, `is damaged (${messageOf(cause)})`, cause);
      if (!codeOf(cause)?.startsWith("SQLITE_")) throw cause;
      const message = `Could not read ${this.path} (${messageOf(cause)}). Check that it is there, that you may write to its folder, and that the disk has room.`;
      throw new TroupeError("STATE_WRITE_FAILED", message, { cause });
    } finally {
      if (!isBorrowed && !this.#keepsConnection) this.close();
    }
  }

  /** Reading goes on working, as the handles of finished jobs do. */
  close(): void {
    this.#keepsConnection = false;
    this.#connection?.close();
    this.#connection = undefined;
  }

  #first(sql: string, key: string | number): JobRecord | undefined {
    return this.read((database) => database.rows<RecordRow>(sql, [key]).map(recordOf)[0]);
  }
}
