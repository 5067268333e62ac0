import { execFileSync } from "node:child_process";
import { existsSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime } from "troupe";
import { serve } from "troupe/server";
import { expect, onTestFinished, test } from "vitest";
import { allJobs, oldLogOf, writeOldFolder } from "../support/history.js";
import { openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";
import { openClient } from "../support/server.js";

function smallDisk(size = "1m") {
  const path = tempDir();
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${size}`, "tmpfs", path]);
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
  // Too long for what the journal has beyond its reserve.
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

const freeBytesOf = (path) => statfsSync(path).bavail * statfsSync(path).bsize;

test.each([
  ["working set", 60],
  ["history", 600],
])(
  "with jobs in the %s, stop, delete, prune and retention work on a full disk, and make room",
  async (_where, count) => {
    const stateDir = smallDisk("32m");
    const first = await openRuntime({ stateDir });
    const noisy = Array.from({ length: count }, (_, index) => ({
      id: `n${index}`,
      entrypoint: "head -c 20000 /dev/zero",
    }));
    await Promise.all((await first.submitMany(noisy)).map((job) => job.wait()));
    await first.close();

    // It takes whatever room is made.
    const runtime = await openRuntime({ stateDir, resources: { cpus: 1 } });
    const [runaway, ...queued] = await runtime.submitMany([
      { entrypoint: "yes" },
      ...Array(300).fill({ entrypoint: "true" }),
    ]);
    const untilFull = () => expect.poll(() => freeBytesOf(stateDir)).toBe(0);
    await untilFull();
    await runtime.delete("n0");
    await untilFull();
    expect(await runtime.prune({ maxCount: count / 2 })).toBe(count / 2 - 1);
    await untilFull();
    await runtime.pause();
    await Promise.all(queued.map((job) => job.stop()));
    expect((await runaway.stop()).status).toBe("STOPPED");
    await runtime.close();

    expect(() => writeFileSync(join(stateDir, "filler"), Buffer.alloc(2 ** 25))).toThrow("ENOSPC");
    const last = await openRuntime({ stateDir, retention: { maxCount: 301 } });
    await expect.poll(async () => (await last.stats()).jobs).toMatchObject({ SUCCEEDED: 0, STOPPED: 301 });
    await expect.poll(() => freeBytesOf(stateDir)).toBeGreaterThan((count / 2) * 15_000);
    await last.resume();
    expect((await last.run({ entrypoint: "true" })).status).toBe("SUCCEEDED");
  },
);

test("a migration that runs out of room changes nothing, and succeeds when there is some", async () => {
  const stateDir = smallDisk("16m");
  const ids = writeOldFolder(stateDir, 9000);
  const filler = join(stateDir, "filler");
  writeFileSync(filler, Buffer.alloc(freeBytesOf(stateDir) - 500_000));
  await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_WRITE_FAILED" });
  rmSync(filler);
  const runtime = await openRuntime({ stateDir });
  expect((await allJobs(runtime)).map(({ id }) => id)).toEqual(ids);
  expect(await (await runtime.getJob("old-100")).logs()).toBe(oldLogOf("old-100"));
});

test("a server starts again on a full disk, and can be asked to make room", async () => {
  const stateDir = smallDisk();
  const runtime = await openRuntime({ stateDir });
  await (await serve({ runtime, port: 0 })).close();
  await runtime.run({ entrypoint: "seq 50000" });
  expect(() => writeFileSync(join(stateDir, "filler"), Buffer.alloc(2 ** 20))).toThrow("ENOSPC");
  const errors = [];
  const server = await serve({ runtime, port: 0, onError: ({ message }) => errors.push(message) });
  onTestFinished(() => server.close());
  expect(errors).toEqual([expect.stringContaining(`--address ${server.url}`)]);
  expect(await (await openClient({ address: server.url, token: server.token })).prune({ all: true })).toBe(1);
  expect(freeBytesOf(stateDir)).toBeGreaterThan(200_000);
});
