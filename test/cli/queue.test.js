import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isAlive, launchersOf, signal } from "../support/processes.js";
import { openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";
import { newUser, untilPrinted } from "./support.js";

const statusesOf = (infos) => Object.fromEntries(infos.map(({ id, status }) => [id, status]));

describe("with a server", () => {
  test("jobs are submitted, followed, listed, retried and deleted, with no address or token given", async () => {
    const { troupe, serve, json, write, home, stateDir } = newUser();
    const { banner, url } = await serve(["--inspect"]);
    const token = readFileSync(/\$\(cat (\S+)\)/.exec(banner)[1], "utf8").trim();
    for (const text of [stateDir, `${url}/#token=${token}`, `${url}/#/inspect?token=${token}`])
      expect(banner).toContain(text);

    const line = `pwd; ${untilFile("go")}; echo "$KEY" | wc -c; exit 3`;
    expect(
      (await troupe(["submit", "--id", "train", "--env", "KEY=hunter2", "--meta", "team=a", "--", line])).stdout,
    ).toBe("train\n");
    const following = troupe("logs -f");
    await untilPrinted(following, "stdout", home);
    expect((await troupe("wait --timeout 10ms")).exitCode).toBe(124);
    expect((await troupe("actors")).stdout).toMatch(/supervisors +train +supervisor/);
    write("go", "");
    expect((await following).stdout).toBe(`${home}\n8\n`);

    const [waited, listed, shown, tail, missing] = await Promise.all(
      ["wait train", "list", "status train", "logs train --tail 1", "status tra"].map((words) => troupe(words)),
    );
    expect(waited.exitCode).toBe(1);
    expect(listed.stdout).toMatch(/^ID +STATUS +NOTE +SUBMITTED +TIME +COMMAND\ntrain +FAILED +exit 3 /);
    expect(shown.stdout).toMatch(/Status +FAILED .*Variables +KEY\nMetadata +team=a/s);
    expect(shown.stdout).not.toContain("hunter2");
    expect(tail.stdout).toBe("8\n");
    expect(missing).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("Did you mean train?") });

    expect((await troupe("retry train --id again")).stdout).toBe("again\n");
    expect(await json("wait again")).toMatchObject([{ id: "again", exitCode: 3 }]);
    expect(await troupe("delete nothing train")).toMatchObject({ exitCode: 125, stdout: "train deleted\n" });
    expect((await troupe("prune")).exitCode).toBe(125);
    expect(await json("prune --status failed")).toEqual({ deleted: 1 });
  });

  test("pause holds the queue, and stop --all empties it", async () => {
    const { troupe, serve, json, write, home } = newUser();
    write("troupe.yaml", "paused: true\nresources: { cpus: 8, memory: 1GB }\n");
    await serve(["--settings", "troupe.yaml", "--cpus", "1"]);
    await troupe("submit", { input: "sleep 600\ntouch ran" });
    expect(await json("status")).toMatchObject({
      paused: true,
      jobs: { PENDING: 2 },
      resources: { cpus: { total: 1 }, memoryBytes: { total: 2 ** 30 } },
    });
    await troupe("resume");
    await expect.poll(async () => (await troupe("status")).stdout).toMatch(/1 pending, 1 running.*RUNNING.*sleep 600/s);

    expect((await troupe("stop --all")).stdout).toMatch(/^(\w+ stopped\n){2}$/);
    expect(existsSync(join(home, "ran"))).toBe(false);
    expect(await json("pause")).toEqual({ paused: true });
    expect((await troupe("status")).stdout).toContain("paused");
  });

  test("stop --all lets none of thousands of queued jobs start, and fails no dependent", async () => {
    const { troupe, serve, json, write } = newUser();
    await serve(["--cpus", "1"]);
    const queued = Array.from({ length: 3000 }, (_, index) => ({
      id: `job-${index}`,
      entrypoint: "true",
      after: index % 2 ? [`job-${index - 1}`] : [],
    }));
    write("jobs.json", JSON.stringify({ jobs: [{ id: "first", entrypoint: "sleep 600" }, ...queued] }));
    await troupe("submit -f jobs.json");
    await expect.poll(async () => (await json("status first")).status).toBe("RUNNING");
    expect((await troupe("wait --timeout 100ms")).stderr).toContain("with 3001 jobs unfinished");
    const ends = (await json("stop --all")).map(({ id, status, attempts }) => [id, status, attempts.length]);
    expect(ends).toEqual([["first", "STOPPED", 1], ...queued.map(({ id }) => [id, "STOPPED", 0])]);
    expect(await json("stop --all")).toEqual([]);
  });

  test("submit --follow ends as run does, through --address too", async () => {
    const { troupe, serve, write } = newUser();
    const env = { TROUPE_TOKEN: "a-token-of-my-own" };
    const { url, banner } = await serve([], { env });
    expect(banner).not.toContain(env.TROUPE_TOKEN);
    expect(
      await troupe(["submit", "--address", url, "--id", "first", "--follow", "--", "echo hi; exit 7"], { env }),
    ).toMatchObject({ exitCode: 7, stdout: "hi\n" });
    expect(
      await troupe("list", { env: { TROUPE_ADDRESS: url, TROUPE_TOKEN: "wrong", XDG_STATE_HOME: tempDir() } }),
    ).toMatchObject({
      exitCode: 125,
      stderr: expect.stringMatching(/token/i),
    });

    write("jobs.yaml", "jobs: { a: echo a, b: { entrypoint: echo b, after: first } }");
    expect(await troupe("submit --follow -f jobs.yaml")).toMatchObject({
      exitCode: 1,
      stdout: "a\n",
      stderr: expect.stringContaining("1 succeeded, 1 skipped"),
    });
  });

  test("a server that cannot listen starts none of its queued jobs", async () => {
    const [first, second] = [newUser(), newUser()];
    const { url } = await first.serve();
    const runtime = await openRuntime({ stateDir: second.stateDir, paused: true });
    await runtime.submit({ id: "queued", entrypoint: "true" });
    await runtime.close();
    expect(await second.troupe(`serve --port ${new URL(url).port}`)).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining("in use"),
    });
    expect(await second.json("status queued")).toMatchObject({ status: "PENDING", attempts: [] });
  });

  test("--on-exit stop leaves nothing running", async () => {
    const { troupe, serve, json } = newUser();
    const server = await serve(["--on-exit", "stop"]);
    await troupe("submit --id long -- sleep 600");
    expect((await server.end("SIGINT")).exitCode).toBe(0);
    expect((await json("status long")).status).toBe("STOPPED");
  });
});

