import { CliError } from "./cli-error.js";
import { copyLog } from "./follow.js";
import { findJob, openTarget, type TargetFlags } from "./target.js";
import { remark } from "./terminal.js";

interface LogsFlags extends TargetFlags {
  follow?: boolean;
  tail?: number;
  attempt?: number;
}

export async function logs(id: string | undefined, flags: LogsFlags): Promise<void> {
  const { follow, tail, attempt } = flags;
  const { reader } = await openTarget(flags);
  const chosen = id ?? (await reader.list({ limit: 1 })).jobs[0]?.id;
  if (chosen === undefined) throw new CliError("There are no jobs.");
  if (id === undefined) remark(`The log of ${chosen}, the newest job:`, "dim");
  await copyLog((await findJob(reader, chosen)).streamLogs({ follow, tail, attempt }));
}
