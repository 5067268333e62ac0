import { expect, test } from "vitest";
import { allOf, diary, hold, messageOf } from "../support/queue.js";
import { openRuntime, tempDir } from "../support/runtime.js";

test("a batch may name its jobs in any order, and each waits for all of its own", async () => {
  const { job, read } = diary();
  const runtime = await openRuntime();
  const root = await hold(runtime, { id: "root" });
  const jobs = await runtime.submitMany([
    job("last", { after: ["left", "right", "left"] }),
    job("right", { after: ["left"] }),
    job("left", { after: ["root"] }),
  ]);
  expect(await messageOf(jobs[0])).toContain('waiting for its dependency "left" and 1 more');
  await root.letGo();
  await allOf(jobs);
  expect(read()).toEqual(["left", "right", "last"]);
});

test("a failed or stopped dependency fails all below it, each naming its own, and none is retried", async () => {
  const runtime = await openRuntime();
  const root = await hold(runtime, { id: "root" });
  const link = (id, ...after) => ({ id, entrypoint: "true", after, retries: 2 });
  const chain = await runtime.submitMany([link("child", "root"), link("grandchild", "child")]);
  await root.stop();
  const infos = [...(await allOf(chain)), await runtime.run(link("latecomer", "grandchild"))];
  for (const info of infos) expect(info).toMatchObject({ errorType: "JOB_DEPENDENCY_FAILED", attempts: [] });
  const named = infos.map(({ message }) => /dependency (.*)\./.exec(message)[1]);
  expect(named).toEqual(['"root" is STOPPED', '"child" is FAILED', '"grandchild" is FAILED']);
});

test("a dependency's failed attempt is no verdict", async () => {
  const runtime = await openRuntime();
  const flaky = {
    id: "flaky",
    entrypoint: "test -e tried || ! touch tried",
    cwd: tempDir(),
    retries: 1,
    retryDelayMs: 10,
  };
  const [, dependent] = await runtime.submitMany([flaky, { entrypoint: "true", after: ["flaky"] }]);
  expect((await dependent.wait()).status).toBe("SUCCEEDED");
});

test("deleting a failed dependency just as its dependent arrives does not let that one run", async () => {
  const runtime = await openRuntime({ stateDir: tempDir() });
  await runtime.run({ id: "failed", entrypoint: "false" });
  const [info] = await Promise.all([runtime.run({ entrypoint: "true", after: ["failed"] }), runtime.delete("failed")]);
  expect(info.errorType).toBe("JOB_DEPENDENCY_FAILED");
});

test.each([
  [
    "a cycle",
    [
      { id: "a", after: ["b"] },
      { id: "b", after: ["a"] },
    ],
    "a -> b -> a",
  ],
  ["a job that waits for itself", [{ id: "a", after: ["a"] }], "a -> a"],
  ["an unknown id", [{ id: "a", after: ["nobody"] }], '"nobody", and there is no such job'],
  ["an id twice", [{ id: "a" }, { id: "a" }], "two jobs with the id"],
  ["one bad job", [{ id: "a" }, { priority: "high" }], "Job 2 of the batch: priority"],
])("a batch with %s is refused whole", async (_what, jobs, message) => {
  const runtime = await openRuntime();
  const batch = [{ id: "fine" }, ...jobs].map((job) => ({ entrypoint: "true", ...job }));
  await expect(runtime.submitMany(batch)).rejects.toThrow(message);
  expect((await runtime.list()).jobs).toEqual([]);
  expect((await runtime.run(batch[0])).status).toBe("SUCCEEDED");
});

test("a failure runs down a chain of 20,000", async () => {
  const runtime = await openRuntime();
  const link = (_, index) => ({ id: `${index}`, entrypoint: "false", after: index ? [`${index - 1}`] : [] });
  const chain = await runtime.submitMany(Array.from({ length: 20_000 }, link).reverse());
  expect((await chain[0].wait()).message).toContain('"19998" is FAILED');
});
