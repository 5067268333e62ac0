import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import {
  clusterExecutor,
  failures,
  gridEngine,
  kubernetes,
  ray,
  SubmitError,
  skipCopied,
  slurm,
} from "troupe/executors";
import { describe, expect, test } from "vitest";
import { openRuntime, tempDir, untilLogged, untilStatus } from "../support/runtime.js";
import { exited, RUNNING, SimulatedEngine } from "../support/simulated-engine.js";

async function setUp({ engine = new SimulatedEngine(), options, ...runtimeOptions } = {}) {
  const sim = clusterExecutor(engine, { pollIntervalMs: 5, ...options });
  const runtime = await openRuntime({ executors: { sim }, ...runtimeOptions });
  const submit = (fields) => runtime.submit({ entrypoint: "work", executor: "sim", ...fields });
  /** Resolves once the engine has it, and the runtime has seen that. */
  async function place(fields) {
    const job = await submit(fields);
    await expect.poll(async () => (await job.info()).message).toContain("waiting on sim: its turn");
    return [job, engine.job(job.id)];
  }
  return { engine, runtime, submit, place };
}

async function afterCalls(engine, call, count) {
  const wanted = engine.calls[call] + count;
  await expect.poll(() => engine.calls[call]).toBeGreaterThanOrEqual(wanted);
}

