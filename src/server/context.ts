import { pipeline } from "node:stream/promises";
import type { FastifyReply, FastifyRequest } from "fastify";
import type { Job } from "../jobs/job.js";
import { BACKSTAGE, type Backstage } from "../runtime/backstage.js";
import type { Runtime } from "../runtime/runtime.js";
import type { JobRecord } from "../store/records.js";
import { jobNotFound } from "./errors.js";
import { Packages } from "./packages.js";

export type JobRequest = FastifyRequest<{ Params: { id: string }; Querystring: { submittedAt?: string } }>;

export interface FoundJob {
  job: Job;
  record: JobRecord;
}

/** What the routes share. */
export class ServerContext {
  readonly runtime: Runtime;
  readonly backstage: Backstage;
  readonly packages: Packages;
  readonly token: string;
  /** Known once the server listens. */
  url = "";
  readonly #longRequests = new Set<AbortController>();

  constructor(runtime: Runtime, token: string) {
    this.runtime = runtime;
    this.backstage = runtime[BACKSTAGE];
    this.packages = new Packages(this.backstage);
    this.token = token;
  }

  /** With `?submittedAt=`, a later job that has the same id does not count. */
  async find({ params: { id }, query: { submittedAt } }: JobRequest): Promise<FoundJob> {
    const record = this.backstage.store.table.withId(id);
    const job = await this.runtime.getJob(id);
    if (!job || !record || (submittedAt && Number(submittedAt) !== record.submittedAt)) throw jobNotFound(id);
    return { job, record };
  }

  /** For a request that lasts: aborts when its client leaves. Closing the server cuts it off, so that it resumes. */
  signalFor({ raw: response }: FastifyReply): AbortSignal {
    const controller = new AbortController();
    controller.signal.addEventListener("abort", () => response.writableEnded || response.destroy());
    if (response.destroyed) controller.abort();
    else this.#longRequests.add(controller);
    response.once("close", () => {
      this.#longRequests.delete(controller);
      controller.abort();
    });
    return controller.signal;
  }

  cutOffLongRequests(): void {
    for (const controller of this.#longRequests) controller.abort();
  }
}

/** Sends the head at once, and then each chunk when the client is ready for it. A failure cuts the reply short. */
export async function sendStream(reply: FastifyReply, type: string, chunks: AsyncIterable<string | Uint8Array>) {
  const headers = { ...reply.getHeaders(), "content-type": type, "x-accel-buffering": "no" };
  reply.hijack();
  reply.raw.writeHead(200, headers as Record<string, string>).flushHeaders();
  await pipeline(chunks, reply.raw).catch(() => {});
}
