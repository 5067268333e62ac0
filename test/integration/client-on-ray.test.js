import { execa } from "execa";
import { expect, test } from "vitest";
import { ROOT } from "../support/host.js";

test("the client's Ray subset works against a real Ray cluster", async ({ signal }) => {
  const vitest = ["npx", "vitest", "run", "--config", "test/engines/vitest.config.js", "ray-client.suite"];
  const options = { cwd: ROOT, all: true, stdin: "ignore", reject: false, cancelSignal: signal };
  const { exitCode, all } = await execa("test/engines/with-ray", vitest, options);
  expect(exitCode, all).toBe(0);
});
