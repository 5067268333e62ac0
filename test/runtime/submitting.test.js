import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime, TroupeError } from "troupe";
import { describe, expect, test } from "vitest";
import { call } from "../support/functions.js";
import { openRuntime, tempDir } from "../support/runtime.js";

describe("ids", () => {
  test("those that could not work everywhere are refused before anything is stored", async () => {
    const runtime = await openRuntime();
    for (const id of ["../x", "a/b", "q?x", "a#b", "x".repeat(300), "", "..", "a\nb", "\u001b[0m", "\ud800", 7]) {
      await expect(runtime.submit({ id, entrypoint: "true" })).rejects.toMatchObject({
        code: "INVALID_INPUT",
        field: "id",
      });
    }
    expect((await runtime.list()).jobs).toEqual([]);
  });

  test("spaces, other scripts, property names and differences of case all work, and stay distinct", async () => {
    const stateDir = tempDir();
    const ids = [
      "a b",
      " ",
      "作業 🎭",
      "__proto__",
      "constructor",
      "toString",
      "Job",
      "job",
      "-rf",
      "$(x)",
      "é",
      "e\u0301",
      "語".repeat(256),
    ];
    const first = await openRuntime({ stateDir });
    await Promise.all(ids.map((id) => first.run({ id, entrypoint: 'printf %s "$TROUPE_JOB_ID"' })));
    await first.close();
    const second = await openRuntime({ stateDir });
    expect(await Promise.all(ids.map(async (id) => (await second.getJob(id)).logs()))).toEqual(ids);
    expect(await second.getJob("valueOf")).toBeUndefined();
  });

  test("a deleted id can be used again, with none of the old log", async () => {
    const stateDir = tempDir();
    const runtime = await openRuntime({ stateDir });
    const old = await runtime.submit({ id: "again", entrypoint: "echo old" });
    await old.wait();
    await runtime.delete("again");
    expect(readdirSync(join(stateDir, "logs"))).toEqual([]);
    const job = await runtime.submit({ id: "again", entrypoint: "echo new; exit 1" });
    await job.wait();
    expect([await job.logs(), await old.logs(), (await old.info()).status]).toEqual(["new\n", "", "SUCCEEDED"]);
  });

  test("of racing submits of one id, exactly one wins", async () => {
    const runtime = await openRuntime({ stateDir: tempDir() });
    const results = await Promise.allSettled([1, 2, 3].map(() => runtime.submit({ id: "one", entrypoint: "true" })));
    expect(results.map((result) => result.reason?.code)).toEqual([undefined, "ID_TAKEN", "ID_TAKEN"]);
  });

  test("generated ones are letters and digits with no look-alikes", async () => {
    const jobs = await (await openRuntime({ paused: true })).submitMany(Array(500).fill({ entrypoint: "true" }));
    expect(jobs.filter(({ id }) => !/^[^\W_Il0Oo]{12}$/.test(id))).toEqual([]);
  });
});

test("bad input is refused with a typed error that names the field and no value", async () => {
  const runtime = await openRuntime();
  for (const [change, field] of [
    [{ entrypoint: undefined }, "entrypoint"],
    [{ entrypoint: 5 }, "entrypoint"],
    [{ entrypoint: [] }, "entrypoint"],
    [{ entrypoint: "echo hunter2\0" }, "entrypoint"],
    [{ entrypoint: ["echo", "a\0b"] }, "entrypoint"],
    [{ entrypoint: ["echo", 1] }, "entrypoint"],
    [{ entrypoint: "é".repeat(70_000) }, "entrypoint"],
    [{ timeout: 5 }, "timeout"],
    [{ timeoutMs: "5" }, "timeoutMs"],
    [{ timeoutMs: Number.NaN }, "timeoutMs"],
    [{ stopSignal: "TERM" }, "stopSignal"],
    [{ cwd: "" }, "cwd"],
    [{ metadata: { n: 1 } }, "metadata.n"],
    [{ metadata: new Map() }, "metadata"],
    [{ resources: { cpus: -1 } }, "resources.cpus"],
    [{ resources: { cpu: 1 } }, "resources.cpu"],
    [{ resources: 4 }, "resources"],
    [{ runtimeEnv: { envVars: { KEY: "hunter2\0" } } }, "runtimeEnv.envVars.KEY"],
    [{ runtimeEnv: { envVars: "hunter2" } }, "runtimeEnv.envVars"],
    [{ runtimeEnv: { env: {} } }, "runtimeEnv.env"],
    [{ executor: "nowhere" }, "executor"],
  ]) {
    const error = await runtime.submit({ entrypoint: "true", ...change }).catch((error) => error);
    expect(error, field).toBeInstanceOf(TroupeError);
    expect(error).toMatchObject({ code: "INVALID_INPUT", field, message: expect.stringContaining(field) });
    expect(error.message).not.toContain("hunter2");
  }
  await expect(runtime.submit("true")).rejects.toThrow("must be an object");
  await expect(createRuntime({ statedir: "x" })).rejects.toThrow(/statedir is not a known field.*stateDir/);
  expect((await runtime.list()).jobs).toEqual([]);
});

test("a job is a copy of what was submitted, and shows no environment values", async () => {
  const runtime = await openRuntime();
  const metadata = JSON.parse('{ "constructor": "a", "__proto__": "b" }');
  const submission = { entrypoint: ["echo", "before"], metadata, runtimeEnv: { envVars: { KEY: "hunter2" } } };
  const submitted = runtime.submit(submission);
  submission.entrypoint[1] = "after";
  const job = await submitted;
  (await job.wait()).metadata.constructor = "changed";
  const info = await job.info();
  expect(Object.entries(info.metadata)).toEqual(Object.entries(metadata));
  expect(info.runtimeEnv).toEqual({ envVarNames: ["KEY"] });
  expect(await job.logs()).toBe("before\n");
});

