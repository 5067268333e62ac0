import { existsSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { appendHeldOutput, CappedLog } from "../../src/store/logs/log-cap.ts";
import { namesIn, writeTree } from "../support/files.js";
import { startHost } from "../support/host.js";
import { launchersOf, signal } from "../support/processes.js";
import {
  LAUNCHERS,
  LEFTOVER_LINE,
  openRuntime,
  startJob,
  tempDir,
  untilFile,
  untilLogged,
} from "../support/runtime.js";

const idsIn = async (runtime) => (await runtime.list()).jobs.map(({ id }) => id).sort();
async function runInTurn(runtime, entrypoints) {
  for (const [id, entrypoint] of Object.entries(entrypoints)) await runtime.run({ id, entrypoint });
}

describe("retention", () => {
  test("by count keeps the jobs that ended last, and never an unfinished one", async () => {
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir, retention: { maxCount: 2 } });
    const old = await startJob(runtime, { id: "old", entrypoint: "echo ready; sleep 600" });
    await runInTurn(runtime, { a: "echo", b: "echo; false", c: "echo", d: "echo" });
    await expect.poll(() => idsIn(runtime)).toEqual(["c", "d", "old"]);
    await old.stop();
    await expect.poll(() => idsIn(runtime)).toEqual(["d", "old"]);
    await expect.poll(() => namesIn(join(stateDir, "logs"))).toHaveLength(2);
  });

  test("by age deletes a job once it is that old, whichever runtime ran it", async () => {
    const stateDir = tempDir();
    const first = await openRuntime({ stateDir });
    await first.run({ entrypoint: "true" });
    await first.close();
    const runtime = await openRuntime({ stateDir, retention: { maxAgeMs: 300 } });
    const ages = [];
    runtime.on("job.deleted", ({ endedAt }) => ages.push(Date.now() - endedAt));
    await runtime.run({ entrypoint: "true" });
    await expect.poll(() => ages).toHaveLength(2);
    expect(Math.min(...ages)).toBeGreaterThanOrEqual(300);
  });

  test("holds for a program that closes at once", async () => {
    const stateDir = tempDir();
    const first = await openRuntime({ stateDir, retention: { maxCount: 1 } });
    await runInTurn(first, { a: "true", b: "true" });
    await first.close();
    expect(await idsIn(await openRuntime({ stateDir }))).toEqual(["b"]);
  });

  test("leaves a dependent its verdict on a dependency that has gone", async () => {
    const stateDir = tempDir();
    const first = await openRuntime({ stateDir, retention: { maxCount: 0 } });
    const [quick, slow] = await first.submitMany([
      { id: "quick", entrypoint: "true" },
      { id: "slow", cwd: stateDir, entrypoint: `echo ready; ${untilFile("gate")}` },
      { id: "last", entrypoint: "true", after: ["quick", "slow"] },
    ]);
    await untilLogged(slow, "ready");
    await first.delete((await quick.wait()).id);
    expect(await idsIn(first)).toEqual(["last", "slow"]);
    await first.close();
    const last = await (await openRuntime({ stateDir })).getJob("last");
    writeFileSync(join(stateDir, "gate"), "");
    expect((await last.wait()).status).toBe("SUCCEEDED");
  });
});

test("prune deletes finished jobs by status, age and count, and tells how many", async () => {
  const runtime = await openRuntime();
  await startJob(runtime, { id: "running", entrypoint: "echo ready; sleep 600" });
  await runInTurn(runtime, { a: "false", b: "true", c: "false", d: "true", e: "true" });
  expect(await runtime.prune({ maxAgeMs: 600_000 })).toBe(0);
  expect(await runtime.prune({ status: "SUCCEEDED", maxCount: 1 })).toBe(2);
  expect(await idsIn(runtime)).toEqual(["a", "c", "e", "running"]);
  expect(await runtime.prune({ status: ["FAILED", "STOPPED"] })).toBe(2);
  await expect(runtime.prune({ olderThan: 1 })).rejects.toMatchObject({ code: "INVALID_INPUT", field: "olderThan" });
  await expect(runtime.prune({ status: "RUNNING" })).rejects.toMatchObject({ field: "status" });
  expect(await runtime.prune({ all: true })).toBe(1);
  expect(await idsIn(runtime)).toEqual(["running"]);
});

