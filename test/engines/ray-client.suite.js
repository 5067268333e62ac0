import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startJob, tempDir } from "../support/runtime.js";
import { openClient, openProxy } from "../support/server.js";

const address = process.env.RAY_ADDRESS;
if (!address || !process.env.ENGINE_DIR) throw new Error("Run this through test/engines/with-ray.");

test("submits a folder, follows, waits, lists and deletes", async () => {
  const ray = await openClient({ address });
  const workingDir = tempDir();
  writeFileSync(join(workingDir, "word"), "hello\n");
  const job = await ray.submit({
    id: "a job é",
    entrypoint: ["sh", "-c", 'cat word; echo "$WHO"; exit 3'],
    metadata: { team: "data" },
    runtimeEnv: { workingDir, envVars: { WHO: "it's me" } },
    resources: { cpus: 0.5 },
  });
  let text = "";
  for await (const part of job.tailLogs()) text += part;
  expect(text.split("\n"), (await job.info()).message).toEqual(expect.arrayContaining(["hello", "it's me"]));
  expect(await job.wait()).toMatchObject({ status: "FAILED", exitCode: 3, errorType: "JOB_ENTRYPOINT_COMMAND_ERROR" });
  expect(await job.logs()).toBe(text);
  expect(await job.logs({ tail: 1 })).toBe(text.split(/(?<=\n)/).at(-1));
  expect((await ray.list({ status: "FAILED", metadata: { team: "data" } })).jobs).toMatchObject([{ id: job.id }]);
  await expect(ray.submit({ id: job.id, entrypoint: "true" })).rejects.toMatchObject({ code: "ID_TAKEN" });
  await ray.delete(job.id);
  expect(await ray.getJob(job.id)).toBeUndefined();
  await expect(job.tailLogs().next()).rejects.toMatchObject({ code: "JOB_NOT_FOUND" });
});

test("gives up a wait, and stops a job, over a line that breaks", async () => {
  let isCutDue = true;
  const proxy = await openProxy(address, (chunk) => {
    if (!isCutDue || !chunk.includes('"submission_id"')) return chunk;
    isCutDue = false;
    return null;
  });
  const ray = await openClient({ address: proxy.url });
  const entrypoint = "trap 'echo b$((1))e; exit' INT; echo rea''dy; while :; do sleep 0.1; done";
  const job = await startJob(ray, { entrypoint, stopSignal: "SIGINT", stopGraceMs: 2500 });
  expect((await ray.list({ search: "trap" })).jobs).toHaveLength(1);
  await expect(job.wait({ timeoutMs: 100 })).rejects.toMatchObject({ code: "WAIT_TIMED_OUT" });
  await expect(ray.delete(job.id)).rejects.toMatchObject({ code: "JOB_NOT_FINISHED" });

  let text = "";
  let stopping;
  for await (const part of job.tailLogs()) {
    text += part;
    if (!stopping) proxy.cutAll();
    stopping ??= job.stop();
  }
  expect((await stopping).status).toBe("STOPPED");
  expect(text).toContain("b1e\n");
  expect(text).toBe(await job.logs());
});

test("refuses what Ray could not honour", async () => {
  const ray = await openClient({ address });
  await expect(ray.submit({ entrypoint: "true", retries: 1 })).rejects.toMatchObject({
    code: "NOT_SUPPORTED",
    field: "retries",
  });
  await expect(ray.stats()).rejects.toMatchObject({ code: "NOT_SUPPORTED" });
});
