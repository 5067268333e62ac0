import { mkdirSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { describe } from "vitest";
import { untilLogged } from "../support/runtime.js";
import { describeContract, say } from "./contract.js";
import { eventually, testOn } from "./harness.js";

const address = process.env.RAY_ADDRESS;

async function recordsOf(id) {
  const records = await (await fetch(`${address}/api/jobs/`)).json();
  return records.filter(({ metadata }) => metadata?.troupe_job_id === id);
}

const ray = {
  name: "Ray",
  kind: "ray",
  options: () => ({ address }),
  identity: "$TROUPE_JOB_ID",
  leftovers: (_harness, id) => recordsOf(id),

  async cancel(id) {
    // Ray takes a POST from `fetch` for a browser's, and refuses it.
    const [{ submission_id }] = await recordsOf(id);
    await new Promise((resolve) =>
      request(`${address}/api/jobs/${submission_id}/stop`, { method: "POST" }, resolve).end(),
    );
  },

  async queue(harness) {
    return { runtime: await harness.open(), fields: { resources: { cpus: 64 } }, reason: /waiting for resources/ };
  },

  async outage(harness) {
    const { port, cut, mend } = await harness.relay(Number(new URL(address).port));
    return { options: { address: `http://127.0.0.1:${port}` }, cut, mend };
  },
};

describeContract(ray);

const test = testOn(ray);

describe.concurrent(ray.name, () => {
  test("the working directory is uploaded, less what is excluded", async ({ harness, expect }) => {
    mkdirSync(harness.path("project"));
    for (const name of ["kept", "skipped"]) writeFileSync(harness.path(`project/${name}`), `${name} file\n`);
    const runtimeEnv = { workingDir: harness.path("project"), excludes: ["skipped"] };
    const job = await (await harness.open()).submit(harness.job("cat *; pwd", { runtimeEnv }));
    await job.result();
    expect(await job.logs()).toMatch(/^kept file\n.*working_dir_files/m);
  });

  test("a job that is stopped in Ray's queue does not run when its turn comes", async ({ harness, expect }) => {
    const runtime = await harness.open();
    const resources = { cpus: 0, custom: { turn: 1 } };
    const holder = await runtime.submit(harness.job(`${say("ready")}; ${harness.until("go")}`, { resources }));
    await untilLogged(holder, "ready\n");
    const job = await runtime.submit(harness.job(`touch ${harness.path("ran")}`, { resources }));
    await eventually(async () => expect((await job.info()).message).toMatch(/waiting for resources/));
    expect(await job.stop()).toMatchObject({ status: "STOPPED" });
    harness.touch("go");
    await eventually(async () => expect(await recordsOf(job.id)).not.toMatchObject([{ end_time: null }]));
    expect(harness.has("ran")).toBe(false);
  });

  test("output that is not UTF-8 does not hold back the result", async ({ harness, expect }) => {
    const job = await (await harness.open()).submit(harness.job("printf '\\377\\n'"));
    expect(await job.wait()).toMatchObject({ status: "SUCCEEDED" });
    expect(await job.logs()).toContain("not UTF-8");
  });
});
