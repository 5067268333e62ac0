import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { backup, createRuntime, salvage } from "troupe";
import { describe, expect, test } from "vitest";
import { call } from "../support/functions.js";
import { allJobs, IMPORT_FAULTS, moveToHistory, oldLogOf, writeOldFolder } from "../support/history.js";
import { CLI, startHost } from "../support/host.js";
import { openRuntime, startJob, tempDir } from "../support/runtime.js";

const PAGE_BYTES = 8192;
const DAMAGED = { code: "STATE_DAMAGED", message: expect.stringContaining("troupe salvage") };

/** A closed folder, with all of its finished jobs in the history, and one job queued. */
async function filledFolder() {
  const stateDir = tempDir();
  const ids = writeOldFolder(stateDir, 4500);
  const runtime = await openRuntime({ stateDir, paused: true });
  await runtime.submit({ id: "queued", entrypoint: "true" });
  await runtime.close();
  return { stateDir, ids: ["queued", ...ids], path: join(stateDir, "history.sqlite") };
}

async function idsIn(stateDir) {
  const runtime = await openRuntime({ stateDir, paused: true });
  return (await allJobs(runtime).finally(() => runtime.close())).map(({ id }) => id);
}

function change(path, edit) {
  const bytes = readFileSync(path);
  edit(bytes);
  writeFileSync(path, bytes);
}

const removeHistory = (path) => ["", "-wal", "-shm"].map((suffix) => rmSync(path + suffix));

describe("salvage", () => {
  test("leaves a sound folder alone", async () => {
    const { stateDir, ids } = await filledFolder();
    const report = { keptJobs: ids.length, damagedLines: 0, lostJobIds: [], backupPath: null, history: null };
    expect(await salvage(stateDir)).toEqual(report);
  });

  test.each([
    ["a changed byte", 1, (bytes) => bytes.write("\xff", bytes.indexOf('"t2000"') + 2, "latin1")],
    [
      "a zeroed page",
      100,
      (bytes) => {
        const start = bytes.indexOf('"t2000"') - (bytes.indexOf('"t2000"') % PAGE_BYTES);
        bytes.fill(0, start, start + PAGE_BYTES);
      },
    ],
  ])("keeps all but the jobs that %s in the history took", async (_what, mostLost, edit) => {
    const { stateDir, ids, path } = await filledFolder();
    change(path, edit);
    await expect(idsIn(stateDir)).rejects.toMatchObject(DAMAGED);
    const { history, keptJobs } = await salvage(stateDir);
    expect(existsSync(history.backupPath)).toBe(true);
    expect(history.lostJobs).toBeLessThanOrEqual(mostLost);
    const kept = await idsIn(stateDir);
    expect(kept).not.toContain("old-2000");
    expect([kept.length, keptJobs]).toEqual(Array(2).fill(ids.length - history.lostJobs));
    expect(await (await (await openRuntime({ stateDir })).getJob("old-100")).logs()).toBe(oldLogOf("old-100"));
  });

  test.each([
    ["is missing", removeHistory],
    ["is no database", (path) => [removeHistory(path), writeFileSync(path, "x".repeat(9000))]],
  ])("keeps the working set if the history %s, which never passes for an empty one", async (_what, harm) => {
    const { stateDir, path } = await filledFolder();
    harm(path);
    await expect(createRuntime({ stateDir })).rejects.toMatchObject(DAMAGED);
    const { stdout } = await execa(process.execPath, [CLI, "salvage", "--state-dir", stateDir]);
    expect(stdout).toContain("lost an unknown number of finished jobs");
    expect(await idsIn(stateDir)).toEqual(["queued"]);
  });

  test("keeps the history if the journal is missing", async () => {
    const { stateDir, ids } = await filledFolder();
    rmSync(join(stateDir, "journal"));
    await expect(createRuntime({ stateDir })).rejects.toMatchObject(DAMAGED);
    expect(await salvage(stateDir)).toMatchObject({ keptJobs: ids.length - 1, history: null });
    expect(await idsIn(stateDir)).toEqual(ids.slice(1));
  });

  test("does not call a job lost whose end is damaged in the journal and whole in the history", async () => {
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir });
    await runtime.run({ id: "hit", entrypoint: "exit 42" });
    await moveToHistory(runtime);
    await runtime.close();
    change(join(stateDir, "journal"), (bytes) => {
      for (const text of ['"exitCode":42', '"moved"']) bytes.write("X", bytes.indexOf(text));
    });
    expect(await salvage(stateDir)).toMatchObject({ damagedLines: 2, lostJobIds: [] });
    expect(await (await (await openRuntime({ stateDir })).getJob("hit")).info()).toMatchObject({ exitCode: 42 });
  });
});

