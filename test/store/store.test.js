import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join, relative } from "node:path";
import fc from "fast-check";
import { createRuntime, salvage } from "troupe";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { encodeHeader, encodeLine, replayJournal } from "../../src/store/journal-format.ts";
import { Store } from "../../src/store/store.ts";
import { startHost } from "../support/host.js";
import { openRuntime, startJob, tempDir } from "../support/runtime.js";

const submit = (seq, id = `job é${seq}`) => ["submit", seq, id, 1000 + seq, { entrypoint: "true", cwd: "/" }];
const success = (seq) => [
  submit(seq),
  ["admit", seq, 1, `t${seq}`],
  ["start", seq, 2],
  ["end", seq, "SUCCEEDED", { at: 3, exitCode: 0 }],
];
const contentOf = (table) => structuredClone([...table.oldestFirst()]);
const idsIn = async (runtime) => (await runtime.list()).jobs.map(({ id }) => id).reverse();

function newJournal() {
  const path = join(tempDir(), "journal");
  writeFileSync(path, encodeHeader());
  return path;
}

/** A journal of several writes, with its length and content after each. */
async function sampleJournal() {
  const path = newJournal();
  const store = await Store.open(path);
  const stages = [{ length: statSync(path).size, jobs: [] }];
  for (const changes of [success(1), [submit(2), submit(3)], [["stop", 2, 5]], [["delete", 1]], success(4)]) {
    await store.request(changes);
    stages.push({ length: readFileSync(path).indexOf(0), jobs: contentOf(store.table) });
  }
  await store.close();
  return { path, bytes: readFileSync(path).subarray(0, stages.at(-1).length + encodeLine([]).length), stages };
}

describe("one owner", () => {
  test("a second runtime is refused, naming the owner, until that one closes", async () => {
    const stateDir = tempDir();
    const first = await openRuntime({ stateDir });
    const refusal = { code: "STATE_LOCKED", message: expect.stringContaining(`process ${process.pid} `) };
    await expect(createRuntime({ stateDir })).rejects.toMatchObject(refusal);
    expect((await first.run({ entrypoint: "true" })).status).toBe("SUCCEEDED");
    await first.close();
    expect(await idsIn(await openRuntime({ stateDir }))).toHaveLength(1);
  });

  test("a dead owner's lock goes to exactly one of many contenders", async () => {
    const stateDir = tempDir();
    const host = startHost(
      `await createRuntime({ stateDir: ${JSON.stringify(stateDir)} }); say("open"); setInterval(() => {}, 1000);`,
    );
    await host.heard();
    await expect(createRuntime({ stateDir })).rejects.toThrow(`process ${host.pid} `);
    await host.crash();
    const results = await Promise.allSettled(Array.from({ length: 8 }, () => openRuntime({ stateDir })));
    expect(results.map((result) => result.reason?.code ?? "owner").sort()).toEqual([
      ...Array(7).fill("STATE_LOCKED"),
      "owner",
    ]);
  });
});

describe("a torn end", () => {
  test("cut at any byte, or zero-filled from any byte, the journal opens with every write before it", async () => {
    const { path, bytes, stages } = await sampleJournal();
    for (let cut = stages[0].length; cut <= bytes.length; cut++) {
      const { jobs } = stages.findLast(({ length }) => length <= cut);
      for (const padding of [0, bytes.length - cut + 100]) {
        writeFileSync(path, Buffer.concat([bytes.subarray(0, cut), Buffer.alloc(padding)]));
        expect(contentOf((await replayJournal(path)).table)).toEqual(jobs);
      }
    }
  });

  test("whatever the writes and wherever the cut, what is written next follows on cleanly", async () => {
    const path = newJournal();
    const batches = fc.array(fc.array(fc.string({ unit: "binary" }), { minLength: 1, maxLength: 3 }), {
      minLength: 1,
      maxLength: 4,
    });
    const property = fc.asyncProperty(batches, fc.nat(), async (idsByBatch, where) => {
      let seq = 0;
      const lines = idsByBatch.map((ids) => encodeLine(ids.map((id) => submit(++seq, `${seq} ${id}`))));
      const body = Buffer.concat(lines);
      const cut = where % (body.length + 1);
      writeFileSync(path, Buffer.concat([encodeLine({ format: 1, lastSeq: 0 }), body.subarray(0, cut)]));
      const store = await Store.open(path);
      await store.request([submit(99, "next")]);
      await store.close();
      const whole = idsByBatch.filter((_, index) => Buffer.concat(lines.slice(0, index + 1)).length <= cut).flat();
      const ids = contentOf((await replayJournal(path)).table).map(({ id }) => id);
      expect(ids).toEqual([...whole.map((id, index) => `${index + 1} ${id}`), "next"]);
    });
    await fc.assert(property, { seed: 3, numRuns: 60 });
  });
});

