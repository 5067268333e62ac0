import { availableParallelism } from "node:os";
import * as v from "valibot";
import { dictionary, duration, fields, parseInput, path, wholeNumber } from "../../actors/basics/validation.js";
import { type Inspect, inspectSchema } from "../../actors/inspection/listener.js";
import type { Resources } from "../../machines/job-spec.js";
import type { Executor } from "../jobs/executor.js";
import { type EventLogOptions, housekeepingOptions, type Retention } from "../jobs/housekeeping-options.js";
import { labelsSchema } from "../jobs/labels-schema.js";
import { resourcesSchema } from "../jobs/resources-schema.js";
import type { LauncherPath } from "../local/functions/launcher-executor.js";

export const DEFAULT_MAX_RUNNING_JOBS = 1024;
const DEFAULT_START_TIMEOUT_MS = 900_000;
const DEFAULT_PING_TIMEOUT_MS = 10_000;

export type CloseMode = "stop" | "wait" | "detach";

export interface RuntimeOptions {
  /** Where jobs and logs are kept. Without it, state is temporary and jobs end with the program. */
  stateDir?: string;
  /** What jobs may take. Whatever is left out is detected. */
  resources?: Resources;
  /** This machine's labels, for jobs' `labelSelector`. */
  labels?: Record<string, string>;
  /** The most jobs that run on this machine at once, however little they ask for. Default: 1024. */
  maxRunningJobs?: number;
  /** Other places to run jobs, by the name that jobs use. */
  executors?: Record<string, Executor>;
  /** Begin with the queue paused. Unlike `pause()`, this is not stored. */
  paused?: boolean;
  /** Deletes finished jobs, with their files, once they pass a limit. Default: all are kept. */
  retention?: Retention;
  /** Limit on the output that is kept of each attempt on this machine: its head and its end. Default: none. */
  maxLogBytes?: number;
  /** Appends each change of status to a file, as a line of JSON in Ray's export format. Default: off. */
  eventLog?: boolean | EventLogOptions;
  /** Limit on the time from a job's admission to its start. Default: 900,000. */
  startTimeoutMs?: number;
  /** How long a supervisor may leave a ping unanswered. Default: 10,000. */
  pingTimeoutMs?: number;
  /** Default: one for every four CPUs, and at most 4. */
  supervisorThreads?: number;
  /** The threads that users' actors share. Default: one for each CPU, and at most 4. */
  actorThreads?: number;
  /** Gets Stately's inspection events for every state machine, on every thread. */
  inspect?: Inspect;
  /** "portable" starts commands without native calls, even on Linux. Default: "auto". */
  launcher?: LauncherPath;
}

function executorProblem(name: string, executor: unknown): string | undefined {
  if (name === "local") return "is the name of this machine's executor; pick another";
  const missing = ["start", "attach", "stop"].find(
    (method) => typeof Reflect.get(Object(executor), method) !== "function",
  );
  return missing && `must be an executor, and has no ${missing}() method`;
}

export const optionsSchema = fields({
  stateDir: v.optional(path),
  resources: v.optional(resourcesSchema),
  labels: v.optional(labelsSchema),
  maxRunningJobs: v.optional(wholeNumber(1, 1_000_000), DEFAULT_MAX_RUNNING_JOBS),
  executors: v.optional(dictionary<Executor>(executorProblem), {}),
  paused: v.optional(v.boolean("must be true or false"), false),
  ...housekeepingOptions,
  startTimeoutMs: v.optional(duration(1), DEFAULT_START_TIMEOUT_MS),
  pingTimeoutMs: v.optional(wholeNumber(10, 86_400_000), DEFAULT_PING_TIMEOUT_MS),
  supervisorThreads: v.optional(wholeNumber(1, 64), () => Math.min(4, Math.ceil(availableParallelism() / 4))),
  actorThreads: v.optional(wholeNumber(1, 64), () => Math.min(4, availableParallelism())),
  inspect: v.optional(inspectSchema),
  launcher: v.optional(v.picklist(["auto", "portable"], 'must be "auto" or "portable"'), "auto"),
});

/** The options with their defaults filled in. */
export type Settings = v.InferOutput<typeof optionsSchema>;

export function parseOptions(options: RuntimeOptions): Settings {
  return parseInput(optionsSchema, options, "The options");
}