test("the files of a job whose delete a crash cut short are removed at the next open, and no others", async () => {
  const stateDir = tempDir();
  const host = startHost(`
    const runtime = await createRuntime({ stateDir: ${JSON.stringify(stateDir)} });
    const job = { entrypoint: "echo words", runtimeEnv: { workingDir: ${JSON.stringify(tempDir())} } };
    await runtime.run({ ...job, id: "deleted" });
    await runtime.run({ ...job, id: "kept" });
    runtime.on("job.deleted", () => process.kill(process.pid, "SIGKILL"));
    await runtime.delete("deleted");`);
  expect((await host.ended).signal).toBe("SIGKILL");
  const counts = () => ["logs", "work", "deleting"].map((name) => namesIn(join(stateDir, name)).length);
  expect(counts()).toEqual([2, 2, 1]);
  const runtime = await openRuntime({ stateDir });
  expect(counts()).toEqual([1, 1, 0]);
  expect(await (await runtime.getJob("kept")).logs()).toContain("words");
});

const NOTICES = /\n\[troupe\] The output is over .*\n\[troupe\] (\d+) bytes were cut here\.\n/;

/** Checks that a log is the whole output, or its two ends around an exact account of the rest. */
function expectCapped(log, output, maxBytes) {
  if (output.length <= maxBytes) return expect(log).toBe(output);
  const tail = Math.floor(maxBytes / 2);
  expect(log.split(NOTICES)).toEqual([
    output.slice(0, maxBytes - tail),
    String(output.length - maxBytes),
    output.slice(-tail),
  ]);
}

