import { expect, test } from "vitest";
import { call, sites } from "../support/functions.js";
import { launchersOf } from "../support/processes.js";
import { openRuntime, startJob, untilFile } from "../support/runtime.js";
import { newUser } from "./support.js";

test("with no runtime open, each kind of job has the result that the next runtime stores", async () => {
  const { json, write, home, stateDir } = newUser();
  const gate = `${home}/gate`;
  const module = write(
    "jobs.mjs",
    `import { untilFile } from ${JSON.stringify(call().module)};
    export const returns = untilFile;
    export const throws = (gate) => untilFile(gate).then(() => { throw new Error("no"); });
    export const exits = (gate) => untilFile(gate).then(() => process.exit(0));`,
  );
  const functions = sites("own thread", "own process").flatMap(([name, site]) =>
    ["returns", "throws", "exits"].map((exportName) => ({
      id: `${exportName} ${name}`,
      module,
      exportName,
      args: [gate],
      ...site,
    })),
  );
  const held = `echo ready; ${untilFile(gate)}`;
  const commands = [{ id: "exit 3", entrypoint: `${held}; exit 3` }];
  const first = await openRuntime({ stateDir, resources: { cpus: 10 } });
  await Promise.all([...functions, ...commands].map((submission) => startJob(first, submission)));
  await first.close();
  write("gate", "");
  await expect.poll(() => launchersOf(stateDir)).toEqual([]);

  const summary = (jobs) => Object.fromEntries(jobs.map((job) => [job.id, [job.status, job.errorType, job.exitCode]]));
  const seen = () => json("list").then((listed) => summary(listed.jobs ?? listed));
  await expect.poll(async () => Object.values(await seen()).map(([status]) => status)).not.toContain("RUNNING");
  const offline = await seen();
  expect(offline["throws own process"]).toEqual(["FAILED", "JOB_FUNCTION_ERROR", null]);
  expect(offline).toEqual(summary((await (await openRuntime({ stateDir })).list()).jobs));
});
