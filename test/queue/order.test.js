import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startHost } from "../support/host.js";
import { allOf, diary, hold, inUse, messageOf } from "../support/queue.js";
import { openRuntime, tempDir, untilFile, untilStatus } from "../support/runtime.js";

test("is by priority and then first come, and a paused queue admits nothing", async () => {
  const { job, read } = diary();
  const runtime = await openRuntime({ resources: { cpus: 1 }, paused: true });
  const priorities = { a: 0, b: -1, c: 5, d: 0, e: 5, f: 1 };
  const jobs = await runtime.submitMany(Object.entries(priorities).map(([id, priority]) => job(id, { priority })));
  expect(await messageOf(jobs[0])).toContain("waiting for the queue to be resumed");
  await runtime.resume();
  await allOf(jobs);
  expect(read()).toEqual(["c", "e", "f", "a", "d", "b"]);
});

test("an urgent job goes before quick ones that were handed out ahead, and a pause takes those back", async () => {
  const { job, read, path } = diary();
  const runtime = await openRuntime({ resources: { cpus: 1 } });
  const quick = await runtime.submitMany(
    Array.from({ length: 120 }, (_, index) =>
      job(`q${index}`, { entrypoint: `sleep 0.005; echo q${index} >> ${path}` }),
    ),
  );
  await quick[10].wait();
  await runtime.pause();
  await expect.poll(() => inUse(runtime)).toEqual([]);
  const ranBefore = read().length;
  expect((await runtime.stats()).jobs).toMatchObject({ SUCCEEDED: ranBefore, PENDING: 120 - ranBefore });
  await runtime.resume();
  await quick[ranBefore + 10].wait();
  const urgent = await runtime.submit({ entrypoint: `echo urgent >> ${path}`, priority: 1 });
  await allOf([urgent, ...quick]);
  expect(read().filter((id) => id !== "urgent")).toEqual(quick.map(({ id }) => id));
  expect(read().indexOf("urgent")).toBeLessThan(120);
});

test("small jobs fill a gap, but only so many pass a big one", async () => {
  const { job, read } = diary();
  const runtime = await openRuntime({ resources: { cpus: 2 } });
  const running = await hold(runtime);
  const big = await runtime.submit(job("big", { resources: { cpus: 2 } }));
  const small = await runtime.submitMany(Array.from({ length: 30 }, (_, index) => job(`s${index}`)));
  await small[15].wait();
  expect(await messageOf(small[16])).toContain("waiting for its turn");
  await running.letGo();
  await allOf([big, ...small]);
  expect(read().indexOf("big")).toBe(16);
});

test("a job that times out in the queue never runs, is not retried, and holds nothing", async () => {
  const { job, read } = diary();
  const runtime = await openRuntime({ resources: { cpus: 1 } });
  const running = await hold(runtime);
  const info = await runtime.run(job("late", { queueTimeoutMs: 50, retries: 2 }));
  expect(info).toMatchObject({ status: "FAILED", errorType: "JOB_QUEUE_TIMEOUT", attempts: [] });
  await running.letGo();
  await runtime.run(job("next"));
  expect(read()).toEqual(["next"]);
  expect(await runtime.actors.list({ namespace: "supervisors" })).toEqual([]);
  expect(await inUse(runtime)).toEqual([]);
});

test("5,000 sleeping jobs, 200 at a time, keep threads, descriptors and memory bounded", async () => {
  const host = startHost(
    `import { readdirSync } from "node:fs";
      const runtime = await createRuntime({ stateDir: ${JSON.stringify(tempDir())}, resources: { cpus: 200 } });
      const peaks = { threads: 0, descriptors: 0, running: 0, heapBytes: 0 };
      const jobs = await runtime.submitMany(Array(5000).fill({ entrypoint: ["sleep", "0.05"] }));
      for (let index = 0; index < jobs.length; index += 500) {
        await jobs[index].wait();
        gc();
        const now = {
          threads: readdirSync("/proc/self/task").length,
          descriptors: readdirSync("/proc/self/fd").length,
          running: (await runtime.stats()).jobs.RUNNING,
          heapBytes: process.memoryUsage().heapUsed,
        };
        for (const name in peaks) peaks[name] = Math.max(peaks[name], now[name]);
      }
      await Promise.all(jobs.map((job) => job.result()));
      say(peaks);`,
    { nodeOptions: ["--expose-gc"] },
  );
  const peaks = await host.heard();
  expect(peaks.running).toBeLessThanOrEqual(200);
  expect(peaks.threads).toBeLessThan(30);
  expect(peaks.descriptors).toBeLessThan(60);
  expect(peaks.heapBytes).toBeLessThan(60e6);
});

test("order, retries, back-off, queue timeouts and dependencies survive a SIGKILL of the host", async () => {
  const { job, read, path } = diary();
  const [stateDir, cwd] = [tempDir(), tempDir()];
  const options = { stateDir, resources: { cpus: 1 } };
  const retryDelayMs = 1000;
  const flaky = { id: "flaky", entrypoint: "echo try; false", retries: 2, retryDelayMs };
  const queued = [
    job("child", { after: ["low"], priority: 9 }),
    job("low", { priority: -1 }),
    job("first"),
    job("second"),
    job("urgent", { priority: 1 }),
    job("orphan", { after: ["flaky"] }),
    job("impatient", { queueTimeoutMs: 1500, priority: 5 }),
  ];
  const host = startHost(`
    import { once } from "node:events";
    const runtime = await createRuntime(${JSON.stringify(options)});
    await runtime.submit(${JSON.stringify(flaky)});
    await once(runtime, "job.retrying");
    await runtime.submit(${JSON.stringify({ id: "running", cwd, entrypoint: `${untilFile("gate")}; echo running >> ${path}` })});
    await once(runtime, "job.started");
    await runtime.submitMany(${JSON.stringify(queued)});
    say("queued");`);
  await host.heard();
  await host.crash();

  const runtime = await openRuntime(options);
  const infoOf = async (id) => (await runtime.getJob(id)).wait();
  await untilStatus(await runtime.getJob("running"), "RUNNING");
  expect((await infoOf("impatient")).errorType).toBe("JOB_QUEUE_TIMEOUT");
  writeFileSync(join(cwd, "gate"), "");
  expect((await infoOf("orphan")).errorType).toBe("JOB_DEPENDENCY_FAILED");
  await infoOf("child");
  expect(read()).toEqual(["running", "urgent", "first", "second", "low", "child"]);
  const { attempts } = await infoOf("flaky");
  expect(attempts).toHaveLength(3);
  expect(attempts[1].admittedAt - attempts[0].endedAt).toBeGreaterThanOrEqual(retryDelayMs);
  expect(attempts[2].admittedAt - attempts[1].endedAt).toBeGreaterThanOrEqual(2 * retryDelayMs);
  expect(await (await runtime.getJob("flaky")).logs({ attempt: 2 })).toBe("try\n");
});
