import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { describe, expect, onTestFinished, test } from "vitest";
import { newUser, untilPrinted } from "../cli/support.js";
import { allJobs, moveToHistory } from "../support/history.js";
import { CLI, startHost } from "../support/host.js";
import { openRuntime, removeFolder, startJob, tempDir, untilFile } from "../support/runtime.js";

const refusal = (text) => ({ code: "STATE_WRITE_FAILED", message: expect.stringContaining(text) });
const remove = (path) => rmSync(path, { recursive: true });

function replace(path) {
  cpSync(path, `${path}.copy`, { recursive: true, filter: (source) => !/lock|launchers/.test(source) });
  remove(path);
  renameSync(`${path}.copy`, path);
}

test.each([
  ["", "was deleted or moved", remove],
  ["", "was replaced", replace],
  ["", "was made read-only", (path) => chmodSync(path, 0o500)],
  ["journal", "was deleted or moved", remove],
  ["journal", "was replaced", replace],
  ["journal", "was changed by another program", (path) => truncateSync(path, 100)],
  ["journal", "was made read-only", (path) => chmodSync(path, 0o400)],
  ["logs", "was replaced", (path) => [remove(path), mkdirSync(path)]],
  ["values", "was deleted or moved", remove],
  ["history.sqlite", "was deleted or moved", remove],
  ["history.sqlite-wal", "was replaced", replace],
])("once the folder's %j %s, nothing is acknowledged", async (part, whatHappened, harm) => {
  const stateDir = join(tempDir(), "state");
  const runtime = await openRuntime({ stateDir });
  onTestFinished(() => existsSync(stateDir) && chmodSync(stateDir, 0o700));
  await moveToHistory(runtime);
  const path = join(stateDir, part);
  harm(path);
  await expect(runtime.submit({ entrypoint: "true" })).rejects.toMatchObject(refusal(`${path} ${whatHappened}`));
  expect((await runtime.stats()).storeError).toContain(whatHappened);
  await runtime.close();
});

test("when the folder is deleted, those who wait for a job or its log are told, and nothing is made anew", async () => {
  const [stateDir, gate] = [join(tempDir(), "state"), join(tempDir(), "gate")];
  const runtime = await openRuntime({ stateDir });
  const done = await runtime.submit({ entrypoint: "echo words" });
  await done.wait();
  const job = await startJob(runtime, `echo ready; ${untilFile(gate)}`);
  const tail = job.tailLogs()[Symbol.asyncIterator]();
  await tail.next();
  const waits = Promise.allSettled([job.wait(), job.result({ timeoutMs: 600_000 }), tail.next()]);
  await removeFolder(stateDir);
  writeFileSync(gate, "");
  expect(await waits).toMatchObject(Array(3).fill({ reason: refusal("was deleted") }));
  await expect(done.logs()).rejects.toThrow("was deleted");
  await expect(runtime.delete(done.id)).rejects.toMatchObject(refusal("was deleted"));
  await runtime.close();
  expect(existsSync(stateDir)).toBe(false);
});

test("a folder that is renamed takes nothing, and work goes on when it is put back", async () => {
  const [stateDir, gate] = [join(tempDir(), "state"), join(tempDir(), "gate")];
  const runtime = await openRuntime({ stateDir });
  const job = await startJob(runtime, `echo ready; ${untilFile(gate)}; echo more`);
  renameSync(stateDir, `${stateDir}.old`);
  await expect(runtime.submit({ id: "refused", entrypoint: "true" })).rejects.toMatchObject(refusal("or moved"));
  renameSync(`${stateDir}.old`, stateDir);
  await expect.poll(async () => (await runtime.stats()).storeError).toBeNull();
  writeFileSync(gate, "");
  await job.result();
  expect(await job.logs()).toBe("ready\nmore\n");
  await runtime.close();
  expect(await allJobs(await openRuntime({ stateDir }))).toMatchObject([{ id: job.id }]);
});

// Without lock/, a contender is where one on another machine is: it can reach no socket of the owner's.
test("deleting lock/ lets no second owner in, however long the first is frozen, and its death does", async () => {
  const stateDir = tempDir();
  const host = startHost(`const runtime = await createRuntime(${JSON.stringify({ stateDir, paused: true })});
    await runtime.submit({ id: "queued", entrypoint: "true" });
    say("open");`);
  await host.heard();
  remove(join(stateDir, "lock"));
  process.kill(host.pid, "SIGSTOP");
  await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_LOCKED" });
  const { stderr } = await execa(process.execPath, [CLI, "list", "--state-dir", stateDir]);
  expect(stderr).not.toContain("No server is running");
  await host.crash();

  await openRuntime({ stateDir, paused: true });
  remove(join(stateDir, "lock"));
  await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_LOCKED" });
  // The refusal, in the owner's own process, has not cost it the lock.
  const contender = startHost(`say(await createRuntime(${JSON.stringify({ stateDir })}).catch(({ code }) => code));`);
  expect(await contender.heard()).toBe("STATE_LOCKED");
});

test("a new folder ignores itself in git, and one that holds a user's files hides none of them", async () => {
  const project = tempDir();
  const git = (...args) => execFileSync("git", args, { cwd: project, encoding: "utf8", stdio: "pipe" });
  git("init");
  await (await openRuntime({ stateDir: join(project, ".troupe") })).run({ entrypoint: "echo secret" });
  expect(git("status", "--porcelain")).toBe("");
  await openRuntime({ stateDir: project });
  expect(existsSync(join(project, ".gitignore"))).toBe(false);
});

describe("a pause", () => {
  const isPausedIn = async (options) => {
    const runtime = await openRuntime(options);
    return (await runtime.stats().finally(() => runtime.close())).paused;
  };

  test("lasts through a crash and a compaction until resume(), and the option is not stored", async () => {
    const stateDir = tempDir();
    expect([await isPausedIn({ stateDir, paused: true }), await isPausedIn({ stateDir })]).toEqual([true, false]);
    const host = startHost(`const runtime = await createRuntime(${JSON.stringify({ stateDir })});
      await runtime.pause();
      await runtime.submit({ id: "held", entrypoint: "true" });
      process.kill(process.pid, "SIGKILL");`);
    await host.ended;
    const second = await openRuntime({ stateDir, paused: false });
    await Promise.all((await second.submitMany(Array(200).fill({ entrypoint: "true" }))).map((job) => job.stop()));
    await second.close();

    const third = await openRuntime({ stateDir });
    const held = await third.getJob("held");
    expect((await held.info()).message).toContain("waiting for the queue to be resumed");
    await third.resume();
    await held.result();
    await third.close();
    expect(await isPausedIn({ stateDir })).toBe(false);
  });

  test("holds for troupe serve and is refused by troupe run, whose own interrupt leaves none", async () => {
    const stateDir = tempDir();
    const { troupe } = newUser();
    const running = troupe(["run", "--state-dir", stateDir, "--", "echo ready; sleep 600"]);
    await untilPrinted(running, "stdout", "ready");
    running.kill("SIGINT");
    await running;
    expect(await isPausedIn({ stateDir })).toBe(false);

    const runtime = await openRuntime({ stateDir });
    await runtime.pause();
    await runtime.close();
    const refused = await troupe(["run", "--state-dir", stateDir, "--", "true"]);
    expect(refused).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("troupe resume") });
    const server = troupe(["serve", "--port", "0", "--state-dir", stateDir]);
    await untilPrinted(server, "stdout", "paused until");
    server.kill("SIGTERM");
    await server;
    expect(await isPausedIn({ stateDir })).toBe(true);
  });
});
