import { homedir } from "node:os";
import { execa } from "execa";
import { expect, onTestFinished, test, vi } from "vitest";
import { newUser } from "../cli/support.js";
import { ROOT } from "../support/host.js";
import { tempDir } from "../support/runtime.js";
import { openServer } from "../support/server.js";

// Only Ray's client runs here. No Ray cluster is started.
const RAY_PREFIX = process.env.RAY_PREFIX ?? `${homedir()}/.cache/troupe-test/ray`;
const PATH = `${RAY_PREFIX}/bin:${process.env.PATH}`;
const clientEnv = () => ({ PATH, HOME: tempDir(), PYTHONDONTWRITEBYTECODE: "1", RAY_USAGE_STATS_ENABLED: "0" });

test.each([
  ["ray_client_check.py", 32],
  ["contract_check.py", 13],
])("Ray's own client passes %s, with the token on", async (file, cases) => {
  vi.stubEnv("PATH", PATH);
  onTestFinished(() => vi.unstubAllEnvs());
  const resources = { cpus: 2, custom: { licence: 1 } };
  const { server } = await openServer({ stateDir: tempDir(), resources, labels: { zone: "east" } });
  const env = { ...clientEnv(), RAY_ADDRESS: server.url, RAY_AUTH_MODE: "token", RAY_AUTH_TOKEN: server.token };
  const args = ["-m", "pytest", "-q", "-p", "no:cacheprovider", file];
  const cwd = `${ROOT}test/integration/ray-client`;
  const { stdout } = await execa(`${RAY_PREFIX}/bin/python`, args, { cwd, env, extendEnv: false });
  expect(stdout).toMatch(new RegExp(`^${cases} passed(, \\d+ warnings?)? in `, "m"));
});

test("the sweep example finds the best rate, given the exports that troupe serve prints", async () => {
  const { serve, shell, json } = newUser();
  const { banner } = await serve([], { env: { PATH } });
  const sweep = `'${ROOT}examples/ray-sweep/sweep.sh'`;
  expect((await shell(sweep, { env: clientEnv() })).stderr).toContain("paste the exports");

  const { stdout, stderr } = await shell([...banner.match(/export .*/g), sweep].join("\n"), { env: clientEnv() });
  expect(stdout.match(/rate=.*/g), stderr).toEqual(["rate=0.3  <- best", "rate=0.01", "rate=0.001", "rate=0.9"]);
  expect((await json("list")).map(({ status }) => status)).toEqual(Array(4).fill("SUCCEEDED"));
});
