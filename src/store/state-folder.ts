import { chmod, mkdir, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { messageOf, orIf, TroupeError } from "../../actors/basics/errors.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, replaceFile, syncDirectory } from "../system/durable-files.js";
import { MARKER_FILE } from "./file-lock.js";
import { lockFolder } from "./folder-lock.js";
import { hasJournal } from "./folder-parts.js";
import { FolderWatch } from "./folder-watch.js";
import { FINISHED_VALUES_FOLDER, VALUES_FOLDER } from "./history/job-files.js";
import { HISTORY_FILE } from "./history/schema.js";
import { encodeHeader, JOURNAL_FILE } from "./journal-format.js";
import { LOGS_FOLDER } from "./logs/log-path.js";
import { migrateIfOld, newFolderId } from "./migrate.js";

export const UPLOADS_FOLDER = "uploaded-packages";

/** Those without which something acknowledged would be lost. The journal looks after itself. */
const VITAL_PARTS = [
  MARKER_FILE,
  LOGS_FOLDER,
  VALUES_FOLDER,
  FINISHED_VALUES_FOLDER,
  HISTORY_FILE,
  `${HISTORY_FILE}-wal`,
  "launchers",
];

/** The folder that a runtime owns. */
export interface StateFolder {
  readonly path: string;
  /** A temporary folder has no journal, and goes when its runtime does. */
  readonly isTemporary: boolean;
  release(): Promise<void>;
}

export interface WatchedFolder extends StateFolder {
  /** Throws if it or a part of it has been deleted, moved, replaced or made read-only. */
  check(): void;
}

export async function openStateFolder(stateDir: string | undefined): Promise<WatchedFolder> {
  try {
    return await (stateDir === undefined ? openTemporary() : openDurable(resolve(stateDir)));
  } catch (cause) {
    if (cause instanceof TroupeError) throw cause;
    const message = `Could not open the state folder (${messageOf(cause)}). Set stateDir to a folder that you can write to, on a disk with room.`;
    throw new TroupeError("STATE_WRITE_FAILED", message, { cause, field: "stateDir" });
  }
}

/** Jobs' secrets must not be committed by a `git add .` in the folder above. */
export async function hideFromGit(path: string): Promise<void> {
  await writeFile(join(path, ".gitignore"), "*\n", { flag: "wx", mode: PRIVATE_FILE }).catch(orIf(undefined, "EEXIST"));
}

function watched(path: string, isTemporary: boolean, release: () => Promise<void>): WatchedFolder {
  const watch = new FolderWatch(path, VITAL_PARTS);
  return { path, isTemporary, check: () => watch.check(), release: () => release().finally(() => watch.close()) };
}

async function openTemporary(): Promise<WatchedFolder> {
  const path = await mkdtemp(resolve(tmpdir(), "troupe-"));
  await mkdir(join(path, LOGS_FOLDER), { mode: PRIVATE_DIRECTORY });
  return watched(path, true, () => rm(path, { recursive: true, force: true }));
}

async function openDurable(path: string): Promise<WatchedFolder> {
  const firstCreated = await mkdir(path, { recursive: true, mode: PRIVATE_DIRECTORY });
  if (firstCreated) await syncDirectory(dirname(firstCreated));
  // An empty folder was made for us. One that holds other things keeps its mode, and our files are private anyway.
  if (firstCreated || (await readdir(path)).length === 0) {
    await chmod(path, PRIVATE_DIRECTORY).catch(orIf(undefined, "EPERM", "ENOTSUP"));
    await hideFromGit(path);
  }
  await mkdir(join(path, LOGS_FOLDER), { recursive: true, mode: PRIVATE_DIRECTORY });

  const lock = await lockFolder(path, () => ensureJournal(path));
  try {
    await migrateIfOld(path);
  } catch (error) {
    await lock.release();
    throw error;
  }
  return watched(path, false, () => lock.release());
}

async function ensureJournal(stateDir: string): Promise<void> {
  if (!hasJournal(stateDir)) await replaceFile(join(stateDir, JOURNAL_FILE), encodeHeader({ folderId: newFolderId() }));
}
