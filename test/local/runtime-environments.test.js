import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { namesIn, ownOutputOf, writeTree, writeZip } from "../support/files.js";
import { startHost } from "../support/host.js";
import { processesMarked } from "../support/processes.js";
import { openRuntime, tempDir, untilFile, untilLogged } from "../support/runtime.js";

const LIST = "find . -mindepth 1 | LC_ALL=C sort | cut -c3- | tr '\\n' ' '";
const outputOf = async (runtime, entrypoint, runtimeEnv, rest) =>
  ownOutputOf(await runtime.submit({ entrypoint, runtimeEnv, ...rest }));

describe.each([
  ["folder", writeTree],
  ["zip", writeZip],
])("a workingDir from a %s", (_kind, write) => {
  test("is a private copy for each job, with its modes, links and names", async () => {
    const workingDir = write({
      "run.sh": {
        text: '#!/bin/sh\ncat bin/alias; ls made 2>/dev/null; touch made; echo more >> "données/é.txt"',
        mode: 0o755,
      },
      "données/é.txt": "first\n",
      "bin/alias": { link: "../données/é.txt" },
    });
    const runtime = await openRuntime();
    expect(await outputOf(runtime, "./run.sh && cat bin/alias", { workingDir })).toBe("first\nfirst\nmore\n");
    expect(await outputOf(runtime, ["./run.sh"], { workingDir })).toBe("first\n");
    expect(existsSync(join(workingDir, "made"))).toBe(false);
  });

  test("leaves out what excludes match, and keeps a lone top folder", async () => {
    const workingDir = write({ "top/a.log": "", "top/A.LOG": "", "top/keep.log": "", "top/data/big": "", "top/b": "" });
    const excludes = ["*.log", "!keep.log", "data/"];
    expect(await outputOf(await openRuntime(), LIST, { workingDir, excludes })).toBe(
      "top top/A.LOG top/b top/keep.log ",
    );
  });
});

test("a folder's .gitignore files count, unless excludes overrule them", async () => {
  const workingDir = writeTree({
    ".gitignore": "\uFEFFdist/\r\n*.tmp\r\nsecret\r\n",
    "dist/app.js": "",
    "dist/x.tmp": "",
    secret: "",
    "sub/.gitignore": "/local\n!wanted.tmp\n",
    "sub/local": "",
    "sub/wanted.tmp": "",
    local: "",
    "empty/": "",
  });
  const listed = await outputOf(await openRuntime(), LIST, { workingDir, excludes: ["!dist/", ".gitignore"] });
  expect(listed).toBe("dist dist/app.js empty local sub sub/wanted.tmp ");
});

test("a link out of the folder becomes a copy, and broken or circular ones and the state folder are left out", async () => {
  const outside = writeTree({ file: "outside\n" });
  const cwd = writeTree({ out: { link: outside }, broken: { link: "nowhere" }, self: { link: "self" } });
  writeTree({ circle: { link: cwd } }, cwd);
  const runtime = await openRuntime({ stateDir: join(cwd, ".troupe") });
  expect(await outputOf(runtime, `echo changed > out/file; ${LIST}`, { workingDir: "." }, { cwd })).toBe(
    "out out/file ",
  );
  expect(readFileSync(join(outside, "file"), "utf8")).toBe("outside\n");
});

test("a name that is not UTF-8 is not dropped silently, and the state folder is no workingDir", async () => {
  const [stateDir, workingDir] = [tempDir(), writeTree({ fine: "" })];
  writeFileSync(Buffer.from(`${workingDir}/caf\xe9`, "latin1"), "");
  const runtime = await openRuntime({ stateDir });
  const messageOf = async (runtimeEnv) => (await runtime.run({ entrypoint: "true", runtimeEnv })).message;
  expect(await messageOf({ workingDir })).toContain("is not UTF-8");
  expect(await outputOf(runtime, LIST, { workingDir, excludes: ["caf*"] })).toBe("fine ");
  expect(await messageOf({ workingDir: stateDir })).toContain("it is the state folder");
});

