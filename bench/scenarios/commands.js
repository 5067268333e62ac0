import assert from "node:assert/strict";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { compare, perSecond, unlessInstalled, withTempDir } from "../harness/measure.js";

const SLOTS = 4;

export default async function* commands({ rounds, full, command = "/bin/true" }) {
  const count = full ? 10_000 : 2000;
  const troupe = () =>
    withTempDir(async (stateDir) => {
      const runtime = await createRuntime({ stateDir, resources: { cpus: SLOTS } });
      const run = async () => assert.equal((await runtime.run({ entrypoint: command })).status, "SUCCEEDED");
      await run();
      return perSecond(count, () => Promise.all(Array.from({ length: count }, run))).finally(() => runtime.close());
    });
  const execaLoop = (jobs) => {
    let left = jobs;
    const worker = async () => {
      while (left-- > 0) await execa(command, { shell: true });
    };
    return perSecond(jobs, () => Promise.all(Array.from({ length: SLOTS }, worker)));
  };
  const piped = (jobs, program, args) =>
    perSecond(jobs, () => execa(program, args, { input: `${command}\0`.repeat(jobs), stdout: "ignore" }));

  yield compare({
    title: `${count} shell commands, ${SLOTS} at a time`,
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "Troupe", measure: troupe },
      { name: "execa loop", measure: () => execaLoop(count / 4) },
      {
        name: "GNU parallel",
        missing: unlessInstalled("parallel"),
        measure: () => piped(count / 4, "parallel", ["-0", `-j${SLOTS}`]),
      },
      { name: "xargs -P (the limit)", measure: () => piped(count, "xargs", ["-0", "-n1", `-P${SLOTS}`, "sh", "-c"]) },
    ],
  });
}
