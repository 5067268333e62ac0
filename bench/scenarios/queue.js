import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { compare, elapsedMs } from "../harness/measure.js";
import { instant, withRuntime } from "../harness/troupe.js";

const NO_OP = { module: new URL("../fixtures/no-op.js", import.meta.url) };
const CAPACITY = { cpus: 8, memoryBytes: 16 * 2 ** 30, custom: { seats: 4 } };

/** The same run of sizes and priorities each time. Nearly every job differs from the others. */
function mixedJobs() {
  let state = 1;
  const random = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return () => ({
    ...NO_OP,
    priority: Math.floor(3 * random()),
    resources: {
      cpus: Math.ceil(40 * random()) / 10,
      memoryBytes: Math.round(2 ** (26 + 7 * random())),
      custom: { seats: Math.floor(2 * random()) },
    },
  });
}

/** The package does not export its scheduler, so this builds it from the source. */
async function loadScheduler() {
  const contents = ["scheduler", "resource-pool", "demand"].map((name) => `export * from "./${name}.ts";`).join("");
  const stdin = { contents, resolveDir: fileURLToPath(new URL("../../src/queue/scheduler", import.meta.url)) };
  const { outputFiles } = await build({ stdin, bundle: true, format: "esm", write: false });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}

/** One job ends and one arrives at each step, which is the worst case: no pass over the queue is shared. */
const schedulerAlone = ({ Scheduler, ResourcePool, amountsOf, demandFor }, depth, count) => ({
  name: `${depth} queued`,
  async measure() {
    const nextJob = mixedJobs();
    const running = [];
    const pool = new ResourcePool(amountsOf({ ...CAPACITY, slots: 1024 }));
    const scheduler = new Scheduler(pool, { admit: (grant) => running.push(grant) });
    const tickets = Array.from({ length: depth + count }, nextJob).map(({ priority, resources }, seq) => {
      return { seq, priority, demand: demandFor("slots", resources), overtaken: 0, isQueued: true };
    });
    for (const ticket of tickets.slice(0, depth)) scheduler.enqueue(ticket);
    await scheduler.resume();
    const ms = await elapsedMs(async () => {
      for (const ticket of tickets.slice(depth)) {
        scheduler.enqueue(ticket);
        await scheduler.release(running.shift());
      }
    });
    return (1000 * ms) / count;
  },
});

/** Each job that ends is replaced, so that the queue stays as deep as it began. */
const admission = (depth, count) => ({
  name: `${depth} queued`,
  measure: () =>
    withRuntime({ resources: CAPACITY, paused: true }, async (runtime) => {
      const nextJob = mixedJobs();
      await runtime.submitMany(Array.from({ length: depth }, nextJob));
      const finish = (jobs) =>
        new Promise((resolve, reject) => {
          let left = jobs;
          runtime.on("job.finished", function replace({ status, message }) {
            if (status !== "SUCCEEDED") reject(new Error(message));
            runtime.submit(nextJob()).catch(reject);
            if (--left === 0) resolve(runtime.off("job.finished", replace));
          });
        });
      await Promise.all([finish(count / 4), runtime.resume()]);
      return (1000 * (await elapsedMs(() => finish(count)))) / count;
    }),
});

const SHAPES = {
  chain: (index) => (index === 0 ? [] : [String(index - 1)]),
  "fan-in": (index, count) => (index < count - 1 ? [] : Array.from({ length: index }, (_, other) => String(other))),
};

const graph = (shape, count) => ({
  name: `${count} jobs`,
  measure: () =>
    withRuntime({ executors: { instant: instant() } }, async (runtime) => {
      const job = { entrypoint: "true", executor: "instant" };
      await runtime.run(job);
      const jobs = Array.from({ length: count }, (_, index) => ({
        ...job,
        id: String(index),
        after: SHAPES[shape](index, count),
      }));
      const ms = await elapsedMs(async () => (await runtime.submitMany(jobs)).at(-1).result());
      assert.equal((await runtime.stats()).jobs.SUCCEEDED, count + 1);
      return (1000 * ms) / count;
    }),
});

export default async function* queue({ rounds, full }) {
  const common = { unit: "microseconds a job", better: "lower", rounds: full ? rounds : 1 };
  const count = full ? 5000 : 2000;
  const parts = await loadScheduler();
  const alone = [1000, 100_000].map((depth) => schedulerAlone(parts, depth, 2 * count));
  yield compare({ ...common, rounds, title: "Admitting jobs of mixed sizes, the scheduler alone", contenders: alone });
  const title = "Running no-op functions of mixed sizes from a queue";
  yield compare({ ...common, title, contenders: [admission(1000, count), admission(100_000, count)] });
  for (const shape of Object.keys(SHAPES)) {
    const contenders = [graph(shape, 1000), graph(shape, 10_000)];
    yield compare({ ...common, title: `A ${shape} of dependencies, on an executor that does nothing`, contenders });
  }
}