describe("a cluster executor", () => {
  test("is chosen by its labels, takes no local capacity, and keeps to maxInFlight", async () => {
    const { engine, runtime } = await setUp({ options: { labels: { site: "far" }, maxInFlight: 2 } });
    const wanted = { entrypoint: "work", labelSelector: { site: "far" }, resources: { cpus: 1000 } };
    const [first, , third] = await runtime.submitMany([wanted, wanted, wanted]);
    await afterCalls(engine, "poll", 3);
    await expect.poll(() => engine.jobs.size).toBe(2);
    expect(engine.job(third.id)).toBeUndefined();
    expect(await runtime.run({ entrypoint: "true", resources: { cpus: 4 } })).toMatchObject({ status: "SUCCEEDED" });
    engine.job(first.id).now = exited(0);
    await expect.poll(() => engine.job(third.id)).toBeDefined();
  });

  test("does not count the engine's queue against the start timeout or the job's own", async () => {
    const { engine, place } = await setUp({ startTimeoutMs: 1000, options: { pollIntervalMs: 100 } });
    const [job, remote] = await place({ timeoutMs: 1000 });
    await afterCalls(engine, "poll", 13);
    remote.now = exited(0);
    expect(await job.wait()).toMatchObject({ status: "SUCCEEDED" });
  });

  test("concludes nothing from failed polls, however long they last", async () => {
    const { engine, place } = await setUp({ options: { missingAfterMs: 0 } });
    const [job, remote] = await place();
    engine.isDown = true;
    await afterCalls(engine, "poll", 5);
    expect((await job.info()).message).toContain("Sim does not answer");
    const stopped = job.stop();
    await afterCalls(engine, "cancel", 2);
    expect([remote.now.state, (await job.info()).status]).toEqual(["waiting", "PENDING"]);
    engine.isDown = false;
    expect(await stopped).toMatchObject({ status: "STOPPED" });
  });

  test.for([
    ["any cancel", false],
    ["the forced cancel, after it took the gentle one", true],
  ])("rejects a stop while the engine refuses %s", async ([, takesGentle]) => {
    const engine = new SimulatedEngine();
    const sim = clusterExecutor(engine, { pollIntervalMs: 5 });
    const answers = [];
    const stop = (...args) =>
      sim.stop(...args).then(
        () => void answers.push("accepted"),
        (error) => {
          answers.push(error.message);
          throw error;
        },
      );
    const runtime = await openRuntime({ executors: { sim: { ...sim, stop } } });
    engine.arrival = RUNNING;
    const job = await runtime.submit({ entrypoint: "work", executor: "sim", stopGraceMs: 0 });
    await untilStatus(job, "RUNNING");
    engine.cancel = async (_tasks, { force }) => {
      if (force || !takesGentle) throw new Error("permission denied");
    };
    await job.requestStop();
    await expect.poll(() => answers.slice(0, 2)).toEqual(["permission denied", "permission denied"]);
    expect((await job.info()).message).toContain("permission denied");
    delete engine.cancel;
    expect(await job.wait()).toMatchObject({ status: "STOPPED" });
  });

  test("says in a job's log that its receipt could not be written, and stops it all the same", async () => {
    const stateDir = tempDir();
    const { place } = await setUp({ stateDir });
    const [job, remote] = await place();
    rmSync(join(stateDir, "executors/sim.d"), { recursive: true });
    remote.log = "output\n";
    expect(await job.stop()).toMatchObject({ status: "STOPPED" });
    expect(await job.logs()).toMatch(/^output\n\n\[troupe\] A note for the next runtime could not be stored: ENOENT/);
  });

  test("gives a job up as MISSING only when the engine has long known nothing of it", async () => {
    const { engine, place } = await setUp({ options: { missingAfterMs: 500 } });
    const [job, remote] = await place();
    const vanishedAt = Date.now();
    engine.jobs.delete(remote.key);
    const info = await job.wait();
    expect(info).toMatchObject({ errorType: "JOB_LOST", exitReason: "MISSING" });
    expect(info.endedAt - vanishedAt).toBeGreaterThanOrEqual(500);
    expect(engine.calls.submit).toBe(1);
  });

  test("runs each job once, whichever submits and polls fail and however", async () => {
    const fates = fc.array(fc.constantFrom("fine", "unsent", "lost on the way", "answer lost", "poll fails"), {
      maxLength: 4,
    });
    const { engine, submit } = await setUp({ options: { pollIntervalMs: 1 } });
    const accept = engine.submit.bind(engine);
    const poll = engine.poll.bind(engine);
    engine.arrival = exited(0);
    const property = fc.asyncProperty(fates, async (given) => {
      const script = [...given];
      const accepted = [];
      engine.poll = async (tasks) =>
        script[0] === "poll fails" ? Promise.reject(new Error(script.shift())) : poll(tasks);
      engine.submit = async (task) => {
        const fate = script.shift();
        if (fate === "unsent") throw new SubmitError(fate, { isTemporary: true });
        if (fate === "lost on the way") throw new Error(fate);
        accepted.push(task.attempt.jobId);
        const id = await accept(task);
        if (fate === "answer lost") throw new Error(fate);
        return id;
      };
      const jobs = await Promise.all([submit(), submit()]);
      await Promise.all(jobs.map((job) => job.result()));
      expect(accepted.sort()).toEqual(jobs.map(({ id }) => id).sort());
    });
    await fc.assert(property, { seed: 8, numRuns: 30 });
  });

  test.for([
    ["is refused", new SubmitError("no such queue"), 1],
    ["keeps failing while the engine answers", new TypeError("no such queue"), 5],
  ])("fails a job whose submit %s", async ([, error, tries]) => {
    const { engine, submit } = await setUp();
    let submits = 0;
    engine.submit = async () => {
      submits++;
      throw error;
    };
    const info = await (await submit()).wait();
    expect(info).toMatchObject({ errorType: "JOB_ENTRYPOINT_COMMAND_START_ERROR", startedAt: null });
    expect([info.message, submits]).toEqual([expect.stringContaining("no such queue"), tries]);
  });

  test("stops a job whose submit is still on its way", async () => {
    const { engine, submit } = await setUp();
    const accept = engine.submit.bind(engine);
    let letThrough;
    engine.submit = (task) => new Promise((resolve) => (letThrough = resolve)).then(() => accept(task));
    const job = await submit();
    await expect.poll(() => letThrough).toBeDefined();
    await job.requestStop();
    letThrough();
    expect(await job.wait()).toMatchObject({ status: "STOPPED" });
    expect(engine.calls).toMatchObject({ submit: 1, cancel: 1 });
  });

  test("lets a job that ended before its stop keep its result", async () => {
    const { place } = await setUp({ options: { pollIntervalMs: 300 } });
    const [job, remote] = await place();
    remote.now = exited(7);
    expect(await job.stop()).toMatchObject({ status: "FAILED", exitCode: 7 });
  });

  test("cancels a job whose trouble lasts, and queues one again that the engine drops", async () => {
    const { engine, place } = await setUp();
    const [job, first] = await place();
    first.now = { state: "dropped" };
    await expect.poll(() => engine.job(job.id)?.key).toSatisfy((key) => key !== undefined && key !== first.key);
    const second = engine.job(job.id);
    second.isStubborn = true;
    second.now = {
      state: "waiting",
      reason: "stuck",
      trouble: { failure: failures.notStarted("stuck."), toleranceMs: 50 },
    };
    expect(await job.wait()).toMatchObject({ message: "Job could not start: stuck.", attempts: [{ number: 1 }] });
    expect(second.now.wasCancelled).toBe(true);
  });

  test("cleans up only once the result is stored, and leaves a failed clean-up to the next runtime", async () => {
    const stateDir = tempDir();
    const { engine, runtime, place } = await setUp({ stateDir });
    const [job, remote] = await place();
    const statuses = [];
    engine.cleanUp = async () => {
      statuses.push((await job.info()).status);
      throw new Error("not now");
    };
    remote.now = exited(0);
    await expect.poll(() => statuses.slice(0, 2)).toEqual(["SUCCEEDED", "SUCCEEDED"]);
    expect(readFileSync(join(stateDir, "executors/sim.d", remote.key), "utf8")).toContain('"cleanUpError":"not now"');
    await runtime.close();
    delete engine.cleanUp;
    await setUp({ engine, stateDir });
    await expect.poll(() => [engine.jobs.size, readdirSync(join(stateDir, "executors/sim.d"))]).toEqual([0, []]);
  });

  test("knows its own cancel from another's after a restart, and resumes logs", async () => {
    const stateDir = tempDir();
    const { engine, runtime, place } = await setUp({ stateDir });
    const placed = [await place({ id: "ours" }), await place({ id: "theirs" })];
    for (const [job, remote] of placed) {
      Object.assign(remote, { now: RUNNING, log: "one\n", isStubborn: true });
      await untilLogged(job, "one\n");
    }
    await placed[0][0].requestStop();
    await runtime.close();
    expect(engine.calls.cancel).toBe(1);
    for (const [, remote] of placed)
      Object.assign(remote, { now: { ...exited(0), wasCancelled: true }, log: "one\ntwo\n" });

    const next = (await setUp({ engine, stateDir })).runtime;
    const [ours, theirs] = [await next.getJob("ours"), await next.getJob("theirs")];
    expect(await ours.wait()).toMatchObject({ status: "STOPPED" });
    expect(await theirs.wait()).toMatchObject({ status: "FAILED", exitReason: "KILLED", exitCode: null });
    expect([await theirs.logs(), engine.calls.submit]).toEqual(["one\ntwo\n", 2]);
  });

  test("hands its jobs to the engine before a runtime detaches", async () => {
    const { engine, runtime, submit } = await setUp({ stateDir: tempDir() });
    await Promise.all(Array.from({ length: 20 }, () => submit()));
    await runtime.close();
    expect(engine.jobs.size).toBe(20);
  });

  test("copies each line once from an engine that replays its log and rotates it", async () => {
    const { engine, place } = await setUp();
    engine.readLog = (task, { offset }) => skipCopied(task, offset, [Buffer.from(engine.jobs.get(task.key).log)]);
    const [job, remote] = await place();
    remote.now = RUNNING;
    for (const log of ["a\nb\n", "a\nb\nc\n", "c\n", "c\nd\n", "c\nd\ne\n"]) {
      remote.log = log;
      await afterCalls(engine, "poll", 2);
      await untilLogged(job, log);
    }
    Object.assign(remote, { log: "x\n", now: exited(0) });
    await job.wait();
    expect(await job.logs()).toMatch(/^a\nb\nc\nd\ne\n\n.*lines may be missing.*\nx\n$/);
  });

  test("keeps a log within maxLogBytes, with its true end", async () => {
    const { place } = await setUp({ maxLogBytes: 4096 });
    const [job, remote] = await place();
    Object.assign(remote, { now: RUNNING, log: `head\n${"filler\n".repeat(10_000)}` });
    await untilStatus(job, "RUNNING");
    Object.assign(remote, { now: exited(0), log: `${remote.log}tail\n` });
    await job.wait();
    expect(await job.logs()).toMatch(/^head\n.{4000,4400}\ntail\n$/s);
  });
});

