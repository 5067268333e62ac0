import { randomUUID } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { childrenOf, launchersOf, processesMarked } from "../../support/processes.js";
import { LAUNCHERS, openRuntime, startJob, tempDir, untilFile, untilStatus } from "../../support/runtime.js";
import { interceptSupervisorThreads } from "../../support/thread-faults.js";

function intercept(atStart) {
  const faults = interceptSupervisorThreads(atStart);
  onTestFinished(faults.restore);
  return faults;
}

const sleeper = (marker) => ({
  entrypoint: "sleep 600 & echo ready; wait",
  runtimeEnv: { envVars: { MARKER: marker } },
});
const supervisorOf = (runtime, job) => runtime.actors.get(job.id, { namespace: "supervisors" });

async function expectAllFreed(runtime) {
  expect(await runtime.actors.list({ namespace: "supervisors" })).toEqual([]);
  expect((await runtime.stats()).resources).toMatchObject({ cpus: { used: 0 }, runningJobs: { used: 0 } });
}

test("jobs submitted as the runtime opens all succeed, though threads take many ping timeouts to start", async () => {
  intercept({ blockMs: 2500 });
  const runtime = await openRuntime({ supervisorThreads: 2, pingTimeoutMs: 1000 });
  const infos = await Promise.all(Array.from({ length: 50 }, () => runtime.run({ entrypoint: "true" })));
  expect(infos.map((info) => info.status)).toEqual(Array(50).fill("SUCCEEDED"));
});

test("a supervisor is registered under its job's id while the job is admitted, and only then", async () => {
  const runtime = await openRuntime({ resources: { cpus: 1 } });
  const job = await startJob(runtime, sleeper("-"));
  const queued = await runtime.submit({ entrypoint: "true" });
  expect(await supervisorOf(runtime, job)).toMatchObject({ kind: "supervisor", name: job.id });
  expect(await runtime.actors.get(job.id)).toBeUndefined();
  expect(await supervisorOf(runtime, queued)).toBeUndefined();
  await job.stop();
  await queued.wait();
  await expectAllFreed(runtime);
});

describe.each(LAUNCHERS)("on the %s launcher", (launcher) => {
  test("killing a supervisor kills its job's processes and fails that job alone", async () => {
    const runtime = await openRuntime({ launcher });
    const marker = randomUUID();
    const [victim, neighbour] = await Promise.all([
      startJob(runtime, sleeper(marker)),
      startJob(runtime, sleeper("-")),
    ]);
    await runtime.actors.kill(await supervisorOf(runtime, victim));
    expect(await victim.wait()).toMatchObject({ status: "FAILED", errorType: "JOB_SUPERVISOR_ACTOR_DIED" });
    expect(processesMarked(marker)).toEqual([]);
    expect((await neighbour.stop()).status).toBe("STOPPED");
    await expectAllFreed(runtime);
  });

  // Half on each path makes 200 in all.
  test("terminating supervisor threads 100 times gives typed failures, and no live or defunct child", async () => {
    const faults = intercept();
    const [stateDir, marker] = [tempDir(), randomUUID()];
    const runtime = await openRuntime({ launcher, stateDir, supervisorThreads: 2 });
    for (let round = 0; round < 50; round++) {
      const jobs = await Promise.all([1, 2].map(() => startJob(runtime, sleeper(marker))));
      expect(faults.live()).toHaveLength(2);
      await Promise.all(faults.live().map((thread) => thread.terminate()));
      for (const job of jobs) expect((await job.wait()).errorType).toBe("JOB_SUPERVISOR_ACTOR_DIED");
    }
    expect(processesMarked(marker)).toEqual([]);
    const [{ pid }] = launchersOf(stateDir);
    await expect.poll(() => childrenOf(pid)).toEqual([]);
    expect(childrenOf(process.pid)).toEqual([]);
    await expectAllFreed(runtime);
  }, 240_000);
});

test("an uncaught exception in a thread is named in its jobs' failures, and the thread is replaced", async () => {
  const faults = intercept();
  const runtime = await openRuntime({ supervisorThreads: 1 });
  const job = await startJob(runtime, sleeper("-"));
  await faults.inject(faults.live()[0], { crash: "out of luck" });
  expect(await job.wait()).toMatchObject({
    errorType: "JOB_SUPERVISOR_ACTOR_DIED",
    message: expect.stringContaining("out of luck"),
  });
  expect((await runtime.run({ entrypoint: "true" })).status).toBe("SUCCEEDED");
});

test("an exception in one supervisor fails only its job", async () => {
  const faults = intercept();
  const runtime = await openRuntime({ supervisorThreads: 1 });
  const neighbour = await startJob(runtime, sleeper("-"));
  const [thread] = faults.live();
  await faults.inject(thread, { failNextTimer: "no timers today" });
  expect(await runtime.run({ entrypoint: "sleep 600" })).toMatchObject({
    errorType: "JOB_SUPERVISOR_ACTOR_UNKNOWN_FAILURE",
    message: expect.stringContaining("no timers today"),
  });
  expect((await neighbour.stop()).status).toBe("STOPPED");
  expect(faults.live()).toEqual([thread]);
});

