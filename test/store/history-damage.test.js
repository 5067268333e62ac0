import { cpSync, existsSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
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
  // So that the table of files takes more than one page.
  for (const seq of [4300, 4400]) writeFileSync(join(stateDir, `logs/${seq}-1.log`), "x".repeat(7000));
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

async function backupOf(stateDir) {
  const to = tempDir();
  await backup(stateDir, to);
  return to;
}

const isInWalMode = (path) => readFileSync(path)[18] === 2;

describe("salvage", () => {
  test("leaves a sound folder alone", async () => {
    const { stateDir, ids } = await filledFolder();
    const report = {
      keptJobs: ids.length,
      damagedLines: 0,
      lostJobIds: [],
      lostJournal: false,
      backupPath: null,
      history: null,
    };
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

  // The header and schema, the map of free pages, and the root of each table and index. Half a root still looks like one.
  test.each([1, 2, 3, 4, 4.5, 5, 6, 7, 8, 9])(
    "keeps every job, and no deleted one, when page %d is lost",
    async (page) => {
      const { stateDir, ids, path } = await filledFolder();
      const runtime = await openRuntime({ stateDir, paused: true });
      const isDeleted = (id) => /^old-1\d\d\d$/.test(id);
      await Promise.all(ids.filter(isDeleted).map((id) => runtime.delete(id))).finally(() => runtime.close());
      const copy = await backupOf(stateDir);
      for (const [folder, file] of [
        [stateDir, path],
        [copy, join(copy, "history.sqlite")],
      ]) {
        change(file, (bytes) => bytes.fill("A", (page - 1) * PAGE_BYTES, Math.floor(page) * PAGE_BYTES));
        await salvage(folder);
        expect(await idsIn(folder)).toEqual(ids.filter((id) => !isDeleted(id)));
        const salvaged = await openRuntime({ stateDir: folder, paused: true });
        expect(await (await salvaged.getJob("old-100")).logs()).toBe(oldLogOf("old-100"));
      }
    },
  );

  test.each([100, PAGE_BYTES])("keeps all but the last value of a history that is %i bytes short", async (cut) => {
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir });
    const values = ["a", "b", "c"].map((letter) => letter.repeat(30_000));
    for (const value of values) await runtime.run({ ...call("echo"), id: value[0], args: [value] });
    await moveToHistory(runtime);
    const copy = await backupOf(stateDir);
    const path = join(copy, "history.sqlite");
    truncateSync(path, statSync(path).size - cut);

    expect(await salvage(copy)).toMatchObject({ keptJobs: 3, history: {} });
    expect(isInWalMode(path)).toBe(true);
    const salvaged = await openRuntime({ stateDir: copy });
    const results = ["a", "b", "c"].map(async (id) => (await salvaged.getJob(id)).result().catch(({ code }) => code));
    expect(await Promise.all(results)).toEqual([
      values[0],
      values[1],
      expect.stringMatching(/^(c{30000}|STATE_DAMAGED)$/),
    ]);
    expect((await salvaged.close().then(() => salvage(copy))).history).toBeNull();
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
    await expect(execa(process.execPath, [CLI, "list", "--state-dir", stateDir])).rejects.toThrow("journal is missing");
    const report = { keptJobs: ids.length - 1, lostJournal: true, backupPath: null, history: null };
    expect(await salvage(stateDir)).toMatchObject(report);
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

test("a large log or value whose file has gone is an error, and never empty", async () => {
  const stateDir = tempDir();
  const first = await openRuntime({ stateDir });
  await first.run({ id: "loud", entrypoint: "seq 100000" });
  await first.run({ id: "quiet", entrypoint: "true" });
  await first.run({ ...call("echo"), id: "large", args: ["l".repeat(200_000)] });
  await moveToHistory(first);
  await first.close();
  for (const name of ["logs", "values"]) rmSync(join(stateDir, name), { recursive: true });

  const runtime = await openRuntime({ stateDir });
  const lost = { code: "STATE_DAMAGED", message: expect.stringContaining("was deleted or moved") };
  await expect((await runtime.getJob("loud")).logs()).rejects.toMatchObject(lost);
  await expect((await runtime.getJob("large")).result()).rejects.toMatchObject(lost);
  expect(await (await runtime.getJob("quiet")).logs()).toBe("");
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

    // In any other mode, a user's own SQLite tool would keep the runtime from writing.
    expect(isInWalMode(join(to, "history.sqlite"))).toBe(true);
    const { stdout } = await execa(process.execPath, [CLI, "status", "--json", "--state-dir", to]);
    expect(JSON.parse(stdout).paused).toBe(true);

    const copy = await openRuntime({ stateDir: to });
    expect(await (await copy.getJob("large")).result()).toBe(large);
    expect((await (await copy.getJob(running.id)).wait()).errorType).toBe("JOB_LOST");
    expect((await copy.stats()).paused).toBe(true);
    await moveToHistory(copy);
    expect((await running.info()).status).toBe("RUNNING");
  });
});
