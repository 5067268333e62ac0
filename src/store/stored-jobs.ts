import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseInput } from "../../actors/basics/validation.js";
import { FINAL_STATUSES, type FinalStatus, type JobStatus } from "../../machines/statuses.js";
import type { JobInfo } from "../jobs/job-info.js";
import { type JobPage, type ListOptions, listSchema, matcherFor } from "../jobs/listing.js";
import type { JobRecord } from "../jobs/records.js";
import { lostFile } from "./folder-parts.js";
import { findJobs } from "./history/find-jobs.js";
import { type End, History, historyDamage } from "./history/history.js";
import { PACKAGES_TAG, pathTag, tagsOf } from "./history/rows.js";
import { LOG_NAME, LOG_PATH_NAME, type Summary } from "./history/schema.js";
import type { JobTable } from "./job-table.js";
import { JOURNAL_FILE, replayJournal } from "./journal-format.js";
import { logPathOf } from "./logs/log-path.js";
import type { LogSource } from "./logs/open-log.js";

const byEnd = (a: End, b: End): number => a[0] - b[0] || a[1] - b[1];

/** Reads the jobs of a state folder, whether the working set or the history has them. */
export class StoredJobs {
  readonly stateDir: string;
  readonly table: JobTable;
  readonly history: History;
  /** The history's, as of the last `catchUp`. Undefined while the folder has none. */
  summary: Summary | undefined;

  /** The folder as it is now, for a program that does not own it. It takes no lock, and needs no closing. */
  static async read(stateDir: string): Promise<StoredJobs> {
    // In this order, a job that moves meanwhile is found twice rather than never.
    const { table } = await replayJournal(join(stateDir, JOURNAL_FILE));
    const jobs = new StoredJobs(stateDir, table, new History(stateDir, { keepsConnection: false }));
    // A journal of format 1 has every job, and a history beside it is a migration's draft.
    if (table.folderId) jobs.catchUp();
    return jobs;
  }

  constructor(stateDir: string, table: JobTable, history: History) {
    this.stateDir = stateDir;
    this.table = table;
    this.history = history;
  }

  get counts(): Record<JobStatus, number> {
    const counts = { ...this.table.counts };
    for (const status of FINAL_STATUSES) counts[status] += this.summary?.counts[status] ?? 0;
    return counts;
  }

  /**
   * Checks that the history goes with the journal, and takes out of the working set what it has gained since the last
   * look. A move is committed before the journal tells of it. Returns those jobs' numbers.
   */
  catchUp(candidates: Iterable<JobRecord> = this.table.oldestFirst()): number[] {
    const { table, history } = this;
    const knownMoves = Math.max(table.moves, this.summary?.moves ?? 0);
    const summary = history.summary();
    if (!summary && knownMoves > 0) throw historyDamage(history.path, "is missing");
    if (!summary) return [];
    if (summary.folderId !== table.folderId) throw historyDamage(history.path, "belongs to another state folder");
    if (summary.moves < knownMoves) throw historyDamage(history.path, "is older than the journal beside it");

    const findMoved = (): number[] =>
      history.read((database) =>
        database.transaction(() => {
          this.summary = history.summary();
          // A later job under the same id means that this one has been deleted too.
          return [...candidates].filter(({ id, seq }) => (history.seqOf(id) ?? 0) >= seq).map(({ seq }) => seq);
        }),
      ) as number[];
    this.summary = summary;
    const moved = summary.moves > knownMoves ? findMoved() : [];
    table.forget(moved);
    table.lastSeq = Math.max(table.lastSeq, this.summary.lastSeq);
    return moved;
  }

  withId(id: string): JobRecord | undefined {
    return this.table.withId(id) ?? this.history.withId(id);
  }

  withSeq(seq: number): JobRecord | undefined {
    return this.table.withSeq(seq) ?? this.history.withSeq(seq);
  }

  seqOf(id: string): number | undefined {
    return this.table.withId(id)?.seq ?? this.history.seqOf(id);
  }

  /** One page of jobs, newest first. Pages stay in step while jobs are added, moved and deleted. */
  async list<Info = JobInfo>(
    options: ListOptions,
    infoOf: (job: JobRecord) => Info,
  ): Promise<Omit<JobPage, "jobs"> & { jobs: Info[] }> {
    const { limit, cursor, ...filter } = parseInput(listSchema, options, "The options");
    const beforeSeq = Math.min(cursor ? Number(cursor) : Number.POSITIVE_INFINITY, Number.MAX_SAFE_INTEGER);
    const working = this.table.newestFirst(beforeSeq, limit + 1, matcherFor(filter));
    // Described at once, while each still has the status that it was chosen for.
    const infos = new Map(working.map((job) => [job.seq, infoOf(job)]));
    const range = { afterSeq: working[limit]?.seq ?? 0, beforeSeq, limit: limit + 1 };
    for (const job of await findJobs(this.history, filter, range)) infos.set(job.seq, infoOf(job));
    const found = [...infos].sort(([a], [b]) => b - a);
    const page = found.slice(0, limit);
    return { jobs: page.map(([, info]) => info), nextCursor: found.length > limit ? String(page.at(-1)?.[0]) : null };
  }

  /** The first jobs of these statuses to end after `after`. */
  endsAfter(statuses: readonly FinalStatus[], after: End, limit: number): End[] {
    const moved = statuses.flatMap((status) => this.history.endsAfter(status, after, limit));
    // The history has the jobs of a move a moment before the working set lets go of them.
    const ends = moved.filter(([, seq]) => !this.table.withSeq(seq));
    for (const { status, ending, seq } of this.table.finished()) {
      const end: End = [ending?.at ?? 0, seq];
      if (statuses.includes(status as FinalStatus) && byEnd(end, after) > 0) ends.push(end);
    }
    return ends.sort(byEnd).slice(0, limit);
  }

  logOf(job: JobRecord): LogSource {
    const path = logPathOf(this.stateDir, job);
    const fromHistory = (): Buffer | undefined => {
      const bytes = this.fileOf(job, LOG_NAME);
      if (bytes || existsSync(path)) return bytes;
      if (!existsSync(dirname(path))) throw lostFile(dirname(path), "the log");
      if (this.fileOf(job, LOG_PATH_NAME)) throw lostFile(path, "the log");
      return undefined;
    };
    return { path, fromHistory };
  }

  /** A file that has moved into the history. A handle may outlive its runtime, and the next one make the history. */
  fileOf({ seq }: JobRecord, name: string): Buffer | undefined {
    if (!this.summary) this.history.summary();
    return this.history.file(seq, name);
  }

  /** Whether any job has packages to install. */
  usesPackages(): boolean {
    return this.#hasTagBetween(PACKAGES_TAG, PACKAGES_TAG);
  }

  /** Whether any job's `workingDir` or `pyModules` names this path, or one inside it. */
  usesPath(path: string): boolean {
    const [inside, pastInside] = [pathTag(`${path}/`).slice(0, -2), pathTag(`${path}0`).slice(0, -2)];
    return this.#hasTagBetween(pathTag(path), pathTag(path)) || this.#hasTagBetween(inside, pastInside);
  }

  #hasTagBetween(first: string, last: string): boolean {
    for (const job of this.table.oldestFirst())
      if (job.spec.runtimeEnv && tagsOf(job).some((tag) => tag >= first && tag <= last)) return true;
    return this.history.hasTagBetween(first, last);
  }
}
