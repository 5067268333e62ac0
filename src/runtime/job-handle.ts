import * as v from "valibot";
import { closedError, TroupeError } from "../../actors/basics/errors.js";
import { Alarm } from "../../actors/basics/timers.js";
import { abortSignal, duration, fields, parseInput } from "../../actors/basics/validation.js";
import { reviveThrown } from "../../actors/user-code/thrown.js";
import { decodeValue } from "../../actors/user-code/values.js";
import type { StoredValue } from "../../machines/job-spec.js";
import { isFinal } from "../../machines/statuses.js";
import { setLargeArgs } from "../jobs/function-submission.js";
import { type Job, JobError, type LogOptions, type WaitOptions } from "../jobs/job.js";
import { type FinishedJobInfo, type JobInfo, toJobInfo } from "../jobs/job-info.js";
import { fileOf, type JobRecord } from "../jobs/records.js";
import { type ParsedSubmission, parseRerun } from "../jobs/submission.js";
import type { Dispatcher } from "../queue/dispatcher.js";
import { lostFile } from "../store/folder-parts.js";
import { joinText, logRangeOf } from "../store/logs/job-log.js";
import { decodeText, type Growth, readLog } from "../store/logs/read-log.js";
import type { Storage } from "../store/storage.js";

export interface HandleServices {
  dispatcher: Dispatcher;
  storage: Storage;
  /** Whether the logs and values have gone with a temporary state folder. */
  areFilesGone(): boolean;
  submit(submission: ParsedSubmission): Promise<Job>;
}

const waitSchema = fields({
  timeoutMs: v.optional(duration(0)),
  signal: v.optional(abortSignal),
});

const finalInfoOf = (record: JobRecord): FinishedJobInfo => toJobInfo(record) as FinishedJobInfo;

/** A job of an embedded runtime. */
export class JobHandle implements Job {
  readonly id: string;
  readonly #record: JobRecord;
  readonly #services: HandleServices;

  constructor(record: JobRecord, services: HandleServices) {
    this.id = record.id;
    this.#record = record;
    this.#services = services;
  }

  async info(): Promise<JobInfo> {
    return this.#isOver() ? toJobInfo(this.#record) : this.#services.dispatcher.infoOf(this.#record);
  }

  wait(options?: WaitOptions): Promise<FinishedJobInfo> {
    return this.#end(options).then(finalInfoOf);
  }

  result(options?: WaitOptions): Promise<unknown> {
    return this.#end(options).then(() => {
      const { result, thrown } = this.#record.ending ?? {};
      if (this.#record.status === "SUCCEEDED") return result === undefined ? undefined : this.#load(result);
      const cause = thrown === undefined ? undefined : { cause: reviveThrown(JSON.parse(thrown)) };
      throw new JobError(finalInfoOf(this.#record), cause);
    });
  }

  async stop(): Promise<FinishedJobInfo> {
    await this.#services.dispatcher.requestStop(this.#record);
    return this.wait();
  }

  async requestStop(): Promise<boolean> {
    const { dispatcher } = this.#services;
    const wasUnfinished = await dispatcher.requestStop(this.#record);
    await dispatcher.untilDirectivesAreOut(this.#record);
    return wasUnfinished;
  }

  async rerun(options: { id?: string } = {}): Promise<Job> {
    const id = parseRerun(options);
    if (!this.#isOver()) {
      throw new TroupeError(
        "JOB_NOT_FINISHED",
        `Job ${JSON.stringify(this.id)} is ${this.#record.status}. Wait for it, or stop it.`,
      );
    }
    const spec = { ...this.#record.spec, after: undefined };
    const submission: ParsedSubmission = { id, spec };
    if (spec.module !== undefined) {
      const file = fileOf(spec.args);
      if (file) submission.largeArgs = setLargeArgs(spec, await this.#readValue(file));
    }
    return this.#services.submit(submission);
  }

  logs(options?: LogOptions): Promise<string> {
    return joinText(this.#readLog(options, false));
  }

  tailLogs(options?: LogOptions): AsyncIterable<string> {
    return decodeText(this.#readLog(options, true));
  }

  streamLogs(options?: LogOptions & { follow?: boolean }): AsyncIterable<Uint8Array> {
    return this.#readLog(options, options?.follow === true);
  }

  async *#readLog(options: LogOptions = {}, follow: boolean): AsyncIterable<Uint8Array> {
    const { dispatcher, storage, areFilesGone } = this.#services;
    const range = logRangeOf(this.#record, options);
    if (areFilesGone()) throw closedError();
    const growth: Growth = {
      isOver: () => this.#isOver(),
      subscribe: (listener) => dispatcher.jobs.watch(this.#record, listener),
    };
    yield* readLog(storage.jobs.logOf(this.#record), range, {
      growth: follow ? growth : undefined,
      signal: options.signal,
    });
  }

  async #load(value: StoredValue): Promise<unknown> {
    return decodeValue(typeof value === "object" && "file" in value ? await this.#readValue(value.file) : value);
  }

  async #readValue(file: string): Promise<Buffer> {
    const { storage, areFilesGone } = this.#services;
    const { values, jobs } = storage;
    const bytes = await values.read(file, () => (areFilesGone() ? undefined : jobs.fileOf(this.#record, file)));
    if (bytes) return bytes;
    if (!areFilesGone() && jobs.withSeq(this.#record.seq))
      throw lostFile(`${file}, under ${values.directory},`, "a large value of the job");
    const message = "The job's large values are gone: it was deleted, or its runtime had no stateDir and is closed.";
    throw new TroupeError("JOB_NOT_FOUND", message);
  }

  /** Throws for an unfinished job of a closed runtime, since its record no longer tells the truth. */
  #isOver(): boolean {
    if (isFinal(this.#record.status)) return true;
    if (this.#services.dispatcher.jobs.isClosed) throw closedError();
    return false;
  }

  #end(options: WaitOptions | undefined): Promise<JobRecord> {
    return options === undefined ? this.#services.dispatcher.jobs.endOf(this.#record) : this.#endUnlessGivenUp(options);
  }

  async #endUnlessGivenUp(options: WaitOptions): Promise<JobRecord> {
    const { timeoutMs, signal } = parseInput(waitSchema, options, "The options");
    if (this.#isOver()) return this.#record;
    signal?.throwIfAborted();
    const { dispatcher } = this.#services;
    return new Promise((resolve, reject) => {
      const settle = (error: unknown): void => {
        unwatch();
        alarm?.cancel();
        signal?.removeEventListener("abort", onAbort);
        if (isFinal(this.#record.status)) resolve(this.#record);
        else reject(error ?? closedError());
      };
      const onAbort = (): void => settle(signal?.reason);
      const unwatch = dispatcher.jobs.watch(this.#record, (fault) => {
        if (fault || isFinal(this.#record.status) || dispatcher.jobs.isClosed) settle(fault);
      });
      const alarm =
        timeoutMs === undefined ? undefined : new Alarm(Date.now() + timeoutMs, () => settle(this.#tooSlow(timeoutMs)));
      signal?.addEventListener("abort", onAbort);
    });
  }

  #tooSlow(timeoutMs: number): TroupeError {
    const { id, status } = this.#record;
    return new TroupeError(
      "WAIT_TIMED_OUT",
      `Job ${JSON.stringify(id)} is still ${status} after ${timeoutMs} ms. It goes on.`,
    );
  }
}
