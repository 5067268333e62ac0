import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { execa } from "execa";
import { describe } from "vitest";
import { untilLogged } from "../support/runtime.js";
import { batchEngine, describeBatchEngine } from "./batch.js";
import { describeContract, say } from "./contract.js";
import { eventually, testOn } from "./stage.js";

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

  async queue(stage, options) {
    return { runtime: await stage.open(options), fields: { resources: { cpus: 64 } }, reason: /PartitionConfig/ };
  },

  deadEnd(stage) {
    const conf = `${readFileSync(process.env.SLURM_CONF, "utf8")}\nSlurmctldPort=6999\nMessageTimeout=2\n`;
    writeFileSync(stage.path("dead.conf"), conf);
    return `export SLURM_CONF=${stage.path("dead.conf")}`;
  },
});

describeContract(slurm);
describeBatchEngine(slurm);

const test = testOn(slurm);

describe.concurrent(slurm.name, () => {
  test("requests and options become Slurm's own", async ({ stage, expect }) => {
    const runtime = await stage.open({ partition: "main", args: ["--comment=ours"] });
    const fields = { resources: { cpus: 1.5, memoryBytes: 200 * 2 ** 20 }, timeoutMs: 200_000 };
    const job = await runtime.submit(stage.job("scontrol show job $SLURM_JOB_ID", fields));
    await job.result();
    const shown = (await job.logs()).split(/\s+/);
    const expected = ["CPUs/Task=2", "MinMemoryNode=200M", "TimeLimit=00:04:00", "Requeue=0", "Comment=ours"];
    expect(shown).toEqual(expect.arrayContaining(expected));
  });

  test("a job that Slurm refuses fails at once, in Slurm's words", async ({ stage, expect }) => {
    const runtime = await stage.open({ partition: "nowhere" });
    const info = await runtime.run(stage.job("true"));
    expect(info).toMatchObject({ exitReason: "ERROR", message: expect.stringMatching(/invalid partition/i) });
  });

  test("results are found after the controller has forgotten the jobs", async ({ stage, expect }) => {
    const options = { ...stage.wrap(slurm.programs), missingAfterMs: 3000 };
    stage.wrap(["squeue"], `[ -e ${stage.path("forget")} ] && exit 0`);
    const first = await stage.open(options);
    const line = (code) =>
      `echo $SLURM_JOB_ID >>${stage.path("ids")}; ${say("ready")}; ${stage.until("go")}; exit ${code}`;
    const jobs = await first.submitMany([0, 200].map((code) => stage.job(line(code), { id: `exit-${code}` })));
    for (const job of jobs) await untilLogged(job, "ready");
    await first.close();
    stage.touch("go");
    const ids = stage.read("ids").trim().replace("\n", ",");
    await eventually(async () => expect((await operator("squeue", ["--noheader", `--jobs=${ids}`])).stdout).toBe(""));
    stage.touch("forget");

    const second = await stage.open(options);
    expect(await (await second.getJob("exit-0")).wait()).toMatchObject({ status: "SUCCEEDED" });
    expect(await (await second.getJob("exit-200")).wait()).toMatchObject({ status: "FAILED", exitCode: 200 });
  });

  test("a job whose folder the node cannot see fails, naming the option", async ({ stage, expect }) => {
    const runtime = await stage.open({ args: ["--hold"] });
    const job = await runtime.submit(stage.job("true"));
    await eventually(async () => expect((await job.info()).message).toMatch(/JobHeld/));
    const [key] = readdirSync(stage.path("shared"));
    rmSync(stage.path(`shared/${key}`), { recursive: true });
    await execa("scontrol", ["release", `jobname=${key}`]);
    expect(await job.wait()).toMatchObject({ status: "FAILED", message: expect.stringContaining("sharedDirectory") });
  });
});

describe(slurm.name, () => {
  test("500 jobs in flight cost one call a poll, and are cancelled together", async ({ stage, expect }) => {
    const runtime = await stage.open({ ...stage.wrap(slurm.programs), args: ["--hold"] });
    const jobs = await runtime.submitMany(Array.from({ length: 500 }, () => stage.job("true")));
    await eventually(async () => {
      for (const job of jobs) expect((await job.info()).message).toMatch(/JobHeld/);
    });
    const calls = () => stage.read("calls").trim().split("\n");
    writeFileSync(stage.path("calls"), "");
    const began = performance.now();
    await eventually(() => expect(calls().length).toBeGreaterThanOrEqual(3));
    expect(calls().length).toBeLessThanOrEqual((performance.now() - began) / 1000 + 2);
    expect(new Set(calls())).toEqual(new Set(["squeue"]));

    const infos = await Promise.all(jobs.map((job) => job.stop()));
    expect(new Set(infos.map(({ status }) => status))).toEqual(new Set(["STOPPED"]));
    expect(calls().filter((program) => program === "scancel").length).toBeLessThan(10);
  });

  test("a job on a node that fails is LOST", async ({ stage, expect }) => {
    const runtime = await stage.open();
    const job = await runtime.submit(stage.job(`${say("ready")}; sleep 600`));
    await untilLogged(job, "ready");
    await execa("scontrol", ["update", "nodename=node1", "state=down", "reason=test"]);
    expect(await job.wait()).toMatchObject({ status: "FAILED", exitReason: "LOST" });
  });
});
