import { join } from "node:path";
import { expect, test } from "vitest";
import { trailOf } from "../../machines/job-trail.ts";
import { openRuntime, startJob, tempDir, untilFile, untilStatus } from "../support/runtime.js";

const nameOf = (value) => (typeof value === "string" ? value : Object.entries(value)[0].join("."));
const statesOf = (info) => trailOf(info).map(({ state }) => nameOf(state));
const withoutRepeats = (states) => states.filter((state, index) => state !== states[index - 1]);

/** An executor that reports only what the test tells it to. */
function puppet() {
  const calls = { starts: [], stops: 0 };
  const executor = {
    start: (_attempt, report) => void calls.starts.push(report),
    attach() {},
    stop: () => void calls.stops++,
  };
  const admit = async (runtime, options) => {
    const job = await runtime.submit({ id: "job", entrypoint: "work", executor: "puppet", ...options });
    await expect.poll(() => calls.starts.length).toBe(1);
    return { job, report: calls.starts[0], untilStopped: () => expect.poll(() => calls.stops).toBeGreaterThan(0) };
  };
  return { executor, admit };
}

const STORIES = {
  "a success": [
    (runtime) => runtime.run({ id: "job", entrypoint: "true" }),
    "PENDING.preparing RUNNING.active SUCCEEDED",
  ],
  "a failure that is retried": [
    (runtime) => runtime.run({ id: "job", entrypoint: "exit 1", retries: 1, retryDelayMs: 0 }),
    "PENDING.preparing RUNNING.active RUNNING.finalizing PENDING.queued PENDING.preparing RUNNING.active RUNNING.finalizing FAILED",
  ],
  "a program that does not exist": [
    (runtime) => runtime.run({ id: "job", entrypoint: ["no-such-program-here"] }),
    "PENDING.preparing PENDING.finalizing FAILED",
  ],
  "a timeout": [
    (runtime) => runtime.run({ id: "job", entrypoint: "sleep 600", timeoutMs: 20 }),
    "PENDING.preparing RUNNING.active RUNNING.aborting RUNNING.finalizing FAILED",
  ],
  "a stop": [
    async (runtime) => (await startJob(runtime, { id: "job", entrypoint: "echo ready; sleep 600" })).stop(),
    "PENDING.preparing RUNNING.active RUNNING.stopping STOPPED",
  ],
  "a start that crosses a stop, and then succeeds": [
    async (runtime, admit) => {
      const { job, report, untilStopped } = await admit(runtime);
      await job.requestStop();
      await untilStopped();
      report.started(Date.now() - 1000);
      report.ended({ exitCode: 0 });
      return job.wait();
    },
    "PENDING.preparing PENDING.stopping RUNNING.stopping SUCCEEDED",
  ],
  "a stop in an executor's queue": [
    async (runtime, admit) => {
      const { job, report, untilStopped } = await admit(runtime);
      report.waiting("busy");
      await job.requestStop();
      await untilStopped();
      report.withdrawn();
      return job.wait();
    },
    "PENDING.preparing PENDING.waiting PENDING.stopping STOPPED",
  ],
  "a stop after a timeout": [
    async (runtime, admit) => {
      const { job, report, untilStopped } = await admit(runtime, { timeoutMs: 1 });
      report.started();
      await untilStopped();
      await job.requestStop();
      report.ended({ interrupted: true });
      return job.wait();
    },
    "PENDING.preparing RUNNING.active RUNNING.aborting RUNNING.stopping STOPPED",
  ],
};

test.each(Object.entries(STORIES))(
  "the stored trail of %s is what its supervisors did",
  async (_name, [story, path]) => {
    const stateDir = tempDir();
    const { executor, admit } = puppet();
    const sessions = new Set();
    const seen = [];
    const inspect = ({ type, name, sessionId, snapshot }) => {
      if (type === "@xstate.actor" && /\bjob$/.test(name)) sessions.add(sessionId);
      if (snapshot && sessions.has(sessionId)) seen.push(nameOf(snapshot.value));
    };
    const runtime = await openRuntime({ stateDir, executors: { puppet: executor }, inspect });
    await story(runtime, admit);
    const expected = ["PENDING.queued", ...path.split(" ")];
    await expect.poll(() => withoutRepeats(seen)).toEqual(expected);
    await runtime.close();

    const reopened = await openRuntime({ stateDir });
    expect(statesOf(await (await reopened.getJob("job")).info())).toEqual(expected);
  },
);

test("a job that ends in the queue goes straight to its final state, even after an attempt", async () => {
  const runtime = await openRuntime();
  const unschedulable = await runtime.run({ entrypoint: "true", resources: { cpus: 100 } });
  expect(statesOf(unschedulable)).toEqual(["PENDING.queued", "FAILED"]);

  const job = await runtime.submit({ entrypoint: "exit 1", retries: 1, retryDelayMs: 600_000 });
  await expect.poll(async () => statesOf(await job.info()).slice(-2)).toEqual(["RUNNING.finalizing", "PENDING.queued"]);
  expect(statesOf(await job.stop()).slice(-3)).toEqual(["RUNNING.finalizing", "PENDING.queued", "STOPPED"]);
});

test("a running job's trail ends in the state that it is in", async () => {
  const runtime = await openRuntime();
  const gate = join(tempDir(), "gate");
  const job = await startJob(runtime, {
    entrypoint: `trap '' TERM; echo ready; ${untilFile(gate)}`,
    stopGraceMs: 600_000,
  });
  expect(statesOf(await job.info()).at(-1)).toBe("RUNNING.active");
  await job.requestStop();
  await expect.poll(async () => statesOf(await job.info()).at(-1)).toBe("RUNNING.stopping");
  await runtime.actors.kill(await runtime.actors.get(job.id, { namespace: "supervisors" }));
  await untilStatus(job, "STOPPED");
  expect(statesOf(await job.info()).slice(-3)).toEqual(["RUNNING.active", "RUNNING.stopping", "STOPPED"]);
});

test("a job that was handed out ahead waits in its executor's queue", async () => {
  const runtime = await openRuntime({ resources: { cpus: 1 } });
  const jobs = await runtime.submitMany(Array.from({ length: 200 }, () => ({ entrypoint: "true" })));
  const paths = await Promise.all(jobs.map(async (job) => statesOf(await job.wait()).join(" ")));
  expect(new Set(paths)).toEqual(
    new Set(["preparing", "waiting"].map((state) => `PENDING.queued PENDING.${state} RUNNING.active SUCCEEDED`)),
  );
});
