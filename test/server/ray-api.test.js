// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is how Ray writes variables.
import { readdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { serve } from "troupe/server";
import { afterEach, expect, test, vi } from "vitest";
import { ZipFile } from "yazl";
import { tempDir, untilLogged } from "../support/runtime.js";
import { listenTo, openServer } from "../support/server.js";

afterEach(() => vi.unstubAllEnvs());

async function openRay(options) {
  const opened = await openServer(options);
  const { runtime, call } = opened;
  const submit = async (request) => {
    const { status, body } = await call("POST", "/api/jobs/", request);
    if (status !== 200) throw new Error(body);
    return runtime.getJob(body.submission_id);
  };
  const recordOf = async (job) => (await call("GET", `/api/jobs/${encodeURIComponent(job.id)}`)).body;
  const variablesOf = async (request) => {
    const job = await submit({ entrypoint: "env -0", ...request });
    await job.result();
    return Object.fromEntries((await job.logs()).split("\0").map((entry) => entry.split(/=(.*)/s)));
  };
  return { ...opened, submit, recordOf, variablesOf };
}

function zipOf(files) {
  const zip = new ZipFile();
  for (const [name, text] of Object.entries(files)) zip.addBuffer(Buffer.from(text), name);
  zip.end();
  return buffer(zip.outputStream);
}

test("a record has Ray's fifteen keys, null where unset", async () => {
  const { runtime, server, submit, recordOf } = await openRay({ paused: true });
  const job = await submit({ entrypoint: "kill -KILL $$", submission_id: "", metadata: null, no_such_field: null });
  const pending = {
    type: "SUBMISSION",
    job_id: null,
    submission_id: expect.stringMatching(/^raysubmit_[^\WIloO0_]{16}$/),
    driver_info: null,
    status: "PENDING",
    entrypoint: "kill -KILL $$",
    message: expect.stringContaining("has not started yet"),
    error_type: null,
    start_time: (await job.info()).submittedAt,
    end_time: null,
    metadata: null,
    runtime_env: null,
    driver_agent_http_address: null,
    driver_node_id: null,
    driver_exit_code: null,
  };
  expect(await recordOf(job)).toEqual(pending);
  await runtime.resume();
  const { endedAt, message } = await job.wait();
  expect(await recordOf(job)).toEqual({
    ...pending,
    status: "FAILED",
    message,
    error_type: "JOB_ENTRYPOINT_COMMAND_ERROR",
    end_time: endedAt,
    driver_agent_http_address: server.url,
    driver_node_id: expect.stringMatching(/^[\da-f]{56}$/),
    driver_exit_code: -9,
  });
  expect((await submit({ entrypoint: "", job_id: "former" })).id).toBe("former");
});

test("environment values show only in the Ray record of a job that came through Ray's API, and outlast a restart", async () => {
  const stateDir = tempDir();
  const { runtime, server, call, submit, recordOf } = await openRay({ stateDir });
  const runtime_env = { env_vars: { KEY: "marker-$HOME" }, excludes: ["*.bin"], pip: null };
  await (await submit({ entrypoint: "true", submission_id: "rays", runtime_env })).wait();
  const ours = await runtime.submit({ entrypoint: ["echo", "it's"], runtimeEnv: { envVars: { KEY: "marker" } } });
  expect(await recordOf(ours)).toMatchObject({ entrypoint: "echo 'it'\\''s'", runtime_env: null });
  expect(JSON.stringify((await call("GET", "/v1/jobs")).body)).not.toContain("marker");
  await server.close();
  await runtime.close({ jobs: "wait" });
  expect(
    readFileSync(
      join(
        stateDir,
        readdirSync(stateDir).find((name) => /^journal/.test(name)),
      ),
      "utf8",
    ),
  ).not.toContain(`marker-${process.env.HOME}`);
  expect((await (await openRay({ stateDir })).recordOf({ id: "rays" })).runtime_env).toEqual(runtime_env);
});

test("variables are expanded as Ray does", async () => {
  vi.stubEnv("HOSTS", "host");
  const { variablesOf } = await openRay();
  const env_vars = {
    B: "$A:${A}:$C",
    A: "$HOSTS/${HOSTS}",
    C: "<${UNSET_1}|${unset}|$UNSET|$$|$constructor>",
    PYTHONUNBUFFERED: "0",
  };
  const left = "<|${unset}|$UNSET|$$|$constructor>";
  expect(await variablesOf({ runtime_env: { env_vars } })).toMatchObject({
    A: "host/host",
    B: "host/host:host/host:$C",
    C: left,
    PYTHONUNBUFFERED: "1",
  });
});

test("a job's variables follow its request", async () => {
  vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
  vi.stubEnv("OMP_NUM_THREADS", undefined);
  vi.stubEnv("RAY_ADDRESS", "http://127.0.0.1:8265");
  const { variablesOf } = await openRay({ resources: { cpus: 4, gpus: 2 } });
  const plain = await variablesOf({ submission_id: "a", metadata: { job_name: "mine" } });
  expect(plain).toMatchObject({ OMP_NUM_THREADS: "1", RAY_ADDRESS: "local" });
  expect(plain).not.toHaveProperty("CUDA_VISIBLE_DEVICES");
  expect(JSON.parse(plain.RAY_JOB_CONFIG_JSON_ENV_VAR)).toEqual({
    runtime_env: {},
    metadata: { job_submission_id: "a", job_name: "mine" },
  });
  expect(await variablesOf({ entrypoint_num_cpus: 2.5 })).toMatchObject({
    OMP_NUM_THREADS: "2",
    CUDA_VISIBLE_DEVICES: "",
  });
  expect(await variablesOf({ entrypoint_num_gpus: 2 })).toMatchObject({ CUDA_VISIBLE_DEVICES: "0,1" });
});

test("stop settings come from the job's variables, or else the server's", async () => {
  vi.stubEnv("RAY_JOB_STOP_WAIT_TIME_S", "7");
  const { submit, call, recordOf } = await openRay();
  expect(await (await submit({ entrypoint: "true" })).info()).toMatchObject({ stopGraceMs: 7000 });
  const job = await submit({
    entrypoint: "trap 'echo interrupted' INT; echo ready; while :; do sleep 0.05; done",
    runtime_env: { env_vars: { RAY_JOB_STOP_SIGNAL: "SIGINT", RAY_JOB_STOP_WAIT_TIME_S: "1.5" } },
  });
  await untilLogged(job, "ready");
  expect((await call("POST", `/api/jobs/${job.id}/stop`)).body).toEqual({ stopped: true });
  expect(await job.wait()).toMatchObject({ stopGraceMs: 1500 });
  expect(await job.logs()).toContain("interrupted");
  expect(await recordOf(job)).toMatchObject({ status: "STOPPED", driver_exit_code: null });
});

test("a bad request is a 400 in Ray's own terms, and stores nothing", async () => {
  const { runtime, call } = await openRay();
  for (const [fields, start] of [
    [{ submission_id: "a/b" }, "submission_id must"],
    [{ submission_id: "a%20b" }, "submission_id must not hold %"],
    [{ submission_id: "q?x" }, "submission_id must"],
    [{ submission_id: "x".repeat(300) }, "submission_id must"],
    [{ entrypoint_num_cpus: -1 }, "entrypoint_num_cpus must"],
    [{ entrypoint_num_gpus: 1.5 }, "entrypoint_num_gpus must"],
    [
      { entrypoint_resources: { CPU: 1 } },
      "entrypoint_resources.CPU is not a custom resource; use entrypoint_num_cpus",
    ],
    [{ entrypoint_label_selector: { zone: "in(" } }, "entrypoint_label_selector.zone must"],
    [{ metadata: { long: "x".repeat(200_000) } }, "metadata and runtime_env"],
    [{ runtime_env: { env_vars: { camelCase: 1 } } }, "runtime_env.env_vars.camelCase must"],
    [{ runtime_env: { env_vars: { RAY_JOB_STOP_WAIT_TIME_S: "soon" } } }, "RAY_JOB_STOP_WAIT_TIME_S must"],
    [
      { runtime_env: { workingdir: "." } },
      "runtime_env.workingdir is not a known field. The known ones are env_vars, working_dir",
    ],
    [{ runtime_env: { working_dir: "/etc" } }, "runtime_env.working_dir must be an uploaded package"],
    [{ runtime_env: { working_dir: "gcs://../token.zip" } }, "runtime_env.working_dir must name"],
    [{ runtime_env: { py_modules: ["s3://bucket/a.zip"] } }, "runtime_env.py_modules must be an uploaded package"],
    [{ runtime_env: { image_uri: "python" } }, "runtime_env.image_uri is not supported"],
    [{ runtime_env: { config: { setup_timeout_seconds: 0 } } }, "runtime_env.config.setup_timeout_seconds must"],
  ]) {
    const { status, headers, body } = await call("POST", "/api/jobs/", { entrypoint: "true", ...fields });
    expect([status, headers["content-type"], body.slice(0, start.length)]).toEqual([
      400,
      "text/plain; charset=utf-8",
      start,
    ]);
  }
  expect((await runtime.list()).jobs).toEqual([]);
});

test("of racing submissions of one id, exactly one wins", async () => {
  const { call } = await openRay({ stateDir: tempDir() });
  const submit = () => call("POST", "/api/jobs/", { entrypoint: "true", submission_id: "race" });
  const replies = await Promise.all(Array.from({ length: 8 }, submit));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, ...Array(7).fill(409)]);
  expect(replies.find(({ status }) => status === 409).body).toContain("already exists");
});

