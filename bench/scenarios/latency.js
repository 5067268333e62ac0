import assert from "node:assert/strict";
import { compare, elapsedMs, figures, percentile, withTempDir } from "../harness/measure.js";
import { inProcess, withRuntime } from "../harness/troupe.js";

export default async function* latency({ rounds, full, command = "/bin/true" }) {
  const samples = full ? 1000 : 300;
  const line = JSON.stringify(command);
  const timed = (setUp, call, tearDown = "") =>
    inProcess(`import { elapsedMs } from "./harness/measure.js";
      ${setUp}
      const times = [];
      for (let index = 0; index <= ${samples}; index++) times.push(await elapsedMs(async () => { ${call} }));
      console.log(JSON.stringify(times.slice(1)));
      ${tearDown}`);
  const opening = (stateDir) =>
    `import { createRuntime } from "troupe"; const runtime = await createRuntime(${JSON.stringify({ stateDir })});`;
  const troupeCall = `await (await runtime.submit({ entrypoint: ${line} })).result();`;
  const [importExeca, execaCall] = ['import { execa } from "execa";', `await execa(${line}, { shell: true });`];

  const times = { Troupe: [], execa: [] };
  for (let round = 0; round < rounds; round++) {
    times.Troupe.push(await withTempDir((stateDir) => timed(opening(stateDir), troupeCall, "await runtime.close();")));
    times.execa.push(await timed(importExeca, execaCall));
  }
  for (const fraction of [0.5, 0.99]) {
    const contenders = Object.entries(times).map(([name, byRound]) => {
      const left = [...byRound];
      return { name, measure: () => percentile(left.pop(), fraction) };
    });
    yield compare({
      title: `Submit to result for one command, p${100 * fraction}`,
      unit: "ms",
      better: "lower",
      rounds,
      contenders,
    });
  }

  yield compare({
    title: "A whole program that runs one command: import, open, run, close",
    unit: "ms",
    better: "lower",
    rounds: 3 * rounds,
    contenders: [
      {
        name: "Troupe",
        measure: () =>
          withTempDir((dir) => elapsedMs(() => inProcess(`${opening(dir)} ${troupeCall} await runtime.close();`))),
      },
      { name: "execa", measure: () => elapsedMs(() => inProcess(importExeca + execaCall)) },
    ],
  });

  const deaths = await timesToNoticeDeaths(full ? 50 : 15);
  yield figures("From killing a supervisor's thread to its job being FAILED, with its processes gone", "ms", {
    median: percentile(deaths, 0.5),
    slowest: Math.max(...deaths),
  });
}

async function timesToNoticeDeaths(count) {
  let thread;
  const remember = (worker) => {
    thread = worker;
  };
  process.on("worker", remember);
  return withRuntime({ supervisorThreads: 1 }, async (runtime) => {
    const times = [];
    while (times.length < count) {
      const job = await runtime.submit({ entrypoint: "echo ready; sleep 60" });
      for await (const _text of job.tailLogs()) break;
      const fail = async () => {
        void thread.terminate();
        assert.equal((await job.wait()).errorType, "JOB_SUPERVISOR_ACTOR_DIED");
      };
      times.push(await elapsedMs(fail));
    }
    return times;
  }).finally(() => process.off("worker", remember));
}
