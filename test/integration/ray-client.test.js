import { homedir } from "node:os";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, onTestFinished, test, vi } from "vitest";
import { tempDir } from "../support/runtime.js";
import { openServer } from "../support/server.js";

const RAY_PREFIX = process.env.RAY_PREFIX ?? `${homedir()}/.cache/troupe-test/ray`;
const CHECKS = fileURLToPath(new URL("ray-client", import.meta.url));

// Only Ray's client runs here. No Ray cluster is started.
test.each([
  ["ray_client_check.py", 32],
  ["contract_check.py", 13],
])("Ray's own client passes %s, with the token on", async (file, cases) => {
  vi.stubEnv("PATH", `${RAY_PREFIX}/bin:${process.env.PATH}`);
  onTestFinished(() => vi.unstubAllEnvs());
  const resources = { cpus: 2, custom: { licence: 1 } };
  const { server } = await openServer({ stateDir: tempDir(), resources, labels: { zone: "east" } });
  const env = {
    PATH: process.env.PATH,
    HOME: tempDir(),
    PYTHONDONTWRITEBYTECODE: "1",
    RAY_USAGE_STATS_ENABLED: "0",
    RAY_ADDRESS: server.url,
    RAY_AUTH_MODE: "token",
    RAY_AUTH_TOKEN: server.token,
  };
  const args = ["-m", "pytest", "-q", "-p", "no:cacheprovider", file];
  const { stdout } = await execa(`${RAY_PREFIX}/bin/python`, args, { cwd: CHECKS, env, extendEnv: false });
  expect(stdout).toMatch(new RegExp(`^${cases} passed(, \\d+ warnings?)? in `, "m"));
});