test("the list holds every job, newest first", async () => {
  const { runtime, call } = await openRay({ paused: true });
  expect((await call("GET", "/api/jobs/")).body).toEqual([]);
  const jobs = await runtime.submitMany(Array(1001).fill({ entrypoint: "true" }));
  const listed = (await call("GET", "/api/jobs/")).body.map(({ submission_id }) => submission_id);
  expect(listed).toEqual(jobs.map(({ id }) => id).reverse());
});

test("a tail waits through PENDING, sends text, and closes with 1000 once the status is final", async () => {
  const { runtime, server, auth, call, submit } = await openRay({ paused: true });
  const job = await submit({ entrypoint: "printf 'a\\r\\377\"\\n'\nexit 3", submission_id: "j" });
  const tails = [1, 2].map(() => listenTo(`${server.url}/api/jobs/j/logs/tail`, auth));
  expect((await call("GET", "/api/jobs/j/logs")).body).toEqual({ logs: "" });
  await runtime.resume();
  const text = `Running entrypoint for job j: printf 'a\\r\\377"\\n' exit 3\na\r\uFFFD"\n`;
  for (const { ended } of tails) expect(await ended).toEqual({ code: 1000, text });
  expect((await job.info()).exitCode).toBe(3);
  expect((await call("GET", "/api/jobs/j/logs")).body).toEqual({ logs: text });
  expect(await listenTo(`${server.url}/api/jobs/nobody/logs/tail`, auth).ended).toEqual({ status: 404 });
  expect((await call("GET", "/api/jobs/j/logs/tail")).status).toBe(400);
});

