import { compare, figures, withTempDir } from "../harness/measure.js";
import { fillStore, inProcess } from "../harness/troupe.js";

/** Opens a folder in a fresh process, and leaves it with the jobs that it had. */
const probe = (stateDir) =>
  inProcess(
    `import { createRuntime } from "troupe";
    import { elapsedMs, percentile, perSecond } from "./harness/measure.js";
    let runtime;
    const openMs = await elapsedMs(async () => { runtime = await createRuntime(${JSON.stringify({ stateDir, paused: true })}); });
    gc();
    const heapBytes = process.memoryUsage().heapUsed;
    const listMs = async (options) => {
      const times = [];
      while (times.length < 9) times.push(await elapsedMs(() => runtime.list(options)));
      return percentile(times, 0.5);
    };
    const [pageMs, fruitlessMs] = [await listMs({}), await listMs({ status: "FAILED" })];
    const jobs = [];
    const submitOneByOne = async (count) => { while (count-- > 0) jobs.push(await runtime.submit({ entrypoint: "true" })); };
    await submitOneByOne(500);
    const submitRate = await perSecond(1000, () => submitOneByOne(1000));
    await Promise.all(jobs.map(async (job) => runtime.delete((await job.stop()).id)));
    await runtime.close();
    console.log(JSON.stringify({ openMs, heapBytes, pageMs, fruitlessMs, submitRate }));`,
    ["--expose-gc"],
  );

export default async function* store({ rounds, full }) {
  for (const count of full ? [100_000, 1_000_000] : [100_000]) {
    const stateDir = await withTempDir((path) => fillStore(path, count).then(() => path));
    const stored = `${count.toLocaleString("en")} jobs stored`;
    const probes = [];
    const submitRateIn = async (path) => {
      const result = await probe(path);
      if (path === stateDir) probes.push(result);
      return result.submitRate;
    };
    yield await compare({
      title: "Submitting one by one",
      unit: "jobs a second",
      rounds,
      contenders: [
        { name: `with ${stored}`, measure: () => submitRateIn(stateDir) },
        { name: "with an empty store", measure: () => withTempDir(submitRateIn) },
      ],
    });
    const median = (field) => probes.map((result) => result[field]).sort((a, b) => a - b)[probes.length >> 1];
    yield figures(`With ${stored}`, "ms", {
      opening: median("openMs"),
      "a page of list": median("pageMs"),
      "a list whose filter matches nothing": median("fruitlessMs"),
    });
    yield figures(`With ${stored}`, "MB", { "heap after opening": median("heapBytes") / 1e6 });
  }
}
