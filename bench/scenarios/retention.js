import { withTempDir } from "../harness/measure.js";
import { inProcess } from "../harness/troupe.js";

const JOBS = 1_000_000;
const KEPT = 10_000;
const IN_FLIGHT = 5000;
const NO_OP = { module: new URL("../fixtures/no-op.js", import.meta.url).href };

// In a process of its own, so that its memory is its own.
const program = (stateDir) => `
  import { statSync } from "node:fs";
  import { createRuntime } from "troupe";
  const stateDir = ${JSON.stringify(stateDir)};
  const runtime = await createRuntime({ stateDir, retention: { maxCount: ${KEPT} } });
  const tenths = [];
  for (let tenth = 0; tenth < 10; tenth++) {
    let left = ${JOBS / 10};
    const start = performance.now();
    const submitter = async () => {
      while (left-- > 0) await (await runtime.submit(${JSON.stringify(NO_OP)})).result();
    };
    await Promise.all(Array.from({ length: ${IN_FLIGHT} }, submitter));
    const rate = ${JOBS / 10} / ((performance.now() - start) / 1000);
    gc();
    const { heapUsed, rss } = process.memoryUsage();
    tenths.push({ rate, heap: heapUsed / 1e6, rss: rss / 1e6, journal: statSync(stateDir + "/journal").size / 1e6 });
  }
  await runtime.close();
  console.log(JSON.stringify(tenths));`;

export default async function* retention() {
  const tenths = await withTempDir((stateDir) => inProcess(program(stateDir), ["--expose-gc"]));
  const byTenth = (what, field, unit, better) => ({
    title: `A million no-op functions, keeping the last ${KEPT}: ${what}`,
    unit,
    better,
    rows: tenths.map(({ [field]: value }, index) => ({
      name: `tenth ${index + 1}`,
      median: value,
      min: value,
      max: value,
    })),
  });
  yield byTenth("rate", "rate", "jobs a second", "higher");
  yield byTenth("the host's heap", "heap", "MB", "lower");
  yield byTenth("the host's resident memory", "rss", "MB", "lower");
  yield byTenth("the journal", "journal", "MB", "lower");
}
