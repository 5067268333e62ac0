import { warn } from "../../actors/basics/errors.js";
import type { JobEventName } from "../jobs/events.js";
import type { PruneOptions } from "../jobs/housekeeping-options.js";
import type { JobRecord } from "../jobs/records.js";
import { usesPackages } from "../jobs/runtime-env.js";
import { exportEventOf } from "../protocol/ray/export-event.js";
import type { Dispatcher } from "../queue/dispatcher.js";
import type { Deleter } from "../store/deleter.js";
import { EventLog } from "../store/event-log.js";
import type { JobTable } from "../store/job-table.js";
import { jobsToPrune } from "../store/prune.js";
import { Retainer } from "../store/retainer.js";
import type { StateFolder } from "../store/state-folder.js";
import { clearPackages } from "../store/unused-packages.js";
import type { Settings } from "./options.js";

export interface HousekeeperParts {
  folder: StateFolder;
  table: JobTable;
  deleter: Deleter;
  dispatcher: Dispatcher;
}

const STATUS_CHANGES: ReadonlySet<JobEventName> = new Set([
  "job.submitted",
  "job.started",
  "job.retrying",
  "job.finished",
]);

/** Keeps the event log, and deletes what the user has asked to have deleted. */
export class Housekeeper {
  readonly #settings: Settings;
  readonly #parts: HousekeeperParts;
  #eventLog: EventLog | undefined;
  #retainer: Retainer | undefined;

  constructor(settings: Settings, parts: HousekeeperParts) {
    this.#settings = settings;
    this.#parts = parts;
  }

  /** Before recovery, which has changes to log. */
  async open(): Promise<void> {
    const { eventLog } = this.#settings;
    const { folder, deleter } = this.#parts;
    if (eventLog) this.#eventLog = new EventLog(eventLog === true ? {} : eventLog, folder);
    if (folder.isTemporary) return;
    // Leftovers that cannot be removed are no reason to refuse the folder. The next open tries again.
    const removals = [deleter.files.recover(), clearPackages(folder.path, { all: false })];
    await Promise.all(removals.map((removal) => removal.catch((error) => warn("remove what a crash left", error))));
  }

  /** After recovery, when each job that depends on a failed one has been failed too. */
  beginRetention(): void {
    const { retention } = this.#settings;
    const { table, deleter } = this.#parts;
    if (retention) this.#retainer = new Retainer(retention, table, (jobs) => deleter.deleteMany(jobs));
  }

  follow(event: JobEventName, job: JobRecord): void {
    if (this.#eventLog && STATUS_CHANGES.has(event))
      this.#eventLog.add(JSON.stringify(exportEventOf(this.#parts.dispatcher.infoOf(job), job.spec)));
    if (event === "job.finished") this.#retainer?.finished(job);
  }

  async prune(options: PruneOptions): Promise<number> {
    const { folder, table, deleter, dispatcher } = this.#parts;
    const jobs = jobsToPrune(table, options);
    await deleter.deleteMany(jobs);
    for (const { spec } of table.oldestFirst()) if (usesPackages(spec.runtimeEnv)) return jobs.length;
    if (!dispatcher.jobs.isClosed) await clearPackages(folder.path, { all: true });
    return jobs.length;
  }

  async close(): Promise<void> {
    this.#eventLog?.flush();
    await this.#retainer?.close();
    await this.#parts.deleter.settle();
  }
}
