import { existsSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { call, resultOf, SITES, sites } from "../support/functions.js";
import { startHost } from "../support/host.js";
import { isAlive } from "../support/processes.js";
import { LAUNCHERS, openRuntime, project, startJob, untilLogged } from "../support/runtime.js";

const SHARED = SITES["shared thread"];
const ONE_CPU = { resources: { cpus: 1 } };
const PRELUDE = `import cp from "node:child_process"; import fs from "node:fs"; import net from "node:net";
  import { setTimeout as delay } from "node:timers/promises"; import { Worker } from "node:worker_threads";
  import { currentJob } from "troupe/job";
  const until = async (path) => { while (!fs.existsSync(path)) await delay(5); };\n`;
const moduleOf = (source) => project({ "f.mjs": PRELUDE + source }).path("f.mjs");
const withEnv = (envVars) => ({ runtimeEnv: { envVars } });

async function finished(runtime, submission) {
  const job = await runtime.submit(submission);
  return { ...(await job.wait()), log: await job.logs(), job };
}

describe.each(LAUNCHERS.flatMap((launcher) => sites("own thread", "shared thread").map((row) => [...row, launcher])))(
  "%s (%j), on the %s launcher",
  (_name, site, launcher) => {
    test("each way of writing to descriptors 1 and 2 reaches that job's log, in order, among other jobs", async () => {
      const module = moduleOf(`import pino from "pino"; const logger = pino({ base: null, timestamp: false });
        export default async (n) => {
          const line = (how) => how + " " + n + "\\n";
          console.log(line("console").trim());
          await delay(n % 3);
          fs.writeSync(1, line("writeSync"));
          fs.appendFileSync("/dev/stderr", line("path"));
          await delay(1);
          fs.writeFileSync(2, line("writeFileSync"));
          await new Promise((done) => new Worker("console.log('thread " + n + "')", { eval: true }).on("exit", done));
          cp.execSync("echo child " + n + " > /dev/stderr", { stdio: "inherit" });
          for (const word of ["a", "b", "c"]) logger.info(word + n);
          await delay(1);
          process.stdout.end(line("end"));
        };`);
      const runtime = await openRuntime({ launcher, resources: { cpus: 2 } });
      const results = await Promise.all(
        [0, 1, 2, 3, 4, 5].map((n) => finished(runtime, { module, args: [n], ...site })),
      );
      for (const [n, { log, message }] of results.entries()) {
        const plain = ["console", "writeSync", "path", "writeFileSync", "thread", "child"].map(
          (how) => `${how} ${n}\n`,
        );
        const logged = ["a", "b", "c"].map((word) => `{"level":30,"msg":"${word}${n}"}\n`);
        expect([message, log]).toEqual(["Job finished successfully.", [...plain, ...logged, `end ${n}\n`].join("")]);
      }
    });

    test("a child's flood is capped, and a Node.js child's last burst is kept", async () => {
      const submission = (line) => ({ ...call("runSync", line), ...site });
      const capped = await finished(
        await openRuntime({ launcher, maxLogBytes: 10_000 }),
        submission("echo KEEP; seq 1000000"),
      );
      expect(capped.log).toMatch(/^KEEP\n.*\n1000000\n$/s);
      expect(capped.log.length).toBeLessThan(11_000);
      const burst = `node -e "process.stdout.write('x'.repeat(8e6)); process.exit()"`;
      expect((await finished(await openRuntime({ launcher }), submission(burst))).log.length).toBe(8e6);
    });

    test.each([
      ["renamed", `cp.spawn("perl", ["-e", "$0 = 'other'; open F, '>', shift; print F $$; close F; sleep 600", path])`],
      ["with no environment", `cp.spawn("env", ["-i", "/bin/sh", "-c", "echo $$ > " + path + "; exec sleep 600"])`],
      [
        "started by a thread",
        `new Worker("require('child_process').spawn('sh', ['-c', 'echo $$ > " + path + "; exec sleep 600'])", { eval: true })`,
      ],
      ["a daemon", `cp.execSync("setsid sh -c 'echo $$ > " + path + "; exec sleep 600' >/dev/null 2>&1 &")`],
    ])("a stop leaves no process, nor a zombie, and harms no neighbour: %s", async (_how, statement) => {
      const module = moduleOf(
        `export default (path) => { ${statement}; return new Promise((done) => currentJob().signal.addEventListener("abort", done)); };`,
      );
      const [pidFile, gate] = [`${module}.pid`, `${module}.gate`];
      const runtime = await openRuntime({ launcher });
      const neighbour = await startJob(runtime, { ...call("untilFile", gate, "whole"), ...site });
      const job = await runtime.submit({ module, args: [pidFile], ...site });
      await expect.poll(() => readFileSync(pidFile, "utf8")).toMatch(/\d/);
      const pid = Number(readFileSync(pidFile, "utf8"));
      expect((await job.stop()).status).toBe("STOPPED");
      expect(isAlive(pid)).toBe(false);
      writeFileSync(gate, "");
      expect(await neighbour.result()).toBe("whole");
      await expect.poll(() => existsSync(`/proc/${pid}`)).toBe(false);
    });
  },
);

describe.each(sites("own thread", "shared thread"))("%s", (_name, site) => {
  const reader = `export const read = (...names) => names.map((name) => process.env[name] ?? null);`;

  test("what a job sets, deletes or assigns in process.env ends with it", async () => {
    const module = moduleOf(`${reader}
      export const sets = () => { process.env.SET = "1"; delete process.env.HOME; return read("SET", "HOME"); };
      export const assigns = () => { process.env = { ...process.env, SET: "2" }; return String(cp.execSync("printf %s $SET$KEY")); };`);
    const runtime = await openRuntime(ONE_CPU);
    const run = (exportName, options) => resultOf(runtime, { module, exportName, ...site, ...options });
    expect(await run("sets")).toEqual(["1", null]);
    expect(await run("assigns", withEnv({ KEY: "a" }))).toBe("2a");
    expect(await run("read", { id: "b", args: ["SET", "KEY", "HOME", "TROUPE_JOB_ID"] })).toEqual([
      null,
      null,
      process.env.HOME,
      "b",
    ]);
  });

  test("what a module sets while it loads lasts for the jobs of each module that imports it, and no other", async () => {
    const { path, put } = project({
      ".env": "FROM_FILE=file\nOVER=file",
      "a.mjs": `import "./settings.mjs"; process.env.OWN = "a"; ${reader}`,
      "b.mjs": `import "./settings.mjs"; ${reader}`,
      "c.mjs": reader,
      "lazy.cjs": `exports.read = (...names) => (require("./late.cjs"), names.map((name) => process.env[name] ?? null));`,
      "late.cjs": `process.env.OWN = "late";`,
    });
    put("settings.mjs", `import dotenv from "dotenv"; dotenv.config({ path: "${path(".env")}", quiet: true });`);
    const runtime = await openRuntime(ONE_CPU);
    const read = (file, options) =>
      resultOf(runtime, {
        module: path(file),
        exportName: "read",
        args: ["FROM_FILE", "OWN", "OVER"],
        ...site,
        ...options,
      });
    expect(await read("a.mjs", withEnv({ OVER: "job" }))).toEqual(["file", "a", "job"]);
    for (const _round of [1, 2]) {
      expect(await read("a.mjs")).toEqual(["file", "a", "file"]);
      expect(await read("b.mjs")).toEqual(["file", null, "file"]);
      expect(await read("c.mjs")).toEqual([null, null, null]);
      expect(await read("lazy.cjs")).toEqual([null, "late", null]);
    }
  });

  test("a secret that a module keeps as it loads serves only jobs that have the same one", async () => {
    const module = moduleOf(`const key = process.env.KEY; const all = { ...process.env }; let calls = 0;
      export default () => [key ?? null, all.TROUPE_JOB_ID ?? null, ++calls];`);
    const runtime = await openRuntime(ONE_CPU);
    const results = [];
    for (const envVars of [{ KEY: "a" }, { KEY: "a" }, { KEY: "b" }, {}])
      results.push(await resultOf(runtime, { module, ...site, ...withEnv(envVars) }));
    expect(results).toEqual([
      ["a", null, 1],
      ["a", null, 2],
      ["b", null, 1],
      [null, null, 1],
    ]);
  });

  test.each([
    ["a timer", "const timer = setInterval(() => fs.existsSync(gate) && (clearInterval(timer), act()), 5)"],
    ["a promise", "void until(gate).then(act)"],
  ])("%s of a finished job cannot print as, read as, or end the next", async (_what, statement) => {
    const module = moduleOf(`export const early = (gate) => {
        const act = () => { console.log("late"); fs.writeSync(1, "late"); fs.writeFileSync(gate + ".seen", String(process.env.WHO)); process.exit(3); };
        ${statement};
      };
      export const next = (gate) => (fs.writeFileSync(gate, ""), until(gate + ".seen").then(() => delay(20)));`);
    const runtime = await openRuntime(ONE_CPU);
    const run = (exportName) =>
      finished(runtime, { module, exportName, args: [`${module}.gate`], ...site, ...withEnv({ WHO: exportName }) });
    const early = await run("early");
    expect(await run("next")).toMatchObject({ status: "SUCCEEDED", log: "" });
    expect(readFileSync(`${module}.gate.seen`, "utf8")).toBe("undefined");
    await expect.poll(() => early.job.logs()).toContain("process.exit(3) was called, and refused");
  });

  test("a callback on a kept connection belongs to the job that is using it", async () => {
    const server = createServer((socket) => socket.on("error", () => {}).pipe(socket)).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    const module = moduleOf(`let connection;
      export default (port) => new Promise((resolve) => {
        connection ??= net.connect(port, "127.0.0.1");
        connection.once("data", () => setTimeout(() => resolve([console.log("answered"), currentJob().id, process.env.WHO])));
        connection.write("?");
      });`);
    const runtime = await openRuntime({ resources: { cpus: 2 } });
    await startJob(runtime, { ...call("ignoreAbort"), ...site, stopGraceMs: 0 });
    for (const id of ["a", "b", "c"]) {
      const { job, log } = await finished(runtime, {
        id,
        module,
        args: [server.address().port],
        ...site,
        ...withEnv({ WHO: id }),
      });
      expect([await job.result(), log]).toEqual([[undefined, id, id], "answered\n"]);
    }
  });

  test("a rejection that a quick job leaves unhandled fails that job, and no other", async () => {
    const module = moduleOf(
      `export default (n) => { if (n % 100 === 50) void Promise.reject(new Error("of " + n)); };`,
    );
    const runtime = await openRuntime(ONE_CPU);
    const infos = await Promise.all(Array.from({ length: 300 }, (_, n) => runtime.run({ module, args: [n], ...site })));
    expect(infos.flatMap(({ status, message }, n) => (status === "FAILED" ? [[n, message]] : []))).toEqual(
      [50, 150, 250].map((n) => [n, `Job's function left uncaught Error: of ${n}`]),
    );
  });

  test("a module that copies or lazily reads the environment misses no later job's variable", async () => {
    const { path } = project({
      "copies.mjs": `const all = { ...process.env }; export default () => all.KEY ?? null;`,
      "lazy.mjs": `export default async () => (await import("./settings.mjs")).key ?? null;`,
      "settings.mjs": `export const key = process.env.KEY;`,
    });
    for (const file of ["copies.mjs", "lazy.mjs"]) {
      const runtime = await openRuntime(ONE_CPU);
      for (const KEY of [null, "a", "b"])
        expect(await resultOf(runtime, { module: path(file), ...site, ...withEnv(KEY ? { KEY } : {}) })).toBe(KEY);
    }
  });

  test("a module that only lists the variables' names serves jobs with other values", async () => {
    const module = moduleOf(
      `Object.keys(process.env).filter((name) => /^debug_/i.test(name)); export default () => process.pid;`,
    );
    const runtime = await openRuntime(ONE_CPU);
    const pidWith = (KEY) => resultOf(runtime, { module, ...site, ...withEnv({ KEY }) });
    expect(await pidWith("a")).toBe(await pidWith("b"));
  });

  test("a pipeline into stdout ends, job after job, and so does a job that fakes its timers", async () => {
    const module = moduleOf(`import { pipeline } from "node:stream/promises"; import { Readable } from "node:stream";
      export default async (word) => { await pipeline(Readable.from([word]), process.stdout); globalThis.setImmediate = () => {}; };`);
    const runtime = await openRuntime(ONE_CPU);
    for (const word of "abcdefghijklmn")
      expect((await finished(runtime, { module, args: [word], ...site })).log).toBe(word);
  });

  test("what a thread printed before it answered is in the log", async () => {
    const thread =
      "for (let i = 0; i < 200; i++) console.log(i); require('worker_threads').parentPort.postMessage(1); setInterval(() => {}, 1000)";
    const module = moduleOf(
      `export default () => new Promise((done) => new Worker(${JSON.stringify(thread)}, { eval: true }).once("message", done));`,
    );
    expect((await finished(await openRuntime(), { module, ...site })).log.split("\n")).toHaveLength(201);
  });

  test("a timer that a module starts as it loads works for its later jobs, and one job's exit handler for no other", async () => {
    const module = moduleOf(`const due = []; setInterval(() => due.splice(0).forEach((act) => act()), 5);
      export const batched = () => new Promise((done) => due.push(() => done(console.log(process.env.WHO))));
      export const hooks = () => void process.on("exit", () => console.log("from the hook"));
      export const breaks = () => void Promise.reject(new Error("broken"));`);
    const runtime = await openRuntime(ONE_CPU);
    const logOf = async (exportName, WHO = "") =>
      (await finished(runtime, { module, exportName, ...site, ...withEnv({ WHO }) })).log;
    expect([
      await logOf("batched", "a"),
      await logOf("batched", "b"),
      await logOf("hooks"),
      await logOf("breaks"),
    ]).toEqual(["a\n", "b\n", "", ""]);
  });

  test("a finished job's timer that blocks its worker holds up no later job", async () => {
    const module = moduleOf(
      `export default (gate) => void setTimeout(() => { fs.writeFileSync(gate, ""); for (;;); }, 20);`,
    );
    const runtime = await openRuntime(ONE_CPU);
    await runtime.run({ module, args: [`${module}.gate`], ...site });
    await expect.poll(() => existsSync(`${module}.gate`)).toBe(true);
    expect(await resultOf(runtime, { ...call("echo", 1), ...site })).toBe(1);
  });

  test("a child that is still working on what it was sent is waited for", async () => {
    const module = moduleOf(
      `export default (out) => void cp.spawn("sh", ["-c", "sleep 0.6; cat > " + out]).stdin.end("data");`,
    );
    const { message } = await (await openRuntime()).run({ module, args: [`${module}.out`], ...site });
    expect([message, readFileSync(`${module}.out`, "utf8")]).toEqual(["Job finished successfully.", "data"]);
  });

  test("one load error fails one job", async () => {
    const module =
      moduleOf(`if (fs.mkdirSync(new URL("tried", import.meta.url), { recursive: true })) throw new Error("not yet");
      export default () => {};`);
    const runtime = await openRuntime(ONE_CPU);
    // On a worker that is already quick, so that work has been handed out ahead.
    await Promise.all(Array.from({ length: 300 }, () => runtime.run({ ...call("echo"), ...site })));
    const infos = await Promise.all(Array.from({ length: 300 }, () => runtime.run({ module, ...site })));
    expect(infos.filter(({ status }) => status === "FAILED")).toHaveLength(1);
  });

  test("a job runs the code that is on disk when it starts, and otherwise its module stays loaded", async () => {
    const release = (name, word) => ({
      [`${name}/f.mjs`]: `import deep from "./deep.cjs"; import linked from "../linked.mjs"; let calls = 0;
        export default async () => ["${word}", deep, linked, (await import("./lazy.mjs")).default, ++calls].join(" ");`,
      [`${name}/deep.cjs`]: `module.exports = require("./deeper");`,
      [`${name}/deeper.js`]: `module.exports = "a";`,
      [`${name}/lazy.mjs`]: `export default "a";`,
    });
    const { path, put } = project({
      ...release("r1", "one"),
      ...release("r2", "two"),
      ...release("r3", "three"),
      "a.mjs": `export default "a";`,
      "b.mjs": `export default "b";`,
    });
    const link = (target, name) => [rmSync(path(name), { force: true }), symlinkSync(target, path(name))];
    link("r1", "current");
    link("a.mjs", "linked.mjs");
    const runtime = await openRuntime(ONE_CPU);
    const steps = [
      [() => {}, "one a a a 1"],
      [() => {}, "one a a a 2"],
      [() => put("r1/f.mjs", release("r1", "uno")["r1/f.mjs"]), "uno a a a 1"],
      [() => put("r1/deeper.js", `module.exports = "b";`), "uno b a a 1"],
      [() => link("b.mjs", "linked.mjs"), "uno b b a 1"],
      [() => put("r1/lazy.mjs", `export default "b";`), "uno b b b 1"],
      [() => link("r2", "current"), "two a b a 1"],
      [() => [renameSync(path("r2"), path("old")), renameSync(path("r3"), path("r2"))], "three a b a 1"],
      [() => put("unrelated.mjs", ""), "three a b a 2"],
    ];
    for (const [change, expected] of steps) {
      change();
      expect(await resultOf(runtime, { module: path("current/f.mjs"), ...site })).toBe(expected);
    }
  });

  test("a module that is mended, or written after a job missed it, loads", async () => {
    const { path, put } = project({});
    const runtime = await openRuntime(ONE_CPU);
    const run = () => runtime.run({ module: path("f.mjs"), ...site });
    expect((await run()).message).toContain("does not exist");
    put("f.mjs", "export default (");
    expect((await run()).message).toContain("SyntaxError");
    put("f.mjs", "export default () => {};");
    expect((await run()).status).toBe("SUCCEEDED");
  });

  test("no job inherits a library whose helper process was killed", async () => {
    const module = moduleOf(
      `import { transform } from "esbuild"; export default async () => (await transform("1+1")).code;`,
    );
    const runtime = await openRuntime(ONE_CPU);
    for (const _round of [1, 2, 3]) expect(await resultOf(runtime, { module, ...site })).toBe("1 + 1;\n");
  });

  test("a logger's transport thread is flushed into the log of the job that logged", async () => {
    const module = moduleOf(`import pino from "pino";
      const logger = pino({ transport: { target: "pino-pretty", options: { ignore: "time,pid,hostname" } } });
      export default (word) => logger.info(word);`);
    const runtime = await openRuntime(ONE_CPU);
    for (const word of ["one", "two"])
      expect((await finished(runtime, { module, args: [word], ...site })).log).toMatch(
        new RegExp(`^[^\\n]*INFO[^\\n]*${word}[^\\n]*\\n$`),
      );
  });
});

test.each(["returns", "is stopped"])(
  "a job that shares a worker and %s leaves the helper process that the others use",
  async (how) => {
    const module = moduleOf(`import { transform } from "esbuild";
    export default async (gate) => {
      await transform("1");
      console.log("ready");
      await Promise.race([until(gate), new Promise((done) => currentJob().signal.addEventListener("abort", done))]);
      return (await transform("2")).code;
    };`);
    const runtime = await openRuntime(ONE_CPU);
    const start = (name) => startJob(runtime, { module, args: [`${module}.${name}`], ...SHARED });
    const [first, second] = [await start("first"), await start("second")];
    if (how === "returns") writeFileSync(`${module}.first`, "");
    const { message } = await (how === "returns" ? first.wait() : first.stop());
    expect(message).toMatch(/stay until the jobs that share its worker have ended: esbuild \(pid \d+\)/);
    writeFileSync(`${module}.second`, "");
    expect(await second.result()).toBe("2;\n");
    await expect.poll(() => isAlive(/pid (\d+)/.exec(message)[1])).toBe(false);
  },
);

test("a job that runs out of memory or crashes takes no other with it, and its failure names the cause", async () => {
  const module =
    moduleOf(`export const hoards = () => { for (const all = new Map(); ; ) all.set(all.size, { text: "x".repeat(99) + all.size }); };
    export const leaps = () => { for (const all = []; ; ) all.push(new Array(5e6).fill(0.5)); };
    export const crashes = () => (process.kill(process.pid, "SIGSEGV"), delay(600_000));`);
  const gate = `${module}.gate`;
  const host = startHost(
    `const runtime = await createRuntime({ resources: { cpus: 3 } });
    const neighbours = await runtime.submitMany(${JSON.stringify([{}, SHARED].map((site) => ({ ...call("untilFile", gate), ...site })))});
    for (const job of neighbours) for await (const text of job.tailLogs()) break;
    for (const job of [{ exportName: "hoards" }, { exportName: "leaps" }, { exportName: "leaps", isolation: "process" }, { exportName: "crashes" }])
      say(await runtime.run({ module: "${module}", ...job }));
    say(await Promise.all(neighbours.map(async (job) => (await job.wait()).status)));`,
    { nodeOptions: ["--max-old-space-size=64"] },
  );
  for (const _job of [1, 2, 3]) expect((await host.heard()).errorType).toBe("JOB_MEMORY_LIMIT");
  expect(await host.heard()).toMatchObject({
    errorType: "JOB_FUNCTION_ERROR",
    signal: "SIGSEGV",
    message: expect.stringContaining("SIGSEGV"),
  });
  writeFileSync(gate, "");
  expect(await host.heard()).toEqual(["SUCCEEDED", "SUCCEEDED"]);
});

test("functions get the host's flags, except those that are about the host", async () => {
  const module = moduleOf(`import crypto from "node:crypto"; import dns from "node:dns";
    export default () => [crypto.createHash("md4").digest("hex").length, dns.getDefaultResultOrder(), typeof gc, process.title === "host"];`);
  const host = startHost(
    `const runtime = await createRuntime();
    for (const isolation of ["thread", "process"]) say(await (await runtime.submit({ module: "${module}", isolation })).result());`,
    { nodeOptions: ["--openssl-legacy-provider", "--dns-result-order", "ipv4first", "--expose-gc", "--title", "host"] },
  );
  for (const _site of [1, 2]) expect(await host.heard()).toEqual([32, "ipv4first", "function", false]);
});

test("an inline job leaves nothing patched, and its children erase nothing", async () => {
  const module = moduleOf(`export default () => {
    console.log("before"); fs.writeSync(2, "fd\\n"); cp.execSync("echo child > /dev/stderr", { stdio: "inherit" }); console.log("after");
    process.env.SET = "1";
  };`);
  const host = startHost(`
    import cp, { execSync } from "node:child_process"; import fs from "node:fs"; import threads from "node:worker_threads";
    const parts = () => [process.env, Object.getOwnPropertyDescriptor(process, "env").get, process.stdout.write, process.stderr.end, execSync,
      cp.ChildProcess.prototype.spawn, fs.writeSync, threads.Worker, Object.keys(process.stdout).join(), globalThis[Symbol.for("troupe.currentJob")], process.env.SET];
    const before = parts();
    const runtime = await createRuntime();
    const job = await runtime.submit({ module: "${module}", inline: true });
    await job.result();
    const log = await job.logs();
    await runtime.close();
    say([log, parts().flatMap((part, index) => (part === before[index] ? [] : index))]);`);
  expect(await host.heard()).toEqual(["before\nfd\nchild\nafter\n", []]);
});

describe("jobs that share a worker", () => {
  test("get none of each other's variables from a connection that they all wait on", async () => {
    const requests = [];
    const answer = (socket) =>
      socket.on("error", () => {}).on("data", (text) => requests.push(...text) === 3 && socket.write("!"));
    const server = createServer(answer).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    const module = moduleOf(`let connection; const waiting = [];
      export default (port) => new Promise((resolve) => {
        connection ??= net.connect(port, "127.0.0.1").on("data", () => waiting.splice(0).forEach((callback) => callback()));
        waiting.push(() => resolve(process.env.WHO ?? null));
        connection.write("?");
        console.log("ready");
      });`);
    const runtime = await openRuntime();
    const jobs = [];
    for (const WHO of "abc")
      jobs.push(await runtime.submit({ module, args: [server.address().port], ...SHARED, ...withEnv({ WHO }) }));
    expect(await Promise.all(jobs.map((job) => job.result()))).toEqual([null, null, null]);
  });

  test("are interrupted, and not blamed, when one of them exits", async () => {
    const runtime = await openRuntime();
    const bystander = await startJob(runtime, { ...call("ignoreAbort"), ...SHARED });
    expect((await runtime.run({ ...call("exit", 3), ...SHARED })).errorType).toBe("JOB_FUNCTION_ERROR");
    expect((await bystander.wait()).errorType).toBe("JOB_INTERRUPTED");
  });

  test("do not inherit the kill that an earlier one's timeout had coming", async () => {
    const module = moduleOf(`export default () => new Promise((done) => {
      cp.spawn("sh", ["-c", "trap 'sleep 0.3; exit' TERM; while :; do sleep 0.02; done"], { stdio: "ignore" });
      currentJob().signal.addEventListener("abort", done);
    });`);
    const runtime = await openRuntime();
    expect((await runtime.run({ module, ...SHARED, timeoutMs: 300, stopGraceMs: 1000 })).errorType).toBe("JOB_TIMEOUT");
    expect(await resultOf(runtime, { ...call("mark", `${module}.marks`, "later", { ms: 1500 }), ...SHARED })).toBe(
      "later",
    );
  });

  test("can be forced after the work file that their worker was last shown has gone", async () => {
    onTestFinished(() => vi.unstubAllEnvs());
    const runtime = await openRuntime();
    const echo = (value) => resultOf(runtime, { ...call("echo", value), ...SHARED });
    const module = moduleOf(
      `export default async (gate) => { console.log("ready"); await until(gate); console.log("spins"); for (;;); };`,
    );
    const spinner = await startJob(runtime, { module, args: [`${module}.gate`], ...SHARED, stopGraceMs: 0 });
    writeFileSync(`${module}.gate`, "");
    await untilLogged(spinner, "spins");
    for (const value of ["a", "b", "c"]) {
      vi.stubEnv("TROUPE_TEST_WORD", value);
      expect(await echo(value)).toBe(value);
    }
    expect((await spinner.stop()).status).toBe("STOPPED");
    expect(await echo("after")).toBe("after");
  });
});