test("each attempt starts from a clean copy, which stays until the job is deleted", async () => {
  const stateDir = tempDir();
  const runtime = await openRuntime({ stateDir });
  const entrypoint = "test -e made && exit 9; mkdir -p made/inner; chmod 500 made; exit 1";
  const info = await runtime.run({ entrypoint, runtimeEnv: { workingDir: tempDir() }, retries: 1, retryDelayMs: 0 });
  expect(info.attempts.map(({ exitCode }) => exitCode)).toEqual([1, 1]);
  expect(namesIn(join(stateDir, "work"))).toHaveLength(1);
  await runtime.delete(info.id);
  expect(["work", "logs", "deleting"].flatMap((name) => namesIn(join(stateDir, name)))).toEqual([]);
});

test.each([
  ["is missing", () => join(tempDir(), "gone.zip"), "does not exist"],
  ["is not a zip", () => join(writeTree({ "a.zip": "words" }), "a.zip"), "not a zip"],
  ["is a device", () => "/dev/null", "neither a folder nor a zip"],
  ["is damaged", () => writeZip({ a: { text: "words", checksum: 1 } }), '"a" is damaged'],
  ["climbs out", () => writeZip({ "a/../../../escaped": "" }), "invalid relative path"],
  ["has an absolute name", () => writeZip({ [join(tempDir(), "escaped")]: "" }), "absolute path"],
  ["links out", () => writeZip({ a: { link: "../.." } }), "leads outside"],
  ["links out in two steps", () => writeZip({ a: { link: "." }, b: { link: "a/.." } }), "leads outside"],
  ["links out to nothing", () => writeZip({ a: { link: "." }, b: { link: "a/../absent" } }), "leads outside"],
  ["writes through a link", () => writeZip({ a: { link: "." }, "a/b": { link: ".." }, "b/escaped": "" }), "EEXIST"],
  [
    "unpacks past the limit",
    () => writeZip(Object.fromEntries(["a", "b", "c"].map((name) => [name, { text: "x", size: 4e9 }]))),
    "limit of 10 GiB",
  ],
])("an archive that %s fails the job's set-up, and leaves nothing", async (_what, make, cause) => {
  const stateDir = tempDir();
  const info = await (await openRuntime({ stateDir })).run({ entrypoint: "true", runtimeEnv: { workingDir: make() } });
  expect(info).toMatchObject({ status: "FAILED", errorType: "RUNTIME_ENV_SETUP_FAILURE", startedAt: null });
  expect(info.message).toMatch(/^runtime_env setup failed: could not provide workingDir/);
  expect(info.message).toContain(cause);
  expect(namesIn(join(stateDir, "work"))).toEqual([]);
});

test("PYTHONPATH has the modules, the working copy and then the job's own entries", async () => {
  const folder = join(writeTree({ "first/__init__.py": "" }), "first");
  const runtimeEnv = {
    workingDir: writeTree({ "main.py": "" }),
    pyModules: [folder, writeZip({ "second/__init__.py": "" })],
    envVars: { PYTHONPATH: writeTree({ "own.py": "" }) },
  };
  const entrypoint = 'echo "$PYTHONPATH" | cut -d: -f1-4 | tr : "\\n" | xargs -n1 ls';
  expect(await outputOf(await openRuntime(), entrypoint, runtimeEnv)).toBe("first\nsecond\nmain.py\nown.py\n");
});

test.each([
  [{ conda: "base" }, "runtimeEnv.conda is not supported yet"],
  [{ uv: ["a"] }, "runtimeEnv.uv is not supported yet"],
  [{ container: {} }, "runtimeEnv.container is not supported yet"],
  [{ workingDir: "s3://bucket/a.zip" }, "runtimeEnv.workingDir is a URI"],
  [{ pyModules: ["https://example.com/a.zip"] }, "runtimeEnv.pyModules.0 is a URI"],
  [{ working_dir: "." }, "runtimeEnv.working_dir is not a known field"],
  [{ config: { timeout: 1 } }, "runtimeEnv.config.timeout is not a known field"],
  [{ config: { setupTimeoutSeconds: 0 } }, "runtimeEnv.config.setupTimeoutSeconds must be"],
  [{ pip: "requirements.txt" }, "runtimeEnv.pip must be an array"],
  [{ npm: ["--global"] }, "runtimeEnv.npm.0 must name a package"],
])("%j is refused by name", async (runtimeEnv, message) => {
  const refusal = (await openRuntime()).submit({ entrypoint: "true", runtimeEnv });
  await expect(refusal).rejects.toMatchObject({ code: "INVALID_INPUT", message: expect.stringContaining(message) });
});

