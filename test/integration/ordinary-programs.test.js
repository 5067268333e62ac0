import { readFileSync } from "node:fs";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { LAUNCHERS, openRuntime, project } from "../support/runtime.js";

const FILES = {
  "package.json": JSON.stringify({
    name: "app",
    version: "1.0.0",
    scripts: {
      prebuild: "echo cleaning >&2",
      build: "node report.js",
      broken: "node report.js && node crash.js",
      heavy: "NODE_OPTIONS=--max-old-space-size=512 node report.js",
    },
  }),
  "report.js": `for (let i = 0; i < (process.argv[2] ?? 60000); i++) console[i % 9 ? "log" : "error"]("row", i, "x".repeat(60)); process.exit(0);`,
  "crash.js": `console.table(Array.from({ length: 3000 }, (_, i) => ({ i }))); throw new Error("db is down");`,
  "log.js": `const log = require("pino")({ base: null, timestamp: false }, require("pino").destination({ sync: process.argv[2] === "sync" }));
    for (let i = 0; i < 30000; i++) log.info({ i }, "handled");`,
  "pretty.js": `const log = require("pino")({ transport: { target: "pino-pretty", options: { ignore: "time,pid,hostname", colorize: false } } });
    for (let i = 0; i < 2000; i++) log.warn("slow %d", i);`,
  "sum.test.js": `const { test } = require("node:test"); for (let i = 0; i < 200; i++) test("case " + i, () => {});`,
  "unit/sum.spec.mjs": `import { expect, test } from "vitest"; test.each([1, 2, 3])("adds %i", (n) => expect(n + 1).toBeGreaterThan(n));`,
  "train.py": `import logging, sys\nlogging.basicConfig(level=10, format="%(message)s")\nfor i in range(40000):\n    print("step", i)\n    if i % 1000 == 0: logging.info("epoch %d", i)\nraise ValueError("diverged")`,
  "test_it.py": `import unittest\nclass T(unittest.TestCase):\n    def test_a(self): print("a")\n    def test_b(self): self.assertEqual(1, 2)`,
  "main.cc": `#include <cstdio>\nint main() { int unused; for (int i = 0; i < 50000; i++) printf("%d\\n", i); }`,
  Makefile: "all: main\n\t./main\n\tnode report.js 20000\nmain: main.cc\n\tg++ -Wall -o main main.cc\n",
};

const programsFor = (launcher) => [
  "npm run build",
  "npm run broken",
  // A script that replaces NODE_OPTIONS depends on the size of the pipe.
  `npm run heavy -- ${launcher === "auto" ? 10_000 : 700}`,
  "node crash.js",
  "node log.js sync",
  "node log.js",
  "node log.js | node node_modules/pino-pretty/bin.js --no-colorize",
  "node pretty.js",
  "node --test --test-reporter=tap sum.test.js",
  "node node_modules/vitest/vitest.mjs run --reporter=tap unit",
  "node_modules/esbuild/bin/esbuild --bundle --platform=node log.js",
  "python3 train.py",
  "python3 -u train.py",
  "python3 -m unittest -v test_it",
  "make -B",
  "rm -rf repo; git init -q -b main repo; git -C repo status; git diff --no-index report.js train.py",
  "tar -cf all.tar *.js *.py && tar -tvf all.tar",
  "seq 300000 | sort -r | awk '{ print NR, $0 }'",
  `perl -e 'for (1..50000) { print "out $_\\n"; warn "err $_\\n" unless $_ % 5000 } die "enough"'`,
  "head -c 3000000 /dev/zero | openssl enc -aes-128-ctr -K 00000000000000000000000000000000 -iv 00000000000000000000000000000000",
];

/** Test runners print how long they took. */
const withoutTimes = (bytes) => bytes.toString("latin1").replace(/(duration_ms:? |time=|tests in )[\d.]+/g, "$1");

const RUNS_IT = `import { spawnSync } from "node:child_process";
  export default (line, cwd) => void spawnSync("/bin/sh", ["-c", line], { cwd, stdio: "inherit" });`;

async function logOf(runtime, submission) {
  const job = await runtime.submit(submission);
  await job.wait();
  const chunks = [];
  for await (const chunk of job.streamLogs()) chunks.push(chunk);
  return withoutTimes(Buffer.concat(chunks));
}

describe.each(LAUNCHERS)("on the %s launcher", (launcher) => {
  test.each(programsFor(launcher))(
    "the log is a plain shell's output, as a command and from a function: %s",
    async (line) => {
      const { folder: cwd, path } = project({ ...FILES, "run.mjs": RUNS_IT });
      const envVars = { npm_config_update_notifier: "false" };
      await execa("/bin/sh", ["-c", `{ ${line}; } > plain.out 2>&1`], {
        cwd,
        env: envVars,
        stdin: "ignore",
        reject: false,
      });
      const expected = withoutTimes(readFileSync(path("plain.out")));
      expect(expected.length).toBeGreaterThan(100);

      const runtime = await openRuntime({ launcher });
      const call = { module: path("run.mjs"), args: [line, cwd] };
      const ways = { command: { entrypoint: line, cwd }, function: call, shared: { ...call, resources: { cpus: 0 } } };
      for (const [way, submission] of Object.entries(ways)) {
        const log = await logOf(runtime, { ...submission, runtimeEnv: { envVars } });
        expect([way, log.length, log.slice(-300), log === expected]).toEqual([
          way,
          expected.length,
          expected.slice(-300),
          true,
        ]);
      }
    },
  );
});
