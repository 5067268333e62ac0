import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { processesMarked } from "../support/processes.js";
import { untilLogged } from "../support/runtime.js";
import { say } from "./contract.js";
import { eventually, testOn } from "./harness.js";

/** The part of an engine's description that Slurm and Grid Engine share. `deadEnd` is a shell line that misdirects its programs. */
export function batchEngine({ programs, deadEnd, ...engine }) {
  return {
    programs,
    options: (folder) => ({ sharedDirectory: join(folder, "shared") }),
    leftovers: (harness) => ["shared", "state/executors/cluster.d"].flatMap((name) => readdirSync(harness.path(name))),
    outage: (harness) => ({
      options: harness.wrap(programs, `if [ -e ${harness.path("cut")} ]; then ${deadEnd(harness)}; fi`),
      cut: () => harness.touch("cut"),
      mend: () => rmSync(harness.path("cut")),
    }),
    ...engine,
  };
}

/** What holds for every engine that runs our batch script. The engine's first program is the one that submits. */
export function describeBatchEngine(engine) {
  const test = testOn(engine);
  const [submitter] = engine.programs;

  describe.concurrent(`the batch script, on ${engine.name}`, () => {
    test("a missing directory or program is a failure to start", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const infos = await Promise.all([
        runtime.run(harness.job("true", { cwd: harness.path("nowhere") })),
        runtime.run(harness.job(["no-such-program"])),
      ]);
      const notStarted = { errorType: "JOB_ENTRYPOINT_COMMAND_START_ERROR", startedAt: null };
      expect(infos).toMatchObject([
        { ...notStarted, message: expect.stringContaining("nowhere") },
        { ...notStarted, message: expect.stringContaining("no-such-program") },
      ]);
    });

    test("a job that reaches the engine twice, with no answer either time, runs once", async ({ harness, expect }) => {
      const options = harness.wrap(engine.programs);
      const twice = `script=$(cat); for n in 1 2; do echo "$script" | ${submitter} "$@"; done >/dev/null`;
      harness.wrap([submitter], `${twice}; echo 'commlib error: Socket timed out' >&2; exit 1`);
      const runtime = await harness.open(options);
      const info = await runtime.run(harness.job(`echo run >>${harness.path("runs")}; sleep 2; exit 3`));
      expect(info).toMatchObject({ status: "FAILED", exitCode: 3 });
      expect(harness.read("runs")).toBe("run\n");
    });

    test("any stop signal is delivered, and what a finished job left running is killed", async ({
      harness,
      expect,
    }) => {
      const runtime = await harness.open();
      const fields = {
        stopSignal: "SIGINT",
        stopGraceMs: 30_000,
        runtimeEnv: { envVars: { MARKER: harness.path("marker") } },
      };
      const [leaver, job] = await runtime.submitMany([
        harness.job("setsid sleep 600 &", fields),
        harness.job(`trap '${say("bye")}; exit' INT; ${say("ready")}; while :; do sleep 0.2; done`, fields),
      ]);
      await untilLogged(job, "ready");
      await Promise.all([leaver.result(), job.stop()]);
      expect(await job.logs()).toContain("bye\n");
      expect(processesMarked(harness.path("marker"))).toEqual([]);
    });

    test("a queued job that someone else cancels is KILLED", async ({ harness, expect }) => {
      const { runtime, fields, reason } = await engine.queue(harness, { missingAfterMs: 2000 });
      const job = await runtime.submit(harness.job("true", fields));
      await eventually(async () => expect((await job.info()).message).toMatch(reason));
      await engine.cancelNamed(readdirSync(harness.path("shared"))[0]);
      expect(await job.wait()).toMatchObject({ status: "FAILED", exitReason: "KILLED", startedAt: null });
    });
  });
}
