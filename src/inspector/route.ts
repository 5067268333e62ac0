import type { FastifyInstance } from "fastify";
import { invalidInput } from "../jobs/validation.js";
import type { ServerContext } from "../server/context.js";
import { described } from "../server/route-docs.js";
import { Viewer } from "./viewer.js";

/** Relays the runtime's inspection events, one to a text frame. */
export function addInspectRoute(app: FastifyInstance, { runtime }: ServerContext): void {
  app.route({
    method: "GET",
    url: "/v1/inspect",
    ...described("Watch every state machine over a websocket, in Stately's inspection events"),
    handler: () => Promise.reject(invalidInput("This route", "is a websocket")),
    wsHandler: (socket) => void socket.once("close", runtime.inspect(new Viewer(socket).show)),
  });
}
