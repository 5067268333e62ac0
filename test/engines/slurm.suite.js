import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { describe } from "vitest";
import { untilLogged } from "../support/runtime.js";
import { batchEngine, describeBatchEngine } from "./batch.js";
import { describeContract, say } from "./contract.js";
import { eventually, testOn } from "./harness.js";

// Defaults that a user may have for these programs. They must not reach ours.
process.env.SQUEUE_PARTITION = "elsewhere";
process.env.SCANCEL_ACCOUNT = "another";
const operator = execa({ env: { SQUEUE_PARTITION: undefined, SCANCEL_ACCOUNT: undefined } });

const slurm = batchEngine({
  name: `Slurm ${process.env.SLURM_ACCOUNTING ? "with" : "without"} accounting`,
  kind: "slurm",
  programs: ["sbatch", "squeue", "sacct", "scancel"],
  identity: "$SLURM_JOB_ID",
  cancel: (id) => operator("scancel", [id]),
  cancelNamed: (name) => operator("scancel", ["--name", name]),

  async queue(harness, options) {
    return { runtime: await harness.open(options), fields: { resources: { cpus: 64 } }, reason: /PartitionConfig/ };
  },

  deadEnd(harness) {
    const conf = `${readFileSync(process.env.SLURM_CONF, "utf8")}\nSlurmctldPort=6999\nMessageTimeout=2\n`;
    writeFileSync(harness.path("dead.conf"), conf);
    return `export SLURM_CONF=${harness.path("dead.conf")}`;
  },
});

describeContract(slurm);
describeBatchEngine(slurm);

const test = testOn(slurm);

describe.concurrent(slurm.name, () => {
  test("requests and options become Slurm's own", async ({ harness, expect }) => {
    const runtime = await harness.open({ partition: "main", args: ["--comment=ours"] });
    const fields = { resources: { cpus: 1.5, memoryBytes: 200 * 2 ** 20 }, timeoutMs: 200_000 };
    const job = await runtime.submit(harness.job("scontrol show job $SLURM_JOB_ID", fields));
    await job.result();
    const shown = (await job.logs()).split(/\s+/);
    const expected = ["CPUs/Task=2", "MinMemoryNode=200M", "TimeLimit=00:04:00", "Requeue=0", "Comment=ours"];
    expect(shown).toEqual(expect.arrayContaining(expected));
  });

  test("a job that Slurm refuses fails at once, in Slurm's words", async ({ harness, expect }) => {
    const runtime = await harness.open({ partition: "nowhere" });
    const info = await runtime.run(harness.job("true"));
    expect(info).toMatchObject({ exitReason: "ERROR", message: expect.stringMatching(/invalid partition/i) });
  });

  test("results are found after the controller has forgotten the jobs", async ({ harness, expect }) => {
    const options = { ...harness.wrap(slurm.programs), missingAfterMs: 3000 };
    harness.wrap(["squeue"], `[ -e ${harness.path("forget")} ] && exit 0`);
    const first = await harness.open(options);
    const line = (code) =>
      `echo $SLURM_JOB_ID >>${harness.path("ids")}; ${say("ready")}; ${harness.until("go")}; exit ${code}`;
    const jobs = await first.submitMany([0, 200].map((code) => harness.job(line(code), { id: `exit-${code}` })));
    for (const job of jobs) await untilLogged(job, "ready");
    await first.close();
    harness.touch("go");
    const ids = harness.read("ids").trim().replace("\n", ",");
    await eventually(async () => expect((await operator("squeue", ["--noheader", `--jobs=${ids}`])).stdout).toBe(""));
    harness.touch("forget");

    const second = await harness.open(options);
    expect(await (await second.getJob("exit-0")).wait()).toMatchObject({ status: "SUCCEEDED" });
    expect(await (await second.getJob("exit-200")).wait()).toMatchObject({ status: "FAILED", exitCode: 200 });
  });

  test("a job whose folder the node cannot see fails, naming the option", async ({ harness, expect }) => {
    const runtime = await harness.open({ args: ["--hold"] });
    const job = await runtime.submit(harness.job("true"));
    await eventually(async () => expect((await job.info()).message).toMatch(/JobHeld/));
    const [key] = readdirSync(harness.path("shared"));
    rmSync(harness.path(`shared/${key}`), { recursive: true });
    await execa("scontrol", ["release", `jobname=${key}`]);
    expect(await job.wait()).toMatchObject({ status: "FAILED", message: expect.stringContaining("sharedDirectory") });
  });
});

describe(slurm.name, () => {
  test("500 jobs in flight cost one call a poll, and are cancelled together", async ({ harness, expect }) => {
    const runtime = await harness.open({ ...harness.wrap(slurm.programs), args: ["--hold"] });
    const jobs = await runtime.submitMany(Array.from({ length: 500 }, () => harness.job("true")));
    await eventually(async () => {
      for (const job of jobs) expect((await job.info()).message).toMatch(/JobHeld/);
    });
    const calls = () => harness.read("calls").trim().split("\n");
    writeFileSync(harness.path("calls"), "");
    const began = performance.now();
    await eventually(() => expect(calls().length).toBeGreaterThanOrEqual(3));
    expect(calls().length).toBeLessThanOrEqual((performance.now() - began) / 1000 + 2);
    expect(new Set(calls())).toEqual(new Set(["squeue"]));

    const infos = await Promise.all(jobs.map((job) => job.stop()));
    expect(new Set(infos.map(({ status }) => status))).toEqual(new Set(["STOPPED"]));
    expect(calls().filter((program) => program === "scancel").length).toBeLessThan(10);
  });

  test("a job on a node that fails is LOST", async ({ harness, expect }) => {
    const runtime = await harness.open();
    const job = await runtime.submit(harness.job(`${say("ready")}; sleep 600`));
    await untilLogged(job, "ready");
    await execa("scontrol", ["update", "nodename=node1", "state=down", "reason=test"]);
    expect(await job.wait()).toMatchObject({ status: "FAILED", exitReason: "LOST" });
  });
});
