import fc from "fast-check";
import { expect, test } from "vitest";
import { findJsonExcess } from "../../src/protocol/json-limits.ts";
import { startJob } from "../support/runtime.js";
import { openServer } from "../support/server.js";

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

test("every route refuses a query or a body key that it does not know, and does nothing", async () => {
  const { runtime, call } = await openServer();
  await runtime.run({ id: "done", entrypoint: "true" });
  await startJob(runtime, { id: "busy", entrypoint: "echo ready; sleep 600" });
  const before = [await runtime.list(), await runtime.stats()];
  const { paths } = (await call("GET", "/v1/openapi.json")).body;
  for (const [template, operations] of Object.entries(paths)) {
    const path = template.replace("{id}", template.endsWith("stop") ? "busy" : "done").replace("{name}", "a.zip");
    for (const method of Object.keys(operations).map((name) => name.toUpperCase())) {
      const refused = await call(method, `${path}?surprise=1`);
      expect([refused.status, JSON.stringify(refused.body)], `${method} ${path}`).toEqual([
        400,
        expect.stringContaining("surprise"),
      ]);
      const body = '{"surprise":1}';
      if (method !== "GET")
        expect((await call(method, path, body, { "content-length": body.length })).status, path).toBe(400);
    }
  }
  for (const path of ["/v1/prune?status=FAILED", "/v1/stop?id=a"]) expect((await call("POST", path)).status).toBe(400);
  expect([await runtime.list(), await runtime.stats()]).toEqual(before);
});

test("prune with no limit and no status needs all, in the library, the client and over HTTP", async () => {
  const { runtime, call, client } = await openServer();
  await runtime.run({ entrypoint: "true" });
  const refusal = { code: "INVALID_INPUT", field: "all" };
  for (const options of [undefined, {}, { maxAgeMs: undefined }, { all: false }, { all: true, maxCount: 5 }]) {
    for (const jobs of [runtime, await client()]) await expect(jobs.prune(options)).rejects.toMatchObject(refusal);
    expect(await call("POST", "/v1/prune", options)).toMatchObject({ status: 400, body: refusal });
  }
  expect((await call("POST", "/v1/prune", { all: true })).body).toEqual({ deleted: 1 });
});

test("a body past a limit is refused before it is parsed, so even if the rest of it is no JSON", async () => {
  const { call } = await openServer({ paused: true });
  const job = (depth) => `{"module":"/work.mjs","args":${nested(depth - 1)}}`;
  for (const [path, body, rule] of [
    ["/v1/batches", `[${'{"entrypoint":"true"},'.repeat(200_001)} and so on`, "at most 200000 jobs"],
    ["/v1/jobs", job(101), "at most 100 deep"],
    ["/v1/jobs", `{"args":[${"[],".repeat(2_000_000)}`, "lists and objects"],
    ["/api/jobs/", `{"entrypoint":"true","runtime_env":${"[".repeat(100_000)}`, "at most 100 deep"],
  ]) {
    const reply = await call("POST", path, body);
    expect([reply.status, reply.body.message ?? reply.body]).toEqual([
      rule.endsWith("deep") ? 400 : 413,
      expect.stringContaining(rule),
    ]);
  }
  expect(JSON.stringify((await call("POST", "/v1/jobs", job(100))).body)).not.toContain("deep");
});

test("nesting is measured rightly, whatever the strings hold", () => {
  const depthOf = (value) =>
    value && typeof value === "object" ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;
  const json = fc.jsonValue({ stringUnit: fc.constantFrom(...'[]{}",\\/*\n\u2028'), maxDepth: 4 });
  const property = fc.property(json, fc.integer({ min: 96, max: 100 }), (value, outer) => {
    const text = "[".repeat(outer) + JSON.stringify(value) + "]".repeat(outer);
    expect(findJsonExcess(text) !== undefined).toBe(outer + depthOf(value) > 100);
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});
