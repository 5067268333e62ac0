import { resolve } from "node:path";
import { TroupeError } from "../../actors/basics/errors.js";
import { type Client, connect, defaultStateDir, findServer } from "../client/index.js";
import type { Job } from "../jobs/job.js";
import type { JobInfo } from "../jobs/job-info.js";
import { readPages } from "../protocol/api.js";
import { CliError } from "./cli-error.js";
import type { FolderView } from "./folder-view.js";
import type { JobReader, SeenJob, SeenListOptions } from "./job-reader.js";
import { quoted } from "./terminal.js";

/** The flags that say which server or state folder a command is about. */
export interface TargetFlags {
  address?: string;
  stateDir?: string;
  json?: boolean;
}

export type Target = { reader: JobReader } & ({ server: Client; folder?: undefined } | { folder: FolderView });

async function connectTo({ address, stateDir }: TargetFlags): Promise<Client | undefined> {
  const isNamed = address ?? (stateDir === undefined && process.env.TROUPE_ADDRESS);
  return isNamed || findServer(stateDir) ? connect({ address, stateDir }) : undefined;
}

function noServer({ stateDir }: TargetFlags, situation: string): CliError {
  const command = stateDir === undefined ? "troupe serve" : `troupe serve --state-dir ${quoted(stateDir)}`;
  return new CliError(`${situation} ${resolve(stateDir ?? defaultStateDir())}. Start one with \`${command}\`.`);
}

/** For commands that change something. */
export async function openServer(flags: TargetFlags): Promise<Client> {
  const server = await connectTo(flags);
  if (!server) throw noServer(flags, "No server is running for the state folder");
  return server;
}

/** A server is in no doubt about any job. */
export function readerOf(server: Client): JobReader<Job> {
  return {
    getJob: (id) => server.getJob(id),
    async list(options) {
      const status = options.status?.filter((seen) => seen !== "UNKNOWN");
      return status?.length === 0 ? { jobs: [], nextCursor: null } : server.list({ ...options, status });
    },
  };
}

/** For commands that only read: the server, or else its state folder. */
export async function openTarget(flags: TargetFlags): Promise<Target> {
  const server = await connectTo(flags);
  if (server) return { server, reader: readerOf(server) };
  const { FolderView } = await import("./folder-view.js");
  const folder = await FolderView.open(flags.stateDir ?? defaultStateDir());
  if (!folder) throw noServer(flags, "No server is running, and no jobs are stored in");
  return { folder, reader: folder };
}

/** Up to `limit` jobs, newest first. */
export function listUpTo(reader: JobReader<unknown>, options: SeenListOptions, limit?: number) {
  return readPages((place) => reader.list({ ...options, ...place }), limit);
}

/** An id must be whole: a script that names `build` must never act on `build-2`. */
export async function findJob<Handle>(reader: JobReader<Handle>, id: string, suggests = true): Promise<Handle> {
  const job = await reader.getJob(id);
  if (job) return job;
  const jobs = suggests ? (await reader.list({ search: id, limit: 20 })).jobs : [];
  const alike = jobs.filter((other) => other.id.includes(id)).slice(0, 3);
  const advice =
    alike.length > 0 ? `Did you mean ${alike.map((other) => quoted(other.id)).join(" or ")}?` : "See `troupe list`.";
  throw new TroupeError("JOB_NOT_FOUND", `Job ${JSON.stringify(id)} does not exist. ${advice}`);
}

/** Oldest first. */
export async function unfinishedJobs(target: Target): Promise<SeenJob[]> {
  const jobs = (await listUpTo(target.reader, { status: ["PENDING", "RUNNING", "UNKNOWN"] })).jobs.reverse();
  if (!target.folder) return jobs.map((info) => target.server.jobOf(info as JobInfo));
  return Promise.all(jobs.map(({ id }) => findJob(target.reader, id)));
}
