import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { expect, onTestFinished, test } from "vitest";
import { openRuntime, untilStatus } from "../support/runtime.js";

test("a stop that the executor keeps refusing shows in the job's message, and is tried until it works", async () => {
  let [report, isDown] = [undefined, true];
  const executor = {
    start(_attempt, reporter) {
      report = reporter;
      report.started();
    },
    attach() {},
    async stop() {
      if (isDown) throw new Error("the controller is down");
      report.ended({ interrupted: true });
    },
  };
  const runtime = await openRuntime({ executors: { moody: executor } });
  const job = await runtime.submit({ entrypoint: "work", executor: "moody" });
  await untilStatus(job, "RUNNING");
  await job.requestStop();
  await expect.poll(async () => (await job.info()).message).toMatch(/refused the stop.*the controller is down/);
  isDown = false;
  expect(await job.wait()).toMatchObject({ status: "STOPPED", message: "Job was intentionally stopped." });
});

test("a clean-up that fails is published as a warning, and changes nothing about the job", async () => {
  const warnings = [];
  const listener = (warning) => warnings.push(warning.message);
  subscribe("troupe:warning", listener);
  onTestFinished(() => unsubscribe("troupe:warning", listener));
  const release = () => {
    throw new Error("no such receipt");
  };
  const executor = { start: (_attempt, report) => report.ended({ exitCode: 0 }), attach() {}, stop() {}, release };
  const runtime = await openRuntime({ executors: { untidy: executor } });
  expect((await runtime.run({ id: "a", entrypoint: "work", executor: "untidy" })).status).toBe("SUCCEEDED");
  expect(warnings).toEqual(['Could not clean up after job "a": no such receipt']);
});
