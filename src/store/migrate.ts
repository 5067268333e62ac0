import { statSync } from "node:fs";
import { join } from "node:path";
import { randomName } from "../../actors/basics/ids.js";
import type { Change } from "../jobs/records.js";
import { replaceFile } from "../system/durable-files.js";
import { addBacklog, backlogOf } from "./backlog.js";
import { History, historyDamage } from "./history/history.js";
import { tagsOf } from "./history/rows.js";
import { removeDatabase } from "./history/schema.js";
import { HistoryThread } from "./history/thread.js";
import { JobTable } from "./job-table.js";
import { FORMAT, JOURNAL_FILE, readHeader, replayJournal } from "./journal-format.js";
import { snapshotOf } from "./snapshot.js";

const DELETIONS_AT_ONCE = 4000;

export const newFolderId = (): string => randomName(16);

/**
 * Brings a folder of format 1 to this one. Finished jobs go into a draft of the history as the journal is read, and
 * nothing else changes until the journal is replaced. So before that a crash leaves a whole folder of format 1, and
 * after it one of format 2, in which `Mover.open` finishes the work.
 */
export async function migrateIfOld(stateDir: string): Promise<void> {
  const path = join(stateDir, JOURNAL_FILE);
  if (((await readHeader(path))?.format ?? FORMAT) === FORMAT) return;
  discardDraft(stateDir);

  const table = new JobTable();
  const folderId = newFolderId();
  const history = new History(stateDir, { keepsConnection: true });
  const thread = new HistoryThread({ stateDir, folderId, isDraft: true, isDurable: true });
  let deleted: [seq: number, tags: string[]][] = [];
  const removeDeleted = async (): Promise<void> => {
    if (deleted.length > 0) await thread.call("remove", deleted);
    deleted = [];
  };
  const apply = async (changes: Change[]): Promise<void> => {
    for (const change of changes) {
      // A salvaged journal may have lost the delete between two jobs with one id.
      const seq = change[0] === "submit" ? history.seqOf(change[2]) : change[0] === "delete" ? change[1] : undefined;
      const gone = seq === undefined ? undefined : history.withSeq(seq);
      if (gone && deleted.push([gone.seq, tagsOf(gone)]) >= DELETIONS_AT_ONCE) await removeDeleted();
      table.apply(change);
    }
    while (backlogOf(table) >= 1) {
      table.forget(await addBacklog(table, thread));
      table.moves = history.summary()?.moves as number;
    }
  };
  try {
    await replayJournal(path, table, apply)
      .then(removeDeleted)
      .finally(() => thread.close().finally(() => history.close()));
  } catch (error) {
    // It may be what has filled the disk.
    removeDatabase(history.path);
    throw error;
  }
  table.folderId = folderId;
  await replaceFile(path, snapshotOf(table));
}

function discardDraft(stateDir: string): void {
  const history = new History(stateDir, { keepsConnection: false });
  if (!statSync(history.path, { throwIfNoEntry: false })) return;
  if (!history.summary()?.isDraft) throw historyDamage(history.path, "is newer than the journal beside it");
  removeDatabase(history.path);
}
