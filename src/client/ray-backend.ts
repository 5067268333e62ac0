import { TroupeError } from "../../actors/basics/errors.js";
import { newId } from "../../actors/basics/ids.js";
import { parseInput } from "../../actors/basics/validation.js";
import { backoffMs } from "../../machines/backoff.js";
import { isFinal } from "../../machines/statuses.js";
import type { LogOptions } from "../jobs/job.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import { type JobPage, type ListOptions, listSchema, matcherFor } from "../jobs/listing.js";
import type { Submission } from "../jobs/submission.js";
import type { Http } from "../protocol/http.js";
import { fromRayRecord } from "../protocol/ray/job-record.js";
import { RayApi } from "../protocol/ray/ray-api.js";
import { toSubmitRequest } from "../protocol/ray/to-submit-request.js";
import { rest } from "../system/retry.js";
import type { Backend, JobRef } from "./backend.js";

const FIRST_POLL_MS = 50;
const POLLS_PER_DOUBLING = 7;
const LONGEST_POLL_MS = 1000;

const notInRay = (feature: string): TroupeError => new TroupeError("NOT_SUPPORTED", `Ray's API has no ${feature}.`);

/** Jobs on a real Ray cluster. */
export class RayBackend implements Backend {
  readonly #api: RayApi;

  constructor(http: Http) {
    this.#api = new RayApi(http);
  }

  async submit(submission: Submission): Promise<JobRef> {
    const request = await toSubmitRequest(submission, this.#api.http);
    const id = request.submission_id ?? `raysubmit_${newId(16)}`;
    await this.#api.submit({ ...request, submission_id: id });
    return { id };
  }

  /** Ray sends every job, in no order, so the cursor is only a count. */
  async list(options: ListOptions): Promise<JobPage> {
    const { limit, cursor, ...filter } = parseInput(listSchema, options, "The options");
    const matches = matcherFor(filter);
    const jobs = (await this.#newestFirst()).filter((info) =>
      matches({ id: info.id, status: info.status, spec: info }),
    );
    const end = Number(cursor ?? 0) + limit;
    return { jobs: jobs.slice(end - limit, end), nextCursor: end < jobs.length ? String(end) : null };
  }

  delete(id: string): Promise<void> {
    return this.#api.delete(id);
  }

  async info({ id }: JobRef, signal?: AbortSignal): Promise<JobInfo> {
    return fromRayRecord(await this.#api.get(id, signal));
  }

  async untilFinished(job: JobRef, signal?: AbortSignal): Promise<FinishedJobInfo> {
    for (let polls = 0; ; polls++) {
      const info = await this.info(job, signal);
      if (isFinal(info.status)) return info as FinishedJobInfo;
      await rest(backoffMs(FIRST_POLL_MS, polls / POLLS_PER_DOUBLING, LONGEST_POLL_MS), { signal });
    }
  }

  requestStop({ id }: JobRef): Promise<boolean> {
    return this.#api.stop(id);
  }

  async requestStopOfAll(): Promise<JobInfo[]> {
    const jobs = (await this.#newestFirst()).filter(({ status }) => !isFinal(status)).reverse();
    // The queued ones first, or they would take the others' places.
    for (const turn of ["PENDING", "RUNNING"]) {
      await Promise.all(jobs.filter(({ status }) => status === turn).map((job) => this.requestStop(job)));
    }
    return jobs;
  }

  async rerun(): Promise<never> {
    throw notInRay("rerun");
  }

  async functionResult(): Promise<never> {
    throw notInRay("function jobs");
  }

  async *streamLogs({ id }: JobRef, options: LogOptions & { follow?: boolean }): AsyncGenerator<Buffer> {
    const { tail, attempt = 1, follow, signal } = options;
    let { offset = 0 } = options;
    if (attempt !== 1) throw notInRay("attempts");
    if (!follow || tail !== undefined) {
      const unread = Buffer.from(await this.#api.logs(id, signal)).subarray(offset);
      const lines = tail === undefined ? undefined : unread.toString().split(/(?<=\n)/);
      yield lines ? Buffer.from(lines.slice(Math.max(0, lines.length - Number(tail))).join("")) : unread;
      offset += unread.length;
    }
    if (follow) yield* this.#api.tail(id, { offset, signal });
  }

  close(): void {
    this.#api.http.close();
  }

  async #newestFirst(): Promise<JobInfo[]> {
    return (await this.#api.list())
      .filter(({ type }) => type === "SUBMISSION")
      .map(fromRayRecord)
      .sort((a, b) => b.submittedAt - a.submittedAt);
  }
}
