import { once } from "node:events";
import { request } from "node:http";
import { connect as connectSocket, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { connect } from "troupe/client";
import { serve } from "troupe/server";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { openRuntime } from "./runtime.js";

/** One request with exactly these headers, which `fetch` would not allow. */
export async function send(url, { method = "GET", headers, body } = {}) {
  const isRaw = body === undefined || typeof body === "string" || Buffer.isBuffer(body);
  const outgoing = request(url, { method, headers, agent: false });
  const [response] = await once(outgoing.end(isRaw ? body : JSON.stringify(body)), "response");
  const replyText = await text(response);
  const isJson = response.headers["content-type"]?.includes("json");
  return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(replyText) : replyText };
}

/** All that a websocket says, and its close code; or the status with which its handshake was refused. */
export function listenTo(url, headers) {
  const socket = new WebSocket(url.replace(/^http/, "ws"), { headers });
  const frames = [];
  socket.on("message", (data, isBinary) => frames.push(isBinary ? data : String(data))).on("error", () => {});
  const ended = new Promise((resolve) => {
    socket.on("unexpected-response", (_request, { statusCode }) => {
      resolve({ status: statusCode });
      socket.terminate();
    });
    socket.on("close", (code) => resolve({ code, text: frames.join("") }));
  });
  return { socket, frames, ended };
}

export async function openClient(options) {
  const client = await connect(options);
  onTestFinished(() => client.close());
  return client;
}

/** A runtime with a server on a free port. Any fault of the server's own fails the test. */
export async function openServer(runtimeOptions, serveOptions) {
  const runtime = await openRuntime(runtimeOptions);
  const faults = [];
  const server = await serve({ runtime, port: 0, onError: (error) => faults.push(error), ...serveOptions });
  onTestFinished(async () => {
    await server.close();
    if (faults.length > 0) throw faults[0];
  });
  const auth = { authorization: `Bearer ${server.token}` };
  const call = (method, path, body, headers) =>
    send(server.url + path, { method, body, headers: { ...auth, ...headers } });
  return { runtime, server, auth, call, client: () => openClient({ address: server.url, token: server.token }) };
}

/** A TCP proxy to a server of the test's own. `alter` sees each chunk of a reply, and returns null to cut the line. */
export async function openProxy(url, alter = (chunk) => chunk) {
  const sockets = new Set();
  let target = url;
  const proxy = createServer((near) => {
    if (!target) return near.destroy();
    const far = connectSocket(new URL(target).port, "127.0.0.1");
    for (const socket of [near, far]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    }
    near.pipe(far);
    near.on("close", () => far.destroy());
    far.on("close", () => near.end());
    far.on("data", (chunk) => {
      const altered = alter(chunk);
      if (altered === null) near.destroy();
      else near.write(altered);
    });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const cutAll = () => {
    for (const socket of sockets) socket.destroy();
  };
  /** With nothing, the server is as good as down. */
  const pointAt = (next) => {
    target = next;
  };
  onTestFinished(() => {
    proxy.close();
    cutAll();
  });
  return { url: `http://127.0.0.1:${proxy.address().port}`, cutAll, pointAt, connections: () => sockets.size / 2 };
}
