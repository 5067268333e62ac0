import { X509Certificate } from "node:crypto";
import { rm } from "node:fs/promises";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { FastifyInstance } from "fastify";
import { codeOf, messageOf, NO_ROOM, TroupeError, tolerate } from "../../actors/basics/errors.js";
import { parseInput } from "../../actors/basics/validation.js";
import { type LocalServer, SERVER_FILE } from "../protocol/local-server.js";
import { INTERNALS } from "../runtime/internals.js";
import { replaceFile } from "../system/durable-files.js";
import { withholdFromJobs } from "../system/host-environment.js";
import { readProcess } from "../system/processes/process-table.js";
import { createApp } from "./app.js";
import { ServerContext } from "./context.js";
import { type ServeOptions, type ServeSettings, serveOptionsSchema } from "./options.js";
import { PACKAGE_HOLD_MS } from "./packages.js";
import { chooseToken } from "./token.js";

const CLOSE_GRACE_MS = 2000;

export interface Server extends AsyncDisposable {
  /** Such as `http://127.0.0.1:8265`. */
  readonly url: string;
  readonly token: string;
  /** The file that holds the token, if it was generated into the state folder. */
  readonly tokenPath: string | undefined;
  /** The web page, with the token in the fragment, which browsers do not send. */
  readonly signInUrl: string;
  /** Answers the requests under way, and cuts off streams. The runtime stays open: close it afterwards. */
  close(): Promise<void>;
}

/** Serves a runtime over HTTP: Ray's Jobs API under `/api`, and our own under `/v1`. */
export async function serve(options: ServeOptions): Promise<Server> {
  const settings = parseInput(serveOptionsSchema, options, "The options");
  const { folder } = settings.runtime[INTERNALS];
  const { token, tokenPath } = await chooseToken(settings.token, folder);
  withholdFromJobs(token);
  const context = new ServerContext(settings, token);
  const app = await createApp(context, settings);
  const serverFile = join(folder.path, SERVER_FILE);
  try {
    context.url = await listen(app, settings);
    const local: LocalServer = {
      address: context.url,
      token,
      pid: process.pid,
      birth: readProcess(process.pid)?.birth,
      // The first one only. The text may also hold its issuers, or its key.
      certificate: settings.tls && new X509Certificate(settings.tls.cert).toString(),
    };
    if (!folder.isTemporary) await announceIn(serverFile, local, settings);
  } catch (error) {
    await app.close();
    throw error;
  }

  const sweep = (): void => {
    try {
      context.packages.sweep();
    } catch (error) {
      settings.onError?.(error);
    }
  };
  sweep();
  const sweeper = setInterval(sweep, PACKAGE_HOLD_MS).unref();

  const shutDown = async (): Promise<void> => {
    const deadline = setTimeout(() => app.server.closeAllConnections(), CLOSE_GRACE_MS);
    clearInterval(sweeper);
    context.cutOffLongRequests();
    await Promise.all([app.close(), rm(serverFile, { force: true })]).finally(() => clearTimeout(deadline));
  };
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= shutDown());
  const { url } = context;
  const signInUrl = `${url}/#token=${encodeURIComponent(token)}`;
  return { url, token, tokenPath, signInUrl, close, [Symbol.asyncDispose]: close };
}

async function listen(app: FastifyInstance, { host, port, tls }: ServeSettings): Promise<string> {
  try {
    await app.listen({ host, port, backlog: 4096 });
  } catch (cause) {
    const why =
      codeOf(cause) === "EADDRINUSE"
        ? "the port is in use. Stop whatever has it, or pick another port"
        : `${messageOf(cause)}. Check the host and the port`;
    throw new TroupeError("LISTEN_FAILED", `Could not listen on ${host}, port ${port}: ${why}.`, { cause });
  }
  const name = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host;
  const { port: boundPort } = app.server.address() as AddressInfo;
  return `${tls ? "https" : "http"}://${name.includes(":") ? `[${name}]` : name}:${boundPort}`;
}

/** A full disk must not keep out the server through which room can be made. */
async function announceIn(path: string, local: LocalServer, { onError }: ServeSettings): Promise<void> {
  // A dead server's file has the room that this one needs.
  await rm(path, { force: true });
  await replaceFile(path, JSON.stringify(local)).catch((cause) => {
    tolerate(cause, ...NO_ROOM);
    const message = `The disk has no room for ${path}. Give clients --address ${local.address} and the token.`;
    onError?.(new TroupeError("STATE_WRITE_FAILED", message, { cause }));
  });
}
