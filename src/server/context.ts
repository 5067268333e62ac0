import { pipeline } from "node:stream/promises";
import type { FastifyReply, FastifyRequest } from "fastify";
import { TroupeError } from "../../actors/basics/errors.js";
import type { Job } from "../jobs/job.js";
import type { JobRecord } from "../jobs/records.js";
import { INTERNALS } from "../runtime/internals.js";
import type { Runtime } from "../runtime/runtime.js";
import type { Storage } from "../store/storage.js";
import type { ServeSettings } from "./options.js";
import { Packages } from "./packages.js";

// Proxies close a connection that has been silent for a minute or so.
export const HEARTBEAT_MS = 15_000;

const CUT_OFF = /^(ECONNRESET|RUNTIME_CLOSED|ERR_STREAM_(PREMATURE_CLOSE|DESTROYED|UNABLE_TO_PIPE))$/;

export type JobRequest = FastifyRequest<{ Params: { id: string }; Querystring: { submittedAt?: string } }>;

export interface FoundJob {
  job: Job;
  record: JobRecord;
}

/** What the routes share. */
export class ServerContext {
  readonly runtime: Runtime;
  readonly storage: Storage;
  readonly packages: Packages;
  readonly token: string;
  /** Known once the server listens. */
  url = "";
  readonly onError: ServeSettings["onError"];
  readonly #longRequests = new Set<AbortController>();

  constructor({ runtime, onError }: ServeSettings, token: string) {
    this.runtime = runtime;
    this.storage = runtime[INTERNALS].storage;
    this.packages = new Packages(this.storage.jobs);
    this.token = token;
    this.onError = onError;
  }

  /** With `?submittedAt=`, a later job that has the same id does not count. */
  async find({ params: { id }, query: { submittedAt } }: JobRequest): Promise<FoundJob> {
    const record = this.storage.jobs.withId(id);
    const job = await this.runtime.getJob(id);
    if (!job || !record || (submittedAt && Number(submittedAt) !== record.submittedAt))
      throw new TroupeError("JOB_NOT_FOUND", `Job ${id} does not exist.`);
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

  /** Sends the head at once, and then each chunk when the client is ready for it. A failure cuts the reply short. */
  async sendStream(reply: FastifyReply, type: string, chunks: AsyncIterable<string | Uint8Array>): Promise<void> {
    const headers = { ...reply.getHeaders(), "content-type": type, "x-accel-buffering": "no" };
    reply.hijack();
    reply.raw.writeHead(200, headers as Record<string, string>).flushHeaders();
    await pipeline(chunks, reply.raw).catch((error) => this.reportBrokenStream(error));
  }

  reportBrokenStream(error: unknown): void {
    if (!isCutOff(error)) this.onError?.(error);
  }
}

/** Most streams break because their client left, or the runtime closed. Any other break is our fault. */
function isCutOff(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isCutOff);
  const { name, syscall = "", code = "" } = Object(error) as NodeJS.ErrnoException;
  return name === "AbortError" || syscall.startsWith("write") || CUT_OFF.test(code);
}
