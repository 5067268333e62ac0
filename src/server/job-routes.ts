import { isTypedArray } from "node:util/types";
import type { FastifyInstance } from "fastify";
import * as v from "valibot";
import { codeOf, TroupeError } from "../../actors/basics/errors.js";
import { duration, fields, invalidInput, parseInput, wholeNumber } from "../../actors/basics/validation.js";
import type { Job } from "../jobs/job.js";
import { listSchema } from "../jobs/listing.js";
import { commandSchema, functionSchema, type Submission } from "../jobs/submission.js";
import { LOG_OFFSET_HEADER } from "../protocol/api.js";
import { encodeResult } from "../protocol/values.js";
import { logRangeOf } from "../store/logs/job-log.js";
import { bytesBeforeTail } from "../store/logs/read-log.js";
import type { JobRequest, ServerContext } from "./context.js";
import { parseQuery } from "./query.js";
import { replies } from "./replies.js";
import { described } from "./route-docs.js";
import { submitOnce } from "./submitting.js";

const submittedAt = v.optional(wholeNumber(0));
const waitQuery = fields({ timeoutMs: v.optional(duration(0)), submittedAt });
const logQuery = fields({
  tail: v.optional(wholeNumber(0)),
  attempt: v.optional(wholeNumber(1)),
  offset: v.optional(wholeNumber(0)),
  follow: v.optional(v.boolean("must be true or false")),
  submittedAt,
});
const resultQuery = fields({ encoding: v.optional(v.picklist(["json", "v8"], 'must be "json" or "v8"')), submittedAt });
const anyJob = v.union([commandSchema, functionSchema]);
const rerunBody = fields({ id: commandSchema.entries.id });

/** Our own API for jobs. */
export function addJobRoutes(app: FastifyInstance, context: ServerContext): void {
  const { runtime } = context;
  const jobOf = async (request: JobRequest): Promise<Job> => (await context.find(request)).job;

  app.get("/v1/jobs", described("List jobs, newest first", { query: listSchema, reply: replies.page }), (request) =>
    runtime.list(parseQuery(listSchema, request)),
  );

  app.post("/v1/jobs", described("Submit a job", { body: anyJob, reply: replies.job }), async (request) => {
    const submit = async ([submission]: Submission[]) => [await runtime.submit(submission as Submission)];
    const [job] = await submitOnce(context, request, [request.body], submit);
    return job?.info();
  });

  const batchDoc = described("Submit jobs, all or none", { body: v.array(anyJob), reply: replies.batch });
  app.post("/v1/batches", batchDoc, async (request) => {
    if (!Array.isArray(request.body)) throw invalidInput("The batch", "must be an array of jobs");
    const jobs = await submitOnce(context, request, request.body, (submissions) => runtime.submitMany(submissions));
    return { ids: jobs.map(({ id }) => id), submittedAt: (await jobs[0]?.info())?.submittedAt ?? null };
  });

  app.get("/v1/jobs/:id", described("Get a job", { reply: replies.job }), async (request: JobRequest) =>
    (await jobOf(request)).info(),
  );

  addStopAndDelete(app, context, "/v1/jobs/:id");

  const rerunDoc = described("Submit a finished job again, as a new one", { body: rerunBody, reply: replies.job });
  app.post("/v1/jobs/:id/rerun", rerunDoc, async (request: JobRequest) => {
    const options = parseInput(rerunBody, request.body ?? {}, "The body");
    return (await (await jobOf(request)).rerun(options)).info();
  });

  const waitDoc = described("Get a job once it has ended, or as it is when timeoutMs is up", {
    query: waitQuery,
    reply: replies.job,
  });
  app.get("/v1/jobs/:id/wait", waitDoc, async (request: JobRequest, reply) => {
    const { timeoutMs } = parseQuery(waitQuery, request);
    const job = await jobOf(request);
    return job
      .wait({ timeoutMs, signal: context.signalFor(reply) })
      .catch((error) => (codeOf(error) === "WAIT_TIMED_OUT" ? job.info() : Promise.reject(error)));
  });

  const resultDoc = described("Get the value that a finished function returned", {
    query: resultQuery,
    reply: replies.result,
  });
  app.get("/v1/jobs/:id/result", resultDoc, async (request: JobRequest, reply) => {
    const { encoding } = parseQuery(resultQuery, request);
    const { job, record } = await context.find(request);
    if (!record.ending) {
      const message = `Job ${JSON.stringify(job.id)} is ${record.status}. Wait for it first.`;
      throw new TroupeError("JOB_NOT_FINISHED", message);
    }
    if (encoding !== "v8") return reply.type("application/json").send(resultAsJson(await job.result()));
    return encodeResult(
      record.status === "SUCCEEDED" ? { value: await job.result() } : { thrown: record.ending.thrown },
    );
  });

  const replyType = "text/plain; charset=utf-8";
  const logsDoc = described("Read or follow a job's log, byte for byte", { query: logQuery, replyType });
  app.get("/v1/jobs/:id/logs", logsDoc, async (request: JobRequest, reply) => {
    const { tail, attempt, offset: skipped = 0, follow } = parseQuery(logQuery, request);
    const { job, record } = await context.find(request);
    const range = logRangeOf(record, { tail, attempt, offset: skipped });
    const offset = skipped + (await bytesBeforeTail(context.storage.jobs.logOf(record), range));
    reply.header(LOG_OFFSET_HEADER, offset);
    const signal = context.signalFor(reply);
    await context.sendStream(reply, replyType, job.streamLogs({ attempt, offset, follow, signal }));
  });
}

/** Ray's API has the same two, so their replies can take no further key. */
export function addStopAndDelete(app: FastifyInstance, context: ServerContext, url: string): void {
  const stopDoc = described("Ask a job to stop", { reply: replies.stopped });
  app.post(`${url}/stop`, stopDoc, async (request: JobRequest) => {
    const { job } = await context.find(request);
    return { stopped: await job.requestStop() };
  });

  const deleteDoc = described("Delete a finished job and its files", { reply: replies.deleted });
  app.delete(url, deleteDoc, async (request: JobRequest) => {
    await context.runtime.delete((await context.find(request)).job.id);
    return { deleted: true };
  });
}

function resultAsJson(value: unknown = null): string {
  const plain = (_key: string, part: unknown): unknown => {
    if (typeof part === "bigint") return String(part);
    return part instanceof Map || part instanceof Set || isTypedArray(part) ? [...part] : part;
  };
  try {
    return JSON.stringify({ value }, plain);
  } catch {
    throw new TroupeError("NOT_SUPPORTED", "The value is circular, or too big for JSON. Ask for encoding=v8.");
  }
}
