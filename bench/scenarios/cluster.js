import assert from "node:assert/strict";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";
import { createRuntime } from "troupe";
import { clusterExecutor } from "troupe/executors";
import { exited, RUNNING, SimulatedEngine } from "../../test/support/simulated-engine.js";
import { elapsedMs, figures, withTempDir } from "../harness/measure.js";

const COUNT = 100_000;
const STEADY_MS = 3000;

async function until(condition) {
  while (!(await condition())) await delay(20);
}

/** The runtime's own share of the work: the engine is a map in memory, and costs next to nothing. */
export default async function* cluster() {
  yield await withTempDir(async (stateDir) => {
    const engine = new SimulatedEngine();
    const open = () => createRuntime({ stateDir, executors: { sim: clusterExecutor(engine, { maxInFlight: COUNT }) } });
    const setAll = (state) => {
      for (const job of engine.jobs.values()) job.now = state;
    };
    let runtime = await open();
    const allAre = (status) => until(async () => (await runtime.stats()).jobs[status] === COUNT);
    const results = {};

    const bytesBefore = process.memoryUsage.rss();
    results["submit, until the engine has them all (ms)"] = await elapsedMs(async () => {
      await runtime.submitMany(Array.from({ length: COUNT }, () => ({ entrypoint: "work", executor: "sim" })));
      await until(() => engine.jobs.size === COUNT);
    });
    Object.assign(results, await steadyCost("queued"));
    setAll(RUNNING);
    await allAre("RUNNING");
    Object.assign(results, await steadyCost("running"));
    results["resident memory for each job (bytes)"] = (process.memoryUsage.rss() - bytesBefore) / COUNT;

    await runtime.close();
    results["reopen and re-attach (ms)"] = await elapsedMs(async () => {
      runtime = await open();
    });
    setAll(exited(0));
    results["all end at once, until every result is stored (ms)"] = await elapsedMs(() => allAre("SUCCEEDED"));
    await runtime.close();
    assert.equal(engine.calls.submit, COUNT);
    return figures(`${COUNT} jobs in flight on a simulated engine`, "the units named", results);
  });
}

async function steadyCost(state) {
  const pauses = monitorEventLoopDelay();
  pauses.enable();
  const before = process.cpuUsage();
  const tookMs = await elapsedMs(() => delay(STEADY_MS));
  const { user, system } = process.cpuUsage(before);
  pauses.disable();
  return {
    [`all ${state}: CPU (% of a core)`]: (user + system) / 10 / tookMs,
    [`all ${state}: longest pause of the event loop (ms)`]: pauses.max / 1e6,
  };
}
