import { salvage } from "../store/salvage.js";

export async function salvageFolder({ stateDir }: { stateDir: string }): Promise<void> {
  const { keptJobs, damagedLines, lostJobIds, backupPath } = await salvage(stateDir);
  if (backupPath === null) {
    console.log(`Nothing is damaged. Jobs stored: ${keptJobs}.`);
    return;
  }
  console.log(`Jobs kept: ${keptJobs}. Damaged lines dropped: ${damagedLines}. The old journal is now ${backupPath}.`);
  if (lostJobIds.length > 0) console.log(`These may or may not have run, and are now FAILED: ${lostJobIds.join(", ")}`);
}
