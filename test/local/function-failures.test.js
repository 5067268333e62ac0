import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime } from "troupe";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { call, resultOf, SITES, sites, workersOf } from "../support/functions.js";
import { startHost } from "../support/host.js";
import { childrenOf, isAlive, launchersOf, processesMarked, signal } from "../support/processes.js";
import { openRuntime, startJob, tempDir, untilLogged } from "../support/runtime.js";

const SHARED = SITES["shared thread"];
const gatePath = () => join(tempDir(), "gate");
const open = (gate) => writeFileSync(gate, "");
const startsIn = (path) => readFileSync(path, "utf8").match(/^\+.*/gm);
const stubbornChild = (marker) => `trap '' TERM; echo ready; while sleep 0.05; do : ${marker}; done`;

let runtime;
beforeAll(async () => {
  runtime = await createRuntime({ resources: { cpus: 2 } });
});
afterAll(() => runtime.close());

test("a function that spins for five ping timeouts succeeds, having run once", async () => {
  const job = await (await openRuntime({ pingTimeoutMs: 400 })).submit(call("spin", 2000));
  expect(await job.result()).toBe("spun");
  expect(await job.logs()).toBe("ready\n");
  const { usage, startedAt, endedAt } = await job.info();
  expect(usage.cpuTimeMs).toBeGreaterThan(0);
  expect(usage.cpuTimeMs).toBeLessThan(endedAt - startedAt + 50);
});

test("a stop signal from outside fails a function in its own process, whatever it then returns", async () => {
  const id = randomUUID();
  const job = await startJob(runtime, { ...call("awaitAbort"), id, isolation: "process" });
  signal(processesMarked(id)[0].pid, "SIGTERM");
  expect(await job.wait()).toMatchObject({
    errorType: "JOB_FUNCTION_ERROR",
    message: expect.stringContaining("SIGTERM"),
  });
});

describe.each(sites("own thread", "shared thread", "own process"))("%s", (_name, site) => {
  const start = (submission) => startJob(runtime, { ...submission, ...site });
  const run = (submission) => runtime.run({ ...submission, ...site });

  test("three lines before a spin are visible live and after the stop", async () => {
    const job = await start({ ...call("spin", undefined, ["one", "two", "ready"]), stopGraceMs: 50 });
    expect(await job.stop()).toMatchObject({ status: "STOPPED", exitReason: "KILLED" });
    expect(await job.logs()).toBe("one\ntwo\nready\n");
  });

  test("a stop signals first, and what the function then returns is no result", async () => {
    const job = await start({ ...call("awaitAbort"), stopGraceMs: 600_000 });
    expect((await job.stop()).status).toBe("STOPPED");
    expect(await job.logs()).toBe("ready\ncleaned up\n");
  });

  test("a timeout forces a function that ignores its signal", async () => {
    const info = await run({ ...call("ignoreAbort"), timeoutMs: 100, stopGraceMs: 50 });
    expect(info).toMatchObject({ errorType: "JOB_TIMEOUT", exitReason: "MAXJOBDURATION" });
  });

  test.each([
    [call("exit", 0), "exited with code 0"],
    [call("throwFromTimer"), "left uncaught Error: from a timer"],
    [call("leaveRejection"), "left uncaught Error: nobody awaited this"],
  ])("a function that breaks out fails: %#", async (submission, text) => {
    expect(await run(submission)).toMatchObject({
      errorType: "JOB_FUNCTION_ERROR",
      message: expect.stringContaining(text),
    });
  });

  test.each([
    ["a detached child", (line) => call("startChild", line, { wait: "exit" })],
    ["the child of a spinning function", (line) => call("startChildAndSpin", line)],
    ["a child that is waited for in a blocking call", (line) => call("runSync", line)],
  ])("%s does not outlive a stop", async (_child, submissionFor) => {
    const marker = randomUUID();
    const job = await start({ ...submissionFor(stubbornChild(marker)), stopGraceMs: 50 });
    expect(processesMarked(marker)).not.toEqual([]);
    expect((await job.stop()).status).toBe("STOPPED");
    expect(processesMarked(marker)).toEqual([]);
  });

  test("what a function leaves running is killed before it counts as finished", async () => {
    const marker = randomUUID();
    const submission = { ...call("startChild", stubbornChild(marker), { wait: "spawn" }), stopGraceMs: 50 };
    expect((await run(submission)).status).toBe("SUCCEEDED");
    expect(processesMarked(marker)).toEqual([]);
  });
});

