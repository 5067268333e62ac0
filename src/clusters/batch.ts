import { constants, createReadStream } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as v from "valibot";
import { messageOf, NO_ROOM, orIf, tolerate } from "../../actors/basics/errors.js";
import { path } from "../../actors/basics/validation.js";
import { failures } from "../../machines/failures.js";
import { DEFAULT_STOP_GRACE_MS, type JobSpec } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";
import type { Executor } from "../jobs/executor.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../system/durable-files.js";
import { type ClusterAdapter, type Ended, type Observation, SubmitError, type Task, type Trouble } from "./adapter.js";
import { batchScript } from "./batch-script.js";
import { type BatchStatus, readBatchStatus } from "./batch-status.js";
import { type Tool, toolsIn } from "./batch-tools.js";
import { clusterExecutor } from "./cluster-executor.js";
import { clusterFailures } from "./cluster-failures.js";
import { type ClusterOptions, clusterOptions, commonOptionsOf } from "./options.js";
import { quote } from "./shell.js";

export interface BatchOptions extends ClusterOptions {
  /** For jobs' scripts, output and results. The nodes must see it at the same path. Default: ~/.troupe/batch. */
  sharedDirectory?: string;
  /** Where the engine's programs are. Default: on the PATH. */
  binDirectory?: string;
}

export const batchOptions = { ...clusterOptions, sharedDirectory: v.optional(path), binDirectory: v.optional(path) };

/** One line of an engine's listing. `key` is the job's name. */
export type BatchRow = { key: string; id: string } & (
  | { state: "waiting"; reason: string; trouble?: Trouble }
  | { state: "running" }
  | { state: "ended"; outcome: Outcome; wasCancelled?: boolean }
);

/** An engine that is driven by programs and runs shell scripts on nodes that share storage with this machine. */
export interface BatchEngine {
  readonly name: string;
  /** The variable in which a running job finds its id. */
  readonly idVariable: string;
  /** Whether a job that is cancelled before it starts leaves no record. */
  readonly forgetsCancelledJobs?: boolean;
  check(spec: JobSpec): void;
  /** Submits the script under the task's key, and returns the id. */
  submit(task: Task, script: string, tool: Tool): Promise<string>;
  /** The jobs that the engine has at hand. */
  list(tool: Tool): Promise<BatchRow[]>;
  /** Its records of jobs that have left the list. Undefined if it keeps none. */
  history(tasks: readonly Task[], tool: Tool): Promise<BatchRow[] | undefined>;
  cancel(ids: readonly string[], tool: Tool): Promise<void>;
}

/** The time limit to give an engine. The runtime enforces the exact one; this holds while no runtime is open. */
export function engineTimeLimitMs({ timeoutMs, stopGraceMs = DEFAULT_STOP_GRACE_MS }: JobSpec): number | undefined {
  return timeoutMs && timeoutMs + stopGraceMs + 10_000;
}

/** Makes an executor of a batch engine, adding the script that runs each job and keeps its output and result. */
export function batchExecutor(engine: BatchEngine, options: BatchOptions = {}): Executor {
  const { sharedDirectory = join(homedir(), ".troupe", "batch"), binDirectory } = options;
  return clusterExecutor(
    batchAdapter(engine, resolve(sharedDirectory), binDirectory && resolve(binDirectory)),
    commonOptionsOf(options),
  );
}

