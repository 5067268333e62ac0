import { EventEmitter } from "node:events";
import * as v from "valibot";
import { closedError, TroupeError, throwLater } from "../../actors/basics/errors.js";
import { fields, invalidInput, parseInput } from "../../actors/basics/validation.js";
import { type Inspect, inspectSchema, listenerOf } from "../../actors/inspection/listener.js";
import type { JobStatus } from "../../machines/statuses.js";
import type { JobEventName, RuntimeEvents } from "../jobs/events.js";
import type { AnyFunction, FunctionSubmission } from "../jobs/function-submission.js";
import type { PruneOptions } from "../jobs/housekeeping-options.js";
import { BATCH_RULE, MAX_BATCH_SIZE } from "../jobs/input-limits.js";
import type { Job } from "../jobs/job.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import type { JobPage, ListOptions } from "../jobs/listing.js";
import type { JobRecord } from "../jobs/records.js";
import { type CommandSubmission, type ParsedSubmission, parseSubmission, type Submission } from "../jobs/submission.js";
import type { ResourceUse } from "../queue/scheduler/resource-pool.js";
import { Actors } from "./actors.js";
import { RuntimeCore } from "./core.js";
import { INTERNALS, type RuntimeInternals } from "./internals.js";
import { type HandleServices, JobHandle } from "./job-handle.js";
import { type CloseMode, parseOptions, type RuntimeOptions } from "./options.js";

export interface RuntimeStats {
  jobs: Record<JobStatus, number>;
  /** By name: `cpus`, `memoryBytes`, `custom.licences`, `runningJobs` and so on. */
  resources: Record<string, ResourceUse>;
  paused: boolean;
  /** Why the state folder cannot be written to, while that lasts. */
  storeError: string | null;
}

export interface CloseOptions {
  /** What becomes of unfinished jobs. Default: "detach" with a `stateDir`, and otherwise "stop". */
  jobs?: CloseMode;
}

const closeSchema = fields({
  jobs: v.optional(v.picklist(["stop", "wait", "detach"], 'must be "stop", "wait" or "detach"')),
});

/** Opens a runtime. With a `stateDir`, it first takes over whatever an earlier one left unfinished. */
export async function createRuntime(options: RuntimeOptions = {}): Promise<Runtime> {
  return new Runtime(await RuntimeCore.open(parseOptions(options)));
}

/** Runs and supervises jobs. Whatever it acknowledges or announces is already stored. */
export class Runtime extends EventEmitter<RuntimeEvents> implements AsyncDisposable {
  readonly actors: Actors;
  readonly #core: RuntimeCore;
  readonly #handleServices: HandleServices;
  readonly #handleAt = (seq: number): Job => this.#handleOf(this.#core.storage.jobs.withSeq(seq) as JobRecord);
  #closing: Promise<void> | undefined;

