import assert from "node:assert/strict";
import { createRuntime } from "troupe";
import { inProcess, instant } from "./troupe.js";

const BATCH = 5000;

const countIn = ({ jobs }) => jobs.SUCCEEDED + jobs.FAILED;

/**
 * Stores finished jobs in a folder, through the runtime. Each has one of 1,000 customers in
 * its metadata. Every thousandth has an id of its own, and fails.
 */
export async function fillStore(stateDir, count) {
  const failing = { ...instant(), start: (_attempt, report) => report.ended({ exitCode: 1 }) };
  const runtime = await createRuntime({ stateDir, executors: { instant: instant(), failing } });
  const before = countIn(await runtime.stats());
  const submissionOf = (number) => ({
    entrypoint: "python train.py --fold 3",
    metadata: { customer: String(Math.floor(number / 7) % 1000) },
    ...(number % 1000 === 0 ? { id: `job-${number}`, executor: "failing" } : { executor: "instant" }),
  });
  for (let done = 0; done < count; done += BATCH) {
    const length = Math.min(BATCH, count - done);
    const jobs = await runtime.submitMany(Array.from({ length }, (_, index) => submissionOf(before + done + index)));
    await Promise.all(jobs.map((job) => job.wait()));
  }
  assert.equal(countIn(await runtime.stats()), before + count);
  await runtime.close();
}

/** Opens a folder of `count` jobs in a fresh process, times its reads, and leaves it with the jobs that it had. */
export function probeStore(stateDir, count) {
  return inProcess(
    `import assert from "node:assert/strict";
    import { createRuntime } from "troupe";
    import { elapsedMs, percentile, perSecond } from "./harness/measure.js";
    const count = ${count};
    let runtime;
    const opening = await elapsedMs(async () => { runtime = await createRuntime(${JSON.stringify({ stateDir, paused: true })}); });
    gc();
    const heapMb = process.memoryUsage().heapUsed / 1e6;

    const times = { opening };
    const below = (limit) => Math.floor(Math.random() * limit);
    const page = async (options) => assert.notEqual((await runtime.list(options)).jobs.length, 0);
    const reads = {
      "a look-up": async () => (await runtime.getJob("job-" + 1000 * below(count / 1000))).info(),
      "a page of list": () => page({ cursor: String(count - below(count / 2)) }),
      "a page by a rare status": () => page({ status: "FAILED", cursor: String(count - below(count / 2)) }),
      "a page by metadata": () => page({ metadata: { customer: String(below(1000)) } }),
      "a list whose filter matches nothing": () => runtime.list({ status: "STOPPED" }),
    };
    for (const [name, read] of count > 0 ? Object.entries(reads) : []) {
      const samples = [];
      while (samples.length < 100) samples.push(await elapsedMs(read));
      times[name] = percentile(samples, 0.5);
      times[name + ", the slowest of 100"] = Math.max(...samples);
    }
    times["a search that matches nothing"] = await elapsedMs(() => runtime.list({ search: "no such text" }));

    const jobs = [];
    const submitOneByOne = async (left) => { while (left-- > 0) jobs.push(await runtime.submit({ entrypoint: "true" })); };
    await submitOneByOne(500);
    const submitRate = await perSecond(1000, () => submitOneByOne(1000));
    await Promise.all(jobs.map(async (job) => runtime.delete((await job.stop()).id)));
    await runtime.close();
    console.log(JSON.stringify({ times, heapMb, submitRate }));`,
    ["--expose-gc"],
  );
}
