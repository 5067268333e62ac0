import { setTimeout as delay } from "node:timers/promises";
import { TroupeError } from "../../actors/basics/errors.js";
import { backoffMs } from "../../machines/backoff.js";
import type { LogOptions } from "../jobs/job.js";
import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import type { JobPage, ListOptions } from "../jobs/listing.js";
import type { Submission } from "../jobs/submission.js";
import { exactJson, LOG_OFFSET_HEADER, pathPartOf, queryOf } from "../protocol/api.js";
import { clientClosed, deleteJob, type Http } from "../protocol/http.js";
import type { Backend, JobRef } from "./backend.js";
import { FinishWatch } from "./finish-watch.js";

const RESUME_MS = 20;
/** A proxy may cut a stream that has long been quiet. One that breaks sooner than this, with nothing sent, is at fault. */
const SOUND_STREAM_MS = 1000;

function pathOf({ id, submittedAt }: JobRef, suffix = "", query?: object): string {
  return `/v1/jobs/${pathPartOf(id)}${suffix}${queryOf({ ...query, submittedAt })}`;
}

/** Jobs through Troupe's own API. */
export class TroupeBackend implements Backend {
  readonly http: Http;
  readonly #isLocal: boolean;
  readonly #finishes: FinishWatch;
  #writerModule: Promise<typeof import("./submission-writer.js")> | undefined;

  constructor(http: Http, isLocal: boolean) {
    this.http = http;
    this.#isLocal = isLocal;
    this.#finishes = new FinishWatch(http);
  }

  async submit(submission: Submission): Promise<JobInfo> {
    return this.http.json(await (await this.#newWriter()).one(submission));
  }

  async submitMany(submissions: readonly Submission[]): Promise<JobRef[]> {
    const request = await (await this.#newWriter()).many(submissions);
    const { ids, submittedAt } = await this.http.json<{ ids: string[]; submittedAt: number }>(request);
    return ids.map((id) => ({ id, submittedAt }));
  }

  async list(options: ListOptions): Promise<JobPage> {
    return this.http.json({ path: `/v1/jobs${queryOf(options)}` });
  }

  async delete(id: string): Promise<void> {
    // Pinned first, so that a repeat cannot delete a new job with the same id.
    await deleteJob((request) => this.http.bytes(request), pathOf(await this.info({ id })));
  }

  async info(job: JobRef, signal?: AbortSignal): Promise<JobInfo> {
    return this.http.json({ path: pathOf(job), signal });
  }

  untilFinished(job: JobRef, signal?: AbortSignal): Promise<FinishedJobInfo> {
    return this.#finishes.until(job, () => this.info(job, signal), signal);
  }

  async requestStop(job: JobRef): Promise<boolean> {
    return (await this.http.json<{ stopped: boolean }>({ method: "POST", path: pathOf(job, "/stop") })).stopped;
  }

  async requestStopOfAll(): Promise<JobInfo[]> {
    // A repeat would stop jobs that were submitted since.
    return (await this.http.json<{ jobs: JobInfo[] }>({ method: "POST", path: "/v1/stop", isUnsafe: true })).jobs;
  }

  rerun(job: JobRef, options: { id?: string }): Promise<JobInfo> {
    return this.http.json({ method: "POST", path: pathOf(job, "/rerun"), body: exactJson(options), isUnsafe: true });
  }

  async functionResult(job: JobRef, signal?: AbortSignal): Promise<{ value?: unknown; cause?: unknown }> {
    const { decodeResult } = await import("../protocol/values.js");
    return decodeResult(await this.http.bytes({ path: pathOf(job, "/result", { encoding: "v8" }), signal }));
  }

  async *streamLogs(job: JobRef, { signal, ...options }: LogOptions & { follow?: boolean }): AsyncGenerator<Buffer> {
    let brokenSince: number | undefined;
    let breaks = 0;
    for (let query = options; ; ) {
      const response = await this.http.open({ path: pathOf(job, "/logs", query), signal, silenceMs: 0 });
      const [openedAt, start] = [performance.now(), Number(response.headers[LOG_OFFSET_HEADER])];
      let offset = start;
      try {
        for await (const chunk of response) {
          offset += chunk.length;
          yield chunk;
        }
        return;
      } catch (cause) {
        this.http.checkWanted(signal);
        const now = performance.now();
        brokenSince = offset > start || now - openedAt > SOUND_STREAM_MS ? undefined : (brokenSince ?? now);
        const brokenMs = now - (brokenSince ?? now);
        if (brokenMs > this.http.retryForMs) {
          const message = `The log of job ${JSON.stringify(job.id)} keeps breaking off. The server's own output says why.`;
          throw new TroupeError("SERVER_ERROR", message, { cause });
        }
        breaks = brokenSince === undefined ? 0 : breaks + 1;
        await delay(backoffMs(RESUME_MS, breaks, SOUND_STREAM_MS));
        query = { ...options, tail: undefined, offset };
      }
    }
  }

  close(): void {
    this.http.close();
    this.#finishes.onFailure(clientClosed());
  }

  /** Listing and reading, which must start fast, need none of this. */
  async #newWriter() {
    this.#writerModule ??= import("./submission-writer.js");
    return new (await this.#writerModule).SubmissionWriter(this.http, this.#isLocal);
  }
}
