import assert from "node:assert/strict";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { withTempDir } from "./measure.js";

/** A runtime as the figures are promised for: with a stateDir, syncing, and the monitor on. */
export function withRuntime(options, use) {
  return withTempDir(async (stateDir) => {
    const runtime = await createRuntime({ stateDir, ...options });
    try {
      return await use(runtime, stateDir);
    } finally {
      await runtime.close({ jobs: "stop" });
    }
  });
}

/** Submits `count` jobs at once and checks how each ended. */
export function runAll(runtime, count, submission, status = "SUCCEEDED") {
  const run = async () => assert.equal((await runtime.run(submission)).status, status);
  return Promise.all(Array.from({ length: count }, run));
}

/** Runs a module in a process of its own, with this project's packages in reach. Resolves to the JSON that it prints. */
export async function inProcess(source, nodeOptions = []) {
  // Extra certificates can triple the time that Node.js takes to start, which would flatter every ratio.
  const options = { cwd: new URL("..", import.meta.url), env: { NODE_EXTRA_CA_CERTS: undefined } };
  const { stdout } = await execa(process.execPath, [...nodeOptions, "--input-type=module", "--eval", source], options);
  return stdout && JSON.parse(stdout);
}

/** An executor whose jobs succeed at once, which leaves only the runtime's own work to be timed. */
export const instant = () => ({
  maxInFlight: 4096,
  start: (_attempt, report) => report.ended({ exitCode: 0 }),
  attach() {},
  stop() {},
});
