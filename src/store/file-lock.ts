import { closeSync, existsSync, openSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { codeOf, tolerate, unless, warn } from "../../actors/basics/errors.js";
import { PRIVATE_FILE } from "../system/durable-files.js";
import { openDatabase } from "./history/sqlite.js";

/** An empty file that marks a folder which has had a journal. Its owner holds the kernel's lock on it. */
export const MARKER_FILE = ".journaled";

// Whoever only asks whether the lock is held has it for a moment too.
const TRIES = 5;
const RETRY_MS = 10;

/**
 * Takes the lock, and resolves to the function that releases it, or to undefined if another has it. It is an `fcntl`
 * lock, which NFS shares between machines. Node.js has no call for that, and SQLite takes one for a transaction.
 */
export async function takeFileLock(stateDir: string): Promise<(() => void) | undefined> {
  const path = join(stateDir, MARKER_FILE);
  // Only a new file is opened: closing any descriptor of a file drops the process's lock on it.
  unless(["EEXIST"], () => closeSync(openSync(path, "wx", PRIVATE_FILE)));
  for (let tries = 1; ; tries++) {
    const release = begin(path, "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
    if (release || tries === TRIES) return release;
    await delay(RETRY_MS * (0.5 + Math.random()));
  }
}

export function isFileLockHeld(stateDir: string): boolean {
  const path = join(stateDir, MARKER_FILE);
  if (!existsSync(path)) return false;
  const release = begin(path, "PRAGMA schema_version");
  release?.();
  return release === undefined;
}

function begin(path: string, sql: string): (() => void) | undefined {
  let database: ReturnType<typeof openDatabase> | undefined;
  try {
    database = openDatabase(path);
    database.exec(sql);
  } catch (error) {
    database?.close();
    if (codeOf(error) === "SQLITE_BUSY") return undefined;
    // An install without its optional packages has only the lock in `lock/`.
    tolerate(error, "PACKAGE_NOT_FOUND");
    warn("take the state folder's file lock", error);
  }
  return () => database?.close();
}
