import assert from "node:assert/strict";
import { OUR_FUNCTIONS, onBullmq, onPiscina, onTroupe } from "../harness/function-queues.js";
import { compare, elapsedMs, figures, perSecond, unlessInstalled } from "../harness/measure.js";
import { runAll, withRuntime } from "../harness/troupe.js";

const MEGABYTE = 1_000_000;
const LINES = 1000;
const WAITING = { resources: { cpus: 0 } };
const ours = (exportName, ...args) => ({ module: OUR_FUNCTIONS, exportName, args });
const giving = (expected, { args, ...job }) => ({
  ...job,
  argsOf: () => args,
  check: (result) => assert.equal(result, expected),
});

async function stopAll(runtime, count) {
  const jobs = await runtime.submitMany(Array(count).fill({ ...ours("sleep", 600_000), ...WAITING }));
  while ((await runtime.stats()).jobs.RUNNING < count) await new Promise((resolve) => setTimeout(resolve, 10));
  return elapsedMs(() => Promise.all(jobs.map(async (job) => assert.equal((await job.stop()).status, "STOPPED"))));
}

/** Function jobs that are not no-ops. */
export default async function* functionLoads({ rounds, full }) {
  const scale = full ? 5 : 1;
  const large = giving(MEGABYTE, ours("lengthOf", "x".repeat(MEGABYTE)));
  yield compare({
    title: `${100 * scale} jobs with an argument of 1 MB`,
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "Troupe", measure: () => onTroupe(large, 100 * scale) },
      {
        name: "BullMQ, 4 threads",
        missing: unlessInstalled("redis-server"),
        measure: () => onBullmq(large, 100 * scale, 4),
      },
      { name: "bare piscina (stores nothing)", measure: () => onPiscina(large, 100 * scale) },
    ],
  });

  const envVars = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`NAME_${index}`, `value ${index}`]));
  const noOp = giving(1, ours("echo", 1));
  yield figures("Other kinds of function job", "jobs a second", {
    [`each printing ${LINES} lines`]: await onTroupe(giving(LINES, ours("chatter", LINES)), 100 * scale),
    "each printing one line": await onTroupe(giving(1, ours("chatter", 1)), 3000 * scale),
    "with 200 environment values": await onTroupe(noOp, 1000 * scale, { runtimeEnv: { envVars } }),
    "waiting 50 ms, cpus: 0": await onTroupe(giving(undefined, ours("sleep", 50)), 10_000 * scale, WAITING),
    "all throwing": await withRuntime({}, (runtime) =>
      perSecond(5000 * scale, () => runAll(runtime, 5000 * scale, ours("fail"), "FAILED")),
    ),
    "in a process each": await onTroupe(noOp, 20 * scale, { isolation: "process" }),
  });

  yield figures("Waiting for function jobs", "ms", {
    "submit to result, one at a time": await withRuntime({}, async (runtime) => {
      const inTurn = async (count) => {
        for (let done = 0; done < count; done++) await runAll(runtime, 1, ours("echo", 1));
      };
      await inTurn(50);
      return (await elapsedMs(() => inTurn(200))) / 200;
    }),
    "the first, which starts a worker": await withRuntime({}, (runtime) =>
      elapsedMs(() => runAll(runtime, 1, ours("echo", 1))),
    ),
    "stopping 1,000 at once": await withRuntime({}, (runtime) => stopAll(runtime, 1000)),
  });
}
