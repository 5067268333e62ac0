import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startHost } from "./support/host.js";
import { isAlive } from "./support/processes.js";
import { LAUNCHERS, openRuntime, startJob, tempDir, untilFile, untilStatus } from "./support/runtime.js";

/** A job that holds its resources until it is let go. */
async function hold(runtime, submission) {
  const gate = join(tempDir(), "gate");
  const job = await startJob(runtime, { entrypoint: `echo ready; ${untilFile(gate)}`, ...submission });
  return Object.assign(job, {
    letGo() {
      writeFileSync(gate, "");
      return job.wait();
    },
  });
}

/** Makes jobs that note their ids in one file, in the order in which they run. */
function diary() {
  const path = join(tempDir(), "diary");
  return {
    job: (id, rest) => ({ id, entrypoint: `echo ${id} >> ${path}`, ...rest }),
    path,
    read: () => (existsSync(path) ? readFileSync(path, "utf8").trim().split("\n") : []),
  };
}

const messageOf = async (job) => (await job.info()).message;
const inUse = async (runtime) => Object.entries((await runtime.stats()).resources).filter(([, { used }]) => used !== 0);
const allOf = (jobs) => Promise.all(jobs.map((job) => job.wait()));

describe("resources", () => {
  test("a job that can never fit fails at once with both numbers, is not retried, and blocks nobody", async () => {
    const runtime = await openRuntime({ resources: { cpus: 2 } });
    const [big, licensed, small] = await allOf(
      await runtime.submitMany([
        { entrypoint: "true", resources: { cpus: 100 }, retries: 3 },
        { entrypoint: "true", resources: { custom: { licences: 1 } } },
        { entrypoint: "true" },
      ]),
    );
    expect(big).toMatchObject({ status: "FAILED", errorType: "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE", attempts: [] });
    expect(big.message).toContain("100 cpus, and this runtime has 2");
    expect(licensed.message).toContain("1 custom.licences, and this runtime has 0");
    expect(small.status).toBe("SUCCEEDED");
  });

  test("fractions add up exactly", async () => {
    const runtime = await openRuntime({ resources: { cpus: 0.3 } });
    const tenth = { resources: { cpus: 0.1 } };
    const held = await Promise.all([hold(runtime, tenth), hold(runtime, { resources: { cpus: 0.2 } })]);
    const next = await runtime.submit({ entrypoint: "true", resources: { cpus: 0.0001 } });
    expect(await messageOf(next)).toContain("waiting for resources, 0.0001 cpus (0 of 0.3 free)");
    await Promise.all([...held.map((job) => job.letGo()), next.wait()]);
    expect(await inUse(runtime)).toEqual([]);
  });

  test("a waiting job takes nothing, and says what it lacks", async () => {
    const runtime = await openRuntime({
      resources: { cpus: 2, memoryBytes: 100, diskBytes: 10, custom: { seats: 1 } },
    });
    const first = await hold(runtime, { resources: { cpus: 0, diskBytes: 7, custom: { seats: 1 } } });
    const resources = { cpus: 2, memoryBytes: 100, diskBytes: 4, custom: { seats: 1 } };
    const second = await runtime.submit({ entrypoint: "true", resources });
    expect(await messageOf(second)).toContain("4 diskBytes (3 of 10 free) and 1 custom.seats (0 of 1 free)");
    expect((await runtime.stats()).resources).toMatchObject({ cpus: { used: 0 }, memoryBytes: { used: 0 } });
    await first.letGo();
    expect((await second.wait()).status).toBe("SUCCEEDED");
  });

  describe("CUDA_VISIBLE_DEVICES", () => {
    const setOnHost = (value) => {
      vi.stubEnv("CUDA_VISIBLE_DEVICES", value);
      onTestFinished(() => vi.unstubAllEnvs());
    };
    const devicesOf = async (runtime, submission) => {
      const entrypoint = 'echo "ready [$(printenv CUDA_VISIBLE_DEVICES || echo unset)]"; sleep 600';
      return /\[(.*)\]/.exec(await (await startJob(runtime, { entrypoint, ...submission })).logs())[1];
    };
    const gpus = (count) => ({ resources: { cpus: 0, gpus: count } });

    test("names whole devices, and packs fractions together", async () => {
      setOnHost(undefined);
      const runtime = await openRuntime({ resources: { cpus: 4, gpus: 4 } });
      const granted = [];
      for (const count of [0.5, 2, 0.25, 0.5]) granted.push(await devicesOf(runtime, gpus(count)));
      expect(granted).toEqual(["0", "1,2", "0", "3"]);
      const waiting = await runtime.submit({ entrypoint: "true", ...gpus(0.75) });
      expect(await messageOf(waiting)).toContain("0.75 gpus (0.75 of 4 free, but in pieces)");
    });

    test("draws on the host's own list, is empty for other requests, and is untouched for none", async () => {
      setOnHost("5, GPU-8932f937,-1,7");
      const runtime = await openRuntime({ resources: { cpus: 4, gpus: 2 } });
      const own = { runtimeEnv: { envVars: { CUDA_VISIBLE_DEVICES: "9" } } };
      expect(await devicesOf(runtime, { ...gpus(2), ...own })).toBe("5,GPU-8932f937");
      expect(await devicesOf(runtime, { resources: { cpus: 1 } })).toBe("");
      expect(await devicesOf(runtime, { resources: { cpus: 1 }, ...own })).toBe("9");
      expect(await devicesOf(runtime, {})).toBe("5, GPU-8932f937,-1,7");
      await expect(openRuntime({ resources: { gpus: 3 } })).rejects.toMatchObject({ field: "resources.gpus" });
    });

    test("a running job's device is not handed out again by the next runtime", async () => {
      setOnHost(undefined);
      const options = { stateDir: tempDir(), resources: { gpus: 2 } };
      const first = await openRuntime(options);
      expect(await devicesOf(first, gpus(1))).toBe("0");
      await first.close();
      expect(await devicesOf(await openRuntime(options), gpus(1))).toBe("1");
    });
  });

  test.each(LAUNCHERS)("processes that together pass memoryLimitBytes end with MEMLIMIT (%s)", async (launcher) => {
    const runtime = await openRuntime({ launcher });
    const grow = (wait) =>
      `${process.execPath} -e 'globalThis.b = Buffer.alloc(100e6, 1); setTimeout(() => {}, ${wait})'`;
    const [over, under] = await allOf(
      await runtime.submitMany([
        { entrypoint: `${grow(6e5)} & ${grow(6e5)}`, memoryLimitBytes: 190e6 },
        { entrypoint: grow(300), memoryLimitBytes: 190e6 },
      ]),
    );
    expect(over).toMatchObject({ status: "FAILED", errorType: "JOB_MEMORY_LIMIT", exitReason: "MEMLIMIT" });
    if (launcher === "auto") expect(over.usage.peakMemoryBytes).toBeGreaterThan(190e6);
    expect(under.status).toBe("SUCCEEDED");
  });

  test.each([
    [{ zone: "a" }, "local"],
    [{ zone: "!a" }, "other"],
    [{ zone: "in(c, b)" }, "other"],
    [{ zone: "!in(b,c)", "example.org/disk": "ssd" }, "local"],
    [{ absent: "!x" }, "local"],
    [{ constructor: "x" }, "nowhere"],
    [{ zone: "b", "example.org/disk": "ssd" }, "nowhere"],
  ])("the label selector %j runs a job on: %s", async (labelSelector, expected) => {
    const other = {
      labels: { zone: "b" },
      start: (_attempt, report) => report.ended({ exitCode: 7 }),
      attach() {},
      stop() {},
    };
    const runtime = await openRuntime({ labels: { zone: "a", "example.org/disk": "ssd" }, executors: { other } });
    const { exitCode, errorType } = await runtime.run({ entrypoint: "true", labelSelector });
    expect({ 0: "local", 7: "other", JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE: "nowhere" }[exitCode ?? errorType]).toBe(
      expected,
    );
  });
});

describe("order", () => {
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
});

describe("retries", () => {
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
    const entrypoint =
      "trap '' TERM; test -e pid && kill -0 $(cat pid) && touch overlap; echo $$ > pid; exec sleep 600";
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
});

describe("dependencies", () => {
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
    const [info] = await Promise.all([
      runtime.run({ entrypoint: "true", after: ["failed"] }),
      runtime.delete("failed"),
    ]);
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
