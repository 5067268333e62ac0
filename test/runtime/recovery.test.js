import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime } from "troupe";
import { describe, expect, onTestFinished, test } from "vitest";
import { createTokenMaker } from "../../src/jobs/tokens.ts";
import { makeKeeperDirectory } from "../../src/local/keeper/directories.ts";
import { encodeLine } from "../../src/store/journal-format.ts";
import { birthOf } from "../../src/system/processes/process-table.ts";
import { connectTo } from "../../src/system/sockets.ts";
import { startHost } from "../support/host.js";
import { childrenOf, isAlive, launchersOf, processesMarked, signal } from "../support/processes.js";
import { LAUNCHERS, openRuntime, startJob, tempDir } from "../support/runtime.js";

const AWAIT_GATE = "until [ -e gate ]; do sleep 0.02; done";
const finalOf = async (runtime, id) => (await runtime.getJob(id)).wait();
const untilNoLauncher = (stateDir) => expect.poll(() => launchersOf(stateDir)).toEqual([]);

describe.each(LAUNCHERS)("recovery on the %s launcher", (launcher) => {
  /** A host that has submitted the jobs, of which the first `running` have printed something. */
  async function hostWith(jobs, { running = jobs.length, cpus = 4, afterwards = "" } = {}) {
    const [stateDir, cwd, MARKER] = [tempDir(), tempDir(), randomUUID()];
    const options = { stateDir, launcher, resources: { cpus } };
    const submissions = jobs.map((job) => ({ cwd, runtimeEnv: { envVars: { MARKER } }, ...job }));
    onTestFinished(async () => (await createRuntime({ ...options, paused: true })).close({ jobs: "stop" }));
    const host = startHost(`const runtime = await createRuntime(${JSON.stringify(options)});
      const jobs = await runtime.submitMany(${JSON.stringify(submissions)});
      for (const job of jobs.slice(0, ${running})) for await (const text of job.tailLogs()) break;
      ${afterwards}
      say("ready");`);
    await host.heard();
    return {
      host,
      stateDir,
      cwd,
      reopen: () => openRuntime(options),
      openGate: () => writeFileSync(join(cwd, "gate"), ""),
      survivors: () => processesMarked(MARKER),
    };
  }

  test("an earlier host's words, read late, do not cut a later host off from the launcher", async () => {
    const { host, reopen, openGate, stateDir } = await hostWith([{ id: "long", entrypoint: `echo up; ${AWAIT_GATE}` }]);
    await host.crash();
    const launchers = join(stateDir, "launchers");
    const earlier = await connectTo(join(launchers, readdirSync(launchers)[0], "socket"));
    const runtime = await reopen();
    earlier.write('[["attach"]]\n');
    const answer = await Promise.race(["data", "close"].map((event) => once(earlier, event).then(() => event)));
    earlier.destroy();
    expect(answer).toBe("close");
    openGate();
    expect((await finalOf(runtime, "long")).status).toBe("SUCCEEDED");
  });

  test("a job outlives a SIGKILL of its host, gets a new supervisor and ends with its true result", async () => {
    const { host, reopen, openGate, stateDir } = await hostWith([
      { id: "long", entrypoint: `echo before; ${AWAIT_GATE}; echo after; exit 7` },
    ]);
    await host.crash();
    const runtime = await reopen();
    const job = await runtime.getJob("long");
    expect((await job.info()).status).toBe("RUNNING");
    expect(await runtime.actors.get("long", { namespace: "supervisors" })).toBeDefined();
    expect((await runtime.stats()).resources.cpus.used).toBe(1);
    openGate();
    expect(await job.wait()).toMatchObject({ status: "FAILED", exitCode: 7, attempts: [{ number: 1 }] });
    expect(await job.logs()).toBe("before\nafter\n");
    await runtime.close();
    await untilNoLauncher(stateDir);
    expect(readdirSync(join(stateDir, "launchers"))).toEqual([]);
  });

  test("results missed meanwhile are stored before the next runtime opens, and announced to it", async () => {
    const { host, reopen, openGate, stateDir } = await hostWith([
      { id: "good", entrypoint: `echo go; ${AWAIT_GATE}` },
      { id: "bad", entrypoint: `echo go; ${AWAIT_GATE}; exit 3` },
    ]);
    await host.crash();
    openGate();
    await untilNoLauncher(stateDir);
    const reopenedAt = Date.now();
    const runtime = await reopen();
    const announced = [];
    runtime.on("job.finished", ({ id }) => announced.push(id));
    const { jobs } = await runtime.list();
    expect(jobs).toMatchObject([{ status: "FAILED", exitCode: 3 }, { status: "SUCCEEDED" }]);
    expect(jobs[1].endedAt).toBeLessThanOrEqual(reopenedAt);
    await expect.poll(() => announced.toSorted()).toEqual(["bad", "good"]);
  });

  test("with no host, the launcher keeps a deadline, finishes a stop, and then leaves", async () => {
    const stubborn = "trap '' TERM; echo go; sleep 600";
    const { host, reopen, stateDir, survivors } = await hostWith(
      [
        { id: "stopped", entrypoint: stubborn, stopGraceMs: 1000 },
        { id: "late", entrypoint: stubborn, timeoutMs: 1500, stopGraceMs: 100 },
      ],
      { afterwards: "await jobs[0].requestStop(); await runtime.close();" },
    );
    await host.ended;
    await untilNoLauncher(stateDir);
    expect(survivors()).toEqual([]);
    expect((await (await reopen()).list()).jobs).toMatchObject([{ errorType: "JOB_TIMEOUT" }, { status: "STOPPED" }]);
  });

  test("an acknowledged stop is carried out after a crash, and an adopted job can be stopped", async () => {
    const jobs = ["asked", "later"].map((id) => ({ id, entrypoint: "echo go; sleep 600" }));
    const afterwards = 'await jobs[0].requestStop(); say("ready"); process.kill(process.pid, "SIGKILL");';
    const { host, reopen, survivors } = await hostWith(jobs, { afterwards });
    await host.ended;
    const runtime = await reopen();
    expect((await finalOf(runtime, "asked")).status).toBe("STOPPED");
    expect((await (await runtime.getJob("later")).stop()).status).toBe("STOPPED");
    expect(survivors()).toEqual([]);
  });

  test("the queue resumes in order, and no job runs twice, though some had been handed out ahead", async () => {
    const ids = Array.from({ length: 150 }, (_, index) => String(index));
    const jobs = ids.map((id) => ({
      id,
      entrypoint: `echo ${id} >> order; echo go; ${id === "40" ? AWAIT_GATE : ""}`,
    }));
    const { host, reopen, cwd, openGate } = await hostWith(jobs, { running: 41, cpus: 1 });
    await host.crash();
    const runtime = await reopen();
    openGate();
    await finalOf(runtime, "149");
    expect((await runtime.stats()).jobs.SUCCEEDED).toBe(150);
    expect(readFileSync(join(cwd, "order"), "utf8").trim().split("\n")).toEqual(ids);
  });

  test("if the launcher died too, what remains is killed and the job is LOST", async () => {
    const { host, reopen, stateDir, survivors } = await hostWith([
      { id: "orphan", entrypoint: "setsid sleep 600 & echo go; wait" },
    ]);
    await host.crash();
    signal(launchersOf(stateDir)[0].pid, "SIGKILL");
    await untilNoLauncher(stateDir);
    expect(survivors()).not.toEqual([]);
    const runtime = await reopen();
    expect((await runtime.list()).jobs).toMatchObject([
      { status: "FAILED", errorType: "JOB_LOST", exitReason: "LOST" },
    ]);
    expect(survivors()).toEqual([]);
  });

  test("if the launcher dies under a live host, its job is LOST and gone, and another launcher takes over", async () => {
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir, launcher });
    const job = await startJob(runtime, {
      entrypoint: ["env", "-i", "/bin/sh", "-c", "/bin/sleep 600 & echo $! ready; wait"],
    });
    signal(launchersOf(stateDir)[0].pid, "SIGKILL");
    expect(await job.wait()).toMatchObject({ status: "FAILED", exitReason: "LOST" });
    expect(isAlive(Number.parseInt(await job.logs(), 10))).toBe(false);
    expect((await runtime.run({ entrypoint: "true" })).status).toBe("SUCCEEDED");
  });

  test("suspending the host, its launcher and its job for many ping timeouts fails nothing", async () => {
    const [stateDir, cwd] = [tempDir(), tempDir()];
    const host =
      startHost(`const runtime = await createRuntime(${JSON.stringify({ stateDir, launcher, pingTimeoutMs: 1000 })});
      runtime.on("job.started", () => say("started"));
      say((await runtime.run(${JSON.stringify({ entrypoint: AWAIT_GATE, cwd })})).status);`);
    await host.heard();
    const [{ pid }] = launchersOf(stateDir);
    const all = [host.pid, pid, childrenOf(pid)[0].pid];
    for (const each of all) signal(each, "SIGSTOP");
    // The passing of time is the fault under test.
    await new Promise((resolve) => setTimeout(resolve, 3000));
    for (const each of all) signal(each, "SIGCONT");
    writeFileSync(join(cwd, "gate"), "");
    expect(await host.heard()).toBe("SUCCEEDED");
  });
});