  /** @internal Use `createRuntime`. */
  constructor(core: RuntimeCore) {
    super();
    this.#core = core;
    this.actors = new Actors(core);
    this.#handleServices = {
      dispatcher: core.dispatcher,
      storage: core.storage,
      areFilesGone: () => core.dispatcher.jobs.isClosed && core.folder.isTemporary,
      submit: (submission) => this.#store([submission], this.#handleAt),
    };
    core.announceTo({
      wants: (event) => this.listenerCount(event) > 0,
      announce: (event, info) => this.#emitSafely(event, info),
    });
  }

  /** Resolves once the job is stored. Bad input is refused with a `TroupeError` naming the field. */
  submit(submission: CommandSubmission): Promise<Job<void>>;
  submit<Fn extends AnyFunction = AnyFunction>(
    submission: FunctionSubmission<Fn>,
  ): Promise<Job<Awaited<ReturnType<Fn>>>>;
  submit(submission: Submission): Promise<Job>;
  submit(submission: Submission): Promise<Job> {
    try {
      return this.#store([parseSubmission(submission)], this.#handleAt);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Stores all of the jobs or none. They may name each other in `after`, in any order. */
  submitMany<Fn extends AnyFunction = AnyFunction>(
    submissions: readonly FunctionSubmission<Fn>[],
  ): Promise<Job<Awaited<ReturnType<Fn>>>[]>;
  submitMany(submissions: readonly Submission[]): Promise<Job[]>;
  async submitMany(submissions: readonly Submission[]): Promise<Job[]> {
    if (!Array.isArray(submissions)) throw invalidInput("The batch", "must be an array of jobs");
    if (submissions.length > MAX_BATCH_SIZE) throw new TroupeError("LIMIT_EXCEEDED", BATCH_RULE);
    const { length } = submissions;
    return this.#store(Array.from(submissions, parseBatchItem), (firstSeq) =>
      Array.from({ length }, (_, index) => this.#handleAt(firstSeq + index)),
    );
  }

  /** Submits, then waits. */
  run(submission: Submission): Promise<FinishedJobInfo> {
    return this.submit(submission).then(waitFor);
  }

  async getJob(id: string): Promise<Job | undefined> {
    const record = this.#recordOf(id);
    return record && this.#handleOf(record);
  }

  /** Newest first. */
  async list(options: ListOptions = {}): Promise<JobPage> {
    const { storage, dispatcher } = this.#open();
    return storage.jobs.list(options, (record) => dispatcher.infoOf(record));
  }

  /** Removes a finished job and its files, which frees its id. */
  async delete(id: string): Promise<void> {
    const record = this.#recordOf(id);
    if (!record) throw new TroupeError("JOB_NOT_FOUND", `Job ${JSON.stringify(id)} does not exist.`);
    await this.#core.storage.deleter.delete(record);
  }

  /** Deletes finished jobs and their files, but none that an unfinished job depends on. Resolves to how many. */
  async prune(options: PruneOptions): Promise<number> {
    return this.#open().housekeeper.prune(options === undefined ? {} : options);
  }

  /** Once this resolves, no further job is admitted until `resume`, by this runtime or a later one. Those already admitted go on. */
  async pause(): Promise<void> {
    if (this.#closing) throw closedError();
    await this.#core.pause();
  }

  async resume(): Promise<void> {
    if (this.#closing) throw closedError();
    await this.#core.resume();
  }

  async stats(): Promise<RuntimeStats> {
    const { storage, dispatcher } = this.#open();
    return {
      jobs: storage.jobs.counts,
      resources: dispatcher.scheduler.pool.uses(),
      paused: dispatcher.scheduler.isPaused,
      storeError: this.#core.storeError(),
    };
  }

  /**
   * Tells the listener of each live state machine and its current state, and then of every step that any takes, in
   * Stately's inspection events. Returns the function that ends this.
   */
  inspect(listener: Inspect): () => void {
    return this.#open().inspection.subscribe(listenerOf(parseInput(inspectSchema, listener, "The listener")));
  }

  /** Afterwards no thread or timer is left, and outstanding waits have been rejected. Later calls share the first one. */
  async close(options: CloseOptions = {}): Promise<void> {
    const { isTemporary } = this.#core.folder;
    const { jobs = isTemporary ? "stop" : "detach" } = parseInput(closeSchema, options, "The options");
    if (jobs === "detach" && isTemporary) throw invalidInput("jobs", 'can be "detach" only with a stateDir');
    this.#closing ??= this.#core.close(jobs);
    await this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  get [INTERNALS](): RuntimeInternals {
    return this.#core;
  }

  #open(): RuntimeCore {
    if (this.#core.dispatcher.jobs.isClosed) throw closedError();
    return this.#core;
  }

  #store<Result>(submissions: readonly ParsedSubmission[], whenStored: (firstSeq: number) => Result): Promise<Result> {
    if (this.#closing) throw closedError();
    return this.#core.intake.submit(submissions, whenStored);
  }

  #recordOf(id: string): JobRecord | undefined {
    const { jobs } = this.#open().storage;
    // SQLite would take 1 for "1", and cannot be given an object.
    return typeof id === "string" ? jobs.withId(id) : undefined;
  }

  #handleOf(record: JobRecord): Job {
    return new JobHandle(record, this.#handleServices);
  }

  /** A listener's exception is uncaught, as with any emitter, but does not break off the runtime's own work. */
  #emitSafely(event: JobEventName, info: JobInfo): void {
    try {
      this.emit(event, info as FinishedJobInfo);
    } catch (error) {
      throwLater(error);
    }
  }
}

const waitFor = (job: Job): Promise<FinishedJobInfo> => job.wait();

function parseBatchItem(submission: Submission, index: number): ParsedSubmission {
  try {
    return parseSubmission(submission);
  } catch (error) {
    if (!(error instanceof TroupeError)) throw error;
    throw new TroupeError(error.code, `Job ${index} of the batch: ${error.message}`, {
      field: `${index}.${error.field}`,
    });
  }
}
