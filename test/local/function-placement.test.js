import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime } from "troupe";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { call, functionFixture, resultOf, SITES, sites, TYPESCRIPT_LOADERS } from "../support/functions.js";
import { startHost } from "../support/host.js";
import { openRuntime, startJob, tempDir } from "../support/runtime.js";

let runtime;
beforeAll(async () => {
  runtime = await createRuntime({ resources: { cpus: 2 } });
});
afterAll(() => runtime.close());

describe("slots", () => {
  function mostAtOnce(path) {
    let running = 0;
    const lines = readFileSync(path, "utf8").trim().split("\n");
    return Math.max(...lines.map((line) => (line.startsWith("+") ? ++running : --running)));
  }

  test.each([
    ["CPUs", { resources: { cpus: 3 } }, {}],
    ["maxRunningJobs", { maxRunningJobs: 3 }, SITES["shared thread"]],
  ])("no more run, or show as RUNNING, than %s allow", async (_name, options, site) => {
    const own = await openRuntime(options);
    const path = join(tempDir(), "marks");
    let running = 0;
    let mostRunning = 0;
    own.on("job.started", () => {
      mostRunning = Math.max(mostRunning, ++running);
    });
    own.on("job.finished", () => running--);
    const submissions = Array.from({ length: 600 }, (_, index) => ({
      ...call("mark", path, index, { ms: index % 3 }),
      ...site,
    }));
    const results = await Promise.all((await own.submitMany(submissions)).map((job) => job.result()));
    expect(results).toEqual([...submissions.keys()]);
    expect(mostAtOnce(path)).toBeLessThanOrEqual(3);
    expect(mostRunning).toBeLessThanOrEqual(3);
  });

  test("functions that wait share a thread, and others have one each", async () => {
    const gate = join(tempDir(), "gate");
    const held = await startJob(runtime, call("untilFile", gate));
    const waiting = await runtime.submitMany(
      Array(300).fill({ ...call("untilFile", gate), ...SITES["shared thread"] }),
    );
    await expect.poll(async () => (await runtime.stats()).jobs.RUNNING).toBe(301);
    const { pid } = await resultOf(runtime, call("where"));
    expect(readdirSync(`/proc/${pid}/task`).length).toBeLessThan(60);
    writeFileSync(gate, "");
    await Promise.all([held, ...waiting].map((job) => job.result()));
  });

  test.each(sites("own thread", "shared thread"))(
    "jobs behind a spinning one go to another: %s",
    async (_name, site) => {
      const submissions = Array.from({ length: 2000 }, (_, index) => ({
        ...(index === 1000 ? call("spin") : call("echo", index)),
        ...site,
        stopGraceMs: 0,
      }));
      const jobs = await runtime.submitMany(submissions);
      const [spinner] = jobs.splice(1000, 1);
      await Promise.all(jobs.map((job) => job.result()));
      expect((await spinner.info()).status).toBe("RUNNING");
      expect((await spinner.stop()).status).toBe("STOPPED");
    },
  );
});

describe("in a program of its own", () => {
  test("an inline job runs on the caller's thread, and only its own output goes to its log", async () => {
    const host = startHost(`
      const runtime = await createRuntime();
      runtime.on("job.finished", () => say("from a listener"));
      const job = await runtime.submit({ ...${JSON.stringify(call("print", "inside"))}, inline: true });
      await job.result();
      say(await job.logs());
      const where = await (await runtime.submit({ ...${JSON.stringify(call("where"))}, inline: true })).result();
      say(where);`);
    expect(await host.heard()).toBe("from a listener");
    expect(await host.heard()).toBe("inside\nundefined\nbytes\n");
    await host.heard();
    expect(await host.heard()).toMatchObject({ pid: host.pid, isMainThread: true });
    expect((await host.ended).exitCode).toBe(0);
  });

  test.each(TYPESCRIPT_LOADERS)("TypeScript loads under %j", async (nodeOptions) => {
    const host = startHost(
      `const runtime = await createRuntime();
      const job = { module: ${JSON.stringify(functionFixture("typed.ts"))}, exportName: "double", args: [21] };
      for (const site of [{}, { cwd: "/" }]) say(await (await runtime.submit({ ...job, ...site })).result());`,
      { nodeOptions },
    );
    expect([await host.heard(), await host.heard()]).toEqual([42, 42]);
  });
});