test("no defunct child remains once its thread has been ended", async () => {
  const { pid } = await resultOf(runtime, call("where"));
  await (await startJob(runtime, { ...call("startChildAndSpin", "echo ready; exec sleep 60"), stopGraceMs: 0 })).stop();
  await expect.poll(() => childrenOf(pid)).toEqual([]);
});

test("a loop that never yields sees its signal", async () => {
  const job = await startJob(runtime, { ...call("spinUntilAborted"), stopGraceMs: 600_000 });
  await job.stop();
  expect(await job.logs()).toBe("ready\nsaw the signal\n");
});

test("an inline job is stopped through its signal", async () => {
  const job = await runtime.submit({ ...call("awaitAbort"), inline: true, timeoutMs: 50 });
  expect((await job.wait()).errorType).toBe("JOB_TIMEOUT");
});

test("forcing a job on its own thread disturbs nobody", async () => {
  const gate = gatePath();
  const neighbour = await startJob(runtime, call("untilFile", gate, "whole"));
  await (await startJob(runtime, { ...call("spin"), stopGraceMs: 0 })).stop();
  open(gate);
  expect(await neighbour.result()).toBe("whole");
});

test("an error left behind by a finished job goes to its log, and fails no later one", async () => {
  const own = await openRuntime({ resources: { cpus: 1 } });
  const [early, late] = [gatePath(), gatePath()];
  const first = await own.submit(call("throwAfterReturning", early));
  const second = await startJob(own, call("untilFile", late, "whole"));
  open(early);
  await expect.poll(() => first.logs()).toContain("Uncaught after the job ended: Error: too late");
  open(late);
  expect(await second.result()).toBe("whole");
});

async function startNeighbours(own, site) {
  const gate = gatePath();
  const jobs = await own.submitMany(
    [call("untilFile", gate, "in time"), call("ignoreAbort")].map((job) => ({ ...job, ...site })),
  );
  await Promise.all(jobs.map((job) => untilLogged(job, "ready")));
  return { quick: jobs[0], slow: jobs[1], gate };
}

test("when a shared thread must be ended, its other jobs get the grace period and are then interrupted", async () => {
  const own = await openRuntime();
  const { quick, slow, gate } = await startNeighbours(own, SHARED);
  const target = await startJob(own, { ...call("ignoreAbort"), ...SHARED, stopGraceMs: 500 });
  const stopped = target.stop();
  open(gate);
  const { status, stopRequestedAt } = await stopped;
  expect(status).toBe("STOPPED");
  expect(await quick.result()).toBe("in time");
  const info = await slow.wait();
  expect(info.errorType).toBe("JOB_INTERRUPTED");
  expect(info.endedAt - stopRequestedAt).toBeGreaterThanOrEqual(990);
});

test("a function stuck in a native call is stopped by ending its worker, and disturbs nobody", async () => {
  const own = await openRuntime();
  const fifo = gatePath();
  execFileSync("mkfifo", [fifo]);
  const { quick, slow, gate } = await startNeighbours(own, {});
  const { pid } = await resultOf(own, call("where"));
  const stuck = await startJob(own, { ...call("blockInNativeCall", fifo), stopGraceMs: 50 });
  const stopped = stuck.stop();
  open(gate);
  expect((await stopped).status).toBe("STOPPED");
  expect(isAlive(pid)).toBe(false);
  expect(await quick.result()).toBe("in time");
  expect((await slow.info()).status).toBe("RUNNING");
  await own.actors.kill(await own.actors.get(slow.id, { namespace: "supervisors" }));
  expect(await resultOf(own, call("echo", 1))).toBe(1);
});

test("an array that grows without end is a typed failure, and the host lives", async () => {
  const host = startHost(
    `const runtime = await createRuntime();
    say((await runtime.run(${JSON.stringify(call("growWithoutEnd"))})).errorType);
    say((await runtime.run(${JSON.stringify(call("echo"))})).status);`,
    { nodeOptions: ["--max-old-space-size=64"] },
  );
  expect(await host.heard()).toBe("JOB_MEMORY_LIMIT");
  expect(await host.heard()).toBe("SUCCEEDED");
});

