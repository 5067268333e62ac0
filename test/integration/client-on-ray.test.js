import { expect, test } from "vitest";
import { runSuite } from "../engines/run-suite.js";

test("the client's Ray subset works against a real Ray cluster", async ({ signal }) => {
  const { exitCode, all } = await runSuite("ray", "ray-client", { signal });
  expect(exitCode, all).toBe(0);
});
