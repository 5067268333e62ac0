import type { FastifyInstance } from "fastify";
import { invalidInput } from "../../actors/basics/validation.js";
import type { ServerContext } from "./context.js";
import { Viewer } from "./inspect-viewer.js";
import { described } from "./route-docs.js";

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