describe("what an engine cannot honour is refused at submit", () => {
  const executors = () => ({
    slurm: slurm(),
    grid: gridEngine(),
    kubernetes: kubernetes({ image: "busybox" }),
    ray: ray({ address: "http://ray.invalid" }),
  });

  test("naming the field", async () => {
    const runtime = await openRuntime({ executors: executors(), paused: true });
    const cases = [
      ...Object.keys(executors()).map((name) => [name, { module: import.meta.url }, "module"]),
      ["slurm", { resources: { gpus: 0.5 } }, "resources.gpus"],
      ["slurm", { resources: { custom: { "a,b": 1 } } }, "resources.custom.a,b"],
      ["slurm", { runtimeEnv: { workingDir: tempDir() } }, "runtimeEnv.workingDir"],
      ["slurm", { runtimeEnv: { envVars: { "A;B": "" } } }, "runtimeEnv.envVars.A;B"],
      ["grid", { resources: { cpus: 2 } }, "resources.cpus"],
      ["grid", { memoryLimitBytes: 1e9 }, "memoryLimitBytes"],
      ["kubernetes", { stopSignal: "SIGINT" }, "stopSignal"],
      ["ray", { resources: { diskBytes: 1 } }, "resources.diskBytes"],
      ["ray", { runtimeEnv: { npm: ["left-pad"] } }, "runtimeEnv.npm"],
    ];
    for (const [executor, fields, field] of cases) {
      const job = { ...(!fields.module && { entrypoint: "true" }), executor, ...fields };
      await expect(runtime.submit(job)).rejects.toMatchObject({ code: "INVALID_INPUT", field });
    }
  });

  test("and so are bad options", () => {
    expect(() => slurm({ partiton: "main" })).toThrow(/partiton is not a known field/);
    expect(() => kubernetes({})).toThrow(/image is required/);
    expect(() => ray({ address: "ftp://ray.invalid" })).toThrow(/address must be/);
  });

  test("while a missing program fails the job, naming the remedy", async () => {
    const runtime = await openRuntime({
      executors: { slurm: slurm({ binDirectory: tempDir(), sharedDirectory: tempDir() }) },
    });
    const info = await runtime.run({ entrypoint: "true", executor: "slurm" });
    expect(info.message).toMatch(/sbatch was not found.*binDirectory/);
  });
});
