import type { Submission } from "../jobs/submission.js";
import { counted } from "../system/quantities.js";
import { codeForSignal, exitCodeFor } from "./exit-codes.js";
import { followJob } from "./follow.js";
import { explainRefusedBatch, isBatch, type JobFlags, jobsFrom } from "./job-flags.js";
import { openServer, type TargetFlags } from "./target.js";
import { print, printJson, quoted, remark } from "./terminal.js";
import { waitForAll } from "./wait.js";

interface SubmitFlags extends JobFlags, TargetFlags {
  follow?: boolean;
  dryRun?: boolean;
}

export async function submit(words: string[], flags: SubmitFlags): Promise<number> {
  const batch = isBatch(words, flags);
  const server = await openServer(flags);
  const submissions = await jobsFrom(words, flags, async (id) => (await server.getJob(id)) !== undefined);
  if (flags.dryRun) return (await import("./dry-run.js")).dryRun(submissions, flags);
  const jobs = batch
    ? await server.submitMany(submissions).catch(explainRefusedBatch)
    : [await server.submit(submissions[0] as Submission)];
  const [first] = jobs;

  if (!flags.follow) {
    if (!flags.json) await print(jobs.map(({ id }) => id));
    else await printJson(batch ? await Promise.all(jobs.map((job) => job.info())) : await first?.info());
    if (process.stderr.isTTY && (await server.stats()).paused)
      remark("The queue is paused. No job starts until `troupe resume`.", "yellow");
    return 0;
  }

  const isOne = first && !batch;
  const what = isOne ? quoted(first.id) : counted(jobs.length, "job");
  remark(`Submitted ${what}.`, "dim");
  process.once("SIGINT", () => {
    process.stderr.write("\n");
    remark(isOne ? `The job goes on. End it with \`troupe stop ${what}\`.` : "The jobs go on. See `troupe status`.");
    process.exit(codeForSignal("SIGINT"));
  });
  if (isOne) return exitCodeFor(await followJob(first));
  const named = new Set(submissions.map(({ id }) => id));
  return waitForAll(jobs, { showsLogs: true, isNamed: (id) => named.has(id) });
}
