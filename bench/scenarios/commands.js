import { execa } from "execa";
import { compare, perSecond, unlessInstalled, withTempDir } from "../harness/measure.js";
import { pueueRate } from "../harness/pueue.js";
import { fillStore } from "../harness/store.js";
import { inProcess, runAll, withRuntime } from "../harness/troupe.js";

const SLOTS = 4;

export default async function* commands({ rounds, full, command = "/bin/true" }) {
  const count = full ? 10_000 : 3000;
  const troupe = (jobs, options) =>
    withRuntime({ resources: { cpus: SLOTS }, ...options }, async (runtime) => {
      await runAll(runtime, 1, { entrypoint: command });
      return perSecond(jobs, () => runAll(runtime, jobs, { entrypoint: command }));
    });
  // In a process of its own, since forking gets slower with all that this one holds.
  const execaLoop = (jobs) =>
    inProcess(`import { execa } from "execa";
      let left = ${jobs};
      const start = performance.now();
      await Promise.all(Array.from({ length: ${SLOTS} }, async () => { while (left-- > 0) await execa(${JSON.stringify(command)}, { shell: true }); }));
      console.log(${jobs} * 1000 / (performance.now() - start));`);
  const piped = (jobs, program, args) =>
    perSecond(jobs, () => execa(program, args, { input: `${command}\0`.repeat(jobs), stdout: "ignore" }));
  const xargs = (jobs) => piped(jobs, "xargs", ["-0", "-n1", `-P${SLOTS}`, "sh", "-c"]);

  yield compare({
    title: `${count} shell commands, ${SLOTS} at a time`,
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "Troupe", measure: () => troupe(count) },
      { name: "xargs -P (the limit)", measure: () => xargs(count) },
      { name: "execa loop", measure: () => execaLoop(count / 5) },
      {
        name: "GNU parallel",
        missing: unlessInstalled("parallel"),
        measure: () => piped(count / 10, "parallel", ["-0", `-j${SLOTS}`]),
      },
      { name: "pueue", missing: unlessInstalled("pueued"), measure: () => pueueRate(command, count / 100, SLOTS) },
    ],
  });
  if (!full) return;

  yield compare({
    title: `100 shell commands, ${SLOTS} at a time`,
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "Troupe", measure: () => troupe(100) },
      { name: "xargs -P (the limit)", measure: () => xargs(100) },
      { name: "execa loop", measure: () => execaLoop(100) },
    ],
  });

  const fromHostHolding = (megabytes) => (stateDir) =>
    inProcess(`import { createRuntime } from "troupe";
      import { perSecond } from "./harness/measure.js";
      import { runAll } from "./harness/troupe.js";
      globalThis.ballast = Array.from({ length: ${megabytes / 64} }, () => Buffer.alloc(64 * 2 ** 20, 1));
      const runtime = await createRuntime(${JSON.stringify({ stateDir, resources: { cpus: SLOTS } })});
      const job = ${JSON.stringify({ entrypoint: command })};
      await runAll(runtime, 1, job);
      console.log(await perSecond(3000, () => runAll(runtime, 3000, job)));
      await runtime.close();`);
  const fullStore = await withTempDir(async (stateDir) => fillStore(stateDir, 100_000).then(() => stateDir));
  yield compare({
    title: "3000 shell commands, from other hosts",
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "holding 1 GB of buffers", measure: () => withTempDir(fromHostHolding(1024)) },
      { name: "lean", measure: () => withTempDir(fromHostHolding(0)) },
      { name: "lean, with 100,000 jobs stored", measure: () => fromHostHolding(0)(fullStore) },
      { name: "on the portable launcher", measure: () => troupe(500, { launcher: "portable" }) },
    ],
  });
}
