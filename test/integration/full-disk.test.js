import { execFileSync } from "node:child_process";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";

function smallDisk() {
  const path = tempDir();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=1m", "tmpfs", path]);
  onTestFinished(() => execFileSync("umount", ["--lazy", path]));
  return path;
}

test("on a full disk a submit is refused and history stays whole; with room, work resumes", async () => {
  const stateDir = smallDisk();
  const runtime = await openRuntime({ stateDir });
  const gate = join(tempDir(), "gate");
  await runtime.run({ id: "before", entrypoint: "true" });
  const during = await startJob(runtime, {
    id: "during",
    entrypoint: `echo ready; printf %5000s; ${untilFile(gate)}; seq 5000; touch ${gate}.printed; exit 5`,
  });
  await expect.poll(async () => (await during.logs()).length).toBeGreaterThan(5000);

  const filler = join(stateDir, "filler");
  expect(() => writeFileSync(filler, Buffer.alloc(2 ** 20))).toThrow("ENOSPC");
  // Too long for what is left of the journal's last block.
  const refused = { id: "refused", entrypoint: "true", metadata: { padding: "x".repeat(5000) } };
  await expect(runtime.submit(refused)).rejects.toMatchObject({
    code: "STATE_WRITE_FAILED",
    message: expect.stringContaining("ENOSPC"),
  });
  expect(await runtime.getJob("refused")).toBeUndefined();
  writeFileSync(gate, "");
  await expect.poll(() => existsSync(`${gate}.printed`)).toBe(true);

  rmSync(filler);
  expect((await during.wait()).exitCode).toBe(5);
  expect((await during.logs()).match(/\d+/g)).toHaveLength(5000);
  await runtime.run({ ...refused, id: "after" });
  expect((await runtime.stats()).storeError).toBeNull();
  await runtime.close();
  const { jobs } = await (await openRuntime({ stateDir })).list();
  expect(jobs.map(({ id, status }) => `${id} ${status}`)).toEqual([
    "after SUCCEEDED",
    "during FAILED",
    "before SUCCEEDED",
  ]);
});

test.each([10_000_000, 20_000])("a command waits for room with maxLogBytes of %i too", async (maxLogBytes) => {
  const stateDir = smallDisk();
  const runtime = await openRuntime({ stateDir, maxLogBytes });
  const gate = join(tempDir(), "gate");
  const entrypoint = `echo ready; ${untilFile(gate)}; seq 5000; touch ${gate}.printed`;
  const job = await startJob(runtime, entrypoint);
  const unhindered = await runtime.submit({ entrypoint: "echo ready; seq 5000" });
  await unhindered.wait();

  const filler = join(stateDir, "filler");
  expect(() => writeFileSync(filler, Buffer.alloc(2 ** 20))).toThrow("ENOSPC");
  writeFileSync(gate, "");
  await expect.poll(() => existsSync(`${gate}.printed`)).toBe(true);
  await expect.poll(async () => (await job.logs()).length).toBeGreaterThan("ready\n".length);
  rmSync(filler);
  await job.result();
  expect(await job.logs()).toBe(await unhindered.logs());
});
