import { warn } from "../../actors/basics/errors.js";
import type { JobEventName } from "../jobs/events.js";
import { type PruneOptions, parsePruneOptions } from "../jobs/housekeeping-options.js";
import type { JobRecord } from "../jobs/records.js";
import { exportEventOf } from "../protocol/ray/export-event.js";
import type { Dispatcher } from "../queue/dispatcher.js";
import { EventLog } from "../store/event-log.js";
import { Retainer } from "../store/retainer.js";
import type { StateFolder } from "../store/state-folder.js";
import type { Storage } from "../store/storage.js";
import { clearPackages } from "../store/unused-packages.js";
import type { Settings } from "./options.js";

export interface HousekeeperParts {
  folder: StateFolder;
  storage: Storage;
  dispatcher: Dispatcher;
}

const STATUS_CHANGES: ReadonlySet<JobEventName> = new Set([
  "job.submitted",
  "job.started",
  "job.retrying",
  "job.finished",
]);

/** Keeps the event log, has finished jobs moved, and deletes what the user has asked to have deleted. */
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
    const { folder, storage } = this.#parts;
    if (eventLog) this.#eventLog = new EventLog(eventLog === true ? {} : eventLog, folder);
    if (folder.isTemporary) return;
    // Leftovers that cannot be removed are no reason to refuse the folder. The next open tries again.
    const removals = [storage.deleter.files.recover(), clearPackages(folder.path, { all: false })];
    await Promise.all(removals.map((removal) => removal.catch((error) => warn("remove what a crash left", error))));
  }

  /** After recovery, when each job that depends on a failed one has been failed too. */
  begin(): void {
    const { retention } = this.#settings;
    const { pruner, mover } = this.#parts.storage;
    if (retention?.maxAgeMs !== undefined || retention?.maxCount !== undefined)
      this.#retainer = new Retainer(retention, pruner);
    mover.plan();
  }

  follow(event: JobEventName, job: JobRecord): void {
    if (this.#eventLog && STATUS_CHANGES.has(event))
      this.#eventLog.add(JSON.stringify(exportEventOf(this.#parts.dispatcher.infoOf(job), job.spec)));
    if (event !== "job.finished") return;
    this.#retainer?.finished(job);
    this.#parts.storage.mover.plan();
  }

  async prune(options: PruneOptions): Promise<number> {
    const { folder, storage, dispatcher } = this.#parts;
    const { deleted } = await storage.pruner.prune(parsePruneOptions(options));
    if (!dispatcher.jobs.isClosed && !storage.jobs.usesPackages()) await clearPackages(folder.path, { all: true });
    return deleted;
  }

  async close(): Promise<void> {
    this.#eventLog?.flush();
    await this.#retainer?.close();
  }
}