describe("with no server", () => {
  const fingerprintOf = (folder) =>
    readdirSync(folder, { recursive: true })
      .sort()
      .map((name) => [name, statSync(join(folder, name)).mtimeMs]);

  test("nothing is created, and the way to start one is given", async () => {
    const { troupe, home } = newUser();
    for (const words of ["list", "submit -- true"])
      expect(await troupe(words)).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("`troupe serve`") });
    expect(readdirSync(home)).toEqual([]);
  });

  test("SIGTERM leaves jobs running, and the folder tells the truth about them, as the next server does", async () => {
    const { troupe, serve, json, write, stateDir } = newUser();
    const server = await serve(["--cpus", "3"]);
    const held = `echo ready; ${untilFile("go")}; echo done`;
    const jobs = {
      good: held,
      bad: `${held}; exit 3`,
      again: { entrypoint: `${held}; false`, retries: 1, retryDelay: "1h" },
      queued: "true",
    };
    await troupe("submit --format json", { input: JSON.stringify({ jobs }) });
    await expect.poll(async () => (await json("status")).jobs.RUNNING).toBe(3);
    expect((await server.end("SIGTERM")).exitCode).toBe(0);

    expect(statusesOf(await json("list"))).toEqual({
      good: "RUNNING",
      bad: "RUNNING",
      again: "RUNNING",
      queued: "PENDING",
    });
    expect(await troupe("wait queued")).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining("troupe serve"),
    });
    const following = troupe("logs -f good");
    await untilPrinted(following, "stdout", "ready");
    write("go", "");
    expect(await following).toMatchObject({ exitCode: 0, stdout: "ready\ndone\n" });
    await expect.poll(() => launchersOf(stateDir)).toEqual([]);

    const before = fingerprintOf(stateDir);
    const seen = await json("list");
    expect(statusesOf(seen)).toEqual({ good: "SUCCEEDED", bad: "FAILED", again: "PENDING", queued: "PENDING" });
    await Promise.all(["status", "logs bad", "logs -f queued"].map((words) => troupe(words)));
    expect(fingerprintOf(stateDir)).toEqual(before);

    await serve(["--paused"]);
    const essence = ({ id, status, exitCode, errorType, startedAt, endedAt }) => ({
      id,
      status,
      exitCode,
      errorType,
      startedAt,
      endedAt,
    });
    expect((await json("list")).map(essence)).toEqual(seen.map(essence));
  });

  test("a job that nobody watches any more is UNKNOWN, not RUNNING", async () => {
    const { troupe, serve, json, stateDir } = newUser();
    const server = await serve();
    await troupe("submit --id orphan -- sleep 600");
    await expect.poll(async () => (await json("status orphan")).status).toBe("RUNNING");
    await server.end("SIGKILL");
    const [{ pid }] = launchersOf(stateDir);
    signal(pid, "SIGKILL");
    await expect.poll(() => isAlive(pid)).toBe(false);

    expect((await troupe("list")).stdout).toMatch(/orphan +UNKNOWN/);
    expect(await json("list --status running")).toEqual([]);
    expect(await json("list --status unknown")).toMatchObject([{ id: "orphan" }]);
    expect((await json("status")).jobs).toMatchObject({ RUNNING: 0, UNKNOWN: 1 });
    expect((await troupe("wait")).exitCode).toBe(125);
  });

  test("a folder that a program has open can be read and waited on", async () => {
    const { troupe, json, write, home, stateDir } = newUser();
    const runtime = await openRuntime({ stateDir });
    await startJob(runtime, { id: "embedded", entrypoint: `echo ready; ${untilFile(join(home, "go"))}` });
    expect((await json("status embedded")).status).toBe("RUNNING");
    const waiting = troupe("wait embedded");
    write("go", "");
    expect((await waiting).exitCode).toBe(0);
  });

  test("users' text cannot steer the terminal, and wide text keeps the columns in line", async () => {
    const { troupe, stateDir } = newUser();
    const hostile = "\x1b]0;title\x07\x9b2J\u202e\r\n";
    const runtime = await openRuntime({ stateDir });
    await runtime.run({ id: "日本語", entrypoint: "true" });
    await runtime.run({
      id: "a\u202eb",
      entrypoint: ["sh", "-c", 'printf %s "$0"; false', hostile],
      metadata: { [hostile]: hostile },
    });

    const commands = [
      "list",
      "list --json",
      "status a\u202eb",
      "wait a\u202eb",
      ["status", hostile],
      ["list", "-n", hostile],
      [hostile],
    ];
    const results = await Promise.all(
      commands.map((words) => troupe(words, { env: { FORCE_COLOR: "1", NO_COLOR: "1" } })),
    );
    for (const { stdout, stderr } of results)
      expect((stdout + stderr).replaceAll("\n", "")).toMatch(/^[^\p{Cc}\u202e]+$/u);
    expect(results[0].stdout).toMatch(/^ID {8}STATUS.*\na\\u202eb {2}FAILED.*\n日本語 {4}SUCCEEDED.*\n$/);
    expect(JSON.parse(results[1].stdout)[0].metadata).toEqual({ [hostile]: hostile });
    expect((await troupe("list", { env: { FORCE_COLOR: "1" } })).stdout).toContain("\x1b[31mFAILED");
  });

  test("a table says when it is cut short, and output for scripts never is", async () => {
    const { troupe, stateDir } = newUser();
    const runtime = await openRuntime({ stateDir, paused: true });
    await runtime.submitMany(Array.from({ length: 60 }, () => ({ entrypoint: "true" })));
    const [table, ids] = await Promise.all([troupe("list"), troupe("list -q")]);
    expect([table.stdout.split("\n").length, table.stderr]).toEqual([52, expect.stringContaining("--all")]);
    expect(ids.stdout.trim().split("\n")).toHaveLength(60);
  });
});
