import { randomBytes } from "node:crypto";
import type { Runtime } from "../runtime/runtime.js";
import { type Server, serve } from "../server/index.js";
import { remark } from "./terminal.js";

export const inspectorLinkOf = ({ url, token }: Server): string =>
  `${url}/#/inspect?token=${encodeURIComponent(token)}`;

/** Serves the page for the length of one run, under a token that is worth nothing afterwards. */
export async function openInspector(runtime: Runtime): Promise<Server> {
  const server = await serve({ runtime, port: 0, token: randomBytes(24).toString("hex") });
  remark(`Inspector: ${inspectorLinkOf(server)}`);
  return server;
}
