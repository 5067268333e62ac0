import { expect, test } from "vitest";
import { newUser } from "./support.js";

const BATCH = /at most 200000 jobs/;
const DEEP = /at most 100 deep/;

test.each([
  ["many.txt", BATCH, () => "a\n".repeat(30e6)],
  ["wide.txt", /at most 131071 bytes/, () => "\\a".repeat(10e6)],
  ["many.yaml", BATCH, () => "- a\n".repeat(2e6)],
  ["named.yaml", BATCH, () => `jobs:\n${"  a: b\n".repeat(1e6)}`],
  ["many.json", BATCH, () => `{ "jobs": [${'"a",'.repeat(15e6)}]}`],
  ["wide.json", /over 2000000 entries/, () => `[{ "args": [${"1,".repeat(20e6)}]}]`],
  ["deep.json", DEEP, () => `[{"module":"x.mjs","args":${"[".repeat(5000)}${"]".repeat(5000)}}]`],
  ["deep.yaml", DEEP, () => `- module: x.mjs\n  args: ${"[".repeat(5000)}${"]".repeat(5000)}`],
  ["indented.yaml", DEEP, () => `${"- ".repeat(5000)}a`],
])("%s is refused in a small heap, at the place where it passes the limit", async (name, rule, text) => {
  const { troupe, write } = newUser();
  write(name, text());
  const env = { NODE_OPTIONS: "--max-old-space-size=384" };
  const { exitCode, stderr } = await troupe(["run", "-f", name, "--dry-run"], { env });
  expect([exitCode, stderr]).toEqual([125, expect.stringMatching(`^troupe: .*${name}:\\d+:\\d+: .*${rule.source}`)]);
});
