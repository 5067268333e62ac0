import { execa } from "execa";
import { describe } from "vitest";
import { batchEngine, describeBatchEngine } from "./batch.js";
import { describeContract } from "./contract.js";
import { testOn } from "./harness.js";

const qdel = (idOrName) => execa("qdel", [idOrName]);

const gridEngine = batchEngine({
  name: "Grid Engine",
  kind: "gridEngine",
  programs: ["qsub", "qstat", "qacct", "qdel"],
  identity: "$JOB_ID",
  cancel: qdel,
  cancelNamed: qdel,
  deadEnd: () => "export SGE_QMASTER_PORT=6999",

  async queue(harness, options) {
    return { runtime: await harness.open({ args: ["-h"], ...options }), fields: {}, reason: /held \(hqw\)/ };
  },
});

describeContract(gridEngine);
describeBatchEngine(gridEngine);

const test = testOn(gridEngine);

describe.concurrent(gridEngine.name, () => {
  test("requests and options become Grid Engine's own", async ({ harness, expect }) => {
    const runtime = await harness.open({ queue: "all.q" });
    const job = await runtime.submit(
      harness.job("qstat -j $JOB_ID", { resources: { memoryBytes: 1e6 }, timeoutMs: 60_000 }),
    );
    await job.result();
    expect(await job.logs()).toMatch(/hard resource_list: +(?=.*mem_free=1000000)(?=.*h_rt=73)/);
    expect(await job.logs()).toMatch(/hard_queue_list: +all.q/);
  });

  test("a job that Grid Engine refuses fails at once, in its words", async ({ harness, expect }) => {
    const runtime = await harness.open();
    const info = await runtime.run(harness.job("true", { resources: { custom: { unicorns: 1 } } }));
    expect(info).toMatchObject({
      exitReason: "ERROR",
      message: expect.stringContaining('unknown resource "unicorns"'),
    });
  });

  test("a job that is parked in an error state is deleted and fails", async ({ harness, expect }) => {
    const runtime = await harness.open({ args: ["-i", harness.path("nowhere")] });
    const info = await runtime.run(harness.job("true"));
    expect(info).toMatchObject({ status: "FAILED", exitReason: "ERROR", startedAt: null });
  });
});
