import { fileURLToPath } from "node:url";
import { Queue, Worker } from "bullmq";
import { Piscina } from "piscina";
import { perSecond, unlessInstalled } from "./measure.js";
import { withRedis } from "./redis.js";
import { withRuntime } from "./troupe.js";

const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
const BULLMQ_CONCURRENCIES = [8, 16, 32, 64];
const BATCH = 1000;

// BullMQ pipes each of its threads into these.
for (const stream of [process.stdout, process.stderr]) stream.setMaxListeners(0);

// A workload is `{ module, exportName, argsOf(index), check(result, index) }`.
export const OUR_FUNCTIONS = fixture("functions.js");

const indexesUpTo = (count) => Array.from({ length: count }, (_, index) => index);

/** Each contender first runs a tenth as many jobs untimed, to start its threads. */
async function afterWarmUp(count, runJobs) {
  await runJobs(Math.ceil(count / 10));
  return perSecond(count, () => runJobs(count));
}

/** Submits in batches, as BullMQ's `addBulk` does, without waiting for results in between. */
async function inBatches(count, submit) {
  const indexes = indexesUpTo(count);
  for (let first = 0; first < count; first += BATCH) await submit(indexes.slice(first, first + BATCH));
}

export function onTroupe({ module, exportName, argsOf, check }, count, options) {
  return withRuntime({}, (runtime) => {
    const runJobs = async (jobs) => {
      const results = [];
      await inBatches(jobs, async (indexes) => {
        const batch = indexes.map((index) => ({ module, exportName, args: argsOf(index), ...options }));
        for (const job of await runtime.submitMany(batch)) results.push(job.result());
      });
      for (const [index, result] of (await Promise.all(results)).entries()) check(result, index);
    };
    return afterWarmUp(count, runJobs);
  });
}

export function onBullmq({ module, exportName, argsOf, check }, count, concurrency) {
  return withRedis(async (connection) => {
    const queue = new Queue("bench", { connection });
    const worker = new Worker("bench", fixture("bullmq-processor.js"), {
      connection,
      concurrency,
      useWorkerThreads: true,
    });
    const runJobs = (jobs) =>
      new Promise((resolve, reject) => {
        let left = jobs;
        worker.removeAllListeners("completed").on("completed", (job, result) => {
          check(result, job.data.index);
          if (--left === 0) resolve();
        });
        worker.once("failed", (_job, error) => reject(error));
        const jobFor = (index) => ({ name: "job", data: { module, exportName, index, args: argsOf(index) } });
        inBatches(jobs, (indexes) => queue.addBulk(indexes.map(jobFor))).catch(reject);
      });
    return afterWarmUp(count, runJobs).finally(() => Promise.all([worker.close(), queue.close()]));
  });
}

export function onPiscina({ module, exportName, argsOf, check }, count) {
  const pool = new Piscina({ filename: module, name: exportName, idleTimeout: 60_000 });
  const runJobs = (jobs) =>
    Promise.all(indexesUpTo(jobs).map(async (index) => check(await pool.run(argsOf(index)[0]), index)));
  return afterWarmUp(count, runJobs).finally(() => pool.destroy());
}

/** BullMQ as a contender, at whichever concurrency did best in a trial. */
export async function bullmqAtItsBest(workload, count) {
  const missing = unlessInstalled("redis-server");
  if (missing) return { name: "BullMQ", missing };
  const trials = [];
  for (const concurrency of BULLMQ_CONCURRENCIES)
    trials.push({ concurrency, rate: await onBullmq(workload, Math.ceil(count / 2), concurrency) });
  const { concurrency } = trials.reduce((best, trial) => (trial.rate > best.rate ? trial : best));
  return {
    name: `BullMQ, ${concurrency} threads (syncs once a second)`,
    measure: () => onBullmq(workload, count, concurrency),
  };
}