/** A state folder as a crash left it, holding one admitted job and a dead launcher's notes about it. */
function crashedFolder(token, notes, spec = {}) {
  const [stateDir, cwd] = [tempDir(), tempDir()];
  const changes = [
    ["submit", 1, "job", Date.now(), { entrypoint: "touch ran", cwd, ...spec }],
    ["admit", 1, Date.now(), token],
  ];
  writeFileSync(join(stateDir, "journal"), Buffer.concat([encodeLine({ format: 1, lastSeq: 0 }), encodeLine(changes)]));
  writeFileSync(
    join(makeKeeperDirectory(join(stateDir, "launchers")), "ledger"),
    notes ? `\n${JSON.stringify({ token, ...notes })}\n{"token":"cut sh` : "",
  );
  return { stateDir, hasRun: () => existsSync(join(cwd, "ran")) };
}

function startBystander() {
  const child = spawn("sleep", ["600"], { detached: true, stdio: "ignore" });
  onTestFinished(() => child.kill("SIGKILL"));
  return child.pid;
}

const newToken = createTokenMaker();
const fromEarlierBoot = (token) => `tzzzzzzzz${token.slice(9)}`;

test("a reused pid is left alone", async () => {
  const pid = startBystander();
  const { stateDir, hasRun } = crashedFolder(newToken(), { startedAt: 1, leader: { pid, birth: birthOf(pid) - 1 } });
  expect((await finalOf(await openRuntime({ stateDir }), "job")).exitReason).toBe("LOST");
  expect([isAlive(pid), hasRun()]).toEqual([true, false]);
});

