import { setTimeout as delay } from "node:timers/promises";
import { codeOf, messageOf, tolerate } from "../../actors/basics/errors.js";
import type { Job } from "../jobs/job.js";
import type { JobInfo } from "../jobs/job-info.js";
import type { Submission } from "../jobs/submission.js";
import { detectCapacity } from "../queue/scheduler/capacity.js";
import { INTERNALS } from "../runtime/internals.js";
import type { RuntimeOptions } from "../runtime/options.js";
import { createRuntime, type Runtime } from "../runtime/runtime.js";
import { BatchReport } from "./batch-report.js";
import { CliError } from "./cli-error.js";
import { codeForSignal, EXIT, exitCodeFor } from "./exit-codes.js";
import { FolderView } from "./folder-view.js";
import { followJob } from "./follow.js";
import { Interrupts } from "./interrupts.js";
import { explainRefusedBatch, isBatch, type JobFlags, jobsFrom } from "./job-flags.js";
import { complain, printJson, remark } from "./terminal.js";

/** After an interrupt, how long a reader that has stalled may keep the program alive. */
const LAST_OUTPUT_MS = 1000;

export interface RunFlags extends JobFlags {
  stateDir?: string;
  settings?: string;
  jobs?: number;
  failFast?: boolean;
  quiet?: boolean;
  json?: boolean;
  dryRun?: boolean;
  inspect?: boolean;
}

export async function run(words: string[], flags: RunFlags): Promise<number> {
  const batch = isBatch(words, flags);
  const submissions = await jobsFrom(words, flags, storedIn(flags.stateDir));
  const options = await runtimeOptionsFrom(flags);
  if (flags.dryRun) return (await import("./dry-run.js")).dryRun(submissions, flags);

  const interrupts = new Interrupts();
  const runtime = await createRuntime(options).catch(explainLocked);
  let viewer: { close(): Promise<void> } | undefined;
  try {
    if ((await runtime.stats()).paused) throw pausedFolderError(flags.stateDir);
    if (flags.inspect) viewer = await (await import("./inspect.js")).openInspector(runtime);
    if (interrupts.signal) return codeForSignal(interrupts.signal);
    const { jobs, shown } = await (batch ? startBatch : startOne)(runtime, submissions, flags, interrupts);
    const stopped = interrupts.first.then(() => stopAll(runtime, jobs));
    interrupts.second.then(() => killAll(runtime, jobs)).catch(complainOfStop);
    const stalled = stopped.then(async () => {
      do await delay(LAST_OUTPUT_MS, undefined, { ref: false });
      while (process.stdout.writableLength === 0);
      return codeForSignal(interrupts.signal as string);
    });
    // A reader that has left, as `head` does, ends the jobs just as it would end a bare command.
    const exitCode = await Promise.race([shown, stalled]).catch(async (error) => {
      await stopAll(runtime, jobs);
      throw error;
    });
    // A short job would be over before anyone had opened the link.
    if (viewer && process.stdin.isTTY && process.stderr.isTTY && !interrupts.signal) {
      remark("The inspector stays open until you press Ctrl-C.", "dim");
      await interrupts.first;
    }
    return exitCode;
  } finally {
    await viewer?.close();
    await runtime.close();
  }
}

/** As with `startBatch`, `shown` resolves to the exit code once all is printed. */
async function startOne(runtime: Runtime, [submission]: Submission[], flags: RunFlags, interrupts: Interrupts) {
  const job = await runtime.submit(submission as Submission);
  const show = async (): Promise<number> => {
    const info = await (flags.json || flags.quiet ? job.wait() : followJob(job));
    if (flags.json) await printJson(info);
    return exitCodeFor(info, interrupts.signal);
  };
  return { jobs: [job], shown: show() };
}

async function startBatch(runtime: Runtime, submissions: Submission[], flags: RunFlags, interrupts: Interrupts) {
  const jobs = await runtime.submitMany(submissions).catch(explainRefusedBatch);
  const named = new Set(submissions.map(({ id }) => id));
  const ours = new Set(jobs.map(({ id }) => id));
  const report = new BatchReport({ total: jobs.length, isNamed: (id) => named.has(id), isQuiet: flags.quiet === true });
  // A state folder may hold unfinished jobs of an earlier run.
  runtime.on("job.started", (info) => ours.has(info.id) && report.started(info));
  runtime.on("job.retrying", (info) => report.retrying(info));

  let hasFailed = false;
  const showJob = async (job: Job): Promise<JobInfo | undefined> => {
    const info = await job.wait();
    if (flags.failFast && info.status === "FAILED" && !hasFailed) void stopAll(runtime, jobs);
    hasFailed ||= info.status === "FAILED";
    await report.finished(info, flags.json || flags.quiet ? undefined : job.streamLogs());
    return flags.json ? info : undefined;
  };
  const show = async (): Promise<number> => {
    const infos = await Promise.all(jobs.map(showJob)).finally(() => report.close());
    if (flags.json) await printJson(infos);
    report.summarize();
    if (report.allSucceeded) return 0;
    return interrupts.signal ? codeForSignal(interrupts.signal) : EXIT.jobFailed;
  };
  return { jobs, shown: show() };
}

/** A stop that could not be stored is made again when the runtime closes, or is left to the folder's next owner. */
async function stopAll(runtime: Runtime, jobs: Job[]): Promise<void> {
  // Paused, or a queued job could take a stopped one's place before its own stop is stored.
  const results = await Promise.allSettled([runtime[INTERNALS].holdQueue(), ...jobs.map((job) => job.stop())]);
  const refused = results.find((result) => result.status === "rejected");
  if (refused) complainOfStop(refused.reason);
}

function complainOfStop(error: unknown): void {
  if (codeOf(error) !== "RUNTIME_CLOSED") complain(`Could not stop every job: ${messageOf(error)}`);
}

async function killAll({ actors }: Runtime, jobs: Job[]): Promise<void> {
  const kill = async ({ id }: Job): Promise<void> => {
    const supervisor = await actors.get(id, { namespace: "supervisors" });
    if (supervisor) await actors.kill(supervisor);
  };
  await Promise.all(jobs.map(kill));
}

async function runtimeOptionsFrom({ settings, stateDir, jobs }: RunFlags): Promise<RuntimeOptions> {
  const fromFile = settings ? (await (await import("./settings-file.js")).readSettings(settings)).runtime : {};
  // The file's folder, retention and pause are its server's.
  const { resources, labels, executors, maxRunningJobs } = fromFile;
  const options = { stateDir, resources, labels, executors, maxRunningJobs };
  if (jobs === undefined) return options;
  const cpus = Math.max(jobs, detectCapacity(resources ?? {}, ".").resources.cpus ?? 0);
  return { ...options, maxRunningJobs: jobs, resources: { ...resources, cpus } };
}

function storedIn(stateDir: string | undefined): (id: string) => Promise<boolean> {
  let folder: Promise<FolderView | undefined> | undefined;
  return async (id) => {
    folder ??= stateDir === undefined ? undefined : FolderView.open(stateDir);
    return (await (await folder)?.getJob(id)) !== undefined;
  };
}

function pausedFolderError(stateDir: string | undefined): CliError {
  const remedy = "Run `troupe serve` and `troupe resume` on it, or use another --state-dir.";
  return new CliError(`The queue in ${stateDir} is paused, so no job would start. ${remedy}`);
}

function explainLocked(error: unknown): never {
  tolerate(error, "STATE_LOCKED");
  throw new CliError(`${messageOf(error)} If it is a server, give it the job with \`troupe submit --follow\`.`);
}
