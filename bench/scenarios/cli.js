import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { compare, elapsedMs, perSecond, unlessInstalled, withTempDir } from "../harness/measure.js";

const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));

// Extra certificates slow every start of Node alike, which would flatter the ratio.
const { NODE_EXTRA_CA_CERTS, ...env } = process.env;

function timeOf(program, args, { input, check = () => {} } = {}) {
  return () =>
    elapsedMs(() => {
      const { status, stdout, stderr } = spawnSync(program, args, { env, input, encoding: "utf8" });
      assert.equal(status, 0, stderr);
      check(stdout);
    });
}

const troupe = (args, options) => timeOf(process.execPath, [CLI, ...args], options);

export default async function* cli({ rounds, full, command = "/bin/true" }) {
  const stored = full ? 20_000 : 2000;
  const lines = (count) => `${command}\n`.repeat(count);

  yield await withTempDir(async (stateDir) => {
    const here = ["--state-dir", stateDir];
    const server = execa(process.execPath, [CLI, "serve", "--port", "0", "--paused", ...here], { reject: false });
    try {
      await Promise.race([once(server.stdout, "data"), server]);
      await troupe(["submit", ...here], { input: lines(stored) })();
      const hasRows = (table) => assert.equal(table.match(/PENDING/g).length, 50);
      return await compare({
        title: `One command against a server that holds ${stored} jobs`,
        unit: "ms",
        better: "lower",
        rounds: 5 * rounds,
        contenders: [
          { name: "node -e 0 (the limit)", measure: timeOf(process.execPath, ["-e", "0"]) },
          { name: "troupe list", measure: troupe(["list", ...here], { check: hasRows }) },
          { name: "troupe status", measure: troupe(["status", ...here]) },
          { name: "troupe submit", measure: troupe(["submit", ...here, "--", command]) },
        ],
      });
    } finally {
      server.kill("SIGTERM");
      await server;
    }
  });

  const count = full ? 10_000 : 1000;
  const rateOf = (jobs, measure) => () => perSecond(jobs, measure);
  yield compare({
    title: `${count} lines from standard input, 4 at a time, start-up included`,
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "troupe run", measure: rateOf(count, troupe(["run", "-j4"], { input: lines(count) })) },
      {
        name: "GNU parallel",
        missing: unlessInstalled("parallel"),
        measure: rateOf(count / 2, timeOf("parallel", ["-j4"], { input: lines(count / 2) })),
      },
    ],
  });
}
