import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { detectCapacity } from "../../src/queue/scheduler/capacity.ts";
import { amountsOf, demandFor } from "../../src/queue/scheduler/demand.ts";
import { ResourcePool } from "../../src/queue/scheduler/resource-pool.ts";
import { Scheduler } from "../../src/queue/scheduler/scheduler.ts";
import { residentBytesWithPs } from "../../src/system/processes/memory.ts";
import { writeTree } from "../support/files.js";
import { openRuntime, tempDir } from "../support/runtime.js";

const CAPACITY = { cpus: 4, gpus: 8, memoryBytes: 1000, custom: { seats: 2 } };
const SEED = 20_250_101;

const resources = fc.record(
  {
    cpus: fc.constantFrom(0, 0.1, 0.3, 1, 2.5, 4),
    gpus: fc.constantFrom(0, 0, 0.3, 0.6, 1, 2, 8),
    memoryBytes: fc.nat(1000),
    custom: fc.record({ seats: fc.constantFrom(0, 0.5, 2) }),
  },
  { requiredKeys: ["cpus"] },
);

/** Throws if the jobs, each with its `resources` and `devices`, hold more than there is. */
function checkCapacity(jobs) {
  const sum = (amountOf) => jobs.reduce((total, job) => total + (amountOf(job) ?? 0), -1e-9);
  const held = {
    cpus: sum((job) => job.resources.cpus) / CAPACITY.cpus,
    memory: sum((job) => job.resources.memoryBytes) / CAPACITY.memoryBytes,
    seats: sum((job) => job.resources.custom?.seats) / CAPACITY.custom.seats,
  };
  for (let gpu = 0; gpu < CAPACITY.gpus; gpu++)
    held[`gpu ${gpu}`] = sum((job) => (job.devices.includes(gpu) ? Math.min(job.resources.gpus, 1) : 0));
  for (const [name, share] of Object.entries(held)) if (share > 1) throw new Error(`Jobs hold ${share} of ${name}.`);
}

/** How many jobs of an endless stream are admitted while one job waits. Each step ends the oldest that runs. */
async function admissionsBefore(wanted, stream) {
  const pool = new ResourcePool(amountsOf({ ...CAPACITY, slots: 1000 }));
  const running = [];
  let admissions = 0;
  let seq = 0;
  const scheduler = new Scheduler(pool, {
    admit(grant) {
      running.push({ grant, resources: grant.job, devices: grant.gpus ?? [] });
      admissions++;
    },
  });
  const enqueue = (job) =>
    scheduler.enqueue({ job, seq: ++seq, priority: 0, demand: demandFor("slots", job), overtaken: 0, isQueued: true });
  const topUp = () => enqueue({ ...stream[seq % stream.length] });
  scheduler.resume();
  for (let count = 0; count < 20; count++) topUp();
  await null;
  enqueue(wanted);
  for (let step = 0; step < 2000; step++) {
    topUp();
    await null;
    checkCapacity(running);
    if (running.some((job) => job.resources === wanted)) return admissions;
    scheduler.release(running.shift().grant);
  }
  return Number.POSITIVE_INFINITY;
}

test("no stream of other jobs starves one", async () => {
  const examples = [[{ cpus: 0, gpus: 2 }, [{ cpus: 0, gpus: 0.6 }]]];
  const property = fc.asyncProperty(
    resources,
    fc.array(resources, { minLength: 1, maxLength: 4 }),
    async (wanted, stream) => {
      expect(await admissionsBefore({ ...wanted }, stream)).toBeLessThan(400);
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 500, examples });
});

