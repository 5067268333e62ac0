import { execa } from "execa";
import { expect, test } from "vitest";
import { ROOT } from "../support/host.js";

const ENGINE_TIMEOUT_MS = 420_000;

test.for([
  ["Slurm without accounting", "slurm", { SLURM_ACCOUNTING: "" }],
  ["Slurm with accounting", "slurm", { SLURM_ACCOUNTING: "1" }],
  ["Grid Engine", "gridengine", {}],
  ["Kubernetes", "kubernetes", {}],
  ["Ray", "ray", { RAY_START_ARGS: '--resources={"turn":1}' }],
])("%s passes its suite", { timeout: ENGINE_TIMEOUT_MS }, async ([, engine, env], { signal }) => {
  const vitest = ["npx", "vitest", "run", "--config", "test/engines/vitest.config.js", `${engine}.suite`];
  const options = { cwd: ROOT, env, all: true, stdin: "ignore", reject: false, cancelSignal: signal };
  const { exitCode, all } = await execa(`test/engines/with-${engine}`, vitest, options);
  expect(exitCode, all).toBe(0);
});
