import assert from "node:assert/strict";
import { Worker } from "node:worker_threads";
import { wrap } from "comlink";
import nodeEndpoint from "comlink/dist/esm/node-adapter.mjs";
import { createRuntime } from "troupe";
import { compare, perSecond } from "../harness/measure.js";

const fixture = (name) => new URL(`../fixtures/${name}`, import.meta.url);

const record = (index) => ({ id: index, name: `item ${index}`, tags: ["a", "b"] });
const megabyte = Buffer.alloc(1 << 20, 1);

const WORKLOADS = {
  numbers: async (echo, index) => assert.equal(await echo.echo(index), index),
  "an async method": async (echo, index) => assert.equal(await echo.echoLater(index), index),
  "small objects": async (echo, index) => assert.equal((await echo.echo(record(index))).id, index),
  "1 MB each way": async (echo) => assert.equal((await echo.echo(megabyte)).length, megabyte.length),
};

function callRate(echo, call, count, inFlight) {
  let next = 0;
  const caller = async () => {
    while (next < count) await call(echo, next++);
  };
  return perSecond(count, () => Promise.all(Array.from({ length: inFlight }, caller)));
}

export default async function* actors({ rounds, full }) {
  const runtime = await createRuntime();
  const worker = new Worker(fixture("echo-comlink.js"));
  try {
    const echoes = {
      Troupe: await runtime.actors.spawn({ module: fixture("echo.js"), exportName: "Echo" }),
      "plain comlink": wrap(nodeEndpoint(worker)),
    };
    for (const [workload, inFlight, size] of [
      ["numbers", 1000, 30_000],
      ["an async method", 1000, 30_000],
      ["small objects", 1000, 20_000],
      ["numbers", 1, 5000],
      ["an async method", 1, 5000],
      ["1 MB each way", 4, 100],
    ]) {
      const count = full ? size * 10 : size;
      const contenders = Object.entries(echoes).map(([name, echo]) => ({
        name,
        measure: () => callRate(echo, WORKLOADS[workload], count, inFlight),
      }));
      for (const { measure } of contenders) await measure();
      const title = `Actor calls with ${workload}, ${inFlight === 1 ? "one at a time" : `${inFlight} in flight`}`;
      yield await compare({ title, unit: "calls a second", rounds, contenders });
    }
  } finally {
    await Promise.all([runtime.close(), worker.terminate()]);
  }
}