test("a blocked thread is found and ended, and a job that finished meanwhile keeps its result", async () => {
  const faults = intercept();
  const runtime = await openRuntime({ supervisorThreads: 1, pingTimeoutMs: 2000 });
  const [marker, gate] = [randomUUID(), join(tempDir(), "gate")];
  const stuck = await startJob(runtime, sleeper(marker));
  const finishing = await startJob(runtime, `echo ready; ${untilFile(gate)}`);
  await faults.inject(faults.live()[0], { blockMs: Number.POSITIVE_INFINITY });
  writeFileSync(gate, "");
  expect(await stuck.wait()).toMatchObject({ status: "FAILED", errorType: "JOB_SUPERVISOR_ACTOR_UNREACHABLE" });
  expect((await finishing.wait()).status).toBe("SUCCEEDED");
  expect(processesMarked(marker)).toEqual([]);
  await expect.poll(faults.live).toEqual([]);
  await expectAllFreed(runtime);
});

test("a late ping is no verdict, and neither is time in which the host did not run", async () => {
  const faults = intercept();
  const runtime = await openRuntime({ supervisorThreads: 1, pingTimeoutMs: 1500 });
  const job = await startJob(runtime, sleeper("-"));
  await faults.inject(faults.live()[0], { blockMs: 3500 });
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
  expect((await job.stop()).status).toBe("STOPPED");
  expect((await runtime.run({ entrypoint: "true" })).status).toBe("SUCCEEDED");
});

test.each([
  ["crashes as it starts", { crash: "bad build" }, "JOB_SUPERVISOR_ACTOR_START_FAILURE", /bad build/],
  [
    "never starts",
    { blockMs: Number.POSITIVE_INFINITY },
    "JOB_SUPERVISOR_ACTOR_START_TIMEOUT",
    /1500 ms.*startTimeoutMs/,
  ],
])("a thread that %s fails its job before the command runs", async (_what, fault, errorType, message) => {
  intercept(fault);
  const file = join(tempDir(), "ran");
  const runtime = await openRuntime({ startTimeoutMs: 1500, pingTimeoutMs: 500 });
  const info = await runtime.run({ entrypoint: ["touch", file] });
  expect(info).toMatchObject({ status: "FAILED", errorType, startedAt: null, message: expect.stringMatching(message) });
  expect(existsSync(file)).toBe(false);
  await expectAllFreed(runtime);
});

test("an attempt that its executor never starts is withdrawn at the start timeout", async () => {
  const reporters = new Map();
  const stalling = {
    start: (attempt, report) => void reporters.set(attempt, report),
    attach() {},
    stop: (attempt) => reporters.get(attempt).withdrawn(),
  };
  const runtime = await openRuntime({ startTimeoutMs: 1500, executors: { stalling } });
  const info = await runtime.run({ entrypoint: "true", executor: "stalling" });
  expect(info).toMatchObject({ status: "FAILED", errorType: "JOB_SUPERVISOR_ACTOR_START_TIMEOUT" });
});

test("a job that can never fit is unschedulable", async () => {
  const runtime = await openRuntime();
  const info = await runtime.run({ entrypoint: "true", resources: { cpus: 5 } });
  expect(info).toMatchObject({ status: "FAILED", errorType: "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE", attempts: [] });
});

test("a thread's death fails no job that was merely next in line", async () => {
  const faults = intercept();
  const runtime = await openRuntime({ supervisorThreads: 1, resources: { cpus: 1 } });
  const entrypoints = Array.from({ length: 120 }, (_, index) => (index === 60 ? "echo ready; sleep 600" : "true"));
  const jobs = await runtime.submitMany(entrypoints.map((entrypoint) => ({ entrypoint })));
  await untilStatus(jobs[60], "RUNNING");
  await faults.live()[0].terminate();
  const infos = await Promise.all(jobs.map((job) => job.wait()));
  expect(infos.filter(({ status }) => status !== "SUCCEEDED").map(({ id }) => id)).toEqual([jobs[60].id]);
});

test("time in which a supervisor did not run does not count toward the start timeout", async () => {
  const faults = intercept();
  const reporters = [];
  const slow = {
    start: (_attempt, report) => void reporters.push(report),
    attach() {},
    stop: () => reporters[0].withdrawn(),
  };
  const runtime = await openRuntime({ supervisorThreads: 1, startTimeoutMs: 2000, executors: { slow } });
  const job = await runtime.submit({ entrypoint: "true", executor: "slow" });
  await expect.poll(() => reporters).toHaveLength(1);
  await faults.inject(faults.live()[0], { blockMs: 2500 });
  const supervisor = await supervisorOf(runtime, job);
  await supervisor.state();
  expect(await supervisor.state()).toEqual({ PENDING: "preparing" });
  reporters[0].ended({ exitCode: 0 });
  expect((await job.wait()).status).toBe("SUCCEEDED");
});
