import { TroupeError } from "../../actors/basics/errors.js";
import { Alarm } from "../../actors/basics/timers.js";
import { isFinal } from "../../machines/statuses.js";
import { type Job, JobError, type LogOptions, type WaitOptions } from "../jobs/job.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import type { Backend, JobRef } from "./backend.js";
import { checkedOptions, refuse } from "./checked-options.js";

const LAST_LOOK_MS = 1000;
const LOG_OPTIONS = ["tail", "attempt", "offset", "follow", "signal"];

/** A job on a server. */
export class RemoteJob implements Job {
  readonly id: string;
  readonly #ref: JobRef;
  readonly #backend: Backend;
  /** A final status never changes, and the job may be deleted. */
  #final: FinishedJobInfo | undefined;

  constructor(backend: Backend, job: JobRef | JobInfo) {
    this.id = job.id;
    this.#ref = { id: job.id, submittedAt: job.submittedAt };
    this.#backend = backend;
    if ("status" in job) this.#note(job);
  }

  async info(): Promise<JobInfo> {
    return structuredClone(this.#final ?? this.#note(await this.#backend.info(this.#ref)));
  }

  async wait(options: WaitOptions = {}): Promise<FinishedJobInfo> {
    const { timeoutMs, signal } = checkedOptions(options, ["timeoutMs", "signal"]);
    if (timeoutMs !== undefined && !(typeof timeoutMs === "number" && timeoutMs >= 0))
      refuse("timeoutMs", "must be a number of milliseconds");
    this.#final ??= await (timeoutMs === undefined
      ? this.#backend.untilFinished(this.#ref, signal)
      : this.#waitAtMost(timeoutMs, signal));
    return structuredClone(this.#final);
  }

  async result(options?: WaitOptions): Promise<unknown> {
    const info = await this.wait(options);
    const { value, ...thrown } =
      info.module === undefined ? {} : await this.#backend.functionResult(this.#ref, options?.signal);
    if (info.status !== "SUCCEEDED") throw new JobError(info, thrown);
    return value;
  }

  async stop(): Promise<FinishedJobInfo> {
    await this.requestStop();
    return this.wait();
  }

  async requestStop(): Promise<boolean> {
    return !this.#final && this.#backend.requestStop(this.#ref);
  }

  async rerun(options: { id?: string } = {}): Promise<Job> {
    return new RemoteJob(this.#backend, await this.#backend.rerun(this.#ref, checkedOptions(options)));
  }

  async logs(options: LogOptions = {}): Promise<string> {
    const { joinText } = await import("../store/logs/job-log.js");
    return joinText(this.streamLogs({ ...checkedOptions(options), follow: false }));
  }

  async *tailLogs(options: LogOptions = {}): AsyncIterable<string> {
    const { decodeText } = await import("../store/logs/read-log.js");
    yield* decodeText(this.streamLogs({ ...checkedOptions(options), follow: true }));
  }

  async *streamLogs(options: LogOptions & { follow?: boolean } = {}): AsyncIterable<Uint8Array> {
    yield* this.#backend.streamLogs(this.#ref, checkedOptions(options, LOG_OPTIONS));
  }

  #note(info: JobInfo): JobInfo {
    if (isFinal(info.status)) this.#final = info as FinishedJobInfo;
    return info;
  }

  async #waitAtMost(timeoutMs: number, signal: AbortSignal | undefined): Promise<FinishedJobInfo> {
    const timeUp = new AbortController();
    const alarm = new Alarm(Date.now() + timeoutMs, () => timeUp.abort());
    try {
      return await this.#backend.untilFinished(this.#ref, AbortSignal.any([timeUp.signal, signal ?? timeUp.signal]));
    } catch (error) {
      if (error !== timeUp.signal.reason) throw error;
    } finally {
      alarm.cancel();
    }
    // With a short limit, the time may be up before the first answer has come.
    const timedOut = (state: string, options?: { cause: unknown }): never => {
      const message = `Job ${JSON.stringify(this.id)} ${state} after ${timeoutMs} ms. It goes on.`;
      throw new TroupeError("WAIT_TIMED_OUT", message, options);
    };
    const info = await this.#backend
      .info(this.#ref, AbortSignal.timeout(LAST_LOOK_MS))
      .catch((cause) => timedOut("could not be looked up", { cause }));
    return isFinal(info.status) ? (info as FinishedJobInfo) : timedOut(`is still ${info.status}`);
  }
}