test("a capped log is the same however the output is split", () => {
  const folder = tempDir();
  let count = 0;
  const chunks = fc.array(fc.string({ maxLength: 30, size: "max" }), { maxLength: 8 });
  const property = fc.property(chunks, fc.integer({ min: 2, max: 60 }), (texts, maxBytes) => {
    const path = join(folder, String(count++));
    const log = new CappedLog(path, maxBytes);
    for (const text of texts) log.write(Buffer.from(text));
    log.close();
    appendHeldOutput(path);
    expectCapped(readFileSync(path, "utf8"), texts.join(""), maxBytes);
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");

describe.each(LAUNCHERS)("maxLogBytes on the %s launcher", (launcher) => {
  test("keeps the head and the true end of each attempt, and followers see just the same", async () => {
    const runtime = await openRuntime({ launcher, maxLogBytes: 4000 });
    const entrypoint = "seq 200000; echo last > /dev/stderr; exit 3";
    const job = await runtime.submit({ entrypoint, retries: 1, retryDelayMs: 0 });
    let followed = "";
    for await (const text of job.tailLogs()) followed += text;
    expect(followed).toBe(await job.logs());
    for (const attempt of [1, 2]) expectCapped(await job.logs({ attempt }), `${numbers(200_000)}last\n`, 4000);
    expect((await job.info()).message).toMatch(/200000\nlast$/);
  });

  test("leaves a short log alone, and a failed start is still explained", async () => {
    const runtime = await openRuntime({ launcher, maxLogBytes: 4000 });
    const job = await runtime.submit({ entrypoint: "sleep 600 & seq 800" });
    await job.result();
    expect((await job.logs()).split(LEFTOVER_LINE)).toEqual([numbers(800), ""]);
    expect((await runtime.run({ entrypoint: ["no-such-program"] })).message).toContain("was not found");
  });
});

test.each(["thread", "process"])(
  "maxLogBytes keeps the true end of a function in a %s, even one that is killed",
  async (isolation) => {
    const source = `export default (count, spin) => {
    for (let line = 1; line <= count; line++) console.log(String(line));
    if (spin) writeFileSync(spin, "");
    while (spin);
  };
  import { writeFileSync } from "node:fs";`;
    const folder = writeTree({ "chatty.mjs": source });
    const runtime = await openRuntime({ maxLogBytes: 4000 });
    const submit = (...args) => runtime.submit({ module: join(folder, "chatty.mjs"), args, isolation, stopGraceMs: 0 });
    const [returning, spinning] = [await submit(5000), await submit(5000, join(folder, "spinning"))];
    await expect.poll(() => existsSync(join(folder, "spinning"))).toBe(true);
    await Promise.all([returning.result(), spinning.stop()]);
    for (const job of [returning, spinning]) expectCapped(await job.logs(), numbers(5000), 4000);
  },
);

test("maxLogBytes holds while no host is running", async () => {
  const stateDir = tempDir();
  const first = await openRuntime({ stateDir, maxLogBytes: 4000 });
  await startJob(first, { id: "chatty", cwd: stateDir, entrypoint: `echo ready; ${untilFile("gate")}; seq 500000` });
  await first.close();
  writeFileSync(join(stateDir, "gate"), "");
  await expect.poll(() => launchersOf(stateDir)).toEqual([]);
  const logs = join(stateDir, "logs");
  expect(namesIn(logs).reduce((sum, name) => sum + statSync(join(logs, name)).size, 0)).toBeLessThan(4200);

  const job = await (await openRuntime({ stateDir })).getJob("chatty");
  expectCapped(await job.logs(), `ready\n${numbers(500_000)}`, 4000);
  expect(namesIn(logs)).toHaveLength(1);
});

test("a capped log keeps its end when the launcher is killed", async () => {
  const stateDir = tempDir();
  const runtime = await openRuntime({ stateDir, maxLogBytes: 4000 });
  const job = await runtime.submit({ entrypoint: "seq 5000; sleep 600" });
  await untilLogged(job, "over maxLogBytes");
  const tail = join(stateDir, "logs", namesIn(join(stateDir, "logs")).at(-1));
  await expect.poll(() => readFileSync(tail).readDoubleLE(0)).toBe(numbers(5000).length - 2000);
  for (const { pid } of launchersOf(stateDir)) signal(pid, "SIGKILL");
  expect((await job.wait()).errorType).toBe("JOB_LOST");
  expectCapped(await job.logs(), numbers(5000), 4000);
});

describe("the event log", () => {
  const eventsIn = (path) => readFileSync(path, "utf8").trimEnd().split("\n").map(JSON.parse);

  test("has each change of status in Ray's format by the time it is acknowledged, and no environment value", async () => {
    const stateDir = tempDir();
    const path = join(stateDir, "export_events/event_EXPORT_SUBMISSION_JOB.log");
    const runtime = await openRuntime({ stateDir, eventLog: true });
    const runtimeEnv = { envVars: { KEY: "marker-value" }, config: { setupTimeoutSeconds: 5 } };
    const submission = {
      id: "one",
      entrypoint: "kill -9 $$",
      metadata: { a: "b" },
      runtimeEnv,
      retries: 1,
      retryDelayMs: 0,
    };
    const info = await runtime.run(submission);
    await runtime.delete("one");

    const events = eventsIn(path);
    expect(events.map(({ event_data }) => event_data.status)).toEqual([
      "PENDING",
      "RUNNING",
      "PENDING",
      "RUNNING",
      "FAILED",
    ]);
    expect(Object.keys(events[0].event_data)).not.toContain("end_time");
    expect(events[4]).toEqual({
      event_id: expect.stringMatching(/^[0-9a-fA-F]{18}$/),
      timestamp: expect.closeTo(info.endedAt / 1000, -2),
      source_type: "EXPORT_SUBMISSION_JOB",
      event_data: {
        submission_job_id: "one",
        status: "FAILED",
        entrypoint: "kill -9 $$",
        message: info.message,
        metadata: { a: "b" },
        start_time: String(info.submittedAt),
        end_time: String(info.endedAt),
        error_type: "JOB_ENTRYPOINT_COMMAND_ERROR",
        driver_exit_code: -9,
        runtime_env_json: '{"config":{"setup_timeout_seconds":5}}',
      },
    });
    expect(readFileSync(path, "utf8")).not.toContain("marker-value");
  });

  test("is rotated between lines, keeps the newest files, and may be moved away", async () => {
    const folder = tempDir();
    const path = join(folder, "events");
    const runtime = await openRuntime({ paused: true, eventLog: { path, maxBytes: 2000, maxBackups: 2 } });
    const jobs = await runtime.submitMany(Array(40).fill({ entrypoint: "true" }));
    expect(namesIn(folder)).toEqual(["events", "events.1", "events.2"]);
    const files = [`${path}.2`, `${path}.1`, path];
    for (const file of files) expect(statSync(file).size).toBeLessThanOrEqual(2000);
    const ids = files.flatMap(eventsIn).map(({ event_data }) => event_data.submission_job_id);
    expect(ids).toEqual(jobs.slice(-ids.length).map(({ id }) => id));

    renameSync(path, join(folder, "moved"));
    await jobs[0].stop();
    expect(eventsIn(path)).toMatchObject([{ event_data: { status: "STOPPED" } }]);
  });

  test("is off unless asked for, and a place that cannot hold it is refused", async () => {
    const stateDir = tempDir();
    await (await openRuntime({ stateDir })).run({ entrypoint: "true" });
    expect(existsSync(join(stateDir, "export_events"))).toBe(false);
    await expect(openRuntime({ eventLog: true })).rejects.toMatchObject({ code: "INVALID_INPUT", field: "eventLog" });
    await expect(openRuntime({ eventLog: { path: stateDir } })).rejects.toMatchObject({ code: "STATE_WRITE_FAILED" });
  });
});
