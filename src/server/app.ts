import { isUtf8 } from "node:buffer";
import websocket from "@fastify/websocket";
import fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import { messageOf, TroupeError } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import { NESTING_RULE } from "../jobs/input-limits.js";
import { findJsonExcess } from "../protocol/json-limits.js";
import type { ServerContext } from "./context.js";
import { publicErrorOf, sendError } from "./errors.js";
import { addEventRoutes } from "./event-routes.js";
import { Guard } from "./guard.js";
import { addInspectRoute } from "./inspect-route.js";
import { addJobRoutes } from "./job-routes.js";
import { refusalOfUnknownInput } from "./known-input.js";
import { addMetricsRoute } from "./metrics.js";
import { addOpenApiRoute } from "./openapi.js";
import type { ServeSettings } from "./options.js";
import { addPageRoutes } from "./page-routes.js";
import { addRayRoutes } from "./ray-routes.js";
import { addRuntimeRoutes } from "./runtime-routes.js";

const MAX_BODY_BYTES = 64 * 2 ** 20;
// An id of 256 characters, each escaped as three bytes.
const LONGEST_PATH_PART = 256 * 9;

/** Every route, behind the guard. A route needs the token unless it has `config: { isOpen: true }`. */
export async function createApp(context: ServerContext, settings: ServeSettings): Promise<FastifyInstance> {
  const app = createFramework(settings);
  // First, so that the plugin closes the socket of a handshake that the guard refuses.
  await app.register(websocket, { options: { maxPayload: 1024 }, preClose: () => dropWebsockets(app) });

  const guard = new Guard(context.token, settings.host, settings.allowedHosts);
  app.addHook("onRequest", (request, reply, done) => {
    reply.header("x-content-type-options", "nosniff").header("cache-control", "no-store");
    done(guard.refusalOf(request));
  });
  app.addHook("preValidation", (request, _reply, done) => done(refusalOfUnknownInput(request)));

  addOpenApiRoute(app);
  addMetricsRoute(app, context);
  addJobRoutes(app, context);
  addEventRoutes(app, context);
  addRuntimeRoutes(app, context);
  addInspectRoute(app, context);
  addRayRoutes(app, context);
  addPageRoutes(app, context);
  return app;
}

function createFramework({ tls, onError }: ServeSettings): FastifyInstance {
  const fail = (error: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const known = publicErrorOf(error, request);
    if (!known && !reply.raw.destroyed) onError?.(error);
    sendError(reply, known ?? new TroupeError("SERVER_ERROR", "The server failed to answer. Its own output says why."));
  };
  let app: FastifyInstance;
  try {
    app = fastify({
      https: tls ?? null,
      bodyLimit: MAX_BODY_BYTES,
      exposeHeadRoutes: false,
      routerOptions: { maxParamLength: LONGEST_PATH_PART, ignoreTrailingSlash: true },
      frameworkErrors: fail,
      schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
    }) as unknown as FastifyInstance;
  } catch (error) {
    throw tls ? invalidInput("tls", `must be a certificate and its key (${messageOf(error)})`) : error;
  }
  app.setErrorHandler(fail).setNotFoundHandler((request, reply) => refuseUnknownRoute(app, request, reply));
  // Ray ignores Content-Type, and `curl -d` sends the wrong one.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, async (_request: unknown, body: Buffer) => parseJson(body));
  return app;
}

/** The build leaves Fastify's schema compilers out. */
function noCompiler(): never {
  throw new Error("A route checks its input with Valibot, and takes no `schema`.");
}

function parseJson(body: Buffer): unknown {
  if (body.length === 0) return undefined;
  const notJson = (): TroupeError => invalidInput("The body", "must be JSON, in UTF-8");
  if (!isUtf8(body)) throw notJson();
  const text = new TextDecoder().decode(body);
  const excess = findJsonExcess(text);
  const code = excess?.rule === NESTING_RULE ? "INVALID_INPUT" : "LIMIT_EXCEEDED";
  if (excess) throw new TroupeError(code, `The body is refused. ${excess.rule}`);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may hold a secret.
    throw notJson();
  }
}

function refuseUnknownRoute(app: FastifyInstance, { url, method }: FastifyRequest, reply: FastifyReply): void {
  const allowed = (["GET", "POST", "PUT", "DELETE"] as const).filter((other) => app.findRoute({ method: other, url }));
  if (allowed.length === 0) {
    sendError(reply, new TroupeError("NOT_FOUND", "There is no such route. GET /v1/openapi.json lists them."));
  } else {
    const error = new TroupeError("NOT_FOUND", `This route takes ${allowed.join(" or ")}, not ${method}.`);
    sendError(reply.header("allow", allowed.join(", ")), error, 405);
  }
}

/** With no close frame, which Ray's client would take for the end of the job that it follows. */
function dropWebsockets({ websocketServer }: FastifyInstance): void {
  for (const socket of websocketServer.clients) socket.terminate();
  websocketServer.close();
}
