import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { processesMarked } from "../support/processes.js";
import { untilLogged } from "../support/runtime.js";
import { say } from "./contract.js";
import { eventually, testOn } from "./stage.js";

/** The part of an engine's description that Slurm and Grid Engine share. `deadEnd` is a shell line that misdirects its programs. */
export function batchEngine({ programs, deadEnd, ...engine }) {
  return {
    programs,
    options: (folder) => ({ sharedDirectory: join(folder, "shared") }),
    leftovers: (stage) => ["shared", "state/executors/cluster.d"].flatMap((name) => readdirSync(stage.path(name))),
    outage: (stage) => ({
      options: stage.wrap(programs, `if [ -e ${stage.path("cut")} ]; then ${deadEnd(stage)}; fi`),
      cut: () => stage.touch("cut"),
      mend: () => rmSync(stage.path("cut")),
    }),
    ...engine,
  };
}

/** What holds for every engine that runs our batch script. The engine's first program is the one that submits. */
export function describeBatchEngine(engine) {
  const test = testOn(engine);
  const [submitter] = engine.programs;

  describe.concurrent(`the batch script, on ${engine.name}`, () => {
    test("a missing directory or program is a failure to start", async ({ stage, expect }) => {
      const runtime = await stage.open();
      const infos = await Promise.all([
        runtime.run(stage.job("true", { cwd: stage.path("nowhere") })),
        runtime.run(stage.job(["no-such-program"])),
      ]);
      const notStarted = { errorType: "JOB_ENTRYPOINT_COMMAND_START_ERROR", startedAt: null };
      expect(infos).toMatchObject([
        { ...notStarted, message: expect.stringContaining("nowhere") },
        { ...notStarted, message: expect.stringContaining("no-such-program") },
      ]);
    });

    test("a job that reaches the engine twice, with no answer either time, runs once", async ({ stage, expect }) => {
      const options = stage.wrap(engine.programs);
      const twice = `script=$(cat); for n in 1 2; do echo "$script" | ${submitter} "$@"; done >/dev/null`;
      stage.wrap([submitter], `${twice}; echo 'commlib error: Socket timed out' >&2; exit 1`);
      const runtime = await stage.open(options);
      const info = await runtime.run(stage.job(`echo run >>${stage.path("runs")}; sleep 2; exit 3`));
      expect(info).toMatchObject({ status: "FAILED", exitCode: 3 });
      expect(stage.read("runs")).toBe("run\n");
    });

    test("any stop signal is delivered, and what a finished job left running is killed", async ({ stage, expect }) => {
      const runtime = await stage.open();
      const fields = {
        stopSignal: "SIGINT",
        stopGraceMs: 30_000,
        runtimeEnv: { envVars: { MARKER: stage.path("marker") } },
      };
      const [leaver, job] = await runtime.submitMany([
        stage.job("setsid sleep 600 &", fields),
        stage.job(`trap '${say("bye")}; exit' INT; ${say("ready")}; while :; do sleep 0.2; done`, fields),
      ]);
      await untilLogged(job, "ready");
      await Promise.all([leaver.result(), job.stop()]);
      expect(await job.logs()).toContain("bye\n");
      expect(processesMarked(stage.path("marker"))).toEqual([]);
    });

    test("a queued job that someone else cancels is KILLED", async ({ stage, expect }) => {
      const { runtime, fields, reason } = await engine.queue(stage, { missingAfterMs: 2000 });
      const job = await runtime.submit(stage.job("true", fields));
      await eventually(async () => expect((await job.info()).message).toMatch(reason));
      await engine.cancelNamed(readdirSync(stage.path("shared"))[0]);
      expect(await job.wait()).toMatchObject({ status: "FAILED", exitReason: "KILLED", startedAt: null });
    });
  });
}
