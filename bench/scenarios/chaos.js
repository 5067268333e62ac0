import assert from "node:assert/strict";
import { runChaos } from "../../test/chaos/driver.js";
import { withTempDir } from "../harness/measure.js";

export const isLong = true;

const counts = (title, unit, tally) => ({
  title,
  unit,
  rows: Object.entries(tally).map(([name, count]) => ({ name, median: count, min: count, max: count })),
});

export default async function* chaos({ seed = 1 }) {
  const [jobs, faults] = [100_000, 1000];
  const { violations, strikes, outcomes } = await withTempDir((directory) =>
    runChaos({ directory, seed: Number(seed), jobs, faults }),
  );
  yield counts(`Chaos with seed ${seed}`, "faults", strikes);
  yield counts("Outcomes", "jobs", { ...outcomes, violations: violations.length });
  assert.deepEqual(violations, []);
}
