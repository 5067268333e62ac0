import type { FastifyInstance } from "fastify";
import * as v from "valibot";
import { TroupeError } from "../../actors/basics/errors.js";
import { fields } from "../../actors/basics/validation.js";
import { isFinal } from "../../machines/statuses.js";
import { type PruneOptions, pruneSchema } from "../jobs/housekeeping-options.js";
import type { Job } from "../jobs/job.js";
import type { ServerContext } from "./context.js";
import { parseQuery } from "./query.js";
import { replies } from "./replies.js";
import { described } from "./route-docs.js";

const actorsQuery = fields({ namespace: v.optional(v.string("must be a string")) });

/** Our own API for the runtime as a whole. */
export function addRuntimeRoutes(app: FastifyInstance, { runtime, storage }: ServerContext): void {
  const statsDoc = described("Count jobs by status, and show the use of each resource", { reply: replies.stats });
  app.get("/v1/stats", statsDoc, () => runtime.stats());

  app.get("/v1/actors", described("List actors", { query: actorsQuery, reply: replies.actors }), (request) =>
    runtime.actors.list(parseQuery(actorsQuery, request)),
  );

  const pruneDoc = described("Delete finished jobs", { body: pruneSchema, reply: replies.pruned });
  app.post("/v1/prune", pruneDoc, async ({ body = {} }) => ({
    deleted: await runtime.prune(body as PruneOptions),
  }));

  const stopDoc = described("Ask every unfinished job to stop", {
    bodyAdvice: ", since this stops all jobs. For one, use /v1/jobs/ID/stop",
    reply: replies.jobs,
  });
  app.post("/v1/stop", stopDoc, async () => {
    const { table } = storage.store;
    const unfinished = table.newestFirst(Infinity, Infinity, ({ status }) => !isFinal(status)).reverse();
    const jobs = await Promise.all(unfinished.map(({ id }) => runtime.getJob(id) as Promise<Job>));
    // All in one turn, so that no queued job can take a stopped one's place.
    await Promise.all(jobs.map((job) => job.requestStop()));
    return { jobs: await Promise.all(jobs.map((job) => job.info())) };
  });

  app.post("/v1/pause", described("Admit no further jobs", { reply: replies.paused }), async () => {
    await runtime.pause();
    return { paused: true };
  });

  app.post("/v1/resume", described("Admit jobs again", { reply: replies.paused }), async () => {
    await runtime.resume();
    return { paused: false };
  });

  const checkHealth = async (): Promise<object> => {
    // The cause names paths, and this route is open to anyone.
    if ((await runtime.stats()).storeError) throw new TroupeError("STATE_WRITE_FAILED", "Jobs cannot be stored.");
    return { status: "ok" };
  };
  const { doc } = described("Answer 200 while the server can take jobs").config;
  app.get("/healthz", { config: { isOpen: true, doc } }, checkHealth);
  app.head("/healthz", { config: { isOpen: true } }, checkHealth);
  // Where probes that were set up for Ray look.
  for (const path of ["/api/healthz", "/api/gcs_healthz", "/api/local_raylet_healthz"]) {
    app.get(path, { config: { isOpen: true }, exposeHeadRoute: true }, () => checkHealth().then(() => "success"));
  }
}
