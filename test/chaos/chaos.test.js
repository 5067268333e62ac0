import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeLine, encodeLine } from "../../src/store/journal-format.ts";
import { tempDir } from "../support/runtime.js";
import { runChaos } from "./driver.js";

test.each([
  ["auto", 2500, 50],
  ["portable", 500, 20],
])(
  "on the %s launcher, %i jobs come through %i faults with no violation",
  async (launcher, jobs, faults) => {
    const { violations, outcomes } = await runChaos({ directory: tempDir(), seed: 1, launcher, jobs, faults });
    expect(violations).toEqual([]);
    expect(outcomes.SUCCEEDED).toBeGreaterThan(jobs / 5);
  },
  300_000,
);

test("crashes of the host alone fail no job, and keep the queue's order", async () => {
  const options = { directory: tempDir(), seed: 2, jobs: 1500, faults: 10, only: ["killHost"] };
  expect((await runChaos(options)).violations).toEqual([]);
}, 300_000);

test("crashes in a migration and in moves to the history lose, double and fail no job", async () => {
  const only = ["killMovingHost", "killHistoryThread"];
  const { violations, strikes } = await runChaos({
    directory: tempDir(),
    seed: 3,
    jobs: 1000,
    faults: 20,
    only,
    oldJobs: 9000,
  });
  expect(violations).toEqual([]);
  expect(Object.keys(strikes).sort()).toEqual(only.toSorted());
}, 300_000);

test("the checks catch a planted fault: a store that forgets which jobs it has started", async () => {
  function forgetAttempts(stateDir) {
    const path = join(stateDir, "journal");
    const [header, ...lines] = readFileSync(path, "utf8").match(/.*\n/g);
    const submitsIn = (line) =>
      decodeLine({ bytes: Buffer.from(line) }).filter(([kind]) => kind === "submit" || kind === "stop");
    writeFileSync(path, Buffer.concat([Buffer.from(header), ...lines.map((line) => encodeLine(submitsIn(line)))]));
  }
  const options = {
    directory: tempDir(),
    seed: 1,
    jobs: 600,
    faults: 1,
    only: ["killHost"],
    betweenHosts: forgetAttempts,
  };
  const { violations } = await runChaos(options);
  expect(violations).toContainEqual(expect.stringContaining("ran twice"));
}, 300_000);
