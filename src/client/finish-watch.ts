import { isFinal } from "../../machines/statuses.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import type { JobPage } from "../jobs/listing.js";
import { MANY_JOBS, queryOf, readPages } from "../protocol/api.js";
import type { Http } from "../protocol/http.js";
import type { JobRef } from "./backend.js";
import { type EventListener, EventStream } from "./event-stream.js";

// A program that runs one job after another then needs no new connection for each.
const LINGER_MS = 1000;

interface Waiter {
  job: JobRef;
  /** Asks the server, for a job that ended while nobody listened. */
  look(): void;
  resolve(info: FinishedJobInfo): void;
  reject(error: unknown): void;
}

/** Waits for any number of jobs over one connection. */
export class FinishWatch implements EventListener {
  readonly #http: Http;
  readonly #waiters = new Map<string, Set<Waiter>>();
  #inDoubt: Waiter[] = [];
  #stream: EventStream | undefined;
  #linger: NodeJS.Timeout | undefined;

  constructor(http: Http) {
    this.#http = http;
  }

  async until(job: JobRef, lookUp: () => Promise<JobInfo>, signal?: AbortSignal): Promise<FinishedJobInfo> {
    this.#http.checkWanted(signal);
    const waiters = this.#waiters.get(job.id) ?? new Set();
    let waiter!: Waiter;
    const ended = new Promise<FinishedJobInfo>((resolve, reject) => {
      const look = (): void => {
        if (waiters.has(waiter)) lookUp().then((info) => isFinal(info.status) && resolve(info as never), reject);
      };
      waiter = { job, look, resolve, reject };
    });
    const onAbort = (): void => waiter.reject(signal?.reason);
    signal?.addEventListener("abort", onAbort);
    this.#waiters.set(job.id, waiters.add(waiter));
    void this.#use().opened.then(() => this.#check(waiter));
    try {
      return await ended;
    } finally {
      signal?.removeEventListener("abort", onAbort);
      waiters.delete(waiter);
      if (waiters.size === 0) this.#waiters.delete(job.id);
      if (this.#waiters.size === 0) this.#rest();
    }
  }

  onEvent(_name: string, json: string): void {
    const info: FinishedJobInfo = JSON.parse(json);
    for (const { job, resolve } of this.#waiters.get(info.id) ?? []) {
      if (job.submittedAt === info.submittedAt) resolve(info);
    }
  }

  onGap(): void {
    for (const waiters of this.#waiters.values()) for (const waiter of waiters) this.#check(waiter);
  }

  onFailure(error: unknown): void {
    this.#drop();
    for (const waiters of this.#waiters.values()) for (const waiter of waiters) waiter.reject(error);
  }

  /** Finds out whether the job ended while nobody listened, together with the others that are in doubt now. */
  #check(waiter: Waiter): void {
    if (this.#inDoubt.push(waiter) > 1) return;
    queueMicrotask(async () => {
      const waiters = this.#inDoubt;
      this.#inDoubt = [];
      // If the list fails, each look reports why.
      const unfinished = waiters.length < MANY_JOBS ? undefined : await this.#listUnfinished().catch(() => undefined);
      for (const { job, look } of waiters) if (!unfinished?.has(`${job.submittedAt} ${job.id}`)) look();
    });
  }

  async #listUnfinished(): Promise<Set<string>> {
    const status = ["PENDING", "RUNNING"];
    const list = (place: object) => this.#http.json<JobPage>({ path: `/v1/jobs${queryOf({ status, ...place })}` });
    return new Set((await readPages(list)).jobs.map(({ id, submittedAt }) => `${submittedAt} ${id}`));
  }

  #use(): EventStream {
    clearTimeout(this.#linger);
    this.#stream ??= new EventStream(this.#http, "/v1/events?events=job.finished", this);
    this.#stream.holdProcess(true);
    return this.#stream;
  }

  #rest(): void {
    this.#stream?.holdProcess(false);
    if (this.#stream) this.#linger = setTimeout(() => this.#drop(), LINGER_MS).unref();
  }

  #drop(): void {
    clearTimeout(this.#linger);
    this.#stream?.close();
    this.#stream = undefined;
  }
}