test("after a reboot, even a matching pid and start time are left alone", async () => {
  const pid = startBystander();
  const { stateDir } = crashedFolder(fromEarlierBoot(newToken()), {
    startedAt: 1,
    leader: { pid, birth: birthOf(pid) },
  });
  expect(await finalOf(await openRuntime({ stateDir }), "job")).toMatchObject({
    exitReason: "LOST",
    message: expect.stringContaining("restarted"),
  });
  expect(isAlive(pid)).toBe(true);
});

test.each([
  ["before the launcher had it: it runs", newToken(), undefined, "FINISHED", true],
  ["as the launcher was starting it: it is not run again", newToken(), {}, "LOST", false],
  [
    "with a power cut, which may have eaten the launcher's note: it is not run again",
    fromEarlierBoot(newToken()),
    undefined,
    "LOST",
    false,
  ],
  [
    "with a reboot after its result was noted: that stands",
    fromEarlierBoot(newToken()),
    { startedAt: 1, outcome: { exitCode: 0 } },
    "FINISHED",
    false,
  ],
])("a crash after the intent to start, %s", async (_when, token, notes, exitReason, runs) => {
  const { stateDir, hasRun } = crashedFolder(token, notes);
  expect(await finalOf(await openRuntime({ stateDir }), "job")).toMatchObject({
    exitReason,
    attempts: [{ number: 1 }],
  });
  expect(hasRun()).toBe(runs);
});

test("a folder whose unfinished job needs a missing executor is refused, and can be opened later", async () => {
  const stateDir = tempDir();
  const far = { start() {}, attach() {}, stop() {} };
  const first = await createRuntime({ stateDir, paused: true, executors: { far } });
  await first.submit({ id: "away", entrypoint: "true", executor: "far" });
  await first.close();
  await expect(createRuntime({ stateDir })).rejects.toThrow(/executors must include "far".*"away"/);
  expect((await (await openRuntime({ stateDir, paused: true, executors: { far } })).stats()).jobs.PENDING).toBe(1);
});

test("a launcher whose state folder is removed still leaves", async () => {
  const [stateDir, cwd] = [tempDir(), tempDir()];
  const runtime = await openRuntime({ stateDir });
  await startJob(runtime, { entrypoint: `echo ready; ${AWAIT_GATE}`, cwd });
  await runtime.close();
  rmSync(stateDir, { recursive: true });
  writeFileSync(join(cwd, "gate"), "");
  await untilNoLauncher(stateDir);
});
