import assert from "node:assert/strict";
import { runChaos } from "../../test/chaos/driver.js";
import { figures, withTempDir } from "../harness/measure.js";

export default async function* chaos({ seed = 1 }) {
  const [jobs, faults] = [100_000, 1000];
  const { violations, strikes, outcomes } = await withTempDir((directory) =>
    runChaos({ directory, seed: Number(seed), jobs, faults, oldJobs: 20_000 }),
  );
  yield figures(`Chaos with seed ${seed}`, "faults", strikes);
  yield figures("Outcomes", "jobs", { ...outcomes, violations: violations.length });
  assert.ok(violations.length === 0, violations.slice(0, 20).join("\n"));
}
