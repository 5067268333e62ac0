import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { expect, test } from "vitest";
import { namesIn } from "../support/files.js";
import { allJobs, IMPORT_FAULTS, oldLogOf, writeOldFolder } from "../support/history.js";
import { CLI, startHost } from "../support/host.js";
import { openRuntime, tempDir } from "../support/runtime.js";

const COUNT = 9000;

async function expectWhole(stateDir, ids) {
  const runtime = await openRuntime({ stateDir });
  expect((await allJobs(runtime)).map(({ id }) => id)).toEqual(ids);
  const failed = Math.floor(COUNT / 7);
  expect((await runtime.stats()).jobs).toMatchObject({ SUCCEEDED: ids.length - failed, FAILED: failed });
  for (const id of ids.filter(oldLogOf)) expect(await (await runtime.getJob(id)).logs()).toBe(oldLogOf(id));
  await runtime.close();
  expect(namesIn(join(stateDir, "logs"))).toEqual([]);
}

test.each([
  [{ method: "add", when: "before" }, 1],
  [{ method: "add", when: "after" }, 1],
  [{ method: "add", count: 2, when: 5 }, 1],
  [{ method: "close", when: "after" }, 1],
  [{ method: "tidy", when: "before" }, 2],
  [{ method: "tidy", when: "after" }, 2],
])("a migration that is killed at %j leaves a whole folder of format %i", async (moment, format) => {
  const stateDir = tempDir();
  const ids = writeOldFolder(stateDir, COUNT);
  const contents = () => [readFileSync(join(stateDir, "journal"), "utf8"), namesIn(join(stateDir, "logs"))];
  const before = contents();
  const host = startHost(`${IMPORT_FAULTS} strikeHistoryCall(${JSON.stringify(moment)});
    await createRuntime(${JSON.stringify({ stateDir })});`);
  expect((await host.ended).signal).toBe("SIGKILL");
  expect(contents()[0].slice(0, 30)).toContain(`"format":${format}`);
  if (format === 1) expect(contents()).toEqual(before);
  const offline = await execa(process.execPath, [CLI, "logs", "old-100", "--state-dir", stateDir]);
  expect(offline.stdout).toBe("log of old-100");
  await expectWhole(stateDir, ids);
});

test("a damaged folder of format 1 that is larger than the heap is salvaged and migrated within it", async () => {
  const stateDir = tempDir();
  const ids = writeOldFolder(stateDir, COUNT, "x".repeat(60_000));
  const journal = join(stateDir, "journal");
  writeFileSync(journal, readFileSync(journal, "latin1").replace('"old-5001"', '"old-XXXX"'), "latin1");
  const host = startHost(
    `import { salvage } from "troupe";
    const stateDir = ${JSON.stringify(stateDir)};
    say(await createRuntime({ stateDir }).catch(({ code }) => code));
    say(await salvage(stateDir));
    await (await createRuntime({ stateDir })).close();`,
    { nodeOptions: ["--max-old-space-size=48"] },
  );
  expect(await host.heard()).toBe("STATE_DAMAGED");
  expect(await host.heard()).toMatchObject({ keptJobs: COUNT - 2, damagedLines: 1, lostJobIds: [] });
  expect((await host.ended).exitCode).toBe(0);
  await expectWhole(stateDir, ids.toSpliced(ids.indexOf("old-5001"), 1));
});

test("a journal of format 1 that is put back into a migrated folder does not cost the history", async () => {
  const stateDir = tempDir();
  writeOldFolder(stateDir, COUNT);
  await (await openRuntime({ stateDir })).close();
  writeOldFolder(stateDir, 3);
  await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_DAMAGED" });
  expect(existsSync(join(stateDir, "history.sqlite"))).toBe(true);
});
