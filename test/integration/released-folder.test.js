import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { afterAll, beforeAll, expect, test } from "vitest";
import { namesIn, writeTree } from "../support/files.js";
import { allJobs } from "../support/history.js";
import { ROOT } from "../support/host.js";
import { openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";

/** Version 0.1.0, which writes format 1. */
const RELEASE = "ce7b799";

const checkout = mkdtempSync(join(tmpdir(), "troupe-release-"));
let released;
afterAll(() => rmSync(checkout, { recursive: true, force: true }));

beforeAll(async () => {
  await execa({ cwd: ROOT })`git archive ${RELEASE}`.pipe`tar -x -C ${checkout}`;
  // The npm that runs the tests passes its own settings down, this project's folder among them.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => name !== "npm_config_local_prefix"));
  const run = execa({ cwd: checkout, env, extendEnv: false });
  await run`npm ci --prefer-offline --no-audit --ignore-scripts`;
  await run`node esbuild.config.js`;
  released = await import(pathToFileURL(join(checkout, "dist/index.js")));
});

const WORK = `import { existsSync } from "node:fs";
  export default async function (value, gate) {
    console.log("ready");
    while (gate && !existsSync(gate)) await new Promise((resolve) => setTimeout(resolve, 20));
    if (value === "throw") throw new RangeError("wide");
    if (gate) console.log("done");
    return value;
  }
  export const quiet = (value) => value;`;

async function contentsOf(runtime) {
  const contents = [];
  for (const info of await allJobs(runtime)) {
    const job = await runtime.getJob(info.id);
    const result = info.endedAt && (await job.result().catch(({ code, cause }) => [code, cause?.name]));
    contents.push({ info, log: await job.logs(), result });
  }
  return contents;
}

test("a folder of the released version opens with every record, log and result equal, and its jobs run on", async () => {
  const folder = writeTree({ "work.mjs": WORK });
  const [module, gate, stateDir] = [join(folder, "work.mjs"), join(folder, "gate"), tempDir()];
  const options = { stateDir, resources: { cpus: 4 }, paused: false };
  const old = await released.createRuntime(options);
  const values = [1, new Map([[1n, new Date(0)]]), "s".repeat(20_000), "l".repeat(200_000), "throw"];
  const finished = await old.submitMany([
    ...values.map((value) => ({ module, args: [value] })),
    { entrypoint: "echo try; exit 3", retries: 1, retryDelayMs: 0, metadata: { team: "data" } },
    { entrypoint: "seq 50000" },
    ...Array.from({ length: 9000 }, (_, index) => ({ module, exportName: "quiet", args: [index] })),
  ]);
  await Promise.all(finished.map((job) => job.wait()));
  await old.delete(finished[100].id);
  const running = [
    await startJob(old, `echo ready; ${untilFile(gate)}; echo done`),
    await startJob(old, { module, args: ["thread", gate] }),
    await startJob(old, { module, args: ["process", gate], isolation: "process" }),
  ];
  await old.pause();
  const queued = await old.submitMany([
    { entrypoint: "echo queued", after: [finished[0].id] },
    { module, args: [values[3]] },
  ]);
  const before = await contentsOf(old);
  await expect(createRuntime(options)).rejects.toMatchObject({ code: "STATE_LOCKED" });
  await old.close();

  const runtime = await openRuntime({ ...options, paused: true });
  expect(await contentsOf(runtime)).toEqual(before);
  expect(namesIn(stateDir)).toContain("history.sqlite");
  await runtime.resume();
  writeFileSync(gate, "");
  const jobs = await Promise.all([...running, ...queued].map(({ id }) => runtime.getJob(id)));
  const results = await Promise.all(jobs.map((job) => job.result()));
  expect(results).toEqual([undefined, "thread", "process", undefined, values[3]]);
  for (const job of jobs.slice(0, 3)) expect(await job.logs()).toBe("ready\ndone\n");
  await runtime.close();
  await expect(released.createRuntime(options)).rejects.toMatchObject({ code: "STATE_TOO_NEW" });
});