test("config and _ray_commit are accepted, and alone they set nothing up", async () => {
  const config = { setupTimeoutSeconds: -1, eagerInstall: true, logFiles: [] };
  const job = await (await openRuntime()).submit({
    entrypoint: "echo hi",
    runtimeEnv: { config, _ray_commit: "abc", pip: [] },
  });
  await job.result();
  expect(await job.logs()).toBe("hi\n");
});

describe("installing npm packages", () => {
  const offline = () => ({ npm_config_offline: "true", npm_config_cache: tempDir() });
  const greeter = (word, scripts) => ({
    "package.json": JSON.stringify({ name: "greeter", version: "1.0.0", bin: { greet: "bin.js" }, scripts }),
    "index.js": `module.exports = ${JSON.stringify(word)};`,
    "bin.js": { text: '#!/usr/bin/env node\nconsole.log(require("./index.js"));', mode: 0o755 },
  });
  const lastLines = async (job, count) => job.result().then(() => job.logs({ tail: count }));

  test("serves require, import and PATH, and happens again only when the content changes", async () => {
    const cwd = writeTree({ "main.mjs": 'import word from "greeter"; console.log(word);' });
    writeTree(greeter("hello"), join(cwd, "my lib"));
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir });
    const envVars = offline();
    const entrypoint = `greet; node -p 'require("greeter")'; node main.mjs`;
    const submit = (more) => runtime.submit({ entrypoint, cwd, runtimeEnv: { npm: ["./my lib"], envVars, ...more } });

    expect(await lastLines(await submit(), 3)).toBe("hello\nhello\nhello\n");
    const copied = await submit({ workingDir: "." });
    expect(await lastLines(copied, 3)).toBe("hello\nhello\nhello\n");
    expect(await copied.logs()).toContain("Using the npm packages");

    writeTree(greeter("goodbye"), join(cwd, "my lib"));
    expect(await lastLines(await submit(), 1)).toBe("goodbye\n");
    await runtime.prune({ maxCount: 1 });
    expect(namesIn(join(stateDir, "package-cache"))).toHaveLength(2);
    await runtime.prune({ all: true });
    expect(namesIn(join(stateDir, "package-cache"))).toEqual([]);
  });

  test("serves a function, which runs from the working copy if its module is there", async () => {
    const task = `import word from "greeter"; export default () => [word, process.cwd(), import.meta.url];`;
    const cwd = writeTree({ "app/task.mjs": task });
    writeTree(greeter("hello"), join(cwd, "lib"));
    writeZip({ "task.mjs": task }, join(cwd, "app.zip"));
    const runtime = await openRuntime();
    const envVars = offline();
    const resultOf = async (module, workingDir) =>
      (await runtime.submit({ module, cwd, runtimeEnv: { npm: ["./lib"], envVars, workingDir } })).result();

    expect(await resultOf("app/task.mjs")).toEqual(["hello", cwd, `file://${cwd}/app/task.mjs`]);
    for (const workingDir of ["app", "app.zip"]) {
      const [word, copy, url] = await resultOf(`${workingDir}/task.mjs`, workingDir);
      expect([word, url, copy.startsWith(cwd)]).toEqual(["hello", `file://${copy}/task.mjs`, false]);
    }
  });

  test("follows the .npmrc in the job's cwd, and happens again when that changes", async () => {
    const [cwd, runtime] = [tempDir(), await openRuntime()];
    writeTree(greeter("hello"), join(cwd, "lib"));
    const runtimeEnv = { npm: ["./lib"], envVars: offline() };
    const submit = () => runtime.submit({ entrypoint: "greet || echo unlinked", cwd, runtimeEnv });
    expect(await lastLines(await submit(), 1)).toBe("hello\n");
    writeFileSync(join(cwd, ".npmrc"), "bin-links=false");
    expect(await lastLines(await submit(), 1)).toBe("unlinked\n");
  });

  test("fails the job with npm's own words, and caches nothing", async () => {
    const stateDir = tempDir();
    const runtimeEnv = { npm: ["./no-such-package.tgz"], envVars: offline() };
    const info = await (await openRuntime({ stateDir })).run({ entrypoint: "true", cwd: tempDir(), runtimeEnv });
    expect(info.errorType).toBe("RUNTIME_ENV_SETUP_FAILURE");
    expect(info.message).toMatch(/npm exited with code \d+.*ENOENT/s);
    expect(namesIn(join(stateDir, "package-cache"))).toEqual([]);
  });
});

