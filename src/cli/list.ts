import { formatAge } from "../system/quantities.js";
import { causeOf, commandOf, runTimeOf, STATUS_STYLES } from "./describe.js";
import type { SeenInfo, SeenStatus } from "./job-reader.js";
import { type Column, table } from "./table.js";
import { listUpTo, openTarget, type Target, type TargetFlags } from "./target.js";
import { print, printJson, remark } from "./terminal.js";

const DEFAULT_ROWS = 50;

interface ListFlags extends TargetFlags {
  status?: SeenStatus[];
  search?: string;
  meta?: Record<string, string>;
  limit?: number;
  all?: boolean;
  quiet?: boolean;
}

function noteOn(info: SeenInfo): string {
  if (info.endedAt !== null) return causeOf(info);
  if (info.stopRequestedAt !== null) return "stopping";
  if (info.attempts.some(({ endedAt }) => endedAt !== null))
    return `retry ${info.attempts.filter(({ endedAt }) => endedAt !== null).length}/${info.retries}`;
  const dependency = /waiting for its dependency "(.*)"/.exec(info.message)?.[1];
  return dependency === undefined ? "" : `after ${dependency}`;
}

const COLUMNS: Column<SeenInfo>[] = [
  { title: "ID", cell: ({ id }) => id, narrowest: 36 },
  { title: "STATUS", cell: ({ status }) => ({ text: status, style: STATUS_STYLES[status] }) },
  { title: "NOTE", cell: noteOn, isOptional: true, narrowest: 17 },
  { title: "SUBMITTED", cell: ({ submittedAt }) => ({ text: formatAge(Date.now() - submittedAt), style: "dim" }) },
  { title: "TIME", cell: runTimeOf, isOptional: true },
  { title: "EXECUTOR", cell: ({ executor }) => executor ?? "", isOptional: true },
  { title: "COMMAND", cell: commandOf, narrowest: 16 },
];

export const jobTable = (jobs: readonly SeenInfo[]): string[] => table(COLUMNS, jobs);

export function remarkIfUnserved({ folder }: Target): void {
  if (folder && !folder.isHeld) remark(`No server is running. This is read from ${folder.path}.`, "dim");
}

export async function list(flags: ListFlags): Promise<void> {
  const { status, search, meta: metadata, json, quiet } = flags;
  const target = await openTarget(flags);
  // A script would not notice that it had been given only the newest.
  const limit = flags.limit ?? (flags.all || json || quiet ? undefined : DEFAULT_ROWS);
  const { jobs, hasMore } = await listUpTo(target.reader, { status, search, metadata }, limit);
  if (json) return printJson(jobs);
  if (quiet) return print(jobs.map(({ id }) => id));

  if (jobs.length > 0) await print(jobTable(jobs));
  else remark((status ?? search ?? metadata) ? "No job matches." : "There are no jobs. Add one with `troupe submit`.");
  if (hasMore) remark(`These are the newest ${jobs.length}. See the rest with --all.`, "dim");
  remarkIfUnserved(target);
}
