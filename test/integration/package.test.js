import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { examplesIn } from "../support/docs.js";
import { ROOT } from "../support/host.js";

/** Troupe included, and less the optional ones, which differ by platform. */
const MOST_PACKAGES = 40;

const scratch = mkdtempSync(join(tmpdir(), "troupe-package-"));
const checkout = join(scratch, "checkout");
const packed = join(checkout, `troupe-${JSON.parse(readFileSync(join(ROOT, "package.json"))).version}.tgz`);
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

// The npm that runs the tests passes its own settings down, this project's folder among them.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package_|lifecycle_)/.test(name)),
);
const runIn = (cwd) => execa({ cwd, env, extendEnv: false });

// A copy, since packing rebuilds dist/ and other tests are running from it.
beforeAll(async () => {
  const { stdout } = await runIn(ROOT)`git ls-files --cached --others --exclude-standard`;
  for (const file of stdout.split("\n")) cpSync(join(ROOT, file), join(checkout, file));
  const git = (...args) =>
    runIn(checkout)("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args]);
  await git("init");
  await git("add", "--all");
  await git("commit", "--message", "copy");
  symlinkSync(join(ROOT, "node_modules"), join(checkout, "node_modules"));
  await runIn(checkout)`npm pack`;
});

async function projectWith(name, ...installArgs) {
  const cwd = join(scratch, name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ name, private: true, type: "module" }));
  await runIn(cwd)("npm", ["install", "--prefer-offline", "--no-audit", ...installArgs]);
  writeFileSync(join(cwd, "example.js"), examplesIn("README.md")[0]);
  return cwd;
}

test.each([
  ["packed", [packed]],
  ["packed-without-koffi", [packed, "--omit=optional"]],
  ["from-git", [`git+file://${checkout}`]],
])("installed %s, the README's example and the command run", async (name, installArgs) => {
  const run = runIn(await projectWith(name, ...installArgs));
  expect((await run`node example.js`).stdout).toMatch(/^hello from \w+\nSUCCEEDED$/);
  expect((await run`npx --no troupe run -- echo hi`).stdout).toBe("hi");
});

test("an install is small, suits Node 20, and needs nothing more to serve", async () => {
  const cwd = await projectWith("small", packed, "--engine-strict", "--omit=optional");
  const run = runIn(cwd);
  const installed = (await run`npm ls --all --parseable --omit=optional`).stdout.split("\n").slice(1);
  expect(installed.length).toBeLessThanOrEqual(MOST_PACKAGES);
  expect(readFileSync(join(cwd, "node_modules/troupe/dist/licences.txt"), "utf8")).toMatch(/^fastify \d/m);

  const troupe = (...args) => run("node_modules/.bin/troupe", args);
  const server = troupe("serve", "--port", "0", "--state-dir", "state");
  onTestFinished(async () => {
    server.kill();
    await server;
  });
  await expect.poll(() => existsSync(join(cwd, "state/server.json"))).toBe(true);
  const { address, token } = JSON.parse(readFileSync(join(cwd, "state/server.json"), "utf8"));
  for (const path of ["/", "/metrics", "/v1/openapi.json"])
    expect((await fetch(address + path, { headers: { authorization: `Bearer ${token}` } })).status, path).toBe(200);
  writeFileSync(join(cwd, "jobs.yaml"), "- echo 你好");
  writeFileSync(join(cwd, "jobs.json"), '["echo hi"]');
  expect((await troupe("submit", "--state-dir", "state", "--follow", "-f", "jobs.yaml")).stdout).toBe("你好");
  expect((await troupe("submit", "--state-dir", "state", "--follow", "-f", "jobs.json")).stdout).toBe("hi");
  expect((await troupe("list", "--state-dir", "state")).stdout).toContain("echo 你好");
});

test("the package passes publint", async () => {
  expect((await runIn(checkout)`npx --no publint run ${packed} --strict`).exitCode).toBe(0);
});

test("every entry point has types that a strict project can use", async () => {
  const cwd = await projectWith("typed", packed, "@types/node@20");
  cpSync(join(ROOT, "test/fixtures/typed-usage.mts"), join(cwd, "usage.mts"));
  const options =
    "--noEmit --strict --module nodenext --target es2023 --lib es2023,esnext.disposable --types node".split(" ");
  const result = await runIn(cwd)(join(checkout, "node_modules/.bin/tsc"), [...options, "usage.mts"], {
    reject: false,
  });
  expect(result).toMatchObject({ stdout: "", exitCode: 0 });
});