test("a history from another folder, or from earlier, is refused", async () => {
  const [one, other] = [await filledFolder(), await filledFolder()];
  const earlier = join(tempDir(), "earlier");
  cpSync(one.path, earlier);
  const runtime = await openRuntime({ stateDir: one.stateDir });
  await moveToHistory(runtime);
  await runtime.close();
  for (const [source, problem] of [
    [other.path, "belongs to another state folder"],
    [earlier, "is older than the journal"],
  ]) {
    removeHistory(one.path);
    cpSync(source, one.path);
    await expect(createRuntime({ stateDir: one.stateDir })).rejects.toThrow(problem);
  }
});

describe("a backup", () => {
  test("of a folder whose jobs are ending and moving has every one that was acknowledged before it", async () => {
    const stateDir = tempDir();
    const host = startHost(`${IMPORT_FAULTS}
      const runtime = await createRuntime(${JSON.stringify({ stateDir })});
      for (let n = 1; ; n++) {
        await runtime.run({ id: "job-" + n, entrypoint: "seq " + (n % 3 ? n : 20000) });
        if (n % 5 === 0) await runtime.delete((await runtime.run(HEAVY_JOB)).id);
        if (n % 5 === 0) await runtime.run(HEAVY_JOB);
        say(n);
      }`);
    const copies = [];
    for (const least of [3, 12, 25]) {
      while ((await host.heard()) < least);
      const to = join(tempDir(), "copy");
      await execa(process.execPath, [CLI, "backup", "--state-dir", stateDir, "--to", to]);
      copies.push([to, least]);
    }
    await host.crash();
    for (const [to, least] of copies) {
      const copy = await openRuntime({ stateDir: to, paused: true });
      const jobs = await allJobs(copy, { search: "job-", status: "SUCCEEDED" });
      expect(jobs.length).toBeGreaterThanOrEqual(least);
      expect((await copy.stats()).jobs.SUCCEEDED).toBe(jobs.length);
      for (const { id, entrypoint } of jobs)
        expect((await (await copy.getJob(id)).logs()).split("\n")).toHaveLength(Number(entrypoint.slice(4)) + 1);
    }
  });

  test("made by the owner keeps values and the pause, and leaves the original's jobs and locks alone", async () => {
    const [stateDir, to] = [tempDir(), tempDir()];
    const runtime = await openRuntime({ stateDir });
    const large = "l".repeat(200_000);
    await runtime.run({ ...call("echo"), id: "large", args: [large] });
    await moveToHistory(runtime);
    const running = await startJob(runtime, "echo ready; sleep 600");
    await runtime.pause();
    await backup(stateDir, to);
    await expect(backup(stateDir, to)).rejects.toMatchObject({ code: "INVALID_INPUT", field: "destination" });

    const copy = await openRuntime({ stateDir: to });
    expect(await (await copy.getJob("large")).result()).toBe(large);
    expect((await (await copy.getJob(running.id)).wait()).errorType).toBe("JOB_LOST");
    expect((await copy.stats()).paused).toBe(true);
    await moveToHistory(copy);
    expect((await running.info()).status).toBe("RUNNING");
  });
});
