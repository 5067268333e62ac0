import { salvage } from "../store/salvage.js";
import { counted } from "../system/quantities.js";
import { print, printable, printJson } from "./terminal.js";

export async function salvageFolder({ stateDir, json }: { stateDir: string; json?: boolean }): Promise<void> {
  const report = await salvage(stateDir);
  const { keptJobs, damagedLines, lostJobIds, backupPath } = report;
  if (json) return printJson(report);
  if (backupPath === null) return print([`Nothing is damaged. The folder holds ${counted(keptJobs, "job")}.`]);
  const lines = [
    `Kept ${counted(keptJobs, "job")}, and dropped ${counted(damagedLines, "damaged line")}.`,
    `The old journal is now ${backupPath}`,
  ];
  if (lostJobIds.length > 0) lines.push("These may or may not have run, and are now FAILED:");
  return print([...lines, ...lostJobIds.map((id) => `  ${id}`)].map(printable));
}
