import { existsSync } from "node:fs";
import { copyFile, mkdir, open, opendir, readdir, rm, stat, writeFile } from "node:fs/promises";
import { join, resolve, sep } from "node:path";
import { messageOf, orIf, TroupeError } from "../../actors/basics/errors.js";
import { invalidInput, parseInput, path as pathSchema } from "../../actors/basics/validation.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, replaceFile, syncDirectory } from "../system/durable-files.js";
import { MARKER_FILE } from "./file-lock.js";
import { hasJournal } from "./folder-parts.js";
import { FINISHED_VALUES_FOLDER, VALUES_FOLDER } from "./history/job-files.js";
import { historyPathOf } from "./history/schema.js";
import { HistoryThread } from "./history/thread.js";
import { JOURNAL_FILE } from "./journal-format.js";
import { LOGS_FOLDER } from "./logs/log-path.js";
import { newFolderId } from "./migrate.js";
import { snapshotOf } from "./snapshot.js";
import { hideFromGit, UPLOADS_FOLDER } from "./state-folder.js";
import { StoredJobs } from "./stored-jobs.js";

/**
 * Copies a state folder, which a runtime may have open, into a new or empty one. The copy has every job that was
 * acknowledged before the call and not deleted during it, with its log and values.
 */
export async function backup(stateDir: string, destination: string): Promise<void> {
  const from = resolve(parseInput(pathSchema, stateDir, "stateDir"));
  const to = resolve(parseInput(pathSchema, destination, "destination"));
  if (!hasJournal(from)) throw invalidInput("stateDir", `is ${from}, which is not a state folder`);
  if (to.startsWith(from + sep)) throw invalidInput("destination", "must be outside the state folder");
  try {
    await mkdir(to, { recursive: true, mode: PRIVATE_DIRECTORY });
    if ((await readdir(to)).length > 0)
      throw invalidInput("destination", `is ${to}, which is not empty. Pick a new folder`);
    await copy(from, to);
  } catch (cause) {
    if (cause instanceof TroupeError) throw cause;
    const remedy = existsSync(to) ? `Remove ${to}, and pick` : "Pick";
    const message = `Could not make the backup (${messageOf(cause)}). ${remedy} a folder that you can write to, on a disk with room.`;
    throw new TroupeError("STATE_WRITE_FAILED", message, { cause, field: "destination" });
  }
}

/** Each part is copied before the one that its content may move to. The journal is written last, to make it whole. */
async function copy(from: string, to: string): Promise<void> {
  await hideFromGit(to);
  await writeFile(join(to, MARKER_FILE), "", { mode: PRIVATE_FILE });
  const { table } = await StoredJobs.read(from);
  const copyFiles = async (): Promise<void> => {
    for (const name of [LOGS_FOLDER, VALUES_FOLDER, UPLOADS_FOLDER]) await copyTree(join(from, name), join(to, name));
  };
  await copyFiles();
  // A folder of format 1 has no id, and no history but a draft.
  const hasHistory = table.folderId !== "" && existsSync(historyPathOf(from));
  // The two will part ways, so neither's history may pass for the other's.
  table.folderId = newFolderId();
  if (hasHistory) {
    const thread = new HistoryThread({ stateDir: to, folderId: table.folderId, isDraft: false, isDurable: true });
    await thread.call("copy", historyPathOf(from), historyPathOf(to)).finally(() => thread.close());
    await syncFile(historyPathOf(to));
    // For the jobs that have ended and moved since the first pass.
    await copyFiles();
    // The first pass may have copied a value while it was being written.
    for (const name of await readdir(join(to, VALUES_FOLDER)).catch(orIf([], "ENOENT")))
      if (existsSync(join(to, FINISHED_VALUES_FOLDER, name))) await rm(join(to, VALUES_FOLDER, name));
  }
  await replaceFile(join(to, JOURNAL_FILE), snapshotOf(table));
}

/** Files only grow, so a copy of the same size is up to date. */
async function copyTree(from: string, to: string): Promise<void> {
  const entries = await opendir(from).catch(orIf(undefined, "ENOENT"));
  if (!entries) return;
  await mkdir(to, { recursive: true, mode: PRIVATE_DIRECTORY });
  const sizeOf = (path: string) => stat(path).then(({ size }) => size, orIf(undefined, "ENOENT"));
  const folders: string[] = [];
  for await (const entry of entries) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) folders.push(entry.name);
    else if (entry.isFile() && (await sizeOf(source)) !== (await sizeOf(target)))
      await copyFile(source, target).then(() => syncFile(target), orIf(undefined, "ENOENT"));
  }
  for (const name of folders) await copyTree(join(from, name), join(to, name));
  await syncDirectory(to);
}

async function syncFile(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}
