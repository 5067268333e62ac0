import { chmodSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { JobError, TroupeError } from "troupe";
import { connect } from "troupe/client";
import { afterEach, describe, expect, test, vi } from "vitest";
import { startHost } from "../support/host.js";
import { openRuntime, startJob, tempDir } from "../support/runtime.js";
import { openClient, openProxy, openServer } from "../support/server.js";

afterEach(() => vi.unstubAllEnvs());

const codeOf = (promise) =>
  promise.then(
    () => "no error",
    ({ code }) => code,
  );

describe.each([
  ["an embedded runtime", () => openRuntime()],
  ["a client", async () => (await openServer()).client()],
])("the same code on %s", (_name, open) => {
  test("submits, follows, retries, reruns, stops and deletes", async () => {
    const jobs = await open();
    const heard = [];
    for (const event of ["job.submitted", "job.started", "job.retrying", "job.finished"]) {
      jobs.on(event, ({ id }) => id === "flaky" && heard.push(event.slice(4)));
    }
    const job = await jobs.submit({ id: "flaky", entrypoint: "pwd; echo two; exit 4", retries: 1, retryDelayMs: 0 });
    const once = `${process.cwd()}\ntwo\n`;
    expect(String(await buffer(job.streamLogs({ follow: true })))).toBe(once + once);
    expect(await job.wait()).toMatchObject({ status: "FAILED", exitCode: 4, attempts: { length: 2 } });
    expect(await job.result().catch((error) => error)).toBeInstanceOf(JobError);
    expect([await job.logs({ attempt: 2 }), await job.logs({ attempt: 2, tail: 1, offset: 1 })]).toEqual([
      once,
      "two\n",
    ]);
    expect(await codeOf(job.logs({ attempt: 3 }))).toBe("INVALID_INPUT");
    await expect.poll(() => heard).toEqual(["submitted", "started", "retrying", "started", "finished"]);
    expect((await (await job.rerun({ id: "again" })).wait()).id).toBe("again");

    const idle = await startJob(jobs, "echo ready; sleep 60");
    expect(await codeOf(idle.wait({ timeoutMs: 0 }))).toBe("WAIT_TIMED_OUT");
    await expect(idle.wait({ signal: AbortSignal.timeout(10) })).rejects.toMatchObject({ name: "TimeoutError" });
    expect(await codeOf(jobs.delete(idle.id))).toBe("JOB_NOT_FINISHED");
    expect((await jobs.actors.list({ namespace: "supervisors" })).map(({ name }) => name)).toEqual([idle.id]);
    expect((await idle.stop()).status).toBe("STOPPED");
    expect(await idle.requestStop()).toBe(false);

    await jobs.delete("flaky");
    await jobs.run({ id: "flaky", entrypoint: "true" });
    expect((await job.info()).status).toBe("FAILED");
    expect(await codeOf(jobs.delete("nobody"))).toBe("JOB_NOT_FOUND");
    for (const id of ["nobody", "", "..", "a/stop", "x".repeat(5000)]) expect(await jobs.getJob(id)).toBeUndefined();
    expect(await jobs.prune({ status: "STOPPED" })).toBe(1);
  });

  test("runs batches, and pages and filters the list", async () => {
    const jobs = await open();
    await jobs.pause();
    const batch = await jobs.submitMany([
      { id: "b", entrypoint: "false", after: ["a"], metadata: { "k.e&y": "v=1,2" } },
      { id: "a", entrypoint: "true" },
      { entrypoint: ["echo", "10%"] },
    ]);
    expect(await jobs.stats()).toMatchObject({ paused: true, jobs: { PENDING: 3 } });
    await jobs.resume();
    const ends = await Promise.all(batch.map((job) => job.wait({ timeoutMs: 60_000 })));
    expect(ends.map(({ status }) => status)).toEqual(["FAILED", "SUCCEEDED", "SUCCEEDED"]);
    const idsOf = async (options) => (await jobs.list(options)).jobs.map(({ id }) => id);
    expect(await idsOf({ status: ["FAILED", "STOPPED"] })).toEqual(["b"]);
    expect(await idsOf({ status: [] })).toEqual([]);
    expect(await idsOf({ metadata: { "k.e&y": "v=1,2" } })).toEqual(["b"]);
    expect(await idsOf({ search: "10%" })).toEqual([batch[2].id]);
    expect(await idsOf({ cursor: (await jobs.list({ limit: 1 })).nextCursor })).toEqual(["a", "b"]);
    expect(await jobs.submitMany([])).toEqual([]);
  });

  test("refuses bad input by its field", async () => {
    const jobs = await open();
    for (const [fields, field] of [
      [{ timeoutMs: Number.NaN }, "timeoutMs"],
      [{ priority: 1n }, "priority"],
      [{ metadata: new Map([["a", "b"]]) }, "metadata"],
      [{ runtimeEnv: { envVars: { UNSET: undefined } } }, "runtimeEnv.envVars.UNSET"],
      [{ cwd: "" }, "cwd"],
      [{ module: "a.js", args: [() => {}] }, "args"],
    ]) {
      const submission = fields.module ? fields : { entrypoint: "true", ...fields };
      const error = await jobs.submit(submission).catch((refusal) => refusal);
      expect(error).toBeInstanceOf(TroupeError);
      expect(error).toMatchObject({ code: "INVALID_INPUT", field });
      await expect(jobs.submitMany([submission])).rejects.toMatchObject({ field: `0.${field}` });
    }
  });

  test("refuses options that are not an object, or are misspelt", async () => {
    const jobs = await open();
    const job = await jobs.submit({ entrypoint: "true" });
    await job.wait();
    const calls = [
      ...["logs", "wait", "result", "rerun"].map((name) => (options) => job[name](options)),
      ...["tailLogs", "streamLogs"].map((name) => (options) => buffer(job[name](options))),
      ...["list", "prune", "close"].map((name) => (options) => jobs[name](options)),
      (options) => jobs.actors.list(options),
    ];
    for (const call of calls) {
      for (const options of [1, "FAILED", null, [], new AbortController().signal]) {
        await expect(call(options)).rejects.toMatchObject({
          code: "INVALID_INPUT",
          message: "The options must be an object.",
        });
      }
      await expect(call({ timeout: 5 })).rejects.toMatchObject({ code: "INVALID_INPUT", field: "timeout" });
    }
    await expect(job.wait({ signal: new AbortController() })).rejects.toMatchObject({ field: "signal" });
  });

  test("passes a function values that JSON cannot hold, and gives back what it returns or throws", async () => {
    const jobs = await open();
    const module = join(tempDir(), "functions.mjs");
    writeFileSync(
      module,
      `export const echo = (...args) => args;
      export function fail() { throw Object.assign(new RangeError("no"), { code: "E_NO" }); }`,
    );
    for (const args of [[1, "a"], [new Map([[1n, new Date(5)]]), undefined], [new Float64Array(50_000).fill(0.5)]]) {
      const job = await jobs.submit({ module: new URL(`file://${module}`), exportName: "echo", args });
      expect(await job.result()).toEqual(args);
    }
    await expect((await jobs.submit({ module, exportName: "fail" })).result()).rejects.toMatchObject({
      errorType: "JOB_FUNCTION_ERROR",
      cause: { name: "RangeError", code: "E_NO" },
    });
  });
});

test("any id that the runtime takes works through every route", async () => {
  const { runtime, client, call } = await openServer({ paused: true });
  const jobs = await client();
  const ids = fc
    .string({ unit: "grapheme", minLength: 1, maxLength: 30 })
    .filter((id) => !/[/?#\p{Cc}]|^\.\.?$/u.test(id));
  const property = fc.asyncProperty(ids, async (id) => {
    expect((await (await jobs.submit({ id, entrypoint: "true" })).stop()).id).toBe(id);
    expect((await call("GET", `/api/jobs/${encodeURIComponent(id)}`)).body.submission_id).toBe(id);
    await jobs.delete(id);
    expect(await runtime.getJob(id)).toBeUndefined();
  });
  const examples = [["__proto__"], ["%2F"], ["a;b"], [" "], ["a\\..\\b"], ["%2e%2e"], ["語".repeat(256)]];
  await fc.assert(property, { seed: 1, numRuns: 40, examples });
});

test("a handle never acts on a later job with its id", async () => {
  const { runtime, client } = await openServer();
  const stale = await (await client()).submit({ id: "reused", entrypoint: "sleep 60" });
  await (await runtime.getJob("reused")).stop();
  await runtime.delete("reused");
  const later = await startJob(runtime, { id: "reused", entrypoint: "echo ready; sleep 60" });
  for (const method of ["stop", "wait", "logs"]) expect(await codeOf(stale[method]())).toBe("JOB_NOT_FOUND");
  expect((await later.info()).status).toBe("RUNNING");
});

test("finds the server of a state folder, and gives its token to no other", async () => {
  const stateDir = tempDir();
  for (const name of ["TROUPE_ADDRESS", "TROUPE_TOKEN", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"])
    vi.stubEnv(name, undefined);
  vi.stubEnv("TROUPE_STATE_DIR", stateDir);
  await expect(connect()).rejects.toMatchObject({ code: "SERVER_UNREACHABLE", message: /troupe serve/ });
  const [local, other] = [await openServer({ stateDir }), await openServer()];
  expect((await openClient()).address).toBe(local.server.url);
  expect((await (await openClient({ address: `${local.server.url.slice(7)}/` })).stats()).paused).toBe(false);
  expect(await codeOf(connect({ address: other.server.url }))).toBe("UNAUTHORIZED");
  vi.stubEnv("TROUPE_ADDRESS", other.server.url);
  vi.stubEnv("TROUPE_TOKEN", other.server.token);
  expect((await openClient()).address).toBe(other.server.url);
  await expect(connect({ url: "x" })).rejects.toMatchObject({ code: "INVALID_INPUT", field: "url" });
  await expect(connect({ address: "ray://127.0.0.1:1" })).rejects.toMatchObject({ field: "address" });
});

test("uploads a job's folders, once, to a server on another machine", async () => {
  const [stateDir, project, shared] = [tempDir(), tempDir(), tempDir()];
  const { server } = await openServer({ stateDir });
  const named = (name) => `"hostname":"${name}"`;
  const disguise = (chunk) => chunk.toString("latin1").replace(named(hostname()), named("_".repeat(hostname().length)));
  const proxy = await openProxy(server.url, (chunk) => Buffer.from(disguise(chunk), "latin1"));
  const jobs = await openClient({ address: proxy.url, token: server.token });
  mkdirSync(join(shared, "helpers"));
  writeFileSync(join(shared, "helpers/é.py"), "");
  writeFileSync(
    join(project, "run.sh"),
    'test ! -e data.bin && test -e "$(echo $PYTHONPATH | cut -d: -f1)/helpers/é.py"',
  );
  chmodSync(join(project, "run.sh"), 0o755);
  writeFileSync(join(project, "data.bin"), "left out");
  writeFileSync(join(project, "where.mjs"), "export default () => import.meta.url;");

  const runtimeEnv = { workingDir: project, excludes: ["*.bin"], pyModules: [join(shared, "helpers")] };
  expect(await jobs.run({ entrypoint: "./run.sh", runtimeEnv })).toMatchObject({ status: "SUCCEEDED" });
  const [located] = await jobs.submitMany([{ module: join(project, "where.mjs"), runtimeEnv }]);
  expect(await located.result()).toContain(stateDir);
  expect(readdirSync(join(stateDir, "uploaded-packages"))).toHaveLength(2);
  await expect(
    jobs.submit({ entrypoint: "true", runtimeEnv: { workingDir: join(project, "absent") } }),
  ).rejects.toMatchObject({
    code: "INVALID_INPUT",
    field: "runtimeEnv.workingDir",
  });
});

test("thousands of waits take a few requests, and miss no job that ended before they began", async () => {
  const { runtime, server } = await openServer({ paused: true });
  let replies = 0;
  const proxy = await openProxy(server.url, (chunk) => {
    if (chunk.subarray(0, 8).toString() === "HTTP/1.1") replies++;
    return chunk;
  });
  const client = await openClient({ address: proxy.url, token: server.token });
  const [early, ...others] = await client.submitMany(Array(2000).fill({ entrypoint: "true" }));
  await (await runtime.getJob(early.id)).stop();
  const waits = [early, ...others].map((job) => job.wait());
  expect((await waits[0]).status).toBe("STOPPED");
  await client.requestStopOfAll();
  expect((await Promise.all(waits)).map(({ status }) => status)).toEqual(Array(2000).fill("STOPPED"));
  expect(replies).toBeLessThan(20);
});

test("a program stays alive while it waits, and ends by itself afterwards, with no close", async () => {
  const { server } = await openServer();
  const host = startHost(`const { connect } = await import("troupe/client");
    const jobs = await connect(${JSON.stringify({ address: server.url, token: server.token })});
    say((await jobs.run({ entrypoint: "sleep 0.3" })).status);`);
  expect(await host.heard()).toBe("SUCCEEDED");
  expect((await host.ended).exitCode).toBe(0);
});

test("close rejects what is outstanding, and the job goes on", async () => {
  const { runtime, client } = await openServer();
  const jobs = await client();
  const job = await startJob(jobs, "echo ready; sleep 60");
  const outstanding = [job.wait(), buffer(job.streamLogs({ follow: true }))].map(codeOf);
  await job.info();
  expect(await codeOf(jobs.close({ jobs: "stop" }))).toBe("NOT_SUPPORTED");
  await jobs.close();
  expect(await Promise.all([...outstanding, codeOf(jobs.list())])).toEqual(Array(3).fill("RUNTIME_CLOSED"));
  expect((await runtime.stats()).jobs.RUNNING).toBe(1);
});
