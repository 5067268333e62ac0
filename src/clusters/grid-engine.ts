import { userInfo } from "node:os";
import * as v from "valibot";
import { fields, invalidInput, parseInput } from "../../actors/basics/validation.js";
import { failures } from "../../machines/failures.js";
import { DEFAULT_CPUS, type JobSpec } from "../../machines/job-spec.js";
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
import { outcomeOfStatus } from "./shell.js";

export interface GridEngineOptions extends BatchOptions {
  queue?: string;
  project?: string;
  /** The one that gives a job several slots on one host, often "smp". Needed for more than one CPU. */
  parallelEnvironment?: string;
  /** The site's name for the memory that each slot asks for. Default: "mem_free". */
  memoryResource?: string;
  /** The site's name for GPUs. Default: "gpu". */
  gpuResource?: string;
  /** More arguments for `qsub`. */
  args?: string[];
}

const NAME = "Grid Engine";

const optionsSchema = fields({
  queue: v.optional(text),
  project: v.optional(text),
  parallelEnvironment: v.optional(text),
  memoryResource: v.optional(text, "mem_free"),
  gpuResource: v.optional(text, "gpu"),
  args: v.optional(words, []),
  ...batchOptions,
});

type Site = v.InferOutput<typeof optionsSchema>;

const QSUB = {
  notNow: /connection refused|jobs are allowed per|try again/i,
  noAnswer: /commlib|gdi|unable to (contact|send)|timeout/i,
  id: /^(\d+)$/m,
};
const NO_RECORDS = /not found|no jobs running|No such file/i;
const ALREADY_GONE = /does not exist|already in deletion|has (deleted|registered)/;

// Codes in an accounting record's `failed` field.
const OVER_A_LIMIT = 37;
const SIGNALLED = 100;

/** Runs commands on Grid Engine, through `qsub`, `qstat`, `qacct` and `qdel`. */
export function gridEngine(options: GridEngineOptions = {}): Executor {
  const site = parseInput(optionsSchema, options, "The options");
  return batchExecutor(engineAt(site), site);
}

function engineAt(site: Site): BatchEngine {
  return {
    name: NAME,
    idVariable: "JOB_ID",
    forgetsCancelledJobs: true,

    check(spec) {
      refuseBeyond({ resourceName: /^[\w.-]+$/ }, NAME, spec);
      if (slotsOf(spec) > 1 && !site.parallelEnvironment)
        throw invalidInput(
          "resources.cpus",
          "can be above 1 on Grid Engine only if the executor has a parallelEnvironment",
        );
    },

    async submit({ key, attempt }, input, tool) {
      const fixed = ["-terse", "-V", "-S", "/bin/sh", "-r", "n", "-j", "y", "-o", "/dev/null", "-wd", "/", "-N", key];
      const args = [...site.args, ...fixed, ...requestsOf(attempt.spec, site)];
      return submittedId("qsub", await tool("qsub", args, { input }), QSUB);
    },

    async list(tool) {
      const xml = outputOf(await tool("qstat", ["-xml", "-u", userInfo().username]));
      // qstat can report an error and still exit with 0.
      if (!xml.includes("</job_info>")) throw new Error(`qstat printed no list of jobs: ${xml.slice(0, 500)}`);
      return xml.split("<job_list ").flatMap((job) => {
        const [key, id, state] = ["JB_name", "JB_job_number", "state"].map(
          (tag) => job.match(`<${tag}>([\\w-]+)</`)?.[1],
        );
        return key && id && state ? listedRow(key, id, state) : [];
      });
    },

    async history(tasks, tool) {
      // Each call reads the whole accounting file, so one pattern covers them all.
      const result = await tool("qacct", ["-j", `${commonPrefix(tasks.map(({ key }) => key))}*`]);
      if (NO_RECORDS.test(result.problem ?? "")) return [];
      const records = outputOf(result).split(/^=+$/m);
      return records.flatMap((record) => {
        const [key, id, failed, status] = ["jobname", "jobnumber", "failed", "exit_status"].map(
          (field) => record.match(new RegExp(`^${field} +(.*?) *$`, "m"))?.[1],
        );
        return key && id && failed && status ? recordedRow(key, id, failed, Number.parseInt(status, 10)) : [];
      });
    },

    async cancel(ids, tool) {
      for (const some of inBatches(ids)) {
        const { problem } = await tool("qdel", some);
        if (problem !== undefined && !ALREADY_GONE.test(problem)) throw new Error(problem);
      }
    },
  };
}

const slotsOf = ({ resources }: JobSpec): number => Math.max(1, Math.ceil(resources?.cpus ?? DEFAULT_CPUS));

function requestsOf(spec: JobSpec, site: Site): string[] {
  const { gpus, memoryBytes = 0, custom } = spec.resources ?? {};
  const slots = slotsOf(spec);
  const amounts = {
    ...custom,
    [site.gpuResource]: gpus,
    [site.memoryResource]: Math.ceil(memoryBytes / slots),
    h_rt: Math.ceil((engineTimeLimitMs(spec) ?? 0) / 1000),
  };
  return [
    ...(site.queue ? ["-q", site.queue] : []),
    ...(site.project ? ["-P", site.project] : []),
    ...(slots > 1 ? ["-pe", site.parallelEnvironment as string, String(slots)] : []),
    ...Object.entries(amounts).flatMap(([name, amount]) => (amount ? ["-l", `${name}=${amount}`] : [])),
  ];
}

function listedRow(key: string, id: string, state: string): BatchRow {
  if (!state.includes("q")) return { key, id, state: "running" };
  if (!state.includes("E"))
    return { key, id, state: "waiting", reason: `${state.includes("h") ? "held" : "queued"} (${state})` };
  const failure = failures.notStarted(`Grid Engine put it in the error state ${state}. See qacct -j ${id}.`);
  return { key, id, state: "waiting", reason: `in error (${state})`, trouble: { failure, toleranceMs: 0 } };
}

function recordedRow(key: string, id: string, failed: string, status: number): BatchRow {
  const code = Number.parseInt(failed, 10);
  const outcome = outcomeOfStatus(status, code !== 0);
  if (code === OVER_A_LIMIT) outcome.failure = clusterFailures.outOfTime(NAME);
  else if (code !== 0 && code !== SIGNALLED) outcome.failure = clusterFailures.engineError(NAME, `failed ${failed}.`);
  return { key, id, state: "ended", outcome, wasCancelled: code === SIGNALLED };
}

function commonPrefix(keys: string[]): string {
  return keys.reduce((prefix, key) => {
    let length = 0;
    while (length < prefix.length && prefix[length] === key[length]) length++;
    return prefix.slice(0, length);
  });
}
