import { existsSync } from "node:fs";
import { link, stat, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { orIf, TroupeError } from "../../actors/basics/errors.js";
import { failures } from "../../machines/failures.js";
import type { Change } from "../jobs/records.js";
import { PRIVATE_FILE, replaceFile } from "../system/durable-files.js";
import { lockFolder } from "./folder-lock.js";
import { hasPart } from "./folder-parts.js";
import { History } from "./history/history.js";
import type { HistoryRepair } from "./history/repair.js";
import type { Summary } from "./history/schema.js";
import { HistoryThread } from "./history/thread.js";
import { encodeHeader, encodeLine, FORMAT, JOURNAL_FILE, readHeader } from "./journal-format.js";
import { JournalSalvager } from "./journal-salvager.js";
import { LOGS_FOLDER } from "./logs/log-path.js";
import { newFolderId } from "./migrate.js";
import { StoredJobs } from "./stored-jobs.js";

export interface SalvageReport {
  keptJobs: number;
  /** Each held one or more changes. */
  damagedLines: number;
  /** Jobs whose fate may have been in a damaged line. They are now FAILED as lost, so that none runs twice. */
  lostJobIds: string[];
  /** Whether the journal was missing or empty, so that only the jobs of the history are kept. */
  lostJournal: boolean;
  /** Where the damaged journal now is. Null if it was sound, or lost. */
  backupPath: string | null;
  /** What became of the database of finished jobs. Null if it was not damaged, and was not changed. */
  history: HistoryRepair | null;
}

/** Rebuilds a damaged state folder from what is intact of its journal and history. No runtime may have it open. */
export async function salvage(stateDir: string): Promise<SalvageReport> {
  const folder = resolve(stateDir);
  if (![LOGS_FOLDER, JOURNAL_FILE].some((name) => hasPart(folder, name))) {
    throw new TroupeError("INVALID_INPUT", `${folder} is not a state folder. Check the path.`, { field: "stateDir" });
  }
  const lock = await lockFolder(folder);
  try {
    return await rebuild(folder);
  } finally {
    await lock.release();
  }
}

async function rebuild(stateDir: string): Promise<SalvageReport> {
  const path = join(stateDir, JOURNAL_FILE);
  await writeFile(path, "", { flag: "a", mode: PRIVATE_FILE });
  const lostJournal = (await stat(path)).size === 0;
  const header = await readHeader(path);
  const history = new History(stateDir, { keepsConnection: false });
  const summary = await summaryIfReadable(history);
  // Such a journal has every job, and stays of format 1, to be migrated when the folder is next opened.
  const standsAlone = header?.format !== FORMAT && (summary?.isDraft ?? !existsSync(history.path));
  const folderId = header?.folderId ?? summary?.folderId ?? newFolderId();

  const reading = await JournalSalvager.read(path, { forgetsFinished: standsAlone });
  const { table, damagedLines } = reading;
  const repair = standsAlone ? null : await repairHistory(stateDir, folderId, table.moves);
  table.folderId = folderId;
  const jobs = new StoredJobs(stateDir, table, new History(stateDir, { keepsConnection: false }));
  const moved = standsAlone ? [] : findMoved(jobs);
  const keptJobs = Object.values(jobs.counts).reduce((sum, count) => sum + count, reading.forgottenJobs);
  if (damagedLines === 0 && (header?.format === FORMAT || (header && standsAlone)))
    return { keptJobs, damagedLines, lostJobIds: [], lostJournal, backupPath: null, history: repair };

  const uncertain = reading.uncertainJobs((seq) => jobs.withSeq(seq) !== undefined);
  const failure = failures.lost("part of its record was in a damaged part of the journal.");
  const last = uncertain.map(({ seq }): Change => ["end", seq, "FAILED", { at: Date.now(), failure }]);
  if (jobs.summary) last.push(["moved", 0, jobs.summary.moves, moved]);
  const { lastSeq } = table;
  async function* lines(): AsyncGenerator<Buffer> {
    yield standsAlone ? encodeLine({ format: 1, lastSeq }) : encodeHeader({ ...header, lastSeq, folderId });
    yield* new JournalSalvager({ forgetsFinished: standsAlone }).intactLines(path);
    yield encodeLine(last);
  }
  const backupPath = lostJournal ? null : `${path}.damaged-${Date.now()}`;
  if (backupPath) await link(path, backupPath);
  await replaceFile(path, lines());
  return {
    keptJobs,
    damagedLines,
    lostJobIds: uncertain.map(({ id }) => id),
    lostJournal,
    backupPath,
    history: repair,
  };
}

async function summaryIfReadable(history: History): Promise<Summary | undefined> {
  return (async () => history.summary())().catch(orIf(undefined, "STATE_DAMAGED"));
}

async function repairHistory(stateDir: string, folderId: string, leastMoves: number): Promise<HistoryRepair | null> {
  const thread = new HistoryThread({ stateDir, folderId, isDraft: false, isDurable: true });
  return (await thread.call("repair", leastMoves).finally(() => thread.close())) ?? null;
}

/** The line that told of any move may be among the damaged ones, so every job is looked for. */
function findMoved(jobs: StoredJobs): number[] {
  jobs.table.moves = 0;
  return jobs.catchUp();
}
