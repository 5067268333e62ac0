import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import fc from "fast-check";
import { createRuntime } from "troupe";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { call, functionFixture, resultOf, SITES, sites } from "../support/functions.js";
import { openRuntime, tempDir } from "../support/runtime.js";

let runtime;
beforeAll(async () => {
  runtime = await createRuntime({ resources: { cpus: 2 } });
});
afterAll(() => runtime.close());

describe.each(Object.entries(SITES))("a function: %s", (_name, site) => {
  const submit = (submission) => runtime.submit({ ...submission, ...site });

  test("takes and returns what structured clone can copy, small or large", async () => {
    const value = { bytes: Buffer.from("ab"), map: new Map([[1, new Date(5)]]), big: 2n ** 70n, none: undefined };
    value.self = value;
    const small = await (await submit(call("echo", value))).result();
    expect(small).toStrictEqual(value);
    expect(small.self).toBe(small);
    const large = Buffer.alloc(1_000_000, "xyz");
    expect(large.equals(await (await submit(call("echo", large))).result())).toBe(true);
  });

  test("an error keeps its name, stack, code, cause and fields", async () => {
    const error = await (await submit(call("throwError"))).result().catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "JobError", code: "JOB_FAILED", errorType: "JOB_FUNCTION_ERROR" });
    expect(error.info.message).toBe("Job's function threw TypeError: outer");
    expect(error.cause).toMatchObject({ name: "TypeError", code: "E_OUTER", detail: new Map([[1, 2n]]) });
    expect(error.cause.stack).toContain("jobs.js");
    expect(error.cause.cause).toMatchObject({ name: "RangeError", message: "inner", code: "E_INNER" });
  });

  test("sees its own id and environment, as do its children", async () => {
    const words = ["one", "two", "three"];
    const jobs = await Promise.all(
      words.map((WORD) => submit({ ...call("describeJob"), runtimeEnv: { envVars: { WORD } } })),
    );
    for (const [index, word] of words.entries()) {
      const { id } = jobs[index];
      expect(await jobs[index].result()).toEqual({ id, attempt: 1, word, fromProcess: word, inChild: word });
    }
    expect(await (await submit(call("readEnv", "WORD"))).result()).toBeUndefined();
    expect(process.env.WORD).toBeUndefined();
  });

  test("reports progress: a flood is merged, and the last report stays", async () => {
    const gate = join(tempDir(), "gate");
    const heard = [];
    const listener = (info) => heard.push([info.status, info.progress]);
    runtime.on("job.progress", listener);
    onTestFinished(() => runtime.off("job.progress", listener));
    const job = await submit(call("reportProgress", gate));
    await expect.poll(() => heard.at(-1)).toEqual(["RUNNING", { done: 10_000 }]);
    expect((await job.info()).progress).toEqual({ done: 10_000 });
    writeFileSync(gate, "");
    expect((await job.wait()).progress).toBe("finished");
    expect(heard.length).toBeLessThan(500);
  });
});

describe.each(sites("own thread", "shared thread", "own process"))("output: %s", (_name, site) => {
  test("goes to the log of the job that printed it", async () => {
    const submission = (WORD) => ({ ...call("print", `for ${WORD}`), ...site, runtimeEnv: { envVars: { WORD } } });
    const jobs = await runtime.submitMany(["a", "b", "c"].map(submission));
    await Promise.all(jobs.map((job) => job.result()));
    expect(await Promise.all(jobs.map((job) => job.logs()))).toEqual(
      ["a", "b", "c"].map((word) => `for ${word}\n${word}\nbytes\n`),
    );
  });
});

test("any cloneable value comes back as structured clone would give it", async () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withSparseArray: true,
    withTypedArray: true,
    withUnicodeString: true,
  });
  const awkward = [-0, Number.NaN, "\ud800", [undefined], { a: undefined }, Object.assign([1], { extra: 2 }), null];
  const values = [...awkward, JSON.parse('{"__proto__":1}'), ...fc.sample(anything, { numRuns: 500, seed: 4 })];
  const jobs = await runtime.submitMany(values.map((value) => call("echo", value)));
  for (const [index, job] of jobs.entries()) expect(await job.result()).toStrictEqual(structuredClone(values[index]));
});

test("arguments are copied at the submit, and stay out of JobInfo", async () => {
  const argument = { word: "marker-of-a-secret" };
  const submitted = runtime.submit(call("where", argument));
  const echoed = runtime.submit(call("echo", argument));
  argument.word = "changed";
  expect(await (await echoed).result()).toEqual({ word: "marker-of-a-secret" });
  const info = await (await submitted).wait();
  expect(info).toMatchObject({ module: functionFixture("jobs.js"), exportName: "where", exitCode: null });
  expect(JSON.stringify(info)).not.toContain("marker");
});

test.each([
  ["a URL's default export", { module: pathToFileURL(functionFixture("jobs.js")) }, "the default"],
  ["a URL as text", { module: pathToFileURL(functionFixture("jobs.js")).href }, "the default"],
  ["a relative path", { module: "test/fixtures/functions/jobs.js" }, "the default"],
  ["module.exports", { module: functionFixture("common.cjs") }, "whole"],
  ["a computed CommonJS export", { module: functionFixture("common.cjs"), exportName: "computed" }, "computed"],
  ["a default compiled to CommonJS", { module: functionFixture("compiled.cjs") }, "compiled"],
])("loads %s", async (_name, submission, result) => {
  expect(await resultOf(runtime, submission)).toBe(result);
});

