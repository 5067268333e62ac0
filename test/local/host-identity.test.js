import { randomUUID } from "node:crypto";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { call } from "../support/functions.js";
import { ROOT, startHost } from "../support/host.js";
import { childrenOf, isAlive, isWorker, launchersOf, processesMarked, signal } from "../support/processes.js";
import { LAUNCHERS, openRuntime, project, startJob, tempDir, untilFile } from "../support/runtime.js";

const descendantsOf = (pid) => childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child.pid)]);

describe.each(LAUNCHERS)("on the %s launcher", (launcher) => {
  test("a job has the host's umask, limits and priority as they are when it starts", async () => {
    const { path } = project({
      "f.mjs": `import { execSync } from "node:child_process"; export default (line) => String(execSync(line));`,
    });
    const host = startHost(`
      import { execFileSync } from "node:child_process";
      import os from "node:os";
      const runtime = await createRuntime({ launcher: "${launcher}" });
      const entrypoint = "echo $(umask) $(ulimit -t) $(($(nice) - " + os.getPriority() + "))";
      async function ask() {
        const command = await runtime.submit({ entrypoint });
        await command.wait();
        say([await command.logs(), await (await runtime.submit({ module: "${path("f.mjs")}", args: [entrypoint] })).result()]);
      }
      process.umask(0o022);
      await ask();
      const running = await runtime.submit({ entrypoint: "echo before; sleep 600", resources: { cpus: 0 } });
      for await (const text of running.tailLogs()) break;
      process.umask(0o077);
      await ask();
      execFileSync("prlimit", ["--pid", String(process.pid), "--cpu=500:500"]);
      os.setPriority(os.getPriority() + 1);
      await ask();
      await running.stop();
      await ask();
      say(await running.logs());
      await runtime.close();`);
    for (const line of ["0022 unlimited 0\n", "0077 unlimited 0\n", "0077 500 1\n", "0077 500 1\n"])
      expect(await host.heard()).toEqual([line, line]);
    expect(await host.heard()).toBe("before\n");
  });

  test("a change of identity amid a stream of jobs lets no more run at once than there are CPUs", async () => {
    const marks = join(tempDir(), "marks");
    const host = startHost(`
      const runtime = await createRuntime({ launcher: "${launcher}", resources: { cpus: 2 } });
      const job = { entrypoint: "echo + >> ${marks}; sleep 0.005; echo - >> ${marks}" };
      const jobs = await runtime.submitMany(Array(150).fill(job));
      for (const [index, mask] of [[30, 0o027], [70, 0o077]]) await jobs[index].wait().then(() => process.umask(mask));
      await Promise.all(jobs.map((job) => job.result()));
      say("done");`);
    await host.heard();
    const lines = readFileSync(marks, "utf8").trim().split("\n");
    let running = 0;
    expect([lines.length, Math.max(...lines.map((line) => (line === "+" ? ++running : --running)))]).toEqual([300, 2]);
  });

  test("a signal for the host's whole tree, or for the launcher and its workers, ends no job", async () => {
    const [stateDir, gate] = [tempDir(), join(tempDir(), "gate")];
    const submissions = [
      { id: "command", entrypoint: `echo ready; ${untilFile(gate)}` },
      { id: "function", ...call("untilFile", gate) },
    ];
    const host = startHost(`
      const runtime = await createRuntime(${JSON.stringify({ stateDir, launcher, resources: { cpus: 2 } })});
      for (const job of await runtime.submitMany(${JSON.stringify(submissions)})) for await (const text of job.tailLogs()) break;
      say("running");`);
    await host.heard();
    expect(descendantsOf(host.pid)).toEqual([]);
    await host.crash();
    const [{ pid }] = launchersOf(stateDir);
    const worker = childrenOf(pid).find(isWorker);
    for (const name of ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2"])
      for (const target of [pid, worker.pid]) signal(target, name);
    const next = await openRuntime({ stateDir });
    writeFileSync(gate, "");
    for (const { id } of submissions) expect((await (await next.getJob(id)).wait()).status).toBe("SUCCEEDED");
  });

  describe("a runtime inside a job", () => {
    const inner = (marker, options, stopGraceMs) => `
      import { createRuntime } from "${ROOT}dist/index.js";
      const runtime = await createRuntime(${JSON.stringify({ launcher, ...options })});
      const entrypoint = "trap 'echo TERM >> signals' TERM; trap 'echo INT >> signals; sleep 0.5; echo tidy >> signals' INT; echo ready; while [ ! -e signals ] || [ ${stopGraceMs} -gt 5000 ]; do sleep 0.05; : ${marker}; done";
      const job = await runtime.submit({ entrypoint, stopSignal: "SIGINT", stopGraceMs: ${stopGraceMs} });
      for await (const text of job.tailLogs()) console.log(text);`;

    test.each([[{}], [{ stateDir: "state" }]])(
      "gives its jobs their own signal and grace period (%j)",
      async (options) => {
        const marker = randomUUID();
        const { folder: cwd, path } = project({ "app.mjs": inner(marker, options, 5000) });
        const outer = await startJob(await openRuntime({ launcher }), {
          cwd,
          entrypoint: ["node", "app.mjs"],
          stopGraceMs: 60_000,
        });
        expect((await outer.stop()).status).toBe("STOPPED");
        expect(readFileSync(path("signals"), "utf8")).toBe("INT\ntidy\n");
        expect(processesMarked(marker)).toEqual([]);
      },
    );

    test("lets nothing escape the outer job's stop", async () => {
      const marker = randomUUID();
      const { folder: cwd } = project({ "app.mjs": inner(marker, { stateDir: "state" }, 600_000) });
      const outer = await startJob(await openRuntime({ launcher }), {
        cwd,
        entrypoint: ["node", "app.mjs"],
        stopGraceMs: 300,
      });
      await outer.stop();
      expect([...processesMarked(marker), ...launchersOf(join(cwd, "state"))]).toEqual([]);
    });
  });

  test("after the launcher is killed, a daemon that has renamed itself is found, and only what was killed is named", async () => {
    const [stateDir, cwd] = [tempDir(), tempDir()];
    const daemon = `perl -e 'use POSIX; exit if fork; setsid; $0 = "daemon"; $| = 1; print "$$ ready\\n"; sleep 600'`;
    const job = await startJob(await openRuntime({ stateDir, launcher }), { cwd, entrypoint: `${daemon}; sleep 600` });
    const pid = Number.parseInt(await job.logs(), 10);
    signal(launchersOf(stateDir)[0].pid, "SIGKILL");
    expect((await job.wait()).message).toContain(`daemon (pid ${pid})`);
    expect(isAlive(pid)).toBe(false);
  });
});

test("a job's cwd is looked up afresh, for commands and functions", async () => {
  const { path, put } = project({
    "app/version": "old",
    "f.mjs": `import fs from "node:fs"; export default () => fs.readFileSync("version", "utf8");`,
  });
  const host = startHost(
    `
    const runtime = await createRuntime();
    async function ask() {
      const command = await runtime.submit({ entrypoint: "cat version", cwd: "${path("app")}" });
      await command.wait();
      say([await command.logs(), await (await runtime.submit({ module: "${path("f.mjs")}", cwd: "${path("app")}" })).result()]);
    }
    process.once("SIGUSR2", () => ask().then(() => process.exit()));
    setInterval(() => {}, 1000);
    await ask();`,
    { cwd: path("app") },
  );
  expect(await host.heard()).toEqual(["old", "old"]);
  renameSync(path("app"), path("previous"));
  put("app/version", "new");
  signal(host.pid, "SIGUSR2");
  expect(await host.heard()).toEqual(["new", "new"]);
});
