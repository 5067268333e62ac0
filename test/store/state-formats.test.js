import { cpSync } from "node:fs";
import { expect, test } from "vitest";
import { openRuntime, tempDir } from "../support/runtime.js";

// A fixture is a folder as a release left it, on a machine that has since rebooted. Never regenerate one.
test("a state folder of format 1 opens whole, and its queue resumes", async () => {
  const stateDir = tempDir();
  cpSync(new URL("../fixtures/state-1", import.meta.url), stateDir, { recursive: true });
  const runtime = await openRuntime({ stateDir });
  const job = (id) => runtime.getJob(id);
  await (await job("dependent")).wait();
  await (await job("running")).wait();

  expect((await runtime.list()).jobs.reverse()).toMatchObject([
    { id: "succeeded é", status: "SUCCEEDED", entrypoint: "echo hello", metadata: { team: "data" } },
    { id: "retried", status: "FAILED", exitCode: 3, attempts: [{ exitCode: 3 }, { exitCode: 3 }] },
    { id: "timed out", errorType: "JOB_TIMEOUT", attempts: [{ detours: [{ event: "expire" }] }] },
    { id: "stopped", status: "STOPPED" },
    { id: "json", status: "SUCCEEDED", module: "/srv/app/work.mjs", exportName: "echo" },
    { id: "cloned", status: "SUCCEEDED" },
    { id: "large", status: "SUCCEEDED" },
    { id: "threw", errorType: "JOB_FUNCTION_ERROR" },
    { id: "running", errorType: "JOB_LOST" },
    { id: "queued", status: "SUCCEEDED", priority: 2, resources: { cpus: 0.5 } },
    { id: "dependent", status: "SUCCEEDED", after: ["queued", "json"] },
  ]);
  expect(await (await job("succeeded é")).logs()).toBe("hello\n");
  expect(await (await job("retried")).logs({ attempt: 2 })).toBe("try\n");
  expect(await (await job("queued")).logs()).toBe("hi\n");
  expect(await (await job("json")).result()).toEqual({ a: [1] });
  expect(await (await job("cloned")).result()).toEqual(new Map([[1n, new Date(0)]]));
  expect(await (await job("large")).result()).toBe("x".repeat(9000));
  await expect((await job("threw")).result()).rejects.toMatchObject({ cause: { name: "RangeError", code: "E_WIDE" } });
});
