import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { connect, findServer } from "troupe/client";
import { expect, test } from "vitest";
import { startJob, tempDir, untilFile } from "../support/runtime.js";
import { openClient, openProxy, openServer } from "../support/server.js";

async function throughProxy(alter, { runtimeOptions, ...clientOptions } = {}) {
  const opened = await openServer(runtimeOptions);
  const proxy = await openProxy(opened.server.url, alter);
  return {
    ...opened,
    proxy,
    jobs: await openClient({ address: proxy.url, token: opened.server.token, ...clientOptions }),
  };
}

test("a request whose answer is lost takes effect once", async () => {
  let toLose = 0;
  let wanted = "";
  const { runtime, jobs } = await throughProxy((chunk) => (chunk.includes(wanted) && toLose-- > 0 ? null : chunk));
  const losing = (answers, text) => {
    [toLose, wanted] = [answers, text];
  };
  for (const id of [undefined, "chosen"]) {
    losing(3, "HTTP");
    const job = await jobs.submit({ id, entrypoint: "echo ran" });
    await job.result();
    expect(await job.logs()).toBe("ran\n");
  }
  losing(1, "HTTP");
  const [last] = await jobs.submitMany([{ entrypoint: "true" }]);
  await last.wait();
  expect((await runtime.list()).jobs).toHaveLength(3);

  losing(1, "HTTP");
  await expect(jobs.submit({ id: "chosen", entrypoint: "echo ran" })).rejects.toMatchObject({ code: "ID_TAKEN" });
  losing(1, "deleted");
  await jobs.delete("chosen");
  losing(1, "HTTP");
  await expect(last.rerun()).rejects.toMatchObject({ code: "SERVER_UNREACHABLE" });
  expect((await runtime.list()).jobs).toHaveLength(3);
});

test("a tail that is cut again and again gives every byte once", async () => {
  let chunks = 0;
  let cuts = 0;
  const { runtime, jobs } = await throughProxy((chunk) => (++chunks % 5 === 0 && ++cuts ? null : chunk));
  const job = await jobs.submit({ entrypoint: "for i in 1 2 3 4 5; do seq -f 'é%g' 40000; sleep 0.05; done" });
  let text = "";
  for await (const part of job.tailLogs()) text += part;
  const truth = await runtime.getJob(job.id);
  expect(text === (await truth.logs())).toBe(true);
  expect((await job.logs({ tail: 100_000 })) === (await truth.logs({ tail: 100_000 }))).toBe(true);
  expect(cuts).toBeGreaterThan(2);
});

test("a wait, a tail, a listener and a submit all carry on across a restart of the server", async () => {
  const stateDir = tempDir();
  const gate = join(tempDir(), "gate");
  const { runtime, server, proxy, jobs } = await throughProxy(undefined, { runtimeOptions: { stateDir } });
  jobs.on("job.finished", () => {});
  const job = await startJob(jobs, `echo ready; ${untilFile(gate)}; echo done`);
  const outstanding = [job.wait(), buffer(job.streamLogs({ follow: true })), once(jobs, "reconnected")];
  await job.info();
  proxy.pointAt(undefined);
  await server.close();
  await runtime.close({ jobs: "detach" });
  writeFileSync(gate, "");
  const meanwhile = jobs.run({ entrypoint: "true" });
  proxy.pointAt((await openServer({ stateDir })).server.url);

  const [info, log] = await Promise.all(outstanding);
  expect([info.status, String(log), (await meanwhile).status]).toEqual(["SUCCEEDED", "ready\ndone\n", "SUCCEEDED"]);
});

test("gives up on a server that stays away, after retryForMs", async () => {
  const { server, proxy, jobs } = await throughProxy(undefined, { retryForMs: 100 });
  const job = await startJob(jobs, "echo ready; sleep 60");
  const failure = once(
    jobs.on("job.finished", () => {}),
    "error",
  );
  const outstanding = Promise.allSettled([job.wait(), buffer(job.streamLogs({ follow: true }))]);
  proxy.pointAt(undefined);
  proxy.cutAll();
  const unreachable = { code: "SERVER_UNREACHABLE", message: expect.stringContaining(proxy.url) };
  expect(await outstanding).toMatchObject([{ reason: unreachable }, { reason: unreachable }]);
  expect(await failure).toMatchObject([unreachable]);
  await expect(connect({ address: proxy.url, token: server.token })).rejects.toMatchObject(unreachable);
});

test("hundreds of waits share a few connections", async () => {
  const { runtime, proxy, jobs } = await throughProxy(undefined, { runtimeOptions: { paused: true } });
  const batch = await jobs.submitMany(Array(900).fill({ entrypoint: "true" }));
  const waits = Promise.all(batch.map((job) => job.wait()));
  await expect.poll(proxy.connections).toBeGreaterThan(2);
  await jobs.stats();
  expect(proxy.connections()).toBeLessThan(70);
  await Promise.all(batch.map(async ({ id }) => (await runtime.getJob(id)).stop()));
  expect((await waits).map(({ id, status }) => [id, status])).toEqual(batch.map(({ id }) => [id, "STOPPED"]));
});

test("a log that the server cannot read is an error on both sides, and is not asked for without end", async () => {
  const [stateDir, faults] = [tempDir(), []];
  const { runtime } = await openServer({ stateDir }, { onError: (error) => faults.push(error) });
  const { id } = await runtime.run({ entrypoint: "echo a" });
  const log = join(stateDir, "logs", readdirSync(join(stateDir, "logs"))[0]);
  rmSync(log);
  mkdirSync(join(log, "not-a-file"), { recursive: true });
  const job = await (await openClient({ stateDir, retryForMs: 100 })).getJob(id);
  await expect(job.logs()).rejects.toMatchObject({ code: "SERVER_ERROR", message: expect.stringContaining(id) });
  expect(faults[0]).toMatchObject({ code: "EISDIR" });
});

test("a dead server's pid in other hands is not taken for the server", async () => {
  const stateDir = tempDir();
  await openServer({ stateDir });
  const path = join(stateDir, "server.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), pid: process.ppid }));
  expect(findServer(stateDir)).toBeUndefined();
});
