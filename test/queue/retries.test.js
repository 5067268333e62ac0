import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isAlive } from "../support/processes.js";
import { hold, inUse, messageOf } from "../support/queue.js";
import { openRuntime, tempDir } from "../support/runtime.js";

test("each attempt has its own outcome and part of the log, and the delay doubles", async () => {
  const runtime = await openRuntime();
  const events = [];
  for (const name of ["job.started", "job.retrying", "job.finished"])
    runtime.on(name, () => events.push(name.slice(4)));
  const entrypoint = 'echo x >> count; n=$(wc -l < count); echo "try $n"; exit $((3 - n))';
  const job = await runtime.submit({ entrypoint, cwd: tempDir(), retries: 5, retryDelayMs: 100 });
  const { status, attempts } = await job.wait();
  expect(status).toBe("SUCCEEDED");
  expect(attempts.map(({ exitCode }) => exitCode)).toEqual([2, 1, 0]);
  expect(attempts[1].message).toMatch(/code 1\. Last lines of its log:\ntry 2$/);
  expect(attempts[1].admittedAt - attempts[0].endedAt).toBeGreaterThanOrEqual(100);
  expect(attempts[2].admittedAt - attempts[1].endedAt).toBeGreaterThanOrEqual(200);
  expect([await job.logs({ attempt: 2 }), await job.logs()]).toEqual(["try 2\n", "try 1\ntry 2\ntry 3\n"]);
  expect(events).toEqual(["started", "retrying", "started", "retrying", "started", "finished"]);
});

test("a job that ignores SIGTERM is dead before its second attempt, and the cause is the timeout", async () => {
  const cwd = tempDir();
  const entrypoint = "trap '' TERM; test -e pid && kill -0 $(cat pid) && touch overlap; echo $$ > pid; exec sleep 600";
  const limits = { timeoutMs: 1000, stopGraceMs: 100, retries: 1, retryDelayMs: 0 };
  const info = await (await openRuntime()).run({ entrypoint, cwd, ...limits });
  expect(info).toMatchObject({ status: "FAILED", errorType: "JOB_TIMEOUT", exitReason: "MAXJOBDURATION" });
  expect(info.attempts.map(({ errorType }) => errorType)).toEqual(["JOB_TIMEOUT", "JOB_TIMEOUT"]);
  expect(readdirSync(cwd)).toEqual(["pid"]);
  expect(isAlive(Number(readFileSync(join(cwd, "pid"))))).toBe(false);
});

test("a job between attempts holds nothing, and a stop is never retried", async () => {
  const runtime = await openRuntime();
  const resting = await runtime.submit({ entrypoint: "false", retries: 1, retryDelayMs: 600_000 });
  await expect.poll(() => messageOf(resting)).toContain("waiting to be retried at");
  expect(await inUse(runtime)).toEqual([]);
  const running = await hold(runtime, { retries: 3, retryDelayMs: 0 });
  for (const job of [resting, running]) expect(await job.stop()).toMatchObject({ status: "STOPPED", attempts: [{}] });
});

test("a finished job runs again as a new one, without its dependencies", async () => {
  const runtime = await openRuntime();
  const [, job] = await runtime.submitMany([
    { id: "first", entrypoint: "false" },
    { entrypoint: "echo $WORD", runtimeEnv: { envVars: { WORD: "again" } }, after: ["first"] },
  ]);
  await job.wait();
  const again = await job.rerun({ id: "second" });
  await again.result();
  expect([again.id, await again.logs(), (await job.info()).status]).toEqual(["second", "again\n", "FAILED"]);
});