test("events come once each, in order, with the job as it then was", async () => {
  const runtime = await openRuntime();
  const seen = [];
  for (const event of ["job.submitted", "job.started", "job.finished", "job.deleted"]) {
    runtime.on(event, ({ status }) => seen.push(`${event} ${status}`));
  }
  await runtime.delete((await runtime.run({ entrypoint: "false" })).id);
  expect(seen).toEqual(["job.submitted PENDING", "job.started RUNNING", "job.finished FAILED", "job.deleted FAILED"]);
});

test("lists are newest first and filtered, and pages stay in step while jobs come and go", async () => {
  const runtime = await openRuntime();
  await Promise.all(
    [0, 1, 2, 3, 4, 5, 6].map((n) =>
      runtime.run({ id: `j${n}`, entrypoint: `exit ${n % 2}`, metadata: { n: `#${n}` } }),
    ),
  );
  const idsOf = ({ jobs }) => jobs.map(({ id }) => id);
  const first = await runtime.list({ status: "SUCCEEDED", limit: 2 });
  await runtime.delete("j4");
  await runtime.run({ id: "j8", entrypoint: "true" });
  const second = await runtime.list({ status: "SUCCEEDED", limit: 2, cursor: first.nextCursor });
  expect([idsOf(first), idsOf(second), second.nextCursor]).toEqual([["j6", "j4"], ["j2", "j0"], null]);
  expect(idsOf(await runtime.list({ search: "exit 1" }))).toEqual(["j5", "j3", "j1"]);
  expect(idsOf(await runtime.list({ metadata: { n: "#3" } }))).toEqual(["j3"]);
});

test("only a finished job that exists can be deleted", async () => {
  const runtime = await openRuntime({ paused: true });
  await runtime.submit({ id: "queued", entrypoint: "true" });
  await expect(runtime.delete("queued")).rejects.toMatchObject({ code: "JOB_NOT_FINISHED" });
  await expect(runtime.delete("absent")).rejects.toMatchObject({ code: "JOB_NOT_FOUND" });
});

test("a wait can be given up, and the job goes on", async () => {
  const runtime = await openRuntime({ paused: true });
  const job = await runtime.submit({ entrypoint: "true" });
  await expect(job.wait({ timeoutMs: 10 })).rejects.toMatchObject({ code: "WAIT_TIMED_OUT" });
  await expect(job.wait({ signal: AbortSignal.timeout(10) })).rejects.toMatchObject({ name: "TimeoutError" });
  await runtime.resume();
  expect((await job.wait()).status).toBe("SUCCEEDED");
});

test("something that is not an object of options is refused, never taken for none", async () => {
  const runtime = await openRuntime();
  const job = await runtime.submit({ entrypoint: "true" });
  await job.wait();
  for (const attempt of [
    () => runtime.prune(new Date(0)),
    () => runtime.prune([]),
    () => runtime.submit({ entrypoint: "true", resources: new Map([["cpus", 2]]) }),
    () => job.wait(AbortSignal.abort()),
    () => job.logs(1),
    () => job.rerun("again"),
    () => job.rerun({ priority: 5 }),
  ])
    await expect(attempt(), String(attempt)).rejects.toMatchObject({ code: "INVALID_INPUT" });
  expect((await runtime.list()).jobs).toHaveLength(1);
});

test("the other kind of job's field may be undefined", async () => {
  const runtime = await openRuntime();
  expect((await runtime.run({ entrypoint: "true", module: undefined })).status).toBe("SUCCEEDED");
  expect((await runtime.run({ ...call("echo"), entrypoint: undefined })).status).toBe("SUCCEEDED");
});

test("a batch that holds too much text is refused whole", async () => {
  const runtime = await openRuntime({ stateDir: tempDir() });
  const heavy = { entrypoint: "true", metadata: { text: "x".repeat(999_000) } };
  await expect(runtime.submitMany(Array(600).fill(heavy))).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
  expect((await runtime.list()).jobs).toEqual([]);
});

test("large submits made in one tick go into separate writes", async () => {
  const stateDir = tempDir();
  const runtime = await openRuntime({ stateDir, paused: true });
  const heavy = { entrypoint: "true", metadata: { text: "x".repeat(999_000) } };
  await Promise.all(Array.from({ length: 12 }, () => runtime.submit(heavy)));
  const lines = readFileSync(join(stateDir, "journal"), "latin1").split("\n");
  expect(Math.max(...lines.map(({ length }) => length))).toBeLessThan(4e6);
});

test("Unicode's line separators reach a command and come back from a function", async () => {
  const runtime = await openRuntime();
  const text = "a\u2028b\u2029c";
  const [command, echo] = await runtime.submitMany([{ entrypoint: ["printf", text] }, call("echo", text)]);
  await command.wait();
  expect([await command.logs(), await echo.result()]).toEqual([text, text]);
});

test("a runtime that is waiting to close cannot be paused", async () => {
  const runtime = await openRuntime({ resources: { cpus: 1 } });
  await runtime.submitMany(Array(3).fill({ entrypoint: "true" }));
  const closing = runtime.close({ jobs: "wait" });
  await expect(runtime.pause()).rejects.toMatchObject({ code: "RUNTIME_CLOSED" });
  await closing;
});
