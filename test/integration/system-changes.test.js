import { execFileSync } from "node:child_process";
import { appendFileSync, chmodSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { call } from "../support/functions.js";
import { ROOT, startHost } from "../support/host.js";
import { LAUNCHERS, openRuntime, project, tempDir, untilFile } from "../support/runtime.js";

const NOBODY = 65534;

/** Runs a module as the first process of a pid namespace of its own, and resolves to the JSON that it prints. */
async function inNamespace(source) {
  const program = `import { createRuntime } from "${ROOT}dist/index.js"; import fs from "node:fs";\n${source}`;
  const args = [
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    process.execPath,
    "--input-type=module",
    "--eval",
    program,
  ];
  return JSON.parse((await execa("unshare", args, { timeout: 60_000, killSignal: "SIGKILL" })).stdout);
}

describe.each(LAUNCHERS)("on the %s launcher", (launcher) => {
  test("a host that has given up root runs no job as root, and a root job may become another user", async () => {
    // Copies, since that user may not be allowed into the folders that hold this project and Node.js.
    const folder = tempDir();
    const installed = JSON.parse(
      execFileSync("npm", ["query", ":root .prod, :root .optional:not(.dev)"], { cwd: ROOT }),
    );
    for (const { location } of installed) cpSync(ROOT + location, join(folder, location), { recursive: true });
    for (const name of ["dist", "package.json"])
      cpSync(ROOT + name, join(folder, "node_modules/troupe", name), { recursive: true });
    cpSync(process.execPath, join(folder, "node"));
    writeFileSync(
      join(folder, "f.mjs"),
      "export default () => [process.getuid(), process.getgid(), ...process.getgroups()].join(' ');",
    );
    writeFileSync(
      join(folder, "app.mjs"),
      `import { createRuntime } from "troupe"; import { execFileSync } from "node:child_process";
      const runtime = await createRuntime({ stateDir: "state", launcher: "${launcher}" });
      const logOf = (entrypoint) => runtime.submit({ entrypoint }).then((job) => job.wait().then(() => job.logs()));
      const ask = async () => [await logOf("echo $(id -u) $(id -G)"), await (await runtime.submit({ module: "./f.mjs" })).result()];
      const before = [(await ask())[1][0], await logOf("setpriv --reuid ${NOBODY} ./node -p 'process.getuid()'")];
      execFileSync("chown", ["-R", "${NOBODY}:${NOBODY}", "state"]);
      process.setgroups([${NOBODY}]); process.setgid(${NOBODY}); process.setuid(${NOBODY});
      console.log(JSON.stringify([...before, ...(await ask()), await logOf("./node -p 1")]));
      await runtime.close();`,
    );
    chmodSync(folder, 0o755);
    const { stdout } = await execa(join(folder, "node"), ["app.mjs"], {
      cwd: folder,
      env: { NODE_EXTRA_CA_CERTS: undefined },
    });
    expect(JSON.parse(stdout)).toEqual([
      "0",
      `${NOBODY}\n`,
      `${NOBODY} ${NOBODY}\n`,
      `${NOBODY} ${NOBODY} ${NOBODY}`,
      "1\n",
    ]);
  });

  test("a job outlives a restart by nodemon", async () => {
    const { folder: cwd, path } = project({
      "app.mjs": `import { createRuntime } from "troupe";
      const runtime = await createRuntime({ stateDir: "state", launcher: "${launcher}" });
      const earlier = await runtime.getJob("a");
      const job = earlier ?? (await runtime.submit({ id: "a", entrypoint: ${JSON.stringify(`echo ready; ${untilFile("gate")}`)} }));
      for await (const text of job.tailLogs()) console.log(earlier ? "again" : "first");
      console.log((await job.wait()).status);`,
    });
    const watcher = execa("nodemon", ["-q", "--no-update-notifier", "--watch", "app.mjs", "app.mjs"], {
      cwd,
      preferLocal: true,
      localDir: ROOT,
      reject: false,
    });
    onTestFinished(() => watcher.kill() && watcher);
    const lines = watcher[Symbol.asyncIterator]();
    expect((await lines.next()).value).toBe("first");
    appendFileSync(path("app.mjs"), "\n");
    expect((await lines.next()).value).toBe("again");
    writeFileSync(path("gate"), "");
    expect((await lines.next()).value).toBe("SUCCEEDED");
  });

  test("a clock that is set back delays no grace period, timeout or back-off", async () => {
    const clock = join(tempDir(), "clock");
    writeFileSync(clock, "+0");
    const library = execFileSync("dpkg", ["-L", "libfaketime"], { encoding: "utf8" }).match(
      /.*libfaketimeMT\.so\.1$/m,
    )[0];
    const env = {
      LD_PRELOAD: library,
      FAKETIME_TIMESTAMP_FILE: clock,
      FAKETIME_NO_CACHE: "1",
      FAKETIME_DONT_FAKE_MONOTONIC: "1",
    };
    const stubborn = { entrypoint: "trap '' TERM; echo ready; sleep 600" };
    const submissions = [
      stubborn,
      call("ignoreAbort"),
      { ...stubborn, timeoutMs: 3000 },
      { entrypoint: "echo ready; false", retries: 1, retryDelayMs: 3000 },
    ];
    const host = startHost(
      `import { writeFileSync } from "node:fs";
      const runtime = await createRuntime({ launcher: "${launcher}", resources: { cpus: 4 } });
      const retrying = new Promise((resolve) => runtime.once("job.retrying", resolve));
      const jobs = await runtime.submitMany(${JSON.stringify(submissions)});
      for (const job of jobs) for await (const text of job.tailLogs()) break;
      await Promise.all([retrying, jobs[0].requestStop(), jobs[1].requestStop()]);
      writeFileSync("${clock}", "-1h");
      say((await Promise.all(jobs.map((job) => job.wait()))).map(({ status, errorType }) => errorType ?? status));`,
      { env },
    );
    expect(await host.heard()).toEqual(["STOPPED", "STOPPED", "JOB_TIMEOUT", "JOB_ENTRYPOINT_COMMAND_ERROR"]);
  });
});

test("a host that is the first process of its container is left no zombie, even by a killed launcher", async () => {
  const zombies = await inNamespace(`
    const runtime = await createRuntime();
    for (const job of [${JSON.stringify(call("runSync", "sleep 30 >/dev/null 2>&1 &"))}, { entrypoint: "sleep 30 &" }]) await runtime.run(job);
    await runtime.run({ entrypoint: "sleep 30 & sleep 0.1; kill -KILL $PPID; wait" });
    await runtime.close();
    const states = () => fs.readdirSync("/proc").filter((name) => name > 1).map((pid) => fs.readFileSync("/proc/" + pid + "/stat", "utf8"));
    const deadline = Date.now() + 10_000;
    while (fs.readdirSync("/proc").some((name) => name > 1) && Date.now() < deadline) await new Promise((resolve) => setTimeout(resolve, 20));
    console.log(JSON.stringify(states()));`);
  expect(zombies).toEqual([]);
});

test("a memory limit holds where /proc has no smaps_rollup", async () => {
  const { path } = project({
    "hide.c": `#define _GNU_SOURCE
      #include <dlfcn.h>
      #include <errno.h>
      #include <string.h>
      int open64(const char *path, int flags, int mode) {
        if (strstr(path, "smaps_rollup")) return errno = ENOENT, -1;
        return ((int (*)(const char *, int, int))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
      }`,
  });
  execFileSync("gcc", ["-shared", "-fPIC", "-o", path("hide.so"), path("hide.c")]);
  const host = startHost(
    `say(process.getBuiltinModule("fs").existsSync("/proc/self/smaps_rollup") && (await import("node:fs/promises").then((fs) => fs.readFile("/proc/self/smaps_rollup")).catch(({ code }) => code)));
    say((await (await createRuntime()).run(${JSON.stringify({ ...call("hoard"), memoryLimitBytes: 150e6, timeoutMs: 3000 })})).errorType);`,
    { env: { LD_PRELOAD: path("hide.so") } },
  );
  expect([await host.heard(), await host.heard()]).toEqual(["ENOENT", "JOB_MEMORY_LIMIT"]);
});

test("an add-on that is not thread-aware works in parallel jobs, and what native code prints or starts is its job's", async () => {
  const { path } = project({
    "addon.cc": `#include <node.h>
      #include <stdlib.h>
      #include <unistd.h>
      void Print(const v8::FunctionCallbackInfo<v8::Value>& args) { v8::String::Utf8Value text(args.GetIsolate(), args[0]); write(2, *text, text.length()); }
      void Start(const v8::FunctionCallbackInfo<v8::Value>&) { system("sleep 600 &"); }
      void Init(v8::Local<v8::Object> exports) { NODE_SET_METHOD(exports, "print", Print); NODE_SET_METHOD(exports, "start", Start); }
      NODE_MODULE(addon, Init)`,
    "f.cjs": `const addon = require("./addon.node");
      exports.start = addon.start;
      exports.print = async (word) => { for (const _ of [1, 2, 3]) await new Promise((done) => setTimeout(done, 100, addon.print(word))); };`,
  });
  const headers = join(process.execPath, "../../include/node");
  execFileSync("g++", [
    "-std=c++20",
    "-w",
    "-shared",
    "-fPIC",
    `-I${headers}`,
    "-o",
    path("addon.node"),
    path("addon.cc"),
  ]);
  const runtime = await openRuntime();
  const words = ["a", "b", "c", "d"];
  const jobs = await runtime.submitMany(
    words.map((word, index) => ({
      module: path("f.cjs"),
      exportName: "print",
      args: [word],
      resources: { cpus: index % 2 },
    })),
  );
  await Promise.all(jobs.map((job) => job.result()));
  expect(await Promise.all(jobs.map((job) => job.logs()))).toEqual(words.map((word) => word.repeat(3)));
  const { message } = await runtime.run({ module: path("f.cjs"), exportName: "start" });
  expect(() => readFileSync(`/proc/${/sleep \(pid (\d+)/.exec(message)[1]}/stat`)).toThrow("ENOENT");
});
