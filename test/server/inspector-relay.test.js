import { once } from "node:events";
import { createWebSocketInspector, createWebSocketReceiver } from "@statelyai/inspect";
import { jobMachine } from "troupe/machines";
import { serve } from "troupe/server";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { DOOR } from "../support/actors.js";
import { createViewer } from "../support/inspection.js";
import { openRuntime, startJob } from "../support/runtime.js";

const token = "a-token-for-this-test";

async function openServer() {
  const runtime = await openRuntime();
  const server = await serve({ runtime, port: 0, token });
  onTestFinished(() => server.close());
  const connect = (headers = { authorization: `Bearer ${token}` }) =>
    new WebSocket(`${server.url.replace("http", "ws")}/v1/inspect`, { headers });
  return { runtime, connect };
}

async function listenLocally(onConnection) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 }).on("connection", onConnection);
  onTestFinished(() => {
    for (const client of server.clients) client.terminate();
    server.close();
  });
  await once(server, "listening");
  return `ws://127.0.0.1:${server.address().port}`;
}

test("Stately's createWebSocketReceiver gets every event, as the runtime gave it", async () => {
  const { runtime, connect } = await openServer();
  // The receiver cannot send a header, so it reaches the server through a relay that adds the token.
  const server = await listenLocally((client) =>
    connect().on("message", (data, binary) => client.send(data, { binary })),
  );
  const [received, direct] = [createViewer(), createViewer()];
  createWebSocketReceiver({ server }).subscribe(received.listen);
  await received.until("monitor", { status: "active" });
  runtime.inspect(direct.listen);

  await runtime.run({ id: "report", entrypoint: "true" });
  await received.until("report", { value: "SUCCEEDED" });
  expect(received.named("report").events).toEqual(direct.named("report").events);
  expect(received.named("report").events).toHaveLength(9);
});

test("Stately's createWebSocketInspector plugs in with one line", async () => {
  const viewer = createViewer();
  const url = await listenLocally((client) => client.on("message", (data) => viewer.listen(JSON.parse(data))));
  const runtime = await openRuntime({ inspect: createWebSocketInspector({ url }).inspect });
  await runtime.run({ id: "report", entrypoint: "true" });
  await viewer.until("report", { value: "SUCCEEDED" });
  expect(JSON.parse(viewer.named("report").definition)).toEqual(jobMachine.config);
});

test.for([
  [{}, 401],
  [{ authorization: "Bearer wrong" }, 403],
  [{ authorization: `Bearer ${token}`, origin: "https://other.example" }, 403],
  [{ authorization: `Bearer ${token}`, host: "other.example" }, 403],
])("a handshake with the headers %o is refused with %i", async ([headers, status]) => {
  const { connect } = await openServer();
  const [error] = await once(connect(headers), "error");
  expect(error.message).toContain(String(status));
});

test("a viewer that stops reading holds up nothing, is owed little, and ends up with the truth", async () => {
  const { runtime, connect } = await openServer();
  const viewer = createViewer();
  let receivedBytes = 0;
  const socket = connect().on("message", (data) => {
    receivedBytes += data.length;
    const { event, ...rest } = JSON.parse(data);
    viewer.listen(rest);
  });
  const ending = await startJob(runtime, { id: "ending", entrypoint: "echo ready; sleep 60" });
  const door = await runtime.actors.spawn({ ...DOOR, name: "door" });
  await viewer.until("default/door", { value: "closed" });

  socket.pause();
  // Each is in an event and in a snapshot, which makes 100 MB.
  const ballast = "x".repeat(250_000);
  for (let index = 0; index < 200; index++) await door.send({ type: index % 2 ? "open" : "close", ballast });
  await ending.stop();
  expect((await runtime.run({ id: "brief", entrypoint: "true" })).status).toBe("SUCCEEDED");
  await startJob(runtime, { id: "lasting", entrypoint: "echo ready; sleep 60" });
  socket.resume();

  await viewer.until("lasting", { value: { RUNNING: "active" } });
  await viewer.until("ending", { value: "STOPPED" });
  await viewer.until("default/door", { value: "open", context: { openings: 100 } });
  expect(viewer.named("brief")).toBeUndefined();
  // Most of it is what the operating system's buffers held.
  expect(receivedBytes).toBeLessThan(50e6);
});
