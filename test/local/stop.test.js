import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isAlive, processesMarked, signal } from "../support/processes.js";
import { LAUNCHERS, LEFTOVER_LINE, openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";

/** A submission whose processes can be found afterwards. */
function traceable(entrypoint, options) {
  const marker = randomUUID();
  return [{ entrypoint, runtimeEnv: { envVars: { MARKER: marker } }, ...options }, () => processesMarked(marker)];
}

const pidIn = async (job) => Number(/pid=(\d+)/.exec(await job.logs())[1]);

describe.each(LAUNCHERS)("stopping on the %s launcher", (launcher) => {
  const open = (options) => openRuntime({ launcher, ...options });

  test("a queued job stops at once and never runs", async () => {
    const runtime = await open({ resources: { cpus: 1 } });
    const file = join(tempDir(), "ran");
    const blocker = await startJob(runtime, "echo ready; sleep 600");
    const queued = await runtime.submit({ entrypoint: ["touch", file] });
    expect(await queued.stop()).toMatchObject({ status: "STOPPED", startedAt: null, attempts: [] });
    await blocker.stop();
    await runtime.run({ entrypoint: "true" });
    expect(existsSync(file)).toBe(false);
  });

  test("a job stopped at any moment after its submit ran only if its record says that it started", async () => {
    const runtime = await open({ resources: { cpus: 2 } });
    const cwd = tempDir();
    const jobs = await runtime.submitMany(
      Array.from({ length: 120 }, () => ({ entrypoint: ": > $TROUPE_JOB_ID", cwd })),
    );
    await jobs[30].wait();
    const infos = await Promise.all(jobs.map((job) => job.stop()));
    await runtime.run({ entrypoint: "true" });
    const ran = new Set(readdirSync(cwd));
    expect(infos.filter(({ id, startedAt }) => ran.has(id) && startedAt === null)).toEqual([]);
    expect(infos.filter(({ id, status }) => status !== "STOPPED" && !(status === "SUCCEEDED" && ran.has(id)))).toEqual(
      [],
    );
  });

  test("nothing survives of three levels whose middle has exited and whose child called setsid", async () => {
    const inner = `sleep 600 & setsid sh -c "trap '' TERM; echo detached; sleep 600" >&2 &`;
    const [submission, survivors] = traceable(
      ["sh", "-c", '{ sh -c "$0"; } 2>&1 | { read line; echo ready; }; sleep 600', inner],
      {
        stopGraceMs: 200,
      },
    );
    const job = await startJob(await open(), submission);
    expect(survivors().length).toBeGreaterThanOrEqual(3);
    expect(await job.stop()).toMatchObject({ status: "STOPPED", exitCode: null, errorType: null });
    expect(survivors()).toEqual([]);
  });

  test("a child forked by the SIGTERM handler dies too", async () => {
    const script = "trap 'setsid sleep 600 & echo forked; exit' TERM; echo ready; while :; do sleep 0.05; done";
    const [submission, survivors] = traceable(script, { stopGraceMs: 1500 });
    const job = await startJob(await open(), submission);
    expect((await job.stop()).status).toBe("STOPPED");
    expect(await job.logs()).toContain("forked");
    expect(survivors()).toEqual([]);
  });

  test.each([
    ["a background child", "sleep 600 &"],
    ["a daemon with its output elsewhere", "(setsid sleep 600 >/dev/null 2>&1 &);"],
    ["a daemon that is inside exec", `(setsid ${"env ".repeat(30)}sleep 600 >/dev/null 2>&1 &);`],
  ])("%s is gone by the time its job has SUCCEEDED", async (_what, prefix) => {
    const runtime = await open();
    for (let round = 0; round < 10; round++) {
      const [submission, survivors] = traceable(`${prefix} echo done`);
      const job = await runtime.submit(submission);
      expect((await job.wait()).status).toBe("SUCCEEDED");
      expect(survivors()).toEqual([]);
      expect((await job.logs()).split(LEFTOVER_LINE)).toEqual(["done\n", ""]);
    }
  });

  test("the job is RUNNING until a child has used its grace period, and gets the chosen signal once", async () => {
    const gate = join(tempDir(), "gate");
    const child = `trap "echo got it; ${untilFile(gate)}; echo saved; exit" USR1; echo ready; while :; do sleep 0.05; done`;
    const runtime = await open();
    const job = await startJob(runtime, {
      entrypoint: ["sh", "-c", 'sh -c "$0" & wait', child],
      stopSignal: "SIGUSR1",
      stopGraceMs: 60_000,
    });
    expect(await job.requestStop()).toBe(true);
    await expect.poll(() => job.logs()).toContain("got it");
    expect((await job.info()).status).toBe("RUNNING");
    writeFileSync(gate, "");
    expect((await job.wait()).status).toBe("STOPPED");
    expect((await job.logs()).match(/got it|saved/g)).toEqual(["got it", "saved"]);
  });

  test("a job that ignores the signal is killed after the grace period", async () => {
    const [submission, survivors] = traceable("trap '' TERM; sleep 600 & echo ready; wait", { stopGraceMs: 300 });
    const info = await (await startJob(await open(), submission)).stop();
    expect(info.status).toBe("STOPPED");
    expect(info.endedAt - info.stopRequestedAt).toBeGreaterThanOrEqual(300);
    expect(survivors()).toEqual([]);
  });

  test("a suspended job still gets to handle the signal", async () => {
    const entrypoint = "trap 'echo saved; exit' TERM; echo pid=$$ ready; while :; do sleep 0.05; done";
    const job = await startJob(await open(), { entrypoint, stopGraceMs: 60_000 });
    signal(await pidIn(job), "SIGSTOP");
    await job.stop();
    expect(await job.logs()).toContain("saved");
  });

  test("a timeout fails the job, even if it then exits with 0", async () => {
    const [submission, survivors] = traceable("trap 'exit 0' TERM; sleep 600 & wait", { timeoutMs: 400 });
    const info = await (await open()).run(submission);
    expect(info).toMatchObject({ status: "FAILED", errorType: "JOB_TIMEOUT", exitReason: "MAXJOBDURATION" });
    expect(info.endedAt - info.startedAt).toBeGreaterThanOrEqual(400);
    expect(survivors()).toEqual([]);
  });

  test("a stop reaches no other job, even one with the same id in another runtime", async () => {
    const submission = { id: "twin", entrypoint: "setsid sleep 600 & echo pid=$! ready; wait" };
    const [one, other] = [await startJob(await open(), submission), await startJob(await open(), submission)];
    await one.stop();
    expect([isAlive(await pidIn(one)), isAlive(await pidIn(other))]).toEqual([false, true]);
  });

  test("stopping a finished job changes nothing", async () => {
    const job = await (await open()).submit({ entrypoint: "true" });
    const info = await job.wait();
    expect(await job.requestStop()).toBe(false);
    expect(await job.stop()).toEqual(info);
  });
});

test("the tuned launcher ends a daemon that has shed its session, environment and output, and spares other jobs", async () => {
  const runtime = await openRuntime();
  const file = join(tempDir(), "pid");
  const daemon = `(setsid env -i /bin/sh -c 'echo pid=$$ > ${file}; exec /bin/sleep 600' >/dev/null 2>&1 &)`;
  const job = await startJob(
    runtime,
    `${daemon}; until [ -s ${file} ]; do sleep 0.02; done; cat ${file}; sleep 0.05; echo ready; sleep 600`,
  );
  const later = await startJob(runtime, "echo pid=$$ ready; sleep 600");
  await job.stop();
  expect([isAlive(await pidIn(job)), isAlive(await pidIn(later))]).toEqual([false, true]);
});
