import { once } from "node:events";
import { existsSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { get, request } from "node:http";
import { join } from "node:path";
import Fastify from "fastify";
import { expect, test, vi } from "vitest";
import { startJob, tempDir } from "../support/runtime.js";
import { openServer } from "../support/server.js";

test("a whole submit whose connection drops, sent again with the same id, runs once", async () => {
  const { runtime, server, auth, call } = await openServer({ stateDir: tempDir() });
  for (const [path, body] of [
    ["/v1/jobs", { id: "ours", entrypoint: "echo ran" }],
    ["/api/jobs/", { submission_id: "rays", entrypoint: "echo ran" }],
  ]) {
    const first = request(server.url + path, { method: "POST", headers: auth, agent: false }).on("error", () => {});
    await once(first.end(JSON.stringify(body)), "finish");
    first.destroy();
    expect([200, 409]).toContain((await call("POST", path, body)).status);
  }
  await expect.poll(async () => (await runtime.stats()).jobs.SUCCEEDED).toBe(2);
  for (const id of ["ours", "rays"]) expect(await (await runtime.getJob(id)).logs()).toBe("ran\n");
});

test("requests that race with one Idempotency-Key all get the one job, and another key is refused", async () => {
  const { runtime, call } = await openServer({ stateDir: tempDir() });
  const submit = (key, job = { id: "once", entrypoint: "true" }) =>
    call("POST", "/v1/jobs", job, { "idempotency-key": key });
  const replies = await Promise.all(Array.from({ length: 10 }, () => submit("a")));
  expect(replies.map(({ status, body }) => [status, body.id])).toEqual(Array(10).fill([200, "once"]));
  expect(await submit("b")).toMatchObject({ status: 409, body: { code: "ID_TAKEN", field: "id" } });
  expect(await submit("c", { entrypoint: "true" })).toMatchObject({ status: 400, body: { field: "id" } });
  expect((await runtime.list()).jobs).toHaveLength(1);
  expect(replies[0].body).not.toHaveProperty("origin");
});

test("mistakes get a 4xx that names the cause and quotes no value", async () => {
  const { call } = await openServer();
  for (const [method, path, body, status, expected] of [
    ["POST", "/v1/jobs", '{"entrypoint": "hunter2', 400, { message: "The body must be JSON, in UTF-8." }],
    ["POST", "/v1/jobs", Buffer.from('{"entrypoint": "\xe9"}', "latin1"), 400, { code: "INVALID_INPUT" }],
    ["POST", "/v1/jobs", undefined, 400, { code: "INVALID_INPUT" }],
    ["POST", "/v1/jobs", "[".repeat(100_000) + "]".repeat(100_000), 400, { code: "INVALID_INPUT" }],
    [
      "POST",
      "/v1/jobs",
      { entrypoint: "true", runtimeEnv: { envVars: { A: ["hunter2"] } } },
      400,
      { field: "runtimeEnv.envVars.A" },
    ],
    ["POST", "/v1/jobs", { module: "a.js", args: { v8: "hunter2" } }, 400, { field: "args.v8" }],
    ["POST", "/v1/batches", [{ entrypoint: "true" }, null], 400, { code: "INVALID_INPUT" }],
    ["POST", "/v1/batches", [{ entrypoint: "true" }, { entrypoint: "true", retry: 1 }], 400, { field: "1.retry" }],
    ["GET", "/v1/jobs?limit=many", undefined, 400, { field: "limit" }],
    ["GET", "/v1/jobs?stauts=FAILED", undefined, 400, { field: "stauts" }],
    ["GET", "/v1/jobs/%E0%A4", undefined, 400, { code: "INVALID_INPUT" }],
    ["GET", "/v1/events?events=job.done", undefined, 400, { field: "events.0" }],
    ["GET", "/v1/jobs/nobody/logs", undefined, 404, { code: "JOB_NOT_FOUND" }],
    ["GET", "/v1/nothing", undefined, 404, { code: "NOT_FOUND" }],
    ["PUT", "/v1/jobs", undefined, 405, { message: "This route takes GET or POST, not PUT." }],
  ]) {
    const reply = await call(method, path, body);
    expect(reply, `${method} ${path}`).toMatchObject({ status, body: expected });
    expect(JSON.stringify(reply.body)).not.toContain("hunter2");
  }
  expect((await call("GET", "/v1/jobs")).body.jobs).toEqual([]);
});

test("JSON with a BOM, under any Content-Type, is taken", async () => {
  const { call } = await openServer();
  for (const type of ["application/x-www-form-urlencoded", "text/plain", "application/json; charset=utf-8"]) {
    const reply = await call("POST", "/v1/jobs", '\uFEFF{"entrypoint": "echo é"}\r\n', { "content-type": type });
    expect(reply.body.entrypoint).toBe("echo é");
  }
});

test("a body past the limit is refused before it is sent", async () => {
  const { call } = await openServer();
  const announce = (method, path, bytes) => call(method, path, "x", { "content-length": bytes + 1 });
  expect((await announce("POST", "/v1/jobs", 64 * 2 ** 20)).body.message).toBe("The body is over the limit of 64 MiB.");
  expect((await announce("PUT", "/api/packages/gcs/a.zip", 2 ** 30)).status).toBe(413);
});

test("a fault of the server's own goes to onError, and the client learns nothing of it", async () => {
  const onError = vi.fn();
  const { runtime, call } = await openServer({}, { onError });
  const fault = new Error("at /srv/secret.js");
  runtime.stats = () => Promise.reject(fault);
  const { status, body } = await call("GET", "/v1/stats");
  expect([status, body.code, onError.mock.calls]).toEqual([500, "SERVER_ERROR", [[fault]]]);
  expect(JSON.stringify(body)).not.toContain("secret");
});

test("wait and result answer plain HTTP clients", async () => {
  const { runtime, call } = await openServer();
  const idle = await startJob(runtime, "echo ready; sleep 60");
  expect((await call("GET", `/v1/jobs/${idle.id}/wait?timeoutMs=10`)).body.status).toBe("RUNNING");
  expect((await call("GET", `/v1/jobs/${idle.id}/result`)).body.code).toBe("JOB_NOT_FINISHED");
  const waiting = call("GET", `/v1/jobs/${idle.id}/wait`);
  await idle.stop();
  expect((await waiting).body.status).toBe("STOPPED");
  expect((await call("GET", `/v1/jobs/${idle.id}/result`)).body.code).toBe("JOB_STOPPED");

  const module = join(tempDir(), "sum.mjs");
  writeFileSync(module, "export default (a, b) => ({ sum: a + b, big: 2n ** 64n, seen: new Set([a]) });");
  await call("POST", "/v1/jobs", { id: "sum", module, args: [1, 2] });
  await call("GET", "/v1/jobs/sum/wait");
  expect((await call("GET", "/v1/jobs/sum/result")).body).toEqual({
    value: { sum: 3, big: "18446744073709551616", seen: [1] },
  });
});

test("a listener that stops reading is cut off, and leaves nothing behind", async () => {
  const { runtime, server, auth } = await openServer({ paused: true });
  const [stalled] = await once(get(`${server.url}/v1/events?events=job.submitted`, { headers: auth }), "response");
  expect(runtime.listenerCount("job.submitted")).toBe(1);
  const metadata = { filler: "x".repeat(900_000) };
  for (let sent = 0; sent < 60; sent++) await runtime.submit({ entrypoint: "true", metadata });
  await expect.poll(() => runtime.listenerCount("job.submitted")).toBe(0);
  await expect(stalled.toArray()).rejects.toMatchObject({ code: "ECONNRESET" });
});

test("a follower that stalls is not read ahead for, and one that leaves is let go", async () => {
  const { runtime, server, auth } = await openServer();
  const job = await runtime.submit({ entrypoint: "head -c 200000000 /dev/zero; echo ready; sleep 60" });
  await expect.poll(() => job.logs({ offset: 200_000_000 })).toBe("ready\n");
  const before = process.memoryUsage().arrayBuffers;
  const follow = () => once(get(`${server.url}/v1/jobs/${job.id}/logs?follow`, { headers: auth }), "response");
  const [[stalled], [reader]] = await Promise.all([follow(), follow()]);
  const isLog = (fd) => readlinkSync(`/proc/self/fd/${fd}`).endsWith(".log");
  const openLogs = () =>
    readdirSync("/proc/self/fd").filter((fd) => existsSync(`/proc/self/fd/${fd}`) && isLog(fd)).length;
  let bytes = 0;
  for await (const chunk of reader) {
    bytes += chunk.length;
    if (bytes > 200_000_000) break;
  }
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(120_000_000);
  await expect.poll(openLogs).toBe(1);
  stalled.destroy();
  await expect.poll(openLogs).toBe(0);
});

test("metrics count jobs and resources", async () => {
  const { runtime, call } = await openServer();
  await runtime.run({ entrypoint: "false", retries: 1, retryDelayMs: 0 });
  await startJob(runtime, "echo ready; sleep 60");
  expect((await call("GET", "/metrics")).body.split("\n")).toEqual(
    expect.arrayContaining([
      'troupe_jobs{status="RUNNING"} 1',
      'troupe_jobs_finished_total{status="FAILED",error_type="JOB_ENTRYPOINT_COMMAND_ERROR"} 1',
      "troupe_job_retries_total 1",
      "troupe_job_run_seconds_count 1",
      'troupe_resource_capacity{resource="cpus"} 4',
      'troupe_resource_used{resource="cpus"} 1',
    ]),
  );
});

test("the OpenAPI description has the rules that the server enforces", async () => {
  const { call } = await openServer();
  const { paths } = (await call("GET", "/v1/openapi.json")).body;
  const [command, fn] = paths["/v1/jobs"].post.requestBody.content["application/json"].schema.anyOf;
  expect(command).toMatchObject({
    required: ["entrypoint"],
    additionalProperties: false,
    properties: {
      entrypoint: { type: ["string", "array"] },
      metadata: { type: "object" },
      retries: { type: "integer", minimum: 0, maximum: 10_000 },
      runtimeEnv: { properties: { pip: { anyOf: [{ type: "array" }, { required: ["packages"] }] } } },
    },
  });
  expect(fn.required).toEqual(["module"]);
  expect(paths["/v1/jobs"].get.parameters.map(({ name }) => name)).toContain("cursor");
  expect(Object.keys(paths["/api/jobs/{id}"])).toEqual(["get", "delete"]);
});

test("replies are as the OpenAPI description says", async () => {
  const { runtime, call } = await openServer();
  const { paths } = (await call("GET", "/v1/openapi.json")).body;
  await runtime.run({ id: "x", entrypoint: "exit 3", retries: 1, retryDelayMs: 0 });
  const checker = Fastify({ ajv: { customOptions: { coerceTypes: false } } });
  const requests = [
    ["post", "/v1/jobs", { entrypoint: "sleep 600" }],
    ["post", "/v1/batches", [{ entrypoint: "sleep 600" }]],
    ...["jobs", "jobs/{id}", "jobs/{id}/wait", "stats", "actors"].map((path) => ["get", `/v1/${path}`]),
    ...["jobs/{id}/stop", "jobs/{id}/rerun", "pause", "stop", "resume"].map((path) => ["post", `/v1/${path}`]),
    ["delete", "/v1/jobs/{id}"],
    ["post", "/v1/prune", { all: true }],
  ];
  for (const [index, [method, path]] of requests.entries()) {
    const { schema } = paths[path][method].responses[200].content["application/json"];
    expect(schema.type).toMatch(/object|array/);
    checker.post(`/${index}`, { schema: { body: schema } }, async () => "fits");
  }
  for (const [index, [method, path, body]] of requests.entries()) {
    const { body: payload } = await call(method, path.replace("{id}", "x"), body);
    expect((await checker.inject({ method: "POST", url: `/${index}`, payload })).body, path).toBe("fits");
  }
});

test("the route that stops all jobs refuses a body that seems to choose some", async () => {
  const { runtime, call } = await openServer({ paused: true });
  const job = await runtime.submit({ entrypoint: "true" });
  for (const body of [{ ids: ["other"] }, []]) expect((await call("POST", "/v1/stop", body)).status).toBe(400);
  expect((await job.info()).status).toBe("PENDING");
});
