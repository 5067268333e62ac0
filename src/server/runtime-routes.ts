import type { FastifyInstance } from "fastify";
import * as v from "valibot";
import { TroupeError } from "../../actors/errors.js";
import { type PruneOptions, pruneSchema } from "../housekeeping/options.js";
import { fields } from "../jobs/validation.js";
import type { ServerContext } from "./context.js";
import { parseQuery } from "./query.js";
import { described } from "./route-docs.js";

const actorsQuery = fields({ namespace: v.optional(v.string("must be a string")) });

/** Our own API for the runtime as a whole. */
export function addRuntimeRoutes(app: FastifyInstance, { runtime }: ServerContext): void {
  app.get("/v1/stats", described("Count jobs by status, and show the use of each resource"), () => runtime.stats());

  app.get("/v1/actors", described("List actors", { query: actorsQuery }), (request) =>
    runtime.actors.list(parseQuery(actorsQuery, request)),
  );

  app.post("/v1/prune", described("Delete finished jobs", { body: pruneSchema }), async ({ body = {} }) => ({
    deleted: await runtime.prune(body as PruneOptions),
  }));

  app.post("/v1/pause", described("Admit no further jobs"), async () => {
    await runtime.pause();
    return { paused: true };
  });

  app.post("/v1/resume", described("Admit jobs again"), async () => {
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
