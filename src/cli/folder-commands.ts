import { backup } from "../store/backup.js";
import { salvage } from "../store/salvage.js";
import { counted } from "../system/quantities.js";
import { print, printable, printJson } from "./terminal.js";

export async function salvageFolder({ stateDir, json }: { stateDir: string; json?: boolean }): Promise<void> {
  const report = await salvage(stateDir);
  if (json) return printJson(report);
  const { keptJobs, damagedLines, lostJobIds, lostJournal, backupPath, history } = report;
  if (!backupPath && !lostJournal && !history)
    return print([`Nothing is damaged. The folder holds ${counted(keptJobs, "job")}.`]);
  const lines = [`Kept ${counted(keptJobs, "job")}, and dropped ${counted(damagedLines, "damaged line")}.`];
  if (lostJournal) lines.push("The journal was missing, so the unfinished jobs and those that ended last are lost.");
  if (backupPath) lines.push(`The old journal is now ${backupPath}`);
  if (history) {
    const lost =
      history.lostJobs === null ? "an unknown number of finished jobs" : counted(history.lostJobs, "finished job");
    lines.push(`The history was rebuilt, and has lost ${lost}.`);
  }
  if (history?.backupPath) lines.push(`The old history is now ${history.backupPath}`);
  if (lostJobIds.length > 0) lines.push("These may or may not have run, and are now FAILED:");
  return print([...lines, ...lostJobIds.map((id) => `  ${id}`)].map(printable));
}

export async function backUpFolder({
  stateDir,
  to,
  json,
}: {
  stateDir: string;
  to: string;
  json?: boolean;
}): Promise<void> {
  await backup(stateDir, to);
  if (json) return printJson({ stateDir, to });
  await print([printable(`Copied ${stateDir} to ${to}.`)]);
}
