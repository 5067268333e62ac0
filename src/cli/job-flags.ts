import { fstatSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, tolerate } from "../../actors/basics/errors.js";
import type { Resources } from "../../machines/job-spec.js";
import type { Submission } from "../jobs/submission.js";
import { CliError } from "./cli-error.js";
import type { Format } from "./document.js";
import { type Fields, layered, unlessEmpty } from "./written-fields.js";

export interface ResourceFlags {
  cpus?: number;
  gpus?: number;
  memory?: number;
  disk?: number;
  resource?: Record<string, number>;
}

/** The flags that `run` and `submit` share. */
export interface JobFlags extends ResourceFlags {
  file?: string;
  format?: Format;
  id?: string;
  idPrefix?: string;
  cwd?: string;
  workingDir?: string;
  env?: Record<string, string>;
  envFile?: string[];
  meta?: Record<string, string>;
  after?: string[];
  priority?: number;
  retries?: number;
  retryDelay?: number;
  timeout?: number;
  queueTimeout?: number;
  memoryLimit?: number;
  stopSignal?: string;
  stopGrace?: number;
  executor?: string;
  selector?: Record<string, string>;
}

export function resourcesFrom({ cpus, gpus, memory, disk, resource }: ResourceFlags): Resources | undefined {
  return unlessEmpty({ cpus, gpus, memoryBytes: memory, diskBytes: disk, custom: resource });
}

/** Whether the command line names a batch: a file, or lines on standard input. */
export function isBatch(words: readonly string[], { file, format, id, idPrefix }: JobFlags): boolean {
  if (words.length > 0 && (file ?? format ?? idPrefix) !== undefined)
    throw new CliError("Give a command or a job file, not both. --file, --format and --id-prefix are for a job file.");
  if (words.length > 0) return false;
  // A terminal, or the /dev/null of a script whose command came out empty.
  if (file === undefined && fstatSync(0).isCharacterDevice())
    throw new CliError("Give a command after --, a job file with -f, or commands on standard input. See --help.");
  if (id !== undefined) throw new CliError("--id names one job. For a batch, put ids in the file, or use --id-prefix.");
  return true;
}

/** The jobs that the command line asks for, with a batch checked whole. */
export async function jobsFrom(
  words: string[],
  flags: JobFlags,
  isStored?: (id: string) => Promise<boolean>,
): Promise<Submission[]> {
  const overrides = await fieldsFrom(flags);
  const job = { ...overrides, entrypoint: words.length > 1 ? words : (words[0] ?? "true") };
  if (words.length > 0) return [job];
  // The flags are checked by themselves first, so that a bad one is not blamed on the file.
  (await import("../jobs/submission.js")).parseSubmission(job);
  const { readJobFile } = await import("./job-file.js");
  return readJobFile(flags.file ?? "-", { format: flags.format, idPrefix: flags.idPrefix, overrides, isStored });
}

/** Adds the command line's remedy to a refused batch. */
export function explainRefusedBatch(error: unknown): never {
  tolerate(error, "ID_TAKEN");
  throw new CliError(`${messageOf(error)} To run this file again under new ids, add --id-prefix.`);
}

async function fieldsFrom(flags: JobFlags): Promise<Fields> {
  const variables: Fields[] = [];
  for (const path of flags.envFile ?? []) variables.push(await (await import("./env-file.js")).readEnvFile(path));
  return layered({
    id: flags.id,
    cwd: flags.cwd && resolve(flags.cwd),
    runtimeEnv: unlessEmpty({
      envVars: unlessEmpty(layered(...variables, flags.env ?? {})),
      workingDir: flags.workingDir && resolve(flags.workingDir),
    }),
    metadata: flags.meta,
    resources: resourcesFrom(flags),
    after: flags.after,
    priority: flags.priority,
    retries: flags.retries,
    retryDelayMs: flags.retryDelay,
    timeoutMs: flags.timeout,
    queueTimeoutMs: flags.queueTimeout,
    memoryLimitBytes: flags.memoryLimit,
    stopSignal: flags.stopSignal,
    stopGraceMs: flags.stopGrace,
    executor: flags.executor,
    labelSelector: flags.selector,
  });
}
