import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { compare, elapsedMs, figures, perSecond } from "../harness/measure.js";
import { runAll, withRuntime } from "../harness/troupe.js";

const SLOTS = 4;

/** Commands that are not no-ops. */
export default async function* commandLoads({ rounds }) {
  const manyValues = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`SETTING_${n}`, "x".repeat(40)]));
  for (const [title, count, entrypoint, envVars, status] of [
    ["with 200 environment values", 1000, "/bin/true", manyValues],
    ["of 50 ms", 80, "sleep 0.05"],
    ["that each print 1 MB", 300, "seq 160000"],
    ["that all fail", 1000, "echo broken; /bin/false", undefined, "FAILED"],
  ]) {
    const job = { entrypoint, runtimeEnv: envVars && { envVars } };
    const troupe = () =>
      withRuntime({ resources: { cpus: SLOTS } }, async (runtime) => {
        await runAll(runtime, 1, job, status);
        return perSecond(count, () => runAll(runtime, count, job, status));
      });
    const options = { input: `${entrypoint}\0`.repeat(count), env: envVars, stdout: "ignore", reject: !status };
    const xargs = () => perSecond(count, () => execa("xargs", ["-0", "-n1", `-P${SLOTS}`, "sh", "-c"], options));
    const contenders = [
      { name: "Troupe", measure: troupe },
      { name: "xargs -P, keeping no output (the limit)", measure: xargs },
    ];
    yield await compare({ title: `${count} commands ${title}`, unit: "jobs a second", rounds, contenders });
  }

  yield figures("Stopping 1000 running jobs at once", "ms", { "until all are STOPPED": await timeToStop(1000) });
}

function timeToStop(count) {
  return withRuntime({}, async (runtime) => {
    const jobs = await runtime.submitMany(Array(count).fill({ entrypoint: "sleep 600; true", resources: { cpus: 0 } }));
    while ((await runtime.stats()).jobs.RUNNING < count) await delay(50);
    return elapsedMs(() => Promise.all(jobs.map(async (job) => assert.equal((await job.stop()).status, "STOPPED"))));
  });
}
