import { setTimeout as delay } from "node:timers/promises";
import { orIf } from "../../actors/basics/errors.js";
import { Inspection } from "../../actors/inspection/inspection.js";
import { listenerOf } from "../../actors/inspection/listener.js";
import { Monitor } from "../../actors/monitoring/monitor.js";
import { Registry } from "../../actors/monitoring/registry.js";
import { SupervisorPool } from "../../actors/supervisor/supervisor-pool.js";
import { ActorSystem } from "../../actors/user/actor-system.js";
import type { JobEventName } from "../jobs/events.js";
import type { JobInfo } from "../jobs/job-info.js";
import type { JobRecord } from "../jobs/records.js";
import type { ActiveJob } from "../queue/active-job.js";
import type { Assignment } from "../queue/assignment.js";
import { Dispatcher } from "../queue/dispatcher.js";
import { type Capacity, detectCapacity } from "../queue/scheduler/capacity.js";
import { amountsOf } from "../queue/scheduler/demand.js";
import { ResourcePool } from "../queue/scheduler/resource-pool.js";
import { readLastLines } from "../store/logs/last-lines.js";
import { openStateFolder, type WatchedFolder } from "../store/state-folder.js";
import { openStorage, type Storage } from "../store/storage.js";
import { type Store, writeErrorOf } from "../store/store.js";
import { entryPath } from "../system/entry-path.js";
import { Housekeeper } from "./housekeeper.js";
import { Intake } from "./intake.js";
import type { CloseMode, Settings } from "./options.js";
import { Placement } from "./placement.js";

export interface EventSink {
  wants(event: JobEventName): boolean;
  announce(event: JobEventName, info: JobInfo): void;
}

const HANDOVER_TIMEOUT_MS = 5000;
const RECHECK_MS = 2;

/** The parts of a runtime, wired together, and the order in which they open and close. */
export class RuntimeCore {
  readonly folder: WatchedFolder;
  readonly storage: Storage;
  readonly registry = new Registry();
  readonly inspection = new Inspection();
  readonly monitor: Monitor;
  readonly actors: ActorSystem;
  readonly dispatcher: Dispatcher;
  readonly intake: Intake;
  readonly housekeeper: Housekeeper;
  readonly #store: Store;
  readonly #placement: Placement;
  readonly #supervisors: SupervisorPool;
  #sink: EventSink | undefined;
  /** What recovery found, kept until the caller has had a chance to listen. */
  #earlyEvents: [JobEventName, JobInfo][] | undefined = [];

