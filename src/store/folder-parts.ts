import { statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf, TroupeError } from "../../actors/basics/errors.js";
import { MARKER_FILE } from "./file-lock.js";
import { HISTORY_FILE } from "./history/schema.js";
import { JOURNAL_FILE } from "./journal-format.js";

export function lostFile(path: string, content: string): TroupeError {
  return new TroupeError("STATE_DAMAGED", `${path} was deleted or moved, with ${content}. Put it back.`);
}

/** Unlike `existsSync`, it does not take a folder that it may not read for an empty one. */
export function hasPart(stateDir: string, name: string): boolean {
  try {
    return statSync(join(stateDir, name), { throwIfNoEntry: false }) !== undefined;
  } catch (cause) {
    if (codeOf(cause) === "ENOTDIR") return false;
    const message = `Could not read the state folder (${messageOf(cause)}). Run this as the user who owns it.`;
    throw new TroupeError("STATE_WRITE_FAILED", message, { cause, field: "stateDir" });
  }
}

/** False if the folder has never had one. Jobs that have gone missing must not pass for an empty store. */
export function hasJournal(stateDir: string): boolean {
  // Asked first, since they are made after the journal.
  const hadJournal = hasPart(stateDir, MARKER_FILE) || hasPart(stateDir, HISTORY_FILE);
  if (hasPart(stateDir, JOURNAL_FILE)) return true;
  if (!hadJournal) return false;
  throw new TroupeError(
    "STATE_DAMAGED",
    `${join(stateDir, JOURNAL_FILE)} is missing, with the unfinished jobs and those that ended last. ` +
      "Put it back, or keep the others with `troupe salvage --state-dir DIR`.",
  );
}