test("a closing server drops a tail with no close frame, which Ray's client would take for success", async () => {
  const { server, auth, submit, recordOf } = await openRay();
  const job = await submit({ entrypoint: "echo ready; sleep 60" });
  const { frames, ended } = listenTo(`${server.url}/api/jobs/${job.id}/logs/tail`, auth);
  await expect.poll(() => frames.length).toBe(1);
  expect((await recordOf(job)).status).toBe("RUNNING");
  await server.close();
  expect((await ended).code).toBe(1006);
});

test("a package must be a zip with a plain name, and the first one under a name stands", async () => {
  const stateDir = tempDir();
  const { call, submit } = await openRay({ stateDir });
  const put = async (name, body) => (await call("PUT", `/api/packages/gcs/${name}`, body)).status;
  const [first, second] = [await zipOf({ word: "first\n" }), await zipOf({ word: "second\n" })];
  expect(await put("a.zip", "not a zip")).toBe(400);
  expect(await put("..%2Fa.zip", first)).toBe(400);
  expect(await put(`_troupe_sha256_${"0".repeat(64)}.zip`, first)).toBe(400);
  expect((await call("GET", "/api/packages/gcs/a.zip")).status).toBe(404);
  expect([await put("a.zip", first), await put("a.zip", second)]).toEqual([200, 200]);
  expect(await call("GET", "/api/packages/gcs/a.zip")).toMatchObject({ status: 200, body: "" });
  const job = await submit({ entrypoint: "cat word", runtime_env: { working_dir: "gcs://a.zip" } });
  await job.result();
  expect(await job.logs({ tail: 1 })).toBe("first\n");
  expect(readdirSync(join(stateDir, "uploaded-packages"))).toEqual(["a.zip"]);
});

test("a package goes once it is old and no stored job names it, and a wheel's job keeps the upload it was given", async () => {
  const stateDir = tempDir();
  const { runtime, server, call, submit } = await openRay({ stateDir, paused: true });
  const zip = await zipOf({ word: "first" });
  for (const name of ["used.zip", "spare.zip", "held.zip", "w.whl"])
    await call("PUT", `/api/packages/gcs/${name}`, zip);
  const job = await submit({
    entrypoint: "true",
    runtime_env: { working_dir: "gcs://used.zip", py_modules: ["gcs://w.whl"] },
  });
  await call("PUT", "/api/packages/gcs/w.whl", await zipOf({ word: "second" }));
  const packages = join(stateDir, "uploaded-packages");
  for (const name of readdirSync(packages)) utimesSync(join(packages, name), 0, 0);
  await call("GET", "/api/packages/gcs/held.zip");
  await server.close();

  await (await serve({ runtime, port: 0 })).close();
  expect(readdirSync(packages)).toEqual(["held.zip", "used.zip", expect.stringMatching(/^wheel-/)]);
  expect(readFileSync((await job.info()).runtimeEnv.pyModules[0])).toEqual(zip);
});
