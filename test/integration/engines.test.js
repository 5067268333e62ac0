import { expect, test } from "vitest";
import { runSuite, SUITE_TIMEOUT_MS } from "../engines/run-suite.js";

test.for([
  ["Slurm without accounting", "slurm", { SLURM_ACCOUNTING: "" }],
  ["Slurm with accounting", "slurm", { SLURM_ACCOUNTING: "1" }],
  ["Grid Engine", "gridengine", {}],
  ["Kubernetes", "kubernetes", {}],
  ["Ray", "ray", { RAY_START_ARGS: '--resources={"turn":1}' }],
])("%s passes its suite", { timeout: SUITE_TIMEOUT_MS }, async ([, engine, env], { signal }) => {
  const { exitCode, all } = await runSuite(engine, engine, { env, signal });
  expect(exitCode, all).toBe(0);
});
