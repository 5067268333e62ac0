import * as v from "valibot";
import { fields, parseInput } from "../../actors/basics/validation.js";
import { type Failure, failures } from "../../machines/failures.js";
import { DEFAULT_CPUS, type JobSpec } from "../../machines/job-spec.js";
import type { Outcome } from "../../machines/outcome.js";
import type { Executor } from "../jobs/executor.js";
import {
  type BatchEngine,
  type BatchOptions,
  type BatchRow,
  batchExecutor,
  batchOptions,
  engineTimeLimitMs,
} from "./batch.js";
import { inBatches, outputOf, submittedId } from "./batch-tools.js";
import { clusterFailures } from "./cluster-failures.js";
import { text, words } from "./options.js";
import { refuseBeyond } from "./refusals.js";
import { signalName } from "./shell.js";

export interface SlurmOptions extends BatchOptions {
  partition?: string;
  account?: string;
  qos?: string;
  constraint?: string;
  reservation?: string;
  /** More arguments for `sbatch`. What a job itself asks for overrides them. */
  args?: string[];
}

const NAME = "Slurm";
const MEBIBYTE = 2 ** 20;

const optionsSchema = fields({
  partition: v.optional(text),
  account: v.optional(text),
  qos: v.optional(text),
  constraint: v.optional(text),
  reservation: v.optional(text),
  args: v.optional(words, []),
  ...batchOptions,
});

const SBATCH = {
  notNow: /connect failure|standby mode|MaxSubmit|temporarily|try again/i,
  noAnswer: /timed out|Unable to contact|Zero Bytes|Communication|Connection|Unexpected (message|missing)/i,
  id: /^(\d+)(;.*)?$/m,
};

// A user's own defaults, such as SQUEUE_PARTITION, would hide our jobs or spare them from a cancel.
const UNFILTERED = { without: /^(SQUEUE|SACCT|SCANCEL)_/ };

const FAILURES: Record<string, Failure> = {
  OUT_OF_MEMORY: clusterFailures.outOfMemory("Slurm killed it at its memory limit."),
  TIMEOUT: clusterFailures.outOfTime(NAME),
  DEADLINE: clusterFailures.outOfTime(NAME),
  NODE_FAIL: failures.lost("its Slurm node failed."),
  BOOT_FAIL: failures.lost("its Slurm node did not boot."),
  PREEMPTED: failures.interrupted("Slurm preempted it."),
  REVOKED: failures.interrupted("Slurm revoked it."),
};
const ENDED = new Set(["COMPLETED", "FAILED", "SPECIAL_EXIT", "CANCELLED", ...Object.keys(FAILURES)]);
const WAITING = /^(PENDING|CONFIGURING|REQUEUE|RESV_DEL_HOLD)/;

/** Runs commands on Slurm, through `sbatch`, `squeue`, `scancel` and, where there is accounting, `sacct`. */
export function slurm(options: SlurmOptions = {}): Executor {
  const site = parseInput(optionsSchema, options, "The options");
  const { partition, account, qos, constraint, reservation } = site;
  const siteArgs = [...site.args, ...flagsOf({ partition, account, qos, constraint, reservation })];
  return batchExecutor(slurmEngine(siteArgs), site);
}

function slurmEngine(siteArgs: string[]): BatchEngine {
  let hasAccounting = true;
  return {
    name: NAME,
    idVariable: "SLURM_JOB_ID",
    check: (spec) => refuseBeyond({ diskBytes: true, memoryLimit: true, resourceName: /^[\w.:-]+$/ }, NAME, spec),

    async submit({ key, attempt }, input, tool) {
      const own = flagsOf({ "job-name": key, output: "/dev/null", chdir: "/", ...requestsOf(attempt.spec) });
      const args = [...siteArgs, "--parsable", "--no-requeue", ...own];
      return submittedId("sbatch", await tool("sbatch", args, { input }), SBATCH);
    },

    async list(tool) {
      const format = "Name:|,JobID:|,State:|,exit_code:|,Reason:";
      const lines = outputOf(
        await tool("squeue", ["--me", "--all", "--noheader", "--states=all", `--Format=${format}`], UNFILTERED),
      );
      return columnsOf(lines).map(([key, id, state, waitStatus, reason]) => {
        const status = Number(waitStatus);
        return rowOf({ key, id, state, reason }, status >> 8, status & 0x7f);
      });
    },

    async history(tasks, tool) {
      if (!hasAccounting) return undefined;
      const rows: BatchRow[] = [];
      for (const ids of inBatches(tasks.flatMap(({ id }) => id ?? []))) {
        const query = ["--allocations", "--noheader", "--parsable2", "--format=JobName,JobID,State,ExitCode"];
        const result = await tool("sacct", [...query, `--jobs=${ids.join(",")}`], UNFILTERED);
        hasAccounting = !/accounting storage is disabled/i.test(result.problem ?? "");
        if (!hasAccounting) return undefined;
        for (const [key, id, state, codes] of columnsOf(outputOf(result))) {
          const [code = 0, signal = 0] = codes.split(":").map(Number);
          // The controller has forgotten the job, so a record that has it unfinished is out of date.
          const row = rowOf({ key, id, state: state.split(" ")[0] as string, reason: "" }, code, signal);
          if (row.state === "ended") rows.push(row);
        }
      }
      return rows;
    },

    async cancel(ids, tool) {
      for (const some of inBatches(ids)) outputOf(await tool("scancel", ["--quiet", ...some], UNFILTERED));
    },
  };
}

function requestsOf(spec: JobSpec): Record<string, string | number | undefined> {
  const { cpus = DEFAULT_CPUS, gpus = 0, memoryBytes = 0, diskBytes = 0, custom } = spec.resources ?? {};
  const generic = Object.entries({ gpu: gpus, ...custom }).filter(([, amount]) => amount > 0);
  return {
    "cpus-per-task": Math.max(1, Math.ceil(cpus)),
    // Slurm has one number for both, which it enforces where the site has set that up.
    mem: Math.ceil((spec.memoryLimitBytes ?? memoryBytes) / MEBIBYTE),
    tmp: Math.ceil(diskBytes / MEBIBYTE),
    gres: generic.map(([name, amount]) => `${name}:${amount}`).join(","),
    time: Math.ceil((engineTimeLimitMs(spec) ?? 0) / 60_000),
  };
}

/** Leaves out zero too, which Slurm reads as "all there is". */
function flagsOf(values: Record<string, string | number | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
}

type Columns = [string, string, string, string, string];

function columnsOf(lines: string): Columns[] {
  return lines.split("\n").flatMap((line) => (line.startsWith("troupe-") ? [line.split("|") as Columns] : []));
}

function rowOf(
  { key, id, state, reason }: Record<"key" | "id" | "state" | "reason", string>,
  exitCode: number,
  signal: number,
): BatchRow {
  if (WAITING.test(state)) return { key, id, state: "waiting", reason: reason === "None" ? state : reason };
  if (!ENDED.has(state)) return { key, id, state: "running" };
  const outcome: Outcome = signal ? { signal: signalName(signal) } : { exitCode };
  if (!signal && !exitCode && state !== "COMPLETED") outcome.exitCode = undefined;
  const isUnexplained = outcome.exitCode === undefined && !signal && state !== "CANCELLED";
  outcome.failure =
    FAILURES[state] ?? (isUnexplained ? clusterFailures.engineError(NAME, `${state} (${reason}).`) : undefined);
  return { key, id, state: "ended", outcome, wasCancelled: state === "CANCELLED" };
}