  static async open(settings: Settings): Promise<RuntimeCore> {
    const supervisorEntry = entryPath("supervisor-thread");
    const folder = await openStateFolder(settings.stateDir);
    let core: RuntimeCore | undefined;
    try {
      const capacity = detectCapacity(settings.resources ?? {}, folder.path);
      core = new RuntimeCore(settings, folder, await openStorage(folder), supervisorEntry, capacity);
      await core.#recover();
    } catch (error) {
      await (core ? core.#shutDown() : folder.release());
      throw error;
    }
    if (!settings.paused) core.admitUnlessPaused();
    return core;
  }

  private constructor(
    settings: Settings,
    folder: WatchedFolder,
    storage: Storage,
    supervisorEntry: string,
    capacity: Capacity,
  ) {
    this.folder = folder;
    this.storage = storage;
    this.#store = storage.store;
    this.#placement = new Placement(settings, folder);
    this.monitor = new Monitor(settings.pingTimeoutMs);
    this.inspection.observer.addSource(() => [this.monitor]);
    if (settings.inspect) this.inspection.subscribe(listenerOf(settings.inspect));
    const { registry, monitor, inspection } = this;
    this.actors = new ActorSystem({ registry, monitor, inspection, entry: entryPath("actor-thread") }, settings);
    this.#supervisors = new SupervisorPool({
      entry: supervisorEntry,
      size: settings.supervisorThreads,
      monitor: this.monitor,
      inspection: this.inspection,
      services: { startTimeoutMs: settings.startTimeoutMs, readLastLines },
    });
    this.dispatcher = new Dispatcher({
      stateDir: folder.path,
      store: storage.store,
      storedJobs: storage.jobs,
      pool: new ResourcePool([...amountsOf(capacity.resources), ...this.#placement.slots]),
      gpuNames: capacity.gpuNames,
      maxLogBytes: settings.maxLogBytes,
      placement: this.#placement,
      supervisors: this.#supervisors,
      registry: this.registry,
      announce: (event, job) => this.#announce(event, job),
    });
    this.intake = new Intake(storage, this.#placement);
    this.housekeeper = new Housekeeper(settings, { folder, storage, dispatcher: this.dispatcher });
  }

  announceTo(sink: EventSink): void {
    this.#sink = sink;
    if (this.#earlyEvents?.length === 0) this.#earlyEvents = undefined;
    else setImmediate(() => this.#emitEarlyEvents());
  }

  /** A pause that cannot be stored still holds for this runtime. */
  async pause(): Promise<void> {
    await Promise.all([this.#store.request([["pause", 0, true]]), this.holdQueue()]);
  }

  async resume(): Promise<void> {
    const { scheduler } = this.dispatcher;
    const wasPaused = scheduler.isPaused;
    const stored = this.#store.request([["pause", 0, false]]);
    // At once, so that a pause which is asked for next has the last word.
    scheduler.resume();
    await stored.catch((error) => {
      if (wasPaused) scheduler.pause();
      throw error;
    });
  }

  /** Pauses this runtime only, as the `paused` option does. */
  async holdQueue(): Promise<void> {
    const { scheduler } = this.dispatcher;
    scheduler.pause();
    await this.#until(() => !scheduler.hasJobsAhead || !scheduler.isPaused);
  }

  /** Ends what `holdQueue` or the `paused` option began, but not a stored pause. */
  admitUnlessPaused(): void {
    if (!this.#store.table.isPaused) this.dispatcher.scheduler.resume();
  }

  /** Why nothing can be stored, while that lasts. */
  storeError(): string | null {
    try {
      this.folder.check();
    } catch (error) {
      return writeErrorOf(error).message;
    }
    return this.#store.writeError?.message ?? null;
  }

  async close(mode: CloseMode): Promise<void> {
    try {
      // Submits that are on their way count as made. Under load the store is never idle, so this waits only for them.
      await this.#store.request([]).catch(orIf(undefined, "STATE_WRITE_FAILED"));
      if (mode === "detach") await this.#handOver();
      else await this.#finishAll(mode);
    } finally {
      await this.#shutDown();
    }
  }

  async #recover(): Promise<void> {
    await this.housekeeper.open();
    await this.#placement.open();
    await this.dispatcher.adoptStoredJobs();
    await Promise.all(this.#placement.executors.map((executor) => executor.recovered?.()));
    await this.#until(() => this.#everyAssignment(({ hasNews }) => !hasNews));
    await this.#store.settle();
    this.housekeeper.begin();
  }

  /** Lets admitted jobs reach their executors. One that has not by the deadline is left for the next runtime. */
  async #handOver(): Promise<void> {
    this.dispatcher.scheduler.pause();
    const deadline = performance.now() + HANDOVER_TIMEOUT_MS;
    await this.#until(() => performance.now() > deadline || this.#everyAssignment(({ isSettled }) => isSettled));
  }

  async #finishAll(mode: "stop" | "wait"): Promise<void> {
    const { dispatcher } = this;
    const jobs = dispatcher.jobs.all().map(({ record }) => record);
    const ends = Promise.allSettled(jobs.map((job) => dispatcher.jobs.endOf(job)));
    if (mode === "wait") {
      dispatcher.giveUpOnMisfits();
      dispatcher.scheduler.resume();
    } else {
      dispatcher.scheduler.pause();
      await Promise.all(jobs.map((job) => dispatcher.requestStop(job)));
    }
    await ends;
  }

  async #shutDown(): Promise<void> {
    await this.#store.settle();
    this.#emitEarlyEvents();
    this.dispatcher.close();
    await Promise.all([this.#placement.environments.close(), this.housekeeper.close()]);
    const closings = [this.actors, this.#supervisors, this.monitor, this.storage, ...this.#placement.executors];
    const results = await Promise.allSettled(closings.map(async (part) => part.close?.()));
    this.inspection.close();
    await this.folder.release();
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  #everyAssignment(holds: (assignment: Assignment<ActiveJob>) => boolean): boolean {
    return [...this.dispatcher.admissions.assignments].every(holds);
  }

  /** For the rare waits of opening, pausing and closing, which are not worth a check on every job's path. */
  async #until(condition: () => boolean): Promise<void> {
    while (!condition() && !this.#store.writeError && !this.dispatcher.jobs.isClosed) await delay(RECHECK_MS);
  }

  #announce(event: JobEventName, job: JobRecord): void {
    this.housekeeper.follow(event, job);
    if (this.#earlyEvents) this.#earlyEvents.push([event, this.dispatcher.infoOf(job)]);
    else if (this.#sink?.wants(event)) this.#sink.announce(event, this.dispatcher.infoOf(job));
  }

  #emitEarlyEvents(): void {
    const news = this.#earlyEvents ?? [];
    this.#earlyEvents = undefined;
    for (const [event, info] of news) this.#sink?.announce(event, info);
  }
}
