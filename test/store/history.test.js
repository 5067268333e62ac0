import { existsSync, readdirSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { namesIn } from "../support/files.js";
import { call } from "../support/functions.js";
import { allJobs, IMPORT_FAULTS, instant, moveToHistory } from "../support/history.js";
import { HEAVY_JOB, strikeHistoryCall } from "../support/history-faults.js";
import { CLI, startHost } from "../support/host.js";
import { openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";
import { openServer } from "../support/server.js";

const idsIn = async (runtime, filter) => (await allJobs(runtime, filter)).map(({ id }) => id);
const [SMALL, LARGE] = ["s".repeat(20_000), "l".repeat(200_000)];

describe.each([
  ["with", () => tempDir()],
  ["without", () => undefined],
])("%s a stateDir", (_how, folder) => {
  test("a job that has moved is the same through its old handle and a new one", async () => {
    const runtime = await openRuntime({ stateDir: folder() });
    const jobs = await runtime.submitMany([
      { id: "retried é", entrypoint: "echo try; exit 3", retries: 1, retryDelayMs: 0, metadata: { "a\0": "\ud800" } },
      { id: "long", entrypoint: "seq 100000" },
      { id: "skipped", entrypoint: "true", after: ["retried é"] },
      { ...call("echo"), id: "small", args: [SMALL] },
      { ...call("echo"), id: "large", args: [LARGE] },
    ]);
    const allOf = async (job) => ({
      info: await job.wait(),
      logs: [await job.logs(), await job.logs({ tail: 1 }), await job.logs({ offset: 2 })],
      result: await job.result().catch(({ code }) => code),
    });
    const before = await Promise.all(jobs.map(allOf));
    const counts = (await runtime.stats()).jobs;
    await moveToHistory(runtime);

    expect(await Promise.all(jobs.map(allOf))).toEqual(before);
    expect(await Promise.all(jobs.map(({ id }) => runtime.getJob(id).then(allOf)))).toEqual(before);
    expect((await runtime.stats()).jobs).toEqual(counts);
    expect(await jobs[0].logs({ attempt: 2 })).toBe("try\n");
    expect(await (await jobs[3].rerun()).result()).toBe(SMALL);
    expect(await (await jobs[4].rerun()).result()).toBe(LARGE);
  });
});

test("an error that comes after its job has moved follows the job's log, and goes with it", async () => {
  const [stateDir, gate] = [tempDir(), join(tempDir(), "gate")];
  const runtime = await openRuntime({ stateDir });
  const job = await runtime.submit(call("throwAfterReturning", gate));
  await job.wait();
  await moveToHistory(runtime);
  expect(namesIn(join(stateDir, "logs"))).toEqual([]);

  writeFileSync(gate, "");
  await expect.poll(() => job.logs()).toMatch(/^ready\nUncaught after the job ended: Error: too late/);
  await runtime.delete(job.id);
  expect(namesIn(join(stateDir, "logs"))).toEqual([]);
});

test("small logs and values lose their files, large ones keep theirs, and all go with their job", async () => {
  const stateDir = tempDir();
  const filesIn = (name) => readdirSync(join(stateDir, name), { recursive: true }).filter((file) => file.includes("."));
  const first = await openRuntime({ stateDir });
  const small = await first.submit({ entrypoint: "echo hi" });
  const others = [{ entrypoint: "seq 100000" }, ...[SMALL, LARGE].map((text) => ({ ...call("echo"), args: [text] }))];
  const [, , large] = await Promise.all([...others.map((job) => first.run(job)), small.wait()]);
  await moveToHistory(first);
  await first.close();
  expect([filesIn("logs").length, filesIn("values").length]).toEqual([1, 2]);
  expect(await small.logs()).toBe("hi\n");
  const held = readdirSync("/proc/self/fd").filter((fd) => existsSync(`/proc/self/fd/${fd}`));
  expect(held.map((fd) => readlinkSync(`/proc/self/fd/${fd}`)).filter((path) => path.startsWith(stateDir))).toEqual([]);
  for (const name of namesIn(stateDir)) expect(statSync(join(stateDir, name)).mode & 0o077, name).toBe(0);

  const second = await openRuntime({ stateDir });
  expect(await (await second.getJob(large.id)).result()).toBe(LARGE);
  expect(await second.prune({ all: true })).toBe(4);
  expect([...filesIn("logs"), ...filesIn("values")]).toEqual([]);
});

test("an id in the history is taken until it is deleted, and can be depended on", async () => {
  const runtime = await openRuntime();
  await Promise.all([runtime.run({ id: "good", entrypoint: "true" }), runtime.run({ id: "bad", entrypoint: "false" })]);
  await moveToHistory(runtime);
  await expect(runtime.submit({ id: "good", entrypoint: "true" })).rejects.toMatchObject({ code: "ID_TAKEN" });
  expect((await runtime.run({ entrypoint: "true", after: ["good"] })).status).toBe("SUCCEEDED");
  expect((await runtime.run({ entrypoint: "true", after: ["bad"] })).errorType).toBe("JOB_DEPENDENCY_FAILED");
  const deleted = [];
  runtime.on("job.deleted", ({ id }) => deleted.push(id));
  await Promise.all([runtime.delete("good"), runtime.delete("good")]);
  expect(deleted).toEqual(["good"]);
  expect((await runtime.run({ id: "good", entrypoint: "true" })).status).toBe("SUCCEEDED");
});

test("any filter, in pages of any size, gives the same wherever the jobs are", async () => {
  const runtime = await openRuntime({ executors: { instant } });
  const words = ["red", "Red", 'q"uote', "100%", "a\0b", "日本", ""];
  const word = fc.constantFrom(...words);
  const metadata = fc.dictionary(fc.constantFrom("team", "a.b", "$"), word, { maxKeys: 2, noNullPrototype: true });
  const submissions = fc.sample(fc.record({ metadata, code: fc.nat(3), waits: fc.nat(99) }), {
    seed: 4,
    numRuns: 2700,
  });
  const finish = async (part) => {
    const jobs = await runtime.submitMany(
      part.map(({ metadata, code, waits }) => ({
        metadata,
        ...(waits === 0
          ? { entrypoint: "true", after: ["gate"] }
          : { entrypoint: [`${code >> 1}`, "and more"].join(" "), executor: "instant" }),
      })),
    );
    await Promise.all(jobs.filter((_, index) => part[index].waits > 0).map((job) => job.wait()));
  };
  await startJob(runtime, { id: "gate", entrypoint: "echo ready; sleep 600" });
  await finish(submissions.slice(0, 2500));
  await moveToHistory(runtime);
  await finish(submissions.slice(2500));
  const all = await allJobs(runtime);
  expect(all).toHaveLength(2701);

  const filters = fc.record(
    {
      status: fc.subarray(["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"]),
      metadata,
      search: fc.constantFrom(...words, "1 and", "ed", "_", all[2600].id.slice(3), "red\nRed"),
      limit: fc.constantFrom(97, 600, 10_000),
    },
    { requiredKeys: [], noNullPrototype: true },
  );
  const property = fc.asyncProperty(filters, async (filter) => {
    const { status, metadata = {}, search = "" } = filter;
    const expected = all.filter(
      (job) =>
        (status?.includes(job.status) ?? true) &&
        Object.entries(metadata).every(([key, value]) => job.metadata?.[key] === value) &&
        [job.id, job.entrypoint, ...Object.values(job.metadata ?? {})].some((text) => text.includes(search)),
    );
    expect(await idsIn(runtime, filter)).toEqual(expected.map(({ id }) => id));
  });
  await fc.assert(property, { seed: 5, numRuns: 80 });
});

test("the server and the offline command read the history", async () => {
  const stateDir = tempDir();
  const { runtime, server, call: send } = await openServer({ stateDir });
  await runtime.run({ id: "moved", entrypoint: "echo one; echo two" });
  await moveToHistory(runtime);
  expect((await send("GET", "/v1/jobs/moved/logs?tail=1")).body).toBe("two\n");
  expect((await send("GET", "/v1/jobs/moved/log-window")).body).toMatchObject({ size: 8, text: "one\ntwo\n" });
  expect((await send("GET", "/api/jobs/")).body).toMatchObject([{ submission_id: "moved", status: "SUCCEEDED" }]);
  await server.close();

  const troupe = async (...words) => (await execa(process.execPath, [CLI, ...words, "--state-dir", stateDir])).stdout;
  for (const then of [() => runtime.close(), () => {}]) {
    expect(JSON.parse(await troupe("list", "--json"))).toMatchObject([{ id: "moved" }]);
    expect(await troupe("logs", "--follow", "moved")).toBe("one\ntwo");
    await then();
  }
  expect(namesIn(join(stateDir, "logs"))).toEqual([]);
});

describe("a crash", () => {
  test.each([
    ["add", "before"],
    ["add", 40],
    ["add", "after"],
    ["tidy", "before"],
    ["tidy", "after"],
  ])("at the move's %s (%s) loses and doubles nothing", async (method, when) => {
    const stateDir = tempDir();
    const host = startHost(`${IMPORT_FAULTS}
      const runtime = await createRuntime(${JSON.stringify({ stateDir })});
      for (const id of ["a", "b"]) await runtime.run({ id, entrypoint: "echo " + id });
      await runtime.run({ ...${JSON.stringify(call("echo"))}, id: "c", args: ["l".repeat(${LARGE.length})] });
      strikeHistoryCall(${JSON.stringify({ method, when })});
      await runtime.run({ ...HEAVY_JOB, id: "heavy" });
      setInterval(() => {}, 1000);`);
    expect((await host.ended).signal).toBe("SIGKILL");

    const offline = await execa(process.execPath, [CLI, "status", "--json", "--state-dir", stateDir]);
    expect(JSON.parse(offline.stdout).jobs).toMatchObject({ SUCCEEDED: 3, FAILED: 1 });
    for (const ids of [
      ["heavy", "c", "b", "a"],
      ["heavy", "c", "b"],
    ]) {
      const runtime = await openRuntime({ stateDir });
      expect(await idsIn(runtime)).toEqual(ids);
      expect((await runtime.stats()).jobs).toMatchObject({ SUCCEEDED: ids.length - 1, FAILED: 1 });
      expect(await (await runtime.getJob("b")).logs()).toBe("b\n");
      expect(await (await runtime.getJob("c")).result()).toBe(LARGE);
      if (ids.includes("a")) await runtime.delete("a");
      await runtime.close();
    }
    expect(namesIn(join(stateDir, "logs"))).toEqual([]);
  });

  test.each([0, "after"])("of the history's thread alone (%s) is got over", async (when) => {
    const runtime = await openRuntime({ stateDir: tempDir() });
    await runtime.run({ id: "a", entrypoint: "echo a" });
    const struck = new Promise((resolve) =>
      strikeHistoryCall({ method: "add", when }, (worker) => resolve(worker.terminate())),
    );
    await runtime.run({ ...HEAVY_JOB, id: "heavy" });
    await struck;
    await runtime.delete("heavy");
    expect(await idsIn(runtime)).toEqual(["a"]);
    expect((await runtime.stats()).jobs).toMatchObject({ SUCCEEDED: 1, FAILED: 0 });
    expect(await (await runtime.getJob("a")).logs()).toBe("a\n");
  });
});

test("noisy failures that would not fit in the heap are run, opened, pruned and salvaged within it", async () => {
  const stateDir = tempDir();
  const host = startHost(
    `import { salvage } from "troupe";
    const failure = { errorType: "JOB_LOST", exitReason: "LOST" };
    const start = (_attempt, report) => report.ended({ failure: { ...failure, message: crypto.randomUUID().repeat(550) } });
    const options = { stateDir: ${JSON.stringify(stateDir)}, executors: { noisy: { maxInFlight: 50, start, attach() {}, stop() {} } } };
    let runtime = await createRuntime(options);
    for (let round = 0; round < 50; round++)
      await Promise.all(Array.from({ length: 100 }, () => runtime.run({ entrypoint: "true", executor: "noisy" })));
    await runtime.close();
    const { keptJobs } = await salvage(options.stateDir);
    await (await createRuntime({ ...options, retention: { maxCount: 10 } })).close();
    runtime = await createRuntime(options);
    say([keptJobs, (await runtime.stats()).jobs.FAILED]);`,
    { nodeOptions: ["--max-old-space-size=48"] },
  );
  expect(await host.heard()).toEqual([5000, 10]);
  expect(statSync(join(stateDir, "history.sqlite")).size).toBeLessThan(10_000_000);
});

test("retention and prune spare what an unfinished job depends on, until it ends", async () => {
  const gate = join(tempDir(), "gate");
  const options = { stateDir: tempDir(), resources: { cpus: 4 } };
  const first = await openRuntime(options);
  await first.run({ id: "moved", entrypoint: "true" });
  await first.run({ id: "unneeded", entrypoint: "true" });
  await moveToHistory(first);
  await first.run({ id: "recent", entrypoint: "true" });
  const submitted = first.submitMany([
    { id: "slow", entrypoint: untilFile(gate) },
    { id: "last", entrypoint: "true", after: ["moved", "recent", "slow"] },
  ]);
  expect(await first.prune({ all: true })).toBe(1);
  await submitted;
  await first.close();

  const second = await openRuntime({ ...options, retention: { maxAgeMs: 0 } });
  await second.run({ id: "passing", entrypoint: "true" });
  await expect.poll(() => idsIn(second)).toEqual(["last", "slow", "recent", "moved"]);
  writeFileSync(gate, "");
  await expect.poll(() => idsIn(second)).toEqual([]);
});

test("prune counts the working set and the history as one, and two at once delete no more than one", async () => {
  const runtime = await openRuntime({ executors: { instant } });
  const run = async (ids) => {
    for (const id of ids)
      await runtime.run({ id, entrypoint: id === id.toUpperCase() ? "1" : "0", executor: "instant" });
  };
  await run("aBcD");
  await moveToHistory(runtime);
  await run("eF");
  expect(await runtime.prune({ status: "FAILED", maxCount: 2 })).toBe(1);
  expect(await Promise.all([runtime.prune({ maxCount: 3 }), runtime.prune({ maxCount: 3 })])).toEqual([2, 0]);
  expect(await idsIn(runtime)).toEqual(["F", "e", "D"]);
});