const START_ERROR = "JOB_ENTRYPOINT_COMMAND_START_ERROR";
test.each([
  ["a missing module", { module: "/no/such.js" }, START_ERROR, "/no/such.js does not exist"],
  ["a missing export", call("nothing"), START_ERROR, 'no export "nothing". Set exportName to one of'],
  ["an export that is no function", call("notAFunction"), START_ERROR, "is not a function"],
  ["a module that throws", { module: functionFixture("broken.js") }, "JOB_FUNCTION_ERROR", "broken at load"],
  ["a thrown string", call("throwValue", "oops"), "JOB_FUNCTION_ERROR", "threw 'oops', which is not an Error."],
  ["a returned function", call("returnFunction"), "JOB_FUNCTION_ERROR", "returned a value that holds something"],
  ["too much progress", call("report", "x".repeat(5000)), "JOB_FUNCTION_ERROR", "at most 4096 characters"],
  ["progress that is not JSON", call("report", 1n), "JOB_FUNCTION_ERROR", "progress must be a JSON value"],
])("%s is a typed failure", async (_name, submission, errorType, text) => {
  expect(await runtime.run(submission)).toMatchObject({ errorType, message: expect.stringContaining(text) });
});

test.each([
  [{ module: "https://example.invalid/a.js" }, "module"],
  [{ module: 3 }, "module"],
  [{ ...call("echo"), args: "text" }, "args"],
  [call("echo", () => {}), "args"],
  [{ ...call("echo"), entrypoint: "true" }, "entrypoint"],
  [{ ...call("echo"), isolation: "vm" }, "isolation"],
  [{ ...call("echo"), isolation: "thread", memoryLimitBytes: 1e9 }, "memoryLimitBytes"],
  [{ ...call("echo"), inline: true, cwd: "/" }, "cwd"],
  [{ ...call("echo"), inline: true, isolation: "process" }, "isolation"],
])("refuses bad input: %#", async (submission, field) => {
  await expect(runtime.submit(submission)).rejects.toMatchObject({ code: "INVALID_INPUT", field });
});

test("arguments past the size limit are refused", async () => {
  const submission = call("echo", Buffer.allocUnsafe(256 * 1024 * 1024));
  await expect(runtime.submit(submission)).rejects.toMatchObject({ code: "LIMIT_EXCEEDED", field: "args" });
});

test("what a thread cannot give brings a process of its own", async () => {
  const cwd = tempDir();
  expect(await resultOf(runtime, call("where"))).toMatchObject({ isMainThread: false, cwd: process.cwd() });
  const job = await runtime.submit({ ...call("where"), cwd });
  expect(await job.result()).toMatchObject({ isMainThread: true, cwd });
  expect((await job.info()).usage.cpuTimeMs).toBeGreaterThan(0);
  expect(await resultOf(runtime, { ...call("hour"), runtimeEnv: { envVars: { TZ: "Asia/Tokyo" } } })).toBe(9);
  const info = await runtime.run({ ...call("hoard"), memoryLimitBytes: 150_000_000 });
  expect(info).toMatchObject({ errorType: "JOB_MEMORY_LIMIT", exitReason: "MEMLIMIT" });
});

test("the host's environment is read when a job starts", async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  for (const value of ["first", "second", undefined]) {
    vi.stubEnv("TROUPE_TEST_WORD", value);
    expect(await resultOf(runtime, call("readEnv", "TROUPE_TEST_WORD"))).toBe(value);
  }
});

test("a retry has its own number and part of the log", async () => {
  const job = await runtime.submit({ ...call("failUntilAttempt", 3), retries: 2, retryDelayMs: 0 });
  expect(await job.result()).toBe(3);
  expect(await job.logs({ attempt: 2 })).toBe("attempt 2\n");
});

test("large values stay out of the journal, outlast a restart, and go with their job", async () => {
  const stateDir = tempDir();
  const large = "x".repeat(20_000_000);
  const first = await openRuntime({ stateDir });
  await first.run({ ...call("echo", large), id: "large" });
  await first.run({ ...call("echo", new Set([1n])), id: "small" });
  await first.run({ ...call("throwError"), id: "failed" });
  await first.close();
  expect(readFileSync(join(stateDir, "journal")).indexOf(0)).toBeLessThan(20_000);
  expect(readdirSync(join(stateDir, "logs")), "a silent job costs no file").toEqual([]);
  const orphan = join(stateDir, "values", `${"a".repeat(20)}.args`);
  writeFileSync(orphan, "left by a crash");

  const second = await openRuntime({ stateDir });
  expect(existsSync(orphan)).toBe(false);
  expect(await (await second.getJob("small")).result()).toEqual(new Set([1n]));
  await expect((await second.getJob("failed")).result()).rejects.toMatchObject({ cause: { code: "E_OUTER" } });
  const original = await second.getJob("large");
  expect((await original.result()) === large).toBe(true);
  const again = await original.rerun();
  await second.delete("large");
  expect((await again.result()) === large).toBe(true);
  await second.delete(again.id);
  expect(readdirSync(join(stateDir, "values"))).toEqual([]);
});

test("a function in its own process loses none of a burst of output as it exits", async () => {
  const job = await runtime.submit({ ...call("printLines", 50_000), isolation: "process" });
  await job.result();
  expect((await job.logs()).match(/\n/g)).toHaveLength(50_000);
});

test("a log cap keeps the head and the end of a function's output", async () => {
  const job = await (await openRuntime({ maxLogBytes: 2000 })).submit(call("printLines", 5000));
  await job.result();
  const log = await job.logs();
  expect(log).toMatch(/^line 0\n.*were cut here.*line 4999\n$/s);
  expect(log.length).toBeLessThan(2500);
});

test("arguments and results are typed from the function's type", async () => {
  const options = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
  ];
  const { stdout, exitCode } = await execa("tsc", [...options, functionFixture("inference.ts")], {
    preferLocal: true,
    reject: false,
  });
  expect({ stdout, exitCode }).toEqual({ stdout: "", exitCode: 0 });
});
