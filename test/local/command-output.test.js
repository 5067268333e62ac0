import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { call } from "../support/functions.js";
import { isAlive, launchersOf } from "../support/processes.js";
import { LAUNCHERS, LEFTOVER_LINE, openRuntime, project, startJob, tempDir, untilFile } from "../support/runtime.js";

const FILES = {
  "lines.js": `for (let i = 0; i < 100000; i++) console.log("line " + i + " " + "x".repeat(70)); console.error("CAUSE"); process.exit(1);`,
  "once.js": `process.stdout.write("y".repeat(20e6)); process.exit(0);`,
  "throws.mjs": `console.log("z".repeat(3e6)); throw "plain";`,
  "ended.js": `process.stdout.end("last\\n"); console.error("after");`,
  "parent.js": `require("child_process").spawn("sh", ["-c", "sleep 0.1; cat big"], { stdio: "inherit" }); console.log("started");`,
  "server.js": `console.log("listening"); require("fs").writeFileSync("up", ""); setInterval(() => {}, 1000);`,
  big: `${"x".repeat(99)}\n`.repeat(50_000),
};
const besideServer = (line) => `rm -f up; node server.js & while [ ! -e up ]; do sleep 0.02; done; ${line}; kill $!`;

describe.each(LAUNCHERS)("on the %s launcher", (launcher) => {
  test.each([
    "node lines.js",
    "node once.js",
    "node throws.mjs",
    "node ended.js",
    "node parent.js",
    "node -e \"require('child_process').execSync('node once.js', { stdio: 'inherit' })\"",
    besideServer("cat big"),
    besideServer(`python3 -u -c "[print('x' * 99) for i in range(50000)]"`),
  ])("the log is what a file would hold: %s", async (entrypoint) => {
    const { folder: cwd, path } = project(FILES);
    const plain = await execa("sh", ["-c", `{ ${entrypoint}; } > plain 2>&1`], { cwd, reject: false });
    const job = await (await openRuntime({ launcher })).submit({ entrypoint, cwd });
    expect((await job.wait()).exitCode).toBe(plain.exitCode);
    const [log, expected] = [await job.logs(), readFileSync(path("plain"), "utf8")];
    expect(log.length).toBe(expected.length);
    expect(log === expected).toBe(true);
  });

  test("a job's own NODE_OPTIONS hold, and a pipe that is not the log is left as Node.js has it", async () => {
    const entrypoint = `node -p "process.title + process.stdout.constructor.name" | cat`;
    const runtimeEnv = { envVars: { NODE_OPTIONS: "--title=mine" } };
    const job = await (await openRuntime({ launcher })).submit({ entrypoint, runtimeEnv });
    await job.result();
    expect(await job.logs()).toBe("mineSocket\n");
  });

  test.each([
    ["a process substitution", "seq 1000 > >(sleep 0.6; gzip > out)"],
    ["a pipeline in one", "seq 1000 > >(sleep 0.3; sort -n | (sleep 0.4; gzip) > out)"],
    ["a trailing logger", "exec > >(sleep 0.6; gzip > out); seq 1000"],
    ["the reader of a named pipe", "mkfifo p; (sleep 0.6; gzip > out) < p & seq 1000 > p"],
    ["a logger that a server also writes to", "exec > >(sort -n | gzip > out); sleep 600 & seq 1000"],
  ])("%s finishes the job's work", async (_name, line) => {
    const cwd = tempDir();
    const info = await (await openRuntime({ launcher })).run({ cwd, entrypoint: ["bash", "-c", line] });
    expect(info.status).toBe("SUCCEEDED");
    expect(
      gunzipSync(readFileSync(join(cwd, "out")))
        .toString()
        .split("\n"),
    ).toHaveLength(1001);
    expect(info.message.includes("sleep (pid")).toBe(line.includes("&") && line.includes("sleep 600"));
  });

  test("what finishes the work past the timeout is killed, fails the job, and is named", async () => {
    const entrypoint = ["bash", "-c", "echo work > >(sleep 600; cat)"];
    const job = await (await openRuntime({ launcher })).submit({ entrypoint, timeoutMs: 1500 });
    expect(await job.wait()).toMatchObject({
      errorType: "JOB_TIMEOUT",
      message: expect.stringMatching(/sleep \(pid \d+\)/),
    });
    expect(await job.logs()).toMatch(LEFTOVER_LINE);
  });

  test("a server is no finisher of work, whatever its stdin, and a reader that ends by itself is not named", async () => {
    const server =
      "python3 - <<X &\nimport socket, time; s = socket.create_server(('127.0.0.1', 0)); open('up', 'w'); time.sleep(600)\nX";
    const entrypoint = ["bash", "-c", `exec > >(sort -r)\n${server}\nwhile [ ! -e up ]; do sleep 0.02; done; seq 3`];
    const job = await (await openRuntime({ launcher })).submit({ entrypoint, cwd: tempDir(), stopGraceMs: 60_000 });
    expect((await job.wait()).message).toMatch(/^Job finished successfully\. .*stopped: python[\d.]* \(pid \d+\)\.$/);
    expect((await job.logs()).split(LEFTOVER_LINE)).toEqual(["3\n2\n1\n", ""]);
  });

  test("a Node.js program under the permission model starts", async () => {
    const flag = process.allowedNodeEnvironmentFlags.has("--permission") ? "--permission" : "--experimental-permission";
    expect((await (await openRuntime({ launcher })).run({ entrypoint: `node ${flag} -e 0` })).status).toBe("SUCCEEDED");
  });

  test("a stop while the work is being finished is a stop", async () => {
    const entrypoint = [
      "bash",
      "-c",
      "echo > >(while kill -0 $$; do sleep 0.02; done 2>/dev/null; echo ready; sleep 600; cat)",
    ];
    expect((await (await startJob(await openRuntime({ launcher }), { entrypoint })).stop()).status).toBe("STOPPED");
  });

  test("other leftovers get the stop signal and the grace period, and are named without their arguments", async () => {
    const server = `sh -c 'trap "sleep 0.3; echo goodbye; exit" INT TERM HUP; touch up; while :; do sleep 0.05 a-secret 2>/dev/null; done'`;
    const entrypoint = `${server} & tail -f /dev/null | grep x & while [ ! -e up ]; do sleep 0.02; done; printf done`;
    const job = await (await openRuntime({ launcher })).submit({
      entrypoint,
      cwd: tempDir(),
      stopSignal: "SIGHUP",
      stopGraceMs: 60_000,
    });
    const { status, message } = await job.wait();
    expect([status, /sh \(pid/.test(message), /tail \(pid/.test(message), /secret/.test(message)]).toEqual([
      "SUCCEEDED",
      true,
      true,
      false,
    ]);
    expect(await job.logs()).toMatch(/^done.*goodbye\n\[troupe\] It left/s);
    for (const [, pid] of message.matchAll(/pid (\d+)/g)) expect(isAlive(pid)).toBe(false);
  });

  test("running jobs keep their logs when the state folder is renamed", async () => {
    const [parent, gate] = [tempDir(), join(tempDir(), "gate")];
    const runtime = await openRuntime({ launcher, stateDir: join(parent, "old") });
    const job = await runtime.submit({ entrypoint: `touch ${gate}.up; ${untilFile(gate)}; echo late` });
    const other = await startJob(runtime, call("untilFile", gate));
    await expect.poll(() => readFileSync(`${gate}.up`, "utf8")).toBe("");
    await runtime.close();
    renameSync(join(parent, "old"), join(parent, "new"));
    writeFileSync(gate, "");
    const next = await openRuntime({ launcher, stateDir: join(parent, "new") });
    for (const [{ id }, log] of [
      [job, "late\n"],
      [other, "ready\n"],
    ]) {
      const adopted = await next.getJob(id);
      expect([(await adopted.wait()).status, await adopted.logs()]).toEqual(["SUCCEEDED", log]);
    }
  });

  test("output that cannot be written fails its job", async () => {
    const [stateDir, gate] = [tempDir(), join(tempDir(), "gate")];
    const first = await openRuntime({ launcher, stateDir });
    const { id } = await first.submit({ entrypoint: `touch ${gate}.up; ${untilFile(gate)}; echo lost` });
    await expect.poll(() => readFileSync(`${gate}.up`, "utf8")).toBe("");
    await first.close();
    rmSync(join(stateDir, "logs"), { recursive: true });
    writeFileSync(gate, "");
    await expect.poll(() => launchersOf(stateDir)).toEqual([]);
    const info = await (await (await openRuntime({ stateDir })).getJob(id)).wait();
    expect(info).toMatchObject({
      errorType: "JOB_LOST",
      message: expect.stringContaining("could not be written to its log"),
    });
  });
});

test("a Node.js program that a script starts with NODE_OPTIONS of its own keeps its lines", async () => {
  const { folder: cwd } = project({ ...FILES, "some.js": FILES["lines.js"].replace("100000", "10000") });
  const runtime = await openRuntime();
  const job = await runtime.submit({ cwd, entrypoint: "sleep 0.2; NODE_OPTIONS=--no-warnings node some.js" });
  await job.wait();
  expect((await job.logs()).split("\n")).toHaveLength(10_002);
});
