import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { batchExecutor } from "troupe/executors";
import { expect, test } from "vitest";
import { openRuntime, tempDir } from "../support/runtime.js";

/** An engine that runs the script under each of `ids` during the submit, and lists only the last of them. */
async function runOn(ids, entrypoint, { exitCode } = {}) {
  let row;
  const engine = {
    name: "Farm",
    idVariable: "FARM_ID",
    check() {},
    async submit({ key }, input) {
      for (const id of ids) {
        const ran = await execa("sh", { input, env: { FARM_ID: id }, reject: false });
        row = { key, id, state: "ended", outcome: { exitCode: exitCode ?? ran.exitCode } };
      }
      return row.id;
    },
    list: async () => [row],
    history: async () => undefined,
    cancel: async () => {},
  };
  const farm = batchExecutor(engine, { sharedDirectory: tempDir(), pollIntervalMs: 10 });
  const job = await (await openRuntime({ executors: { farm } })).submit({ entrypoint, executor: "farm" });
  return { ...(await job.wait()), log: await job.logs() };
}

test("success needs the engine's word as well as the script's", async () => {
  expect(await runOn(["1"], "echo ran")).toMatchObject({ status: "SUCCEEDED", log: "ran\n" });
  expect(await runOn(["1"], "echo ran", { exitCode: 5 })).toMatchObject({ status: "FAILED", exitCode: 5 });
});

test("the record of a repeated submit, which ran nothing, does not fail the job", async () => {
  expect(await runOn(["1", "2"], "echo ran")).toMatchObject({ status: "SUCCEEDED", log: "ran\n" });
});

test("a job that goes missing says why the engine's records could not be read", async () => {
  const sharedDirectory = tempDir();
  const engine = {
    name: "Farm",
    idVariable: "FARM_ID",
    check() {},
    async submit({ key }) {
      writeFileSync(join(sharedDirectory, key, "status"), "claimed 1\n");
      return "1";
    },
    list: async () => [],
    history: () => Promise.reject(new Error("the database is down")),
    cancel: async () => {},
  };
  const farm = batchExecutor(engine, { sharedDirectory, pollIntervalMs: 10, missingAfterMs: 0 });
  const info = await (await openRuntime({ executors: { farm } })).run({ entrypoint: "true", executor: "farm" });
  expect(info).toMatchObject({ exitReason: "MISSING", message: expect.stringContaining("the database is down") });
});
