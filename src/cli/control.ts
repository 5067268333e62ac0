import { TroupeError } from "../../actors/basics/errors.js";
import type { FinalStatus } from "../../machines/statuses.js";
import type { Client } from "../client/index.js";
import type { Job } from "../jobs/job.js";
import { counted } from "../system/quantities.js";
import { CliError } from "./cli-error.js";
import { EXIT } from "./exit-codes.js";
import { findJob, openServer, readerOf, type TargetFlags } from "./target.js";
import { complain, print, printable, printJson } from "./terminal.js";

interface Done {
  line: string;
  value: unknown;
}

/** Each suggestion for a missing id is a search of all jobs. */
const MOST_WITH_SUGGESTIONS = 10;
const PROBLEMS_OF_ONE_JOB = ["JOB_NOT_FOUND", "JOB_NOT_FINISHED", "ID_TAKEN", "INVALID_INPUT"];

function report(done: Done[], { json }: TargetFlags): Promise<void> {
  return json ? printJson(done.map(({ value }) => value)) : print(done.map(({ line }) => printable(line)));
}

/** As `rm` does, it goes on past a job that it cannot act on, and says so in its exit code. */
async function forEachJob(server: Client, ids: string[], flags: TargetFlags, act: (job: Job) => Promise<Done>) {
  const attempt = async (id: string): Promise<Done | undefined> => {
    try {
      return await act(await findJob(readerOf(server), id, ids.length <= MOST_WITH_SUGGESTIONS));
    } catch (error) {
      if (!(error instanceof TroupeError && PROBLEMS_OF_ONE_JOB.includes(error.code))) throw error;
      complain(error.message);
      return undefined;
    }
  };
  const results = await Promise.all([...new Set(ids)].map(attempt));
  const done = results.filter((result) => result !== undefined);
  await report(done, flags);
  return done.length < results.length ? EXIT.ownError : 0;
}

export async function stop(ids: string[], flags: TargetFlags & { all?: boolean; wait: boolean }): Promise<number> {
  const isNamed = ids.length > 0;
  if (isNamed === Boolean(flags.all)) throw new CliError("Either name the jobs to stop, or pass --all.");
  const server = await openServer(flags);
  const outcomeOf = async (job: Job, wasAsked: boolean): Promise<Done> => {
    const info = await (flags.wait ? job.wait() : job.info());
    const outcome = info.endedAt === null ? "is being stopped" : `had already ended as ${info.status}`;
    return { line: `${job.id} ${info.status === "STOPPED" && wasAsked ? "stopped" : outcome}`, value: info };
  };
  if (!isNamed) {
    await report(await Promise.all((await server.requestStopOfAll()).map((job) => outcomeOf(job, true))), flags);
    return 0;
  }

  // The queued ones first, or they would take the others' places.
  const asked = new Set<string>();
  const found = (await Promise.all(ids.map(async (id) => (await server.getJob(id)) ?? []))).flat();
  const isQueued = await Promise.all(found.map(async (job) => (await job.info()).status === "PENDING"));
  for (const turn of [true, false]) {
    const jobs = found.filter((_, index) => isQueued[index] === turn);
    await Promise.all(jobs.map(async (job) => (await job.requestStop()) && asked.add(job.id)));
  }
  return forEachJob(server, ids, flags, (job) => outcomeOf(job, asked.has(job.id)));
}

export async function retry(ids: string[], flags: TargetFlags & { id?: string }): Promise<number> {
  if (flags.id !== undefined && ids.length > 1) throw new CliError("--id names one new job. Retry them one by one.");
  return forEachJob(await openServer(flags), ids, flags, async (job) => {
    const again = await job.rerun({ id: flags.id });
    return { line: again.id, value: flags.json && (await again.info()) };
  });
}

export async function remove(ids: string[], flags: TargetFlags): Promise<number> {
  const server = await openServer(flags);
  return forEachJob(server, ids, flags, async ({ id }) => {
    await server.delete(id);
    return { line: `${id} deleted`, value: id };
  });
}

interface PruneFlags extends TargetFlags {
  olderThan?: number;
  keep?: number;
  status?: FinalStatus[];
  all?: boolean;
}

export async function prune(flags: PruneFlags): Promise<void> {
  const { olderThan: maxAgeMs, keep: maxCount, status } = flags;
  if ((maxAgeMs ?? maxCount ?? status ?? flags.all) === undefined)
    throw new CliError("Say which finished jobs to delete: --older-than, --keep, --status or --all.");
  const deleted = await (await openServer(flags)).prune({ maxAgeMs, maxCount, status, all: flags.all });
  await (flags.json ? printJson({ deleted }) : print([`Deleted ${counted(deleted, "job")}.`]));
}

export async function setPaused(paused: boolean, flags: TargetFlags): Promise<void> {
  const server = await openServer(flags);
  await (paused ? server.pause() : server.resume());
  const line = paused ? "Paused. Running jobs go on, and no other starts until `troupe resume`." : "Resumed.";
  await (flags.json ? printJson({ paused }) : print([line]));
}
