import { EventEmitter } from "node:events";
import { orIf, TroupeError } from "../../actors/basics/errors.js";
import { JOB_EVENTS, type JobEventName, type RuntimeEvents } from "../jobs/events.js";
import type { AnyFunction, FunctionSubmission } from "../jobs/function-submission.js";
import type { PruneOptions } from "../jobs/housekeeping-options.js";
import type { Job } from "../jobs/job.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import type { JobPage, ListOptions } from "../jobs/listing.js";
import type { CommandSubmission, Submission } from "../jobs/submission.js";
import { exactJson, queryOf } from "../protocol/api.js";
import type { ActorInfo } from "../runtime/actors.js";
import type { RuntimeStats } from "../runtime/runtime.js";
import type { Backend } from "./backend.js";
import { checkedOptions } from "./checked-options.js";
import { EventStream } from "./event-stream.js";
import { RemoteJob } from "./remote-job.js";
import { TroupeBackend } from "./troupe-backend.js";

export interface ClientEvents extends Pick<RuntimeEvents, JobEventName> {
  /** The stream of events broke and is back. What happened meanwhile was not heard. */
  reconnected: [];
  /** The stream of events could not be opened again. */
  error: [error: unknown];
}

/** A runtime's job API, on a server. */
export class Client extends EventEmitter<ClientEvents> implements AsyncDisposable {
  readonly address: string;
  readonly actors = {
    list: async (options: { namespace?: string } = {}): Promise<ActorInfo[]> =>
      this.#troupe("actors").http.json({ path: `/v1/actors${queryOf(checkedOptions(options))}` }),
  };
  readonly #backend: Backend;
  #events: EventStream | undefined;

  /** @internal Use `connect`. */
  constructor(address: string, backend: Backend) {
    super();
    this.address = address;
    this.#backend = backend;
    const isJobEvent = (name: string): boolean => JOB_EVENTS.includes(name as JobEventName);
    (this as EventEmitter).on("newListener", (name) => isJobEvent(name) && this.#listen());
    (this as EventEmitter).on("removeListener", () => this.eventNames().some(isJobEvent) || this.#stopListening());
  }

  /** Resolves once the job is stored. If the connection breaks it is sent again, and still runs once. */
  submit(submission: CommandSubmission): Promise<Job<void>>;
  submit<Fn extends AnyFunction = AnyFunction>(
    submission: FunctionSubmission<Fn>,
  ): Promise<Job<Awaited<ReturnType<Fn>>>>;
  submit(submission: Submission): Promise<Job>;
  async submit(submission: Submission): Promise<Job> {
    return new RemoteJob(this.#backend, await this.#backend.submit(submission));
  }

  /** Stores all of the jobs or none. They may name each other in `after`, in any order. */
  submitMany<Fn extends AnyFunction = AnyFunction>(
    submissions: readonly FunctionSubmission<Fn>[],
  ): Promise<Job<Awaited<ReturnType<Fn>>>[]>;
  submitMany(submissions: readonly Submission[]): Promise<Job[]>;
  async submitMany(submissions: readonly Submission[]): Promise<Job[]> {
    const jobs = await this.#troupe("submitMany").submitMany(submissions);
    return jobs.map((job) => new RemoteJob(this.#backend, job));
  }

  /** Submits, then waits. */
  async run(submission: Submission): Promise<FinishedJobInfo> {
    return (await this.submit(submission)).wait();
  }

  async getJob(id: string): Promise<Job | undefined> {
    return this.#backend.info({ id }).then((info) => this.jobOf(info), orIf(undefined, "JOB_NOT_FOUND"));
  }

  /** Newest first. */
  async list(options: ListOptions = {}): Promise<JobPage> {
    return this.#backend.list(checkedOptions(options));
  }

  /** @internal A listed job, with no further request. */
  jobOf(info: JobInfo): Job {
    return new RemoteJob(this.#backend, info);
  }

  /** @internal For `troupe stop --all`. Resolves to the jobs that were unfinished, oldest first. */
  async requestStopOfAll(): Promise<Job[]> {
    return (await this.#backend.requestStopOfAll()).map((info) => this.jobOf(info));
  }

  /** Removes a finished job and its files, which frees its id. */
  delete(id: string): Promise<void> {
    return this.#backend.delete(id);
  }

  /** Deletes finished jobs and their files, but none that an unfinished job depends on. Resolves to how many. */
  async prune(options: PruneOptions): Promise<number> {
    const body = exactJson(checkedOptions(options === undefined ? {} : options));
    const request = { method: "POST", path: "/v1/prune", body, isUnsafe: true } as const;
    return (await this.#troupe("prune").http.json<{ deleted: number }>(request)).deleted;
  }

  async pause(): Promise<void> {
    await this.#troupe("pause").http.bytes({ method: "POST", path: "/v1/pause" });
  }

  async resume(): Promise<void> {
    await this.#troupe("resume").http.bytes({ method: "POST", path: "/v1/resume" });
  }

  async stats(): Promise<RuntimeStats> {
    return this.#troupe("stats").http.json({ path: "/v1/stats" });
  }

  /** Lets go of the server, and rejects outstanding waits. Jobs go on. */
  async close(options: { jobs?: "detach" } = {}): Promise<void> {
    const { jobs = "detach" } = checkedOptions(options, ["jobs"]);
    if (jobs !== "detach") {
      const message =
        'A client can only close with jobs: "detach", since others share the server. Use job.stop() or job.wait().';
      throw new TroupeError("NOT_SUPPORTED", message, { field: "jobs" });
    }
    this.#stopListening();
    this.#backend.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #troupe(feature: string): TroupeBackend {
    if (this.#backend instanceof TroupeBackend) return this.#backend;
    throw new TroupeError("NOT_SUPPORTED", `${this.address} is a Ray cluster, whose API has no ${feature}.`);
  }

  #listen(): void {
    if (this.#events) return;
    const { http } = this.#troupe("events");
    this.#events = new EventStream(http, "/v1/events", {
      onEvent: (name, json) => this.listenerCount(name) > 0 && this.emit(name as JobEventName, JSON.parse(json)),
      onGap: () => this.emit("reconnected"),
      onFailure: (error) => {
        this.#stopListening();
        process.nextTick(() => this.emit("error", error));
      },
    });
    // Or a listener could miss what the very next call does.
    http.changesWaitFor = this.#events.opened;
  }

  #stopListening(): void {
    this.#events?.close();
    this.#events = undefined;
  }
}
