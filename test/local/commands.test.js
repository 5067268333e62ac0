import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { signal } from "../support/processes.js";
import { LAUNCHERS, openRuntime, startJob, tempDir, untilFile, untilStatus } from "../support/runtime.js";

describe.each(LAUNCHERS)("commands on the %s launcher", (launcher) => {
  const open = (options) => openRuntime({ launcher, ...options });
  const outputOf = async (runtime, submission) => {
    const job = await runtime.submit(submission);
    await job.result();
    return job.logs();
  };

  test("a shell line succeeds, with both streams in its log", async () => {
    const job = await (await open()).submit({
      entrypoint: "echo one | tr a-z A-Z; echo two >&2",
      metadata: { a: "b" },
    });
    const info = await job.wait();
    expect(info).toMatchObject({
      status: "SUCCEEDED",
      exitCode: 0,
      exitReason: "FINISHED",
      errorType: null,
      metadata: { a: "b" },
    });
    expect(info.submittedAt).toBeLessThanOrEqual(info.startedAt);
    expect(info.startedAt).toBeLessThanOrEqual(info.endedAt);
    expect(info.attempts).toHaveLength(1);
    expect(await job.logs()).toBe("ONE\ntwo\n");
  });

  test("an array reaches the program unchanged", async () => {
    const words = ["a b", "$HOME", "'", "*", "", "é\n"];
    expect(await outputOf(await open(), { entrypoint: ["printf", "[%s]", ...words] })).toBe(
      words.map((word) => `[${word}]`).join(""),
    );
  });

  test("a failure has its exit code and ends with the last ten lines of the log", async () => {
    const job = await (await open()).submit({ entrypoint: "seq 1 30; exit 3" });
    const info = await job.wait();
    expect(info).toMatchObject({ status: "FAILED", exitCode: 3, errorType: "JOB_ENTRYPOINT_COMMAND_ERROR" });
    expect(info.message).toBe(
      "Job failed with exit code 3. Last lines of its log:\n21\n22\n23\n24\n25\n26\n27\n28\n29\n30",
    );
    await expect(job.result()).rejects.toMatchObject({ name: "JobError", code: "JOB_FAILED", info: { exitCode: 3 } });
  });

  test("a process killed from outside fails naming the signal, and frees its slot", async () => {
    const runtime = await open({ resources: { cpus: 1 } });
    const job = await startJob(runtime, "echo $$ ready; exec sleep 60");
    const next = await runtime.submit({ entrypoint: "exit 137" });
    signal(Number.parseInt(await job.logs(), 10), "SIGKILL");
    expect(await job.wait()).toMatchObject({
      status: "FAILED",
      signal: "SIGKILL",
      exitCode: null,
      message: expect.stringContaining("SIGKILL"),
    });
    expect(await next.wait()).toMatchObject({ signal: null, exitCode: 137 });
  });

  test("a missing cwd or program is a start failure, and the job never shows as RUNNING", async () => {
    const runtime = await open();
    const dir = tempDir();
    writeFileSync(join(dir, "plain"), "");
    const started = [];
    runtime.on("job.started", (info) => started.push(info));
    for (const [submission, cause] of [
      [{ entrypoint: "true", cwd: join(dir, "absent") }, /cwd ".*absent" is not a directory/],
      [{ entrypoint: "true", cwd: join(dir, "plain") }, /cwd ".*plain" is not a directory/],
      [{ entrypoint: ["no-such-program"] }, /"no-such-program".* was not found/],
      [{ entrypoint: ["./absent"], cwd: dir }, /"\.\/absent".* was not found/],
      [{ entrypoint: ["./plain"], cwd: dir }, /permission to run "\.\/plain"/],
    ]) {
      const failed = {
        status: "FAILED",
        errorType: "JOB_ENTRYPOINT_COMMAND_START_ERROR",
        startedAt: null,
        exitCode: null,
      };
      expect(await runtime.run(submission)).toMatchObject({ ...failed, message: expect.stringMatching(cause) });
    }
    expect(started).toEqual([]);
  });

  test("a program is looked up in the job's own PATH, and needs no #! line", async () => {
    const dir = tempDir();
    writeFileSync(join(dir, "greet"), "echo hello $1");
    chmodSync(join(dir, "greet"), 0o755);
    expect(await outputOf(await open(), { entrypoint: ["greet", "you"], runtimeEnv: { envVars: { PATH: dir } } })).toBe(
      "hello you\n",
    );
  });

  test("a job sees the host's current environment and directory, its own variables and its id", async () => {
    const [dir, before] = [tempDir(), process.cwd()];
    process.env.GONE_SINCE = "old";
    const runtime = await open();
    await runtime.run({ entrypoint: "true" });
    mkdirSync(join(dir, "sub"));
    process.chdir(dir);
    onTestFinished(() => process.chdir(before));
    delete process.env.GONE_SINCE;
    process.env.SET_SINCE = "new";
    const entrypoint = 'echo "$GONE_SINCE|$SET_SINCE|$OWN|$TROUPE_JOB_ID|$(pwd -P)"';
    expect(await outputOf(runtime, { id: "a", entrypoint, runtimeEnv: { envVars: { OWN: "x y" } } })).toBe(
      `|new|x y|a|${dir}\n`,
    );
    expect(await outputOf(runtime, { id: "b", entrypoint, cwd: "sub" })).toBe(`|new||b|${dir}/sub\n`);
  });

  test("a job starts with an empty stdin, three descriptors and default signal handling", async () => {
    const entrypoint = "cat; ls /proc/$$/fd; grep -E 'SigIgn|SigBlk' /proc/self/status";
    const lines = (await outputOf(await open(), { entrypoint })).trim().split("\n");
    // High descriptors may come from whatever started the tests.
    expect(lines.slice(0, -2).filter((fd) => fd < 64)).toEqual(["0", "1", "2"]);
    // The low 31 bits are the standard signals. The C library keeps the next few for itself.
    for (const line of lines.slice(-2)) expect(BigInt(`0x${line.split("\t")[1]}`) & 0x7fffffffn).toBe(0n);
  });

  test("jobs are admitted first come, and never more than the CPUs allow", async () => {
    const runtime = await open({ resources: { cpus: 2 }, supervisorThreads: 3 });
    const started = [];
    let [running, most] = [0, 0];
    runtime.on("job.started", ({ id }) => {
      started.push(id);
      most = Math.max(most, ++running);
    });
    runtime.on("job.finished", () => running--);
    const ids = Array.from({ length: 150 }, (_, index) => `job-${index}`);
    await Promise.all(ids.map((id, index) => runtime.run({ id, entrypoint: `exit ${index % 3}` })));
    expect(started).toEqual(ids);
    expect(most).toBe(2);
  });

  test("a queued job says what it waits for", async () => {
    const runtime = await open({ resources: { cpus: 1 } });
    const gate = join(tempDir(), "gate");
    await untilStatus(await runtime.submit({ entrypoint: untilFile(gate) }), "RUNNING");
    const queued = await runtime.submit({ entrypoint: "true" });
    expect(await queued.info()).toMatchObject({
      status: "PENDING",
      attempts: [],
      message: expect.stringContaining("1 cpus (0 of 1 free)"),
    });
    writeFileSync(gate, "");
    expect((await queued.wait()).status).toBe("SUCCEEDED");
  });
});

test("usage is the job's own CPU time and peak memory, not the launcher's", async () => {
  const runtime = await openRuntime();
  const work = "Buffer.alloc(300e6, 1); while (process.cpuUsage().user < 200e3);";
  const { usage } = await runtime.run({ entrypoint: [process.execPath, "-e", work] });
  expect(usage.cpuTimeMs).toBeGreaterThan(200);
  expect(usage.peakMemoryBytes).toBeGreaterThan(300e6);
  expect(usage.peakMemoryBytes).toBeLessThan(450e6);
  const small = await runtime.run({ entrypoint: ["sleep", "1"] });
  expect(small.usage.peakMemoryBytes ?? 0).toBeLessThan(10e6);
});
