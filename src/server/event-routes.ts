import type { ServerResponse } from "node:http";
import type { FastifyInstance } from "fastify";
import * as v from "valibot";
import { fields } from "../../actors/basics/validation.js";
import { JOB_EVENTS, type RuntimeEvents } from "../jobs/events.js";
import type { JobInfo } from "../jobs/job-info.js";
import type { Runtime } from "../runtime/runtime.js";
import { HEARTBEAT_MS, type ServerContext } from "./context.js";
import { parseQuery } from "./query.js";
import { described } from "./route-docs.js";

const MAX_EVENT_BACKLOG_BYTES = 16 * 2 ** 20;

const EVENTS_RULE = `must be among ${JOB_EVENTS.join(", ")}`;
const eventsQuery = fields({ events: v.optional(v.array(v.picklist(JOB_EVENTS, EVENTS_RULE), EVENTS_RULE)) });

/** The runtime's events as server-sent events. */
export function addEventRoutes(app: FastifyInstance, context: ServerContext): void {
  const replyType = "text/event-stream";
  const broadcasts = JOB_EVENTS.map((event) => new EventBroadcast(context.runtime, event));
  const doc = described("Hear of each change to a job from now on", { query: eventsQuery, replyType });

  app.get("/v1/events", doc, (request, reply) => {
    const { events = JOB_EVENTS } = parseQuery(eventsQuery, request);
    const signal = context.signalFor(reply);
    const response = reply.hijack().raw;
    if (signal.aborted) return;
    response.writeHead(200, { "content-type": replyType, "cache-control": "no-store", "x-accel-buffering": "no" });
    const beat = (): void => send(response, ":\n\n");
    beat();
    const heartbeat = setInterval(beat, HEARTBEAT_MS);
    for (const broadcast of broadcasts) if (events.includes(broadcast.event)) broadcast.add(response);
    signal.addEventListener("abort", () => {
      clearInterval(heartbeat);
      for (const broadcast of broadcasts) broadcast.remove(response);
    });
  });
}

/** One kind of event. The runtime builds it only while somebody listens, and it is encoded once for all of them. */
class EventBroadcast {
  readonly event: keyof RuntimeEvents;
  readonly #runtime: Runtime;
  readonly #listeners = new Set<ServerResponse>();

  constructor(runtime: Runtime, event: keyof RuntimeEvents) {
    this.#runtime = runtime;
    this.event = event;
  }

  add(response: ServerResponse): void {
    if (this.#listeners.add(response).size === 1) this.#runtime.on(this.event, this.#tell);
  }

  remove(response: ServerResponse): void {
    if (this.#listeners.delete(response) && this.#listeners.size === 0) this.#runtime.off(this.event, this.#tell);
  }

  readonly #tell = (info: JobInfo): void => {
    const text = `event: ${this.event}\ndata: ${JSON.stringify(info)}\n\n`;
    for (const response of this.#listeners) send(response, text);
  };
}

/** A listener that has fallen too far behind is cut off, which tells it that it has missed something. */
function send(response: ServerResponse, text: string): void {
  if (response.writableLength > MAX_EVENT_BACKLOG_BYTES) response.destroy();
  else response.write(text);
}
