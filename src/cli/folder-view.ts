import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { isFinal } from "../../machines/statuses.js";
import type { LogOptions, WaitOptions } from "../jobs/job.js";
import { type FinishedJobInfo, toJobInfo } from "../jobs/job-info.js";
import type { JobRecord } from "../jobs/records.js";
import { isFolderHeld } from "../store/folder-lock.js";
import { hasJournal } from "../store/folder-parts.js";
import { logRangeOf } from "../store/logs/job-log.js";
import { logPathOf } from "../store/logs/log-path.js";
import { type Growth, readLog } from "../store/logs/read-log.js";
import { isSocketLockHeld } from "../store/socket-lock.js";
import { StoredJobs } from "../store/stored-jobs.js";
import { CliError } from "./cli-error.js";
import type { JobReader, SeenInfo, SeenJob, SeenListOptions, SeenPage, SeenStatus } from "./job-reader.js";
import { catchUp } from "./last-known.js";

const SHORTEST_POLL_MS = 100;

interface Reading {
  stored: StoredJobs;
  doubts: Map<JobRecord, string>;
  /** Whether a runtime has the folder open, and so keeps its journal up to date. */
  isHeld: boolean;
  tookMs: number;
}

/** Reads a state folder that no server is serving. It takes no lock, starts nothing and writes nothing. */
export class FolderView implements JobReader {
  readonly path: string;
  #reading: Reading;
  #next: Promise<void> | undefined;

  /** Undefined if the folder has never had a journal. */
  static async open(stateDir: string): Promise<FolderView | undefined> {
    const path = resolve(stateDir);
    return hasJournal(path) ? new FolderView(path, await read(path)) : undefined;
  }

  private constructor(path: string, reading: Reading) {
    this.path = path;
    this.#reading = reading;
  }

  get isHeld(): boolean {
    return this.#reading.isHeld;
  }

  async stats(): Promise<{ jobs: Record<SeenStatus, number>; paused: boolean }> {
    const { stored, doubts } = this.#reading;
    const jobs = { ...stored.counts, UNKNOWN: doubts.size };
    for (const { status } of doubts.keys()) jobs[status]--;
    return { jobs, paused: stored.table.isPaused };
  }

  /** The table knows a job in doubt by the status that it last had, so a page may come out short. */
  async list({ status, ...options }: SeenListOptions): Promise<SeenPage> {
    const stored = status?.flatMap((seen) => (seen === "UNKNOWN" ? (["PENDING", "RUNNING"] as const) : seen));
    const page = await this.#reading.stored.list({ ...options, status: stored }, (job) => this.#infoOf(job));
    return { ...page, jobs: page.jobs.filter((info) => status?.includes(info.status) ?? true) };
  }

  async getJob(id: string): Promise<SeenJob | undefined> {
    const found = this.#reading.stored.withId(id);
    if (!found) return undefined;
    const latest = (): JobRecord => {
      const job = this.#reading.stored.withSeq(found.seq);
      if (!job) throw new CliError(`Job ${JSON.stringify(id)} has been deleted.`);
      return job;
    };
    return {
      id,
      info: async () => this.#infoOf(latest()),
      wait: async ({ signal }: WaitOptions = {}) => {
        while (!this.#isOver(latest())) await this.#reread().then(() => signal?.throwIfAborted());
        return toJobInfo(latest()) as FinishedJobInfo;
      },
      streamLogs: (options = {}) => this.#streamLogs(latest, options),
    };
  }

  #infoOf(job: JobRecord): SeenInfo {
    const info = toJobInfo(job, this.#reasonToWait());
    const doubt = this.#reading.doubts.get(job);
    if (doubt === undefined) return info;
    const message = `Job was last known to be ${job.status}, and ${doubt}. The next server will find out what became of it.`;
    return { ...info, status: "UNKNOWN", message };
  }

  #reasonToWait(): string | undefined {
    if (this.#reading.stored.table.isPaused) return "waiting for the queue to be resumed";
    return this.isHeld ? undefined : "waiting for a server to open its state folder";
  }

  /** Throws for a job whose end would never be seen. */
  #isOver(job: JobRecord): boolean {
    if (isFinal(job.status)) return true;
    const { status } = this.#infoOf(job);
    if (this.isHeld || status === "RUNNING") return false;
    const pause = this.#reading.stored.table.isPaused ? " The queue is also paused, until `troupe resume`." : "";
    throw new CliError(
      `Job ${JSON.stringify(job.id)} is ${status}, and stays so until \`troupe serve\` opens ${this.path}.${pause}`,
    );
  }

  async *#streamLogs(latest: () => JobRecord, options: LogOptions & { follow?: boolean }): AsyncIterable<Uint8Array> {
    const path = logPathOf(this.path, latest());
    // A follower would otherwise create the file, to have something to watch.
    while (options.follow && !existsSync(path) && !this.#isOver(latest())) await this.#reread();
    const range = logRangeOf(latest(), options);
    const canGrow = (): boolean =>
      !isFinal(latest().status) && (this.isHeld || this.#infoOf(latest()).status === "RUNNING");
    let failure: unknown;
    const growth: Growth = {
      isOver: () => failure !== undefined || !canGrow(),
      subscribe: (listener) => {
        let isSubscribed = true;
        const poll = async (): Promise<void> => {
          while (isSubscribed && canGrow()) await this.#reread();
        };
        poll()
          .catch((error) => (failure = error))
          .then(listener);
        return () => (isSubscribed = false);
      },
    };
    yield* readLog(this.#reading.stored.logOf(latest()), range, { growth: options.follow ? growth : undefined });
    if (failure) throw failure;
    if (options.follow) this.#isOver(latest());
  }

  /** All who wait share one reading, and a long journal is read less often. */
  #reread(): Promise<void> {
    this.#next ??= delay(Math.max(SHORTEST_POLL_MS, 10 * this.#reading.tookMs)).then(async () => {
      this.#reading = await read(this.path);
      this.#next = undefined;
    });
    return this.#next;
  }
}

async function read(path: string): Promise<Reading> {
  const start = performance.now();
  const wasHeld = await isSocketLockHeld(path);
  const stored = await StoredJobs.read(path);
  const { PENDING, RUNNING } = stored.counts;
  // Only the second look is thorough, and only unfinished jobs make it worth loading SQLite for.
  const isHeld = wasHeld || (await (PENDING + RUNNING > 0 ? isFolderHeld : isSocketLockHeld)(path));
  const doubts = isHeld ? new Map() : await catchUp(path, stored.table);
  return { stored, doubts, isHeld, tookMs: performance.now() - start };
}
