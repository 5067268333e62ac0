import { existsSync } from "node:fs";
import { link, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { TroupeError } from "../../actors/basics/errors.js";
import { failures } from "../../machines/failures.js";
import { isFinal } from "../../machines/statuses.js";
import type { Change, JobRecord } from "../jobs/records.js";
import { PRIVATE_FILE, Replacement } from "../system/durable-files.js";
import { lockFolder } from "./folder-lock.js";
import { JobTable } from "./job-table.js";
import { checkFormat, decodeLine, encodeHeader, encodeLine, JOURNAL_FILE, readLines } from "./journal-format.js";

export interface SalvageReport {
  keptJobs: number;
  /** Each held one or more changes. */
  damagedLines: number;
  /** Jobs whose fate may have been in a damaged line. They are now FAILED as lost, so that none runs twice. */
  lostJobIds: string[];
  /** Where the damaged journal now is. Null if nothing was damaged, and nothing was changed. */
  backupPath: string | null;
}

/** Rebuilds a damaged state folder's journal from its intact lines. No runtime may have the folder open. */
export async function salvage(stateDir: string): Promise<SalvageReport> {
  const folder = resolve(stateDir);
  if (!existsSync(join(folder, "logs")) && !existsSync(join(folder, JOURNAL_FILE))) {
    throw new TroupeError("INVALID_INPUT", `${folder} is not a state folder. Check the path.`, { field: "stateDir" });
  }
  const lock = await lockFolder(folder);
  try {
    return await rebuild(join(folder, JOURNAL_FILE));
  } finally {
    await lock.release();
  }
}

async function rebuild(path: string): Promise<SalvageReport> {
  await writeFile(path, "", { flag: "a", mode: PRIVATE_FILE });
  const table = new JobTable();
  const lines: Buffer[] = [];
  let hasHeader = false;
  let damagedLines = 0;
  let lastSeqBeforeDamage = 0;
  let lastSeq = 0;
  let applied: Change[] = [];
  const apply = (change: Change): void => {
    lastSeq = Math.max(lastSeq, change[1]);
    if (table.apply(change)) applied.push(change);
  };

  for await (const line of readLines(path)) {
    const value = decodeLine(line);
    if (value === undefined) {
      damagedLines++;
      lastSeqBeforeDamage = lastSeq;
    } else if (Array.isArray(value)) {
      for (const change of value)
        for (const step of [...stepsLeadingTo(change, table.withSeq(change[1])), change]) apply(step);
      lines.push(encodeLine(applied));
      applied = [];
    } else {
      checkFormat(path, value);
      hasHeader = true;
      lastSeq = value.lastSeq;
    }
  }
  if (hasHeader && damagedLines === 0) return { keptJobs: table.size, damagedLines, lostJobIds: [], backupPath: null };

  const lostSeqs = (job: JobRecord): boolean =>
    job.afterSeqs?.some((seq) => !table.withSeq(seq) && !table.deletedSeqs.has(seq)) === true;
  const uncertain = [...table.oldestFirst()].filter(
    (job) => !isFinal(job.status) && (job.seq <= lastSeqBeforeDamage || lostSeqs(job)),
  );
  const failure = failures.lost("part of its record was in a damaged part of the journal.");
  for (const { seq } of uncertain) apply(["end", seq, "FAILED", { at: Date.now(), failure }]);

  const backupPath = `${path}.damaged-${Date.now()}`;
  await link(path, backupPath);
  const next = await Replacement.begin(path);
  for (const line of [encodeHeader(lastSeq), ...lines, encodeLine(applied)]) await next.append(line);
  await next.commit();
  return { keptJobs: table.size, damagedLines, lostJobIds: uncertain.map(({ id }) => id), backupPath };
}

/** A success is kept even if the admission and start before it were damaged. */
function stepsLeadingTo(change: Change, job: JobRecord | undefined): Change[] {
  if (change[0] !== "end" || change[2] !== "SUCCEEDED" || job?.status !== "PENDING") return [];
  const [, seq, , { at }] = change;
  return [
    ["admit", seq, at, "salvaged"],
    ["start", seq, at],
  ];
}
