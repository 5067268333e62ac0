import { createHash } from "node:crypto";
import { hostname } from "node:os";
import type { WebSocket } from "@fastify/websocket";
import { serialize as serializeCookie } from "cookie";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { TroupeError } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import type { JobInfo } from "../jobs/job-info.js";
import { API_VERSION } from "../protocol/api.js";
import { toRayRecord } from "../protocol/ray/job-record.js";
import { rayLogText } from "../protocol/ray/log-text.js";
import { fromSubmitRequest, inRayTerms, submitRequestSchema } from "../protocol/ray/submit-request.js";
import { RAY_API_VERSION, RAY_VERSION } from "../protocol/ray/wire.js";
import { type FoundJob, HEARTBEAT_MS, type JobRequest, type ServerContext } from "./context.js";
import { portCookieFor, TOKEN_COOKIE } from "./guard.js";
import { addStopAndDelete } from "./job-routes.js";
import { MAX_PACKAGE_BYTES, packageTooBig } from "./packages.js";
import { described } from "./route-docs.js";

const JSON_TYPE = "application/json; charset=utf-8";
const COOKIE_SECONDS = 30 * 86_400;
const JOBS_PER_CHUNK = 500;

type PackageRequest = FastifyRequest<{ Params: { name: string } }>;

/** Ray's Jobs API. Its client wants exactly 200, and fails on any key in a reply that it does not know. */
export function addRayRoutes(app: FastifyInstance, context: ServerContext): void {
  const { runtime, storage, packages } = context;
  const nodeId = createHash("sha224").update(`${hostname()}:${storage.jobs.stateDir}`).digest("hex");
  const recordOf = (info: JobInfo) =>
    toRayRecord(info, storage.jobs.withId(info.id)?.spec.origin, { id: nodeId, address: context.url });

  app.get("/api/version", described("Get the versions of the APIs"), async () => ({
    version: RAY_API_VERSION,
    ray_version: RAY_VERSION,
    ray_commit: "troupe",
    session_name: "troupe",
    troupe: { apiVersion: API_VERSION, hostname: hostname() },
  }));

  app.get("/api/authentication_mode", { config: { isOpen: true } }, async () => ({ authentication_mode: "token" }));

  app.post("/api/authenticate", described("Trade the token for a cookie"), async ({ protocol, headers }, reply) => {
    const secure = protocol === "https" || headers.origin?.startsWith("https:");
    const attributes = { httpOnly: true, sameSite: "strict", path: "/", secure } as const;
    reply.header("set-cookie", [
      serializeCookie(TOKEN_COOKIE, context.token, { ...attributes, maxAge: COOKIE_SECONDS }),
      // It ends with the browser's session, or those of short-lived servers would pile up.
      serializeCookie(portCookieFor(headers), context.token, attributes),
    ]);
    return { status: "authenticated" };
  });

  app.post("/api/jobs/", described("Submit a job", { body: submitRequestSchema }), async ({ body }) => {
    const submission = fromSubmitRequest(body);
    const submit = async () => runtime.submit(packages.withPaths(submission));
    const { id } = await submit().catch((error) => Promise.reject(inRayTerms(error)));
    return { job_id: id, submission_id: id };
  });

  app.get("/api/jobs/", described("List all jobs, newest first"), async (_request, reply) => {
    let page = await runtime.list({ limit: JOBS_PER_CHUNK });
    async function* allPages(): AsyncGenerator<string> {
      yield JSON.stringify(page.jobs.map(recordOf)).slice(0, -1);
      while (page.nextCursor) {
        // A client that keeps up would otherwise have the event loop to itself.
        await new Promise(setImmediate);
        page = await runtime.list({ limit: JOBS_PER_CHUNK, cursor: page.nextCursor });
        yield page.jobs.map((info) => `,${JSON.stringify(recordOf(info))}`).join("");
      }
      yield "]";
    }
    await context.sendStream(reply, JSON_TYPE, allPages());
  });

  app.get("/api/jobs/:id", described("Get a job"), async (request: JobRequest) => {
    const { job } = await context.find(request);
    return recordOf(await job.info());
  });

  addStopAndDelete(app, context, "/api/jobs/:id");

  app.get("/api/jobs/:id/logs", described("Get a job's whole log"), async (request: JobRequest, reply) => {
    const { job, record } = await context.find(request);
    await context.sendStream(reply, JSON_TYPE, asLogsReply(rayLogText(job, record, false, context.signalFor(reply))));
  });

  const followed = new WeakMap<FastifyRequest, FoundJob>();
  app.route({
    method: "GET",
    url: "/api/jobs/:id/logs/tail",
    ...described("Follow a job's log over a websocket"),
    // Before the handshake, so that an unknown id is a 404.
    preHandler: async (request) => void followed.set(request, await context.find(request as JobRequest)),
    handler: () => Promise.reject(invalidInput("This route", "is a websocket. Over plain HTTP, drop /tail")),
    wsHandler: (socket, request) => tail(followed.get(request) as FoundJob, socket, context),
  });

  const packageUrl = "/api/packages/gcs/:name";
  app.get(packageUrl, described("Ask whether a package is here"), async ({ params }: PackageRequest) => {
    if (await packages.hold(params.name)) return "";
    throw new TroupeError("NOT_FOUND", `Package ${params.name} does not exist.`);
  });

  app.register(async (uploads) => {
    // The handler takes the body as a stream.
    uploads.removeAllContentTypeParsers();
    uploads.addContentTypeParser("*", async () => {});
    uploads.put(packageUrl, described("Upload a zip or a wheel"), async ({ params, headers, raw }: PackageRequest) => {
      if (Number(headers["content-length"]) > MAX_PACKAGE_BYTES) throw packageTooBig();
      await packages.add(params.name, raw);
      return "";
    });
  });
}

/** `{ "logs": "..." }`, without ever holding the log whole. */
async function* asLogsReply(log: AsyncIterable<string>): AsyncGenerator<string> {
  yield '{"logs":"';
  for await (const text of log) yield JSON.stringify(text).slice(1, -1);
  yield '"}';
}

/** Closes only once the final status is stored, which is when `ray job submit` reads it. */
async function tail({ job, record }: FoundJob, socket: WebSocket, context: ServerContext): Promise<void> {
  const left = new AbortController();
  socket.once("close", () => left.abort());
  // A pong asks for no answer, which a slow reader might send to a socket that has closed.
  const heartbeat = setInterval(() => socket.pong(), HEARTBEAT_MS);
  try {
    for await (const text of rayLogText(job, record, true, left.signal)) {
      await new Promise<void>((resolve, reject) => socket.send(text, (error) => (error ? reject(error) : resolve())));
    }
    socket.close(1000);
  } catch (error) {
    if (socket.readyState === socket.OPEN) context.reportBrokenStream(error);
    // Ray's client takes any close frame for success.
    socket.terminate();
  } finally {
    clearInterval(heartbeat);
  }
}
