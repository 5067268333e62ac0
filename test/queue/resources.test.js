import { describe, expect, onTestFinished, test, vi } from "vitest";
import { allOf, hold, inUse, messageOf } from "../support/queue.js";
import { LAUNCHERS, openRuntime, startJob, tempDir } from "../support/runtime.js";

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
