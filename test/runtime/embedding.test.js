import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { ROOT, startHost } from "../support/host.js";
import { processesMarked } from "../support/processes.js";
import { LAUNCHERS, openRuntime, startJob, tempDir } from "../support/runtime.js";

/** A host with a temporary folder of its own, and a way to list all that it has left behind. */
function tracedHost(source) {
  const [TMPDIR, MARKER] = [tempDir(), randomUUID()];
  const host = startHost(source, { env: { TMPDIR, MARKER } });
  return { ...host, leftovers: () => [...readdirSync(TMPDIR), ...processesMarked(MARKER)] };
}

describe.each(LAUNCHERS)("a program on the %s launcher", (launcher) => {
  const open = `const runtime = await createRuntime({ launcher: "${launcher}" });`;

  test.each([
    ["at once", ""],
    [
      "with a job running",
      'await (await runtime.submit({ entrypoint: "echo go; sleep 600" })).logs(); await runtime.run({ entrypoint: "true" });',
    ],
  ])("that closes %s exits by itself, silently, and leaves no process or file", async (_when, work) => {
    const host = tracedHost(`${open} ${work} await runtime.close();`);
    expect(await host.ended).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
    expect(host.leftovers()).toEqual([]);
  });

  test("is kept alive by an unfinished job, but not by an idle runtime", async () => {
    const host = tracedHost(
      `${open} runtime.on("job.finished", (info) => say(info.status)); runtime.submit({ entrypoint: "sleep 0.3" });`,
    );
    expect(await host.heard()).toBe("SUCCEEDED");
    expect((await host.ended).exitCode).toBe(0);
    await expect.poll(host.leftovers).toEqual([]);
  });

  test("without a stateDir that is SIGKILLed has its jobs ended and its folder removed", async () => {
    const host = tracedHost(`${open}
      const job = await runtime.submit({ entrypoint: "trap '' TERM; setsid sleep 600 & echo ready; wait", stopGraceMs: 100 });
      for await (const text of job.tailLogs()) say(text);`);
    await host.heard();
    expect(host.leftovers().length).toBeGreaterThan(3);
    await host.crash();
    await expect.poll(host.leftovers).toEqual([]);
  });
});

test("a runtime that is opened and forgotten leaves nothing either", async () => {
  const host = tracedHost("await createRuntime();");
  expect((await host.ended).exitCode).toBe(0);
  await expect.poll(host.leftovers).toEqual([]);
});

test("the library installs no signal handler, and a listener's exception does not derail it", async () => {
  const host = startHost(`const runtime = await createRuntime();
    process.on("uncaughtException", (error) => say(error.message));
    runtime.on("job.started", () => { throw new Error("mine"); });
    say((await runtime.run({ entrypoint: "true" })).status);
    say(process.eventNames().filter((name) => String(name).startsWith("SIG")));
    await runtime[Symbol.asyncDispose]();`);
  // A start and an end may share a write, and then the exception comes last.
  const heard = [await host.heard(), await host.heard(), await host.heard()];
  expect(heard).toEqual(expect.arrayContaining(["mine", "SUCCEEDED", []]));
});

describe("close", () => {
  test("with stop ends running, queued and dependent jobs as STOPPED", async () => {
    const runtime = await openRuntime({ resources: { cpus: 1 } });
    const running = await startJob(runtime, "echo ready; sleep 600");
    const queued = await runtime.submit({ entrypoint: "true" });
    const dependent = await runtime.submit({ entrypoint: "true", after: [queued.id] });
    const waits = [running, queued, dependent].map((job) => job.wait());
    await runtime.close();
    expect((await Promise.all(waits)).map((info) => info.status)).toEqual(["STOPPED", "STOPPED", "STOPPED"]);
    await expect(runtime.submit({ entrypoint: "true" })).rejects.toMatchObject({ code: "RUNTIME_CLOSED" });
  });

  test("with wait lets every job finish, even one whose submit was not awaited", async () => {
    const runtime = await openRuntime({ resources: { cpus: 1 }, stateDir: tempDir() });
    const runs = [1, 2, 3].map(() => runtime.run({ entrypoint: "sleep 0.05" }));
    await runtime.close({ jobs: "wait" });
    expect((await Promise.all(runs)).map((info) => info.status)).toEqual(["SUCCEEDED", "SUCCEEDED", "SUCCEEDED"]);
  });

  test("with detach rejects outstanding waits, and lets a job just submitted run", async () => {
    const [stateDir, cwd] = [tempDir(), tempDir()];
    const runtime = await openRuntime({ stateDir });
    const job = await runtime.submit({ entrypoint: "until [ -e gate ]; do sleep 0.02; done; touch ran", cwd });
    const wait = job.wait().catch((error) => error.code);
    await runtime.close();
    writeFileSync(join(cwd, "gate"), "");
    expect(await wait).toBe("RUNTIME_CLOSED");
    await expect(job.info()).rejects.toMatchObject({ code: "RUNTIME_CLOSED" });
    await expect.poll(() => existsSync(join(cwd, "ran"))).toBe(true);
    expect((await (await (await openRuntime({ stateDir })).getJob(job.id)).wait()).status).toBe("SUCCEEDED");
  });

  test("refuses to detach without a stateDir", async () => {
    await expect((await openRuntime()).close({ jobs: "detach" })).rejects.toThrow("only with a stateDir");
  });
});

describe.each(["esm", "cjs"])("an app bundled as %s, with a worker.js and a launcher.js of its own", (format) => {
  async function runBundle({ isInstalled }) {
    const cwd = tempDir();
    const contents = `import { createRuntime } from "troupe";
      createRuntime().then((runtime) => runtime.run({ entrypoint: "true" })).then((info) => console.log(info.status));`;
    const outfile = join(cwd, format === "esm" ? "app.mjs" : "app.cjs");
    const banner = {
      js: format === "esm" ? 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);' : "",
    };
    await build({
      stdin: { contents, resolveDir: ROOT },
      bundle: true,
      platform: "node",
      format,
      outfile,
      banner,
      logLevel: "error",
    });
    for (const name of ["worker.js", "launcher.js"]) writeFileSync(join(cwd, name), "setInterval(() => {}, 1000);");
    mkdirSync(join(cwd, "node_modules"));
    if (isInstalled) symlinkSync(ROOT, join(cwd, "node_modules/troupe"));
    return execa(process.execPath, [outfile], { cwd, reject: false, env: { NODE_PATH: "" } });
  }

  test("works where the package is installed", async () => {
    expect(await runBundle({ isInstalled: true })).toMatchObject({ exitCode: 0, stdout: "SUCCEEDED" });
  });

  test("otherwise fails at start, naming the setting", async () => {
    expect(await runBundle({ isInstalled: false })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining("`external` setting"),
    });
  });
});

test("a host holding 1 GB of buffers is never forked for a command, and fails no ping", async () => {
  const host = startHost(`const ballast = Array.from({ length: 16 }, () => Buffer.alloc(64 * 2 ** 20, 1));
    const runtime = await createRuntime({ resources: { cpus: 4 } });
    const jobs = await runtime.submitMany(Array(200).fill({ entrypoint: "echo $PPID" }));
    const statuses = new Set(await Promise.all(jobs.map(async (job) => (await job.wait()).status)));
    const parents = new Set(await Promise.all(jobs.map(async (job) => Number(await job.logs()))));
    say({ statuses: [...statuses], parents: parents.size, isOwnChild: parents.has(process.pid), held: ballast.length });
    await runtime.close();`);
  expect(await host.heard()).toEqual({ statuses: ["SUCCEEDED"], parents: 1, isOwnChild: false, held: 16 });
});