describe("a slow install", () => {
  /** A stand-in for npm that starts a daemon, says so, and waits for the gate. Its marker finds all its processes. */
  function slowInstall() {
    const folder = tempDir();
    const [gate, runs, marker] = [join(folder, "gate"), join(folder, "runs"), basename(folder)];
    const text = `#!/bin/sh\necho run >> ${runs}\nexport MARKER=in-${marker}\n(setsid sleep 600 &)\nsleep 600 &\necho fetching\n${untilFile(gate)}`;
    writeTree({ npm: { text, mode: 0o755 } }, folder);
    return {
      job: {
        entrypoint: "echo ran",
        runtimeEnv: { npm: ["slow"], envVars: { PATH: `${folder}:${process.env.PATH}` } },
      },
      open: () => writeFileSync(gate, ""),
      runs: () => readFileSync(runs, "utf8").split("\n").length - 1,
      processes: () => processesMarked(`in-${marker}`),
    };
  }

  test("runs once for jobs that ask together, shows in each log while they are PENDING, and outlives a stop of one", async () => {
    const install = slowInstall();
    const runtime = await openRuntime();
    const [first, ...others] = await runtime.submitMany([install.job, install.job, install.job]);
    for (const job of [first, ...others]) await untilLogged(job, "fetching");
    expect(await first.info()).toMatchObject({ status: "PENDING", message: expect.stringContaining("being prepared") });
    expect((await first.stop()).status).toBe("STOPPED");
    install.open();
    for (const job of others) expect(await ownOutputOf(job)).toBe("fetching\nran\n");
    expect(install.runs()).toBe(1);
    expect(install.processes()).toEqual([]);
  });

  test.each([
    ["a stop", {}, (job) => job.stop(), { status: "STOPPED" }],
    [
      "its timeout",
      { setupTimeoutSeconds: 1 },
      (job) => job.wait(),
      { errorType: "RUNTIME_ENV_SETUP_FAILURE", message: expect.stringContaining("setupTimeoutSeconds") },
    ],
  ])("leaves no process or file after %s, and the next job begins afresh", async (_what, config, end, expected) => {
    const install = slowInstall();
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir });
    const job = await runtime.submit({ ...install.job, runtimeEnv: { ...install.job.runtimeEnv, config } });
    if (!config.setupTimeoutSeconds) await untilLogged(job, "fetching");
    expect(await end(job)).toMatchObject({ ...expected, startedAt: null });
    expect(install.processes()).toEqual([]);
    expect([...namesIn(join(stateDir, "package-cache")), ...namesIn(join(stateDir, "work"))]).toEqual([]);
    install.open();
    expect(await ownOutputOf(await runtime.submit(install.job))).toBe("fetching\nran\n");
  });

  test.each([
    ["is killed", "", (host) => host.crash()],
    ["detaches", "await runtime.close();", async (host) => expect((await host.ended).exitCode).toBe(0)],
  ])("ends when its host %s, and the next runtime sets up again", async (_what, lastStep, end) => {
    const install = slowInstall();
    const stateDir = tempDir();
    const host = startHost(`
      const runtime = await createRuntime({ stateDir: ${JSON.stringify(stateDir)} });
      const job = await runtime.submit(${JSON.stringify({ ...install.job, id: "slow" })});
      for await (const text of job.tailLogs()) if (text.includes("fetching")) break;
      say("installing");
      ${lastStep}`);
    await host.heard();
    await end(host);
    await expect.poll(install.processes).toEqual([]);
    await expect.poll(() => namesIn(join(stateDir, "package-cache")).filter((name) => name.includes("."))).toEqual([]);

    install.open();
    const job = await (await openRuntime({ stateDir })).getJob("slow");
    expect(await ownOutputOf(job)).toBe("fetching\nfetching\nran\n");
    expect((await job.info()).attempts).toHaveLength(1);
  });
});
