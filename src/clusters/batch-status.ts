import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { orIf } from "../../actors/basics/errors.js";
import { failures } from "../../machines/failures.js";
import type { CommandSpec } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";
import type { Task } from "./adapter.js";
import { outcomeOfStatus } from "./shell.js";

/** What the batch script has written down so far. */
export interface BatchStatus {
  /** The engine's id for the submit that got to run. */
  claimedBy?: string;
  startedAt?: number;
  outcome?: Outcome;
  /** The host asked it to stop, or the engine signalled it. */
  wasCutShort: boolean;
}

export async function readBatchStatus(task: Task, folder: string): Promise<BatchStatus> {
  const text = await readFile(join(folder, "status"), "utf8").catch(orIf("", "ENOENT"));
  const status: BatchStatus = { wasCutShort: false };
  // What follows the last newline is still being written.
  for (const line of text.split("\n").slice(0, -1)) {
    const [word, first, code, complained] = line.split(" ");
    if (word === "claimed") status.claimedBy = first;
    if (word === "started") status.startedAt = Number(first) * 1000;
    if (word === "refused") status.outcome = { failure: failures.notStarted(explainRefusal(task, first)) };
    if (word === "ended")
      status.outcome = { endedAt: Number(first) * 1000, ...outcomeOfStatus(Number(code), complained === "yes") };
    if ((word === "stopped" || word === "signalled") && !status.outcome) status.wasCutShort = true;
  }
  return status;
}

function explainRefusal({ attempt }: Task, culprit: string | undefined): string {
  const { cwd, entrypoint } = attempt.spec as CommandSpec;
  return culprit === "cwd"
    ? `its cwd ${JSON.stringify(cwd)} is not a directory on the node. Set cwd to a folder on shared storage.`
    : `the program ${JSON.stringify(entrypoint[0])} was not found on the node. Check its name and the job's PATH.`;
}
