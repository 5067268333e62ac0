import type { JobEventName } from "../jobs/events.js";
import type { PruneOptions } from "../jobs/housekeeping-options.js";
import type { JobRecord } from "../jobs/records.js";
import { usesPackages } from "../jobs/runtime-env.js";
import { exportEventOf } from "../protocol/ray/export-event.js";
import type { Dispatcher } from "../queue/dispatcher.js";
import { EventLog } from "../store/event-log.js";
import type { JobTable } from "../store/job-table.js";
import { jobsToPrune } from "../store/prune.js";
import { Retainer } from "../store/retainer.js";
import type { StateFolder } from "../store/state-folder.js";
import { clearPackages } from "../store/unused-packages.js";
import type { Intake } from "./intake.js";
import type { Settings } from "./options.js";

export interface Household {
  folder: StateFolder;
  table: JobTable;
  intake: Intake;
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
  readonly #household: Household;
  #eventLog: EventLog | undefined;
  #retainer: Retainer | undefined;

  constructor(settings: Settings, household: Household) {
    this.#settings = settings;
    this.#household = household;
  }

  /** Before recovery, which has changes to log. */
  async open(): Promise<void> {
    const { eventLog } = this.#settings;
    const { folder, intake } = this.#household;
    if (eventLog) this.#eventLog = new EventLog(eventLog === true ? {} : eventLog, folder);
    if (folder.isTemporary) return;
    // Leftovers that cannot be removed are no reason to refuse the folder. The next open tries again.
    await Promise.allSettled([intake.files.recover(), clearPackages(folder.path, { all: false })]);
  }

  /** After recovery, when each job that depends on a failed one has been failed too. */
  beginRetention(): void {
    const { retention } = this.#settings;
    const { table, intake } = this.#household;
    if (retention) this.#retainer = new Retainer(retention, table, (jobs) => intake.deleteMany(jobs));
  }

  follow(event: JobEventName, job: JobRecord): void {
    if (this.#eventLog && STATUS_CHANGES.has(event))
      this.#eventLog.add(JSON.stringify(exportEventOf(this.#household.dispatcher.infoOf(job), job.spec)));
    if (event === "job.finished") this.#retainer?.finished(job);
  }

  async prune(options: PruneOptions): Promise<number> {
    const { folder, table, intake, dispatcher } = this.#household;
    const jobs = jobsToPrune(table, options);
    await intake.deleteMany(jobs);
    for (const { spec } of table.oldestFirst()) if (usesPackages(spec.runtimeEnv)) return jobs.length;
    if (!dispatcher.isClosed) await clearPackages(folder.path, { all: true });
    return jobs.length;
  }

  async close(): Promise<void> {
    this.#eventLog?.flush();
    await this.#retainer?.close();
    await this.#household.intake.deletionsSettled();
  }
}