describe.each(sites("own thread", "shared thread"))("amid a stream of jobs: %s", (_name, site) => {
  test.each([
    ["exit", ["JOB_FUNCTION_ERROR", "JOB_INTERRUPTED"]],
    ["kill", ["JOB_FUNCTION_ERROR", "JOB_INTERRUPTED"]],
  ])("after %s, those that had started fail, the rest run, and none runs twice", async (next, errorTypes) => {
    const own = await openRuntime({ stateDir: tempDir(), resources: { cpus: 2 } });
    const path = join(tempDir(), "marks");
    const submissions = Array.from({ length: 900 }, (_, index) => ({
      ...call("mark", path, index, index % 300 === 250 ? { next } : {}),
      ...site,
    }));
    const infos = await Promise.all((await own.submitMany(submissions)).map((job) => job.wait()));
    const failed = infos.filter(({ status }) => status !== "SUCCEEDED");
    expect(failed).toEqual(expect.arrayContaining([infos[250], infos[550], infos[850]]));
    // Each death takes at most the one job that each other thread was in the middle of.
    expect(failed.length).toBeLessThanOrEqual(3 * 8);
    for (const { errorType } of failed) expect(errorTypes).toContain(errorType);
    const starts = startsIn(path);
    expect(new Set(starts).size).toBe(starts.length);
    expect(starts).toEqual(
      expect.arrayContaining(infos.flatMap(({ status }, index) => (status === "SUCCEEDED" ? `+${index}` : []))),
    );
  });

  test("a job that is stopped while PENDING never runs, and each other one does", async () => {
    const own = await openRuntime({ resources: { cpus: 2 }, maxRunningJobs: 8 });
    const path = join(tempDir(), "marks");
    const jobs = await own.submitMany(
      Array.from({ length: 900 }, (_, index) => ({ ...call("mark", path, index, { ms: index % 2 }), ...site })),
    );
    await jobs[200].wait();
    const infos = await Promise.all(jobs.map((job, index) => (index % 3 ? job.wait() : job.stop())));
    const starts = new Set(startsIn(path));
    for (const [index, { status, startedAt }] of infos.entries()) {
      if (index % 3) expect(status).toBe("SUCCEEDED");
      if (startedAt === null) expect(starts.has(`+${index}`)).toBe(false);
    }
    expect(infos.filter(({ startedAt }) => startedAt === null).length).toBeGreaterThan(0);
  });
});

test.each([
  ["worker", workersOf, "JOB_FUNCTION_ERROR", "was killed by SIGKILL"],
  ["launcher", launchersOf, "JOB_LOST", "its launcher process died"],
])("a function's children do not outlive a killed %s", async (_name, processesOf, errorType, text) => {
  const stateDir = tempDir();
  const marker = randomUUID();
  const submission = { ...call("startChild", stubbornChild(marker), { wait: "exit" }), stopGraceMs: 50 };
  const job = await startJob(await openRuntime({ stateDir }), submission);
  signal(processesOf(stateDir)[0].pid, "SIGKILL");
  expect(await job.wait()).toMatchObject({ errorType, message: expect.stringContaining(text) });
  expect(processesMarked(marker)).toEqual([]);
});

test("a thread that cannot start fails its jobs, naming the cause", async () => {
  const preload = join(tempDir(), "preload.cjs");
  writeFileSync(preload, 'if (!require("node:worker_threads").isMainThread) throw new Error("no threads here");');
  const host = startHost(`say(await (await createRuntime()).run(${JSON.stringify(call("echo"))}));`, {
    nodeOptions: ["--require", preload],
  });
  expect(await host.heard()).toMatchObject({
    errorType: "JOB_ENTRYPOINT_COMMAND_START_ERROR",
    message: expect.stringContaining("no threads here"),
  });
});

test.each(sites("own thread", "shared thread"))(
  "%s: a retry loads a module that failed to load",
  async (_name, site) => {
    const cwd = tempDir();
    const module = join(cwd, "flaky.mjs");
    writeFileSync(
      module,
      `import { mkdirSync } from "node:fs";
    if (mkdirSync(${JSON.stringify(join(cwd, "tried"))}, { recursive: true })) throw new Error("not yet");
    export default () => "loaded";`,
    );
    const fresh = await openRuntime({ resources: { cpus: 1 } });
    const job = await fresh.submit({ module, ...site, retries: 6, retryDelayMs: 100 });
    expect(await job.result()).toBe("loaded");
    expect((await job.info()).attempts[0].message).toContain("not yet");
  },
);