function batchAdapter(engine: BatchEngine, root: string, binDirectory: string | undefined): ClusterAdapter {
  const folderOf = (key: string): string => join(root, key);
  const statusOf = (task: Task): Promise<BatchStatus> => readBatchStatus(task, folderOf(task.key));
  /** By key. There are several if a submit whose answer was lost landed after its repeat. */
  let listed = new Map<string, BatchRow[]>();
  let historyProblem: string | undefined;

  /** If the records are out of reach, those jobs go missing for a while and then have their own last word. */
  async function historyOf(tasks: readonly Task[], tool: Tool): Promise<BatchRow[] | undefined> {
    historyProblem = undefined;
    return engine.history(tasks, tool).catch((error) => {
      historyProblem = messageOf(error);
      return [];
    });
  }

  function observe(rows: BatchRow[], status: BatchStatus): Observation {
    const row =
      rows.findLast(({ id }) => id === status.claimedBy) ??
      rows.find(({ state }) => state !== "ended") ??
      (rows[0] as BatchRow);
    const { startedAt, outcome: own, wasCutShort } = status;
    if (row.state === "waiting") return row;
    if (row.state === "running")
      return startedAt ? { state: "running", startedAt } : { state: "waiting", reason: "starting on its node" };

    const { failure, exitCode, signal } = row.outcome;
    const ended = (outcome: Outcome, wasCancelled?: boolean): Ended => ({
      state: "ended",
      startedAt,
      outcome,
      wasCancelled,
    });
    if (failure) return ended({ ...row.outcome, ...own, failure });
    // A job that finished by itself keeps its result, even if a cancel reached the engine before the news did.
    if (own && (wasCutShort || !row.wasCancelled || own.exitCode !== 0)) {
      // The row may be that of a repeated submit, which ran nothing.
      const isDisputed = row.id === status.claimedBy && own.exitCode === 0 && !wasCutShort && (exitCode || signal);
      return ended(isDisputed ? row.outcome : own, wasCutShort);
    }
    if (row.wasCancelled || wasCutShort) return ended(row.outcome, true);
    if (status.claimedBy !== undefined && (exitCode || signal)) return ended(row.outcome);
    const why = `the node did not run its script in ${root}. Set sharedDirectory to a folder that the nodes can see.`;
    return ended({ failure: failures.notStarted(why) });
  }

  function fromStatus({ startedAt, outcome, wasCutShort }: BatchStatus): Ended | undefined {
    if (!outcome && !wasCutShort) return undefined;
    return { state: "ended", startedAt, outcome: outcome ?? {}, wasCancelled: wasCutShort };
  }

  return {
    name: engine.name,
    check: (spec) => engine.check(spec),

    async submit(task, signal) {
      const folder = folderOf(task.key);
      try {
        await mkdir(folder, { recursive: true, mode: PRIVATE_DIRECTORY });
        for (const name of ["status", "stop", "log"])
          await writeFile(join(folder, name), "", { flag: "a", mode: PRIVATE_FILE });
        // The same text over itself does no harm to an earlier submit that is reading it.
        const flag = constants.O_WRONLY | constants.O_CREAT;
        await writeFile(join(folder, "job.sh"), batchScript(task, folder, engine.idVariable), {
          flag,
          mode: PRIVATE_FILE,
        });
      } catch (cause) {
        throw new SubmitError(`${messageOf(cause)}. Set sharedDirectory to a folder that you can write to.`, { cause });
      }
      // Engines read directives out of a script, so the one that they see holds none of the job's text.
      const stub = `#!/bin/sh\nexec /bin/sh ${quote(join(folder, "job.sh"))}\n`;
      return engine.submit(task, stub, toolsIn(binDirectory, signal));
    },

    async poll(tasks, signal) {
      const tool = toolsIn(binDirectory, signal);
      listed = byKey(await engine.list(tool));
      const gone = tasks.filter(({ key }) => !listed.has(key));
      const history = gone.length > 0 ? await historyOf(gone, tool) : [];
      const recorded = byKey(history ?? []);

      const observations = new Map<string, Observation>();
      for (const task of tasks) {
        const rows = listed.get(task.key) ?? recorded.get(task.key);
        const only = rows?.length === 1 ? rows[0] : undefined;
        let observation: Observation | undefined;
        if (only?.state === "waiting" || (only?.state === "running" && task.hasStarted)) observation = only;
        else if (rows) observation = observe(rows, await statusOf(task));
        else if (!history) observation = fromStatus(await statusOf(task));
        if (observation) observations.set(task.key, observation);
      }
      return observations;
    },

    async cancel(tasks, { force, signal }) {
      const ids = new Set<string>();
      let unwritten: unknown;
      for (const task of tasks) {
        const wish = writeFile(join(folderOf(task.key), "stop"), force ? "kill\n" : "stop\n", { mode: PRIVATE_FILE });
        // A script that has begun sees the wish and ends its job gently. One that has not will never begin.
        const isHeard = await wish
          .then(async () => (await statusOf(task)).startedAt !== undefined, orIf(false, "ENOENT", ...NO_ROOM))
          // The engine is asked all the same.
          .catch((error) => {
            unwritten = error;
          });
        if (isHeard && !force) continue;
        for (const { id } of [task, ...(listed.get(task.key) ?? [])]) if (id !== undefined) ids.add(id);
      }
      if (ids.size > 0) await engine.cancel([...ids], toolsIn(binDirectory, signal));
      if (unwritten) throw unwritten;
    },

    async *readLog({ key }, { offset, signal }) {
      try {
        yield* createReadStream(join(folderOf(key), "log"), { start: offset, signal });
      } catch (error) {
        tolerate(error, "ENOENT");
      }
    },

    async lastWord(task) {
      const status = await statusOf(task);
      const wasDeleted = engine.forgetsCancelledJobs && task.id !== undefined && status.claimedBy === undefined;
      if (wasDeleted) return { state: "ended", outcome: {}, wasCancelled: true };
      const ended = fromStatus(status);
      if (ended || status.claimedBy === undefined) return ended;
      // It ran, whatever became of its submit's answer, so it must not be offered again.
      const failure = clusterFailures.missing(engine.name);
      if (historyProblem) failure.message += ` The engine's records could not be read: ${historyProblem}`;
      return { state: "ended", startedAt: status.startedAt, outcome: { failure } };
    },

    cleanUp: (key) => rm(folderOf(key), { recursive: true, force: true }),
  };
}

function byKey(rows: readonly BatchRow[]): Map<string, BatchRow[]> {
  const groups = new Map<string, BatchRow[]>();
  for (const row of rows) groups.set(row.key, [...(groups.get(row.key) ?? []), row]);
  return groups;
}