test("under random jobs, stops and failures, capacity is never exceeded, all jobs end, and all of it is free at the end", async () => {
  vi.stubEnv("CUDA_VISIBLE_DEVICES", undefined);
  onTestFinished(() => vi.unstubAllEnvs());
  const plan = fc.record({
    resources: fc.oneof(resources, fc.constant({ cpus: 1 }), fc.constant({ cpus: 5 })),
    priority: fc.integer({ min: -1, max: 1 }),
    retries: fc.nat(2),
    work: fc.constantFrom("true", "true", "sleep 0.02", "false", "kill -9 $$"),
    dependency: fc.option(fc.nat(), { freq: 2 }),
    queueTimeoutMs: fc.constantFrom(undefined, undefined, undefined, 20),
    stopAfterMs: fc.constantFrom(undefined, undefined, undefined, 0, 10, 40),
  });
  const runtime = await openRuntime({ stateDir: tempDir(), resources: CAPACITY });
  let round = 0;

  const property = fc.asyncProperty(fc.array(plan, { minLength: 10, maxLength: 40, size: "max" }), async (plans) => {
    const idOf = (index) => `${round}-${index}`;
    round++;
    const jobs = await runtime.submitMany(
      plans.map(({ work, dependency, stopAfterMs: _, ...options }, index) => ({
        ...options,
        id: idOf(index),
        entrypoint: `echo "$CUDA_VISIBLE_DEVICES"; ${work}`,
        retryDelayMs: 2,
        after: dependency === null || index === 0 ? [] : [idOf(dependency % index)],
      })),
    );
    const stops = plans.map(
      ({ stopAfterMs }, index) => stopAfterMs !== undefined && delay(stopAfterMs).then(() => jobs[index].stop()),
    );
    const infos = await Promise.all(jobs.map((job) => job.wait()));
    await Promise.all(stops);

    const runs = [];
    for (const [index, info] of infos.entries()) {
      expect(info.attempts.length).toBeLessThanOrEqual(info.retries + 1);
      for (const { number, startedAt, endedAt } of info.attempts.filter((attempt) => attempt.startedAt !== null)) {
        const devices = (await jobs[index].logs({ attempt: number })).match(/\d/g)?.map(Number) ?? [];
        runs.push({ startedAt, endedAt, resources: info.resources, devices });
        const dependency = infos.find(({ id }) => id === info.after[0]);
        if (dependency) expect([dependency.status, dependency.endedAt <= startedAt]).toEqual(["SUCCEEDED", true]);
      }
    }
    for (const { startedAt: at } of runs) checkCapacity(runs.filter((run) => run.startedAt <= at && at < run.endedAt));
    expect(Object.values((await runtime.stats()).resources).filter(({ used }) => used !== 0)).toEqual([]);
    expect(await runtime.actors.list({ namespace: "supervisors" })).toEqual([]);
  });
  await fc.assert(property, { seed: SEED, numRuns: 15, endOnFailure: true });
});

const EIGHT_CPUS = {
  "proc/self/status": "Cpus_allowed_list:\t0-5,8,10-63\n",
  "sys/devices/system/cpu/online": "0-10\n",
};
const v2 = (group, quotas) => ({
  "proc/self/cgroup": `0::${group}\n`,
  "proc/self/mountinfo": "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
  ...Object.fromEntries(
    Object.entries(quotas).map(([path, quota]) => [`sys/fs/cgroup${path}/cpu.max`, `${quota} 100000\n`]),
  ),
});
const v1 = (quota) => ({
  "proc/self/cgroup": "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc\n0::/\n",
  "proc/self/mountinfo": [
    "40 38 0:33 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:15 - cgroup cgroup rw,cpu,cpuacct",
    "41 38 0:34 /docker/abc /sys/fs/cgroup/cpuset ro master:16 - cgroup cgroup rw,cpuset",
  ].join("\n"),
  "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": `${quota}\n`,
  "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
});

test.each([
  ["no control groups", {}, 8],
  ["no quota under v2", v2("/", { "": "max" }), 8],
  ["half a CPU under v2", v2("/", { "": 50_000 }), 1],
  ["a quota on a parent under v2", v2("/a/b", { "/a": 250_000, "/a/b": "max" }), 3],
  ["a quota above the machine's CPUs", v2("/", { "": 6_400_000 }), 8],
  ["no quota under v1", v1(-1), 8],
  ["one and a half CPUs under v1", v1(150_000), 2],
])("with %s, the CPUs are detected", (_what, files, cpus) => {
  const root = writeTree({ ...EIGHT_CPUS, ...files });
  expect(detectCapacity({}, root, root).resources.cpus).toBe(cpus);
});

test.each([
  [undefined, 3],
  ["2,0", 2],
  ["", 0],
  ["0,1,2,3", 3],
])("with three devices and CUDA_VISIBLE_DEVICES of %j, there are %i GPUs", (visible, gpus) => {
  vi.stubEnv("CUDA_VISIBLE_DEVICES", visible);
  onTestFinished(() => vi.unstubAllEnvs());
  const root = writeTree({ "dev/nvidia0": "", "dev/nvidia1": "", "dev/nvidia4": "", "dev/nvidiactl": "" });
  expect(detectCapacity({}, root, root).resources.gpus).toBe(gpus);
});

test("ps tells the memory that a limit is checked against where there is no /proc", () => {
  expect(residentBytesWithPs([{ pid: process.pid }]) / process.memoryUsage.rss()).toBeCloseTo(1, 0);
  expect(residentBytesWithPs([])).toBe(0);
});

test("a runtime detects what it is not told", async () => {
  const { resources } = await (await openRuntime({ resources: { memoryBytes: 5, cpus: undefined } })).stats();
  expect(resources.memoryBytes.total).toBe(5);
  expect(resources.cpus.total).toBeGreaterThanOrEqual(1);
  expect(resources.diskBytes.total).toBeGreaterThan(0);
});