describe("damage", () => {
  test("a changed or zeroed byte anywhere in the data is an error, never fewer jobs", async () => {
    const { path, bytes, stages } = await sampleJournal();
    for (let at = 0; at < stages.at(-1).length; at++) {
      // Zeroing the very last newline is how a torn write looks, so that one byte is only ever changed.
      for (const value of at === stages.at(-1).length - 1 ? [bytes[at] ^ 1] : [bytes[at] ^ 1, 0]) {
        writeFileSync(path, Buffer.from(bytes).fill(value, at, at + 1));
        await expect(replayJournal(path), `byte ${at}`).rejects.toMatchObject({ code: "STATE_DAMAGED" });
      }
    }
  });

  test("opening names the remedy and keeps the file; salvage keeps the rest and runs nothing twice", async () => {
    const [stateDir, cwd] = [tempDir(), tempDir()];
    const first = await openRuntime({ stateDir });
    for (const id of ["before", "hit", "after"])
      await first.run({ id, entrypoint: `echo ${id} >> ran; exit ${id === "hit" ? 42 : 0}`, cwd });
    await first.close();
    const path = join(stateDir, "journal");
    const damaged = Buffer.from(readFileSync(path, "latin1").replace('"exitCode":42', '"exitCode":43'), "latin1");
    writeFileSync(path, damaged);

    await expect(createRuntime({ stateDir })).rejects.toMatchObject({
      code: "STATE_DAMAGED",
      message: expect.stringContaining("troupe salvage"),
    });
    expect(readFileSync(path)).toEqual(damaged);
    const report = await salvage(stateDir);
    expect(report).toMatchObject({ keptJobs: 3, damagedLines: 1, lostJobIds: ["hit"] });
    expect(readFileSync(report.backupPath)).toEqual(damaged);
    const second = await openRuntime({ stateDir });
    expect((await second.list()).jobs.map((job) => job.exitReason)).toEqual(["FINISHED", "LOST", "FINISHED"]);
    await second.close({ jobs: "wait" });
    expect(readFileSync(join(cwd, "ran"), "utf8")).toBe("before\nhit\nafter\n");
  });

  test.each([
    ["emptied", (path) => writeFileSync(path, "")],
    ["zeroed", (path) => writeFileSync(path, Buffer.alloc(statSync(path).size))],
    ["removed", (path) => rmSync(path)],
  ])("a journal that was %s never opens as an empty store", async (_how, harm) => {
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir });
    await runtime.run({ entrypoint: "true" });
    await runtime.close();
    harm(join(stateDir, "journal"));
    await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_DAMAGED" });
  });

  test("a newer format is refused, and left as it is", async () => {
    const stateDir = tempDir();
    const bytes = Buffer.concat([encodeLine({ format: 3 }), Buffer.from("anything")]);
    writeFileSync(join(stateDir, "journal"), bytes);
    await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_TOO_NEW" });
    await expect(salvage(stateDir)).rejects.toMatchObject({ code: "STATE_TOO_NEW" });
    expect(readFileSync(join(stateDir, "journal"))).toEqual(bytes);
  });
});

