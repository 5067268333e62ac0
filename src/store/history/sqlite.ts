import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import type Libsql from "libsql";
import { TroupeError, tolerate } from "../../../actors/basics/errors.js";
import { entryPath } from "../../system/entry-path.js";

export type SqlValue = string | number | Buffer | null;

/** For damage that SQLite does not notice itself. */
export const corruption = (problem: string): Error => Object.assign(new Error(problem), { code: "SQLITE_CORRUPT" });

let Database: typeof Libsql | undefined;

/** Loads SQLite on first use, so that a program with no state folder and few jobs never pays for it. */
export function openDatabase(path: string): Libsql.Database {
  Database ??= withoutProcessReport(loadLibsql);
  return new Database(path);
}

function loadLibsql(): typeof Libsql {
  try {
    return createRequire(entryPath("history-thread"))("libsql");
  } catch (cause) {
    tolerate(cause, "MODULE_NOT_FOUND");
    const message =
      "SQLite is not installed for this platform. Install Troupe on this machine, without --omit=optional.";
    throw new TroupeError("PACKAGE_NOT_FOUND", message, { cause });
  }
}

/**
 * libsql asks for a diagnostic report to learn which C library this is. Making one waits for every thread and looks
 * up the name of every open socket's peer. Given an empty one, it reads `ldd` instead.
 */
function withoutProcessReport<Result>(load: () => Result): Result {
  const { getReport } = process.report;
  process.report.getReport = () => ({});
  try {
    return load();
  } finally {
    process.report.getReport = getReport;
  }
}

/**
 * A connection to a database file, which has the schema name `history`. The file is attached and not opened, because
 * libsql's `close` leaves a file open until its statements are garbage, and `DETACH` does not.
 */
export class Connection {
  readonly #database = openDatabase(":memory:");
  readonly #statements = new Map<string, Libsql.Statement<unknown[]>>();

  constructor(path: string, mode: "ro" | "rw") {
    // A connection that recovers the write-ahead log after a crash keeps the others out for a moment.
    this.exec("PRAGMA busy_timeout = 5000");
    this.run("ATTACH ? AS history", [`${pathToFileURL(path).href}?mode=${mode}`]);
  }

  exec(sql: string): void {
    this.#database.exec(sql);
  }

  run(sql: string, values: readonly SqlValue[] = []): void {
    this.#statement(sql).run(values);
  }

  rows<Row extends unknown[]>(sql: string, values: readonly SqlValue[] = []): Row[] {
    return this.#statement(sql).all(values) as Row[];
  }

  /** The first column of the first row. */
  value<Value>(sql: string, values: readonly SqlValue[] = []): Value | undefined {
    return this.rows<[Value]>(sql, values)[0]?.[0];
  }

  transaction<Result>(work: () => Result): Result {
    this.exec("BEGIN");
    try {
      const result = work();
      this.exec("COMMIT");
      return result;
    } finally {
      // After some errors, such as a full disk, SQLite has rolled back by itself.
      if (this.#database.inTransaction) this.exec("ROLLBACK");
    }
  }

  close(): void {
    this.exec("DETACH history");
    this.#database.close();
  }

  #statement(sql: string): Libsql.Statement<unknown[]> {
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.#database.prepare(sql);
      if (statement.reader) statement.raw();
      this.#statements.set(sql, statement);
    }
    return statement;
  }
}