test("a write that reaches the file but fails to sync is refused and undone, and a fact is written later", async () => {
  const path = newJournal();
  const store = await Store.open(path);
  await store.request([submit(1)]);
  const probe = await open(path);
  const prototype = Object.getPrototypeOf(probe);
  await probe.close();
  const { write } = prototype;
  const spy = vi.spyOn(prototype, "write").mockImplementation(async function (...args) {
    await write.apply(this, args);
    throw new Error("EIO: i/o error");
  });
  onTestFinished(() => spy.mockRestore());

  store.record(["end", 1, "STOPPED", { at: 9 }]);
  await expect(store.request([submit(2)])).rejects.toMatchObject({
    code: "STATE_WRITE_FAILED",
    message: expect.stringContaining("EIO"),
  });
  for (const table of [store.table, (await replayJournal(path)).table])
    expect(contentOf(table)).toMatchObject([{ status: "PENDING" }]);
  spy.mockRestore();
  await expect.poll(() => store.table.counts.STOPPED).toBe(1);
  await store.close();
  expect(contentOf((await replayJournal(path)).table)).toMatchObject([{ status: "STOPPED" }]);
});

test("the store allows only what the job machine does: a final status is written once", async () => {
  const store = await Store.open(undefined);
  await store.request([
    submit(1),
    ["end", 1, "SUCCEEDED", { at: 1 }],
    ...success(2),
    ["end", 2, "FAILED", { at: 9 }],
    ["start", 2, 9],
    ["delete", 1],
  ]);
  expect(contentOf(store.table)).toMatchObject([{ status: "PENDING" }, { status: "SUCCEEDED", ending: { at: 3 } }]);
});

test("compaction drops deleted jobs while writes go on, and the file is whole at every moment", async () => {
  const path = newJournal();
  const store = await Store.open(path);
  const seqs = Array.from({ length: 20_000 }, (_, index) => index + 1);
  for (let from = 0; from < seqs.length; from += 250)
    await store.request(seqs.slice(from, from + 250).flatMap(success));
  const before = statSync(path).size;
  await store.request(seqs.slice(10).map((seq) => ["delete", seq]));
  let seq = 30_000;
  const crashes = [];
  while (statSync(path).size > before / 2) {
    await store.request(success(++seq));
    if (crashes.length < 3) crashes.push({ bytes: readFileSync(path), size: store.table.size });
  }
  await store.request(success(++seq));
  await store.close();
  expect(contentOf((await replayJournal(path)).table)).toEqual(contentOf(store.table));
  expect(existsSync(`${path}.next`)).toBe(false);
  for (const { bytes, size } of crashes) {
    writeFileSync(path, bytes);
    expect((await replayJournal(path)).table.size).toBe(size);
  }
});

test.each([
  ["is deep, with spaces and accents", (base) => join(base, "très profond", "é".repeat(60), "x".repeat(150))],
  ["is relative", (base) => relative(process.cwd(), join(base, "state"))],
])("a stateDir that %s can be locked, left and taken up again", async (_what, pathIn) => {
  const stateDir = pathIn(tempDir());
  const first = await openRuntime({ stateDir });
  const { id } = await startJob(first, "echo ready; sleep 600");
  await expect(createRuntime({ stateDir })).rejects.toMatchObject({ code: "STATE_LOCKED" });
  await first.close();
  expect((await (await (await openRuntime({ stateDir })).getJob(id)).stop()).status).toBe("STOPPED");
});

test("state is readable by its owner only", async () => {
  const stateDir = join(tempDir(), "state");
  mkdirSync(stateDir, { mode: 0o755 });
  await startJob(await openRuntime({ stateDir }), "echo ready; sleep 600");
  const paths = ["", ...readdirSync(stateDir, { recursive: true })].map((name) => join(stateDir, name));
  expect(paths.filter((path) => !statSync(path).isSocket() && statSync(path).mode & 0o077)).toEqual([]);
});
