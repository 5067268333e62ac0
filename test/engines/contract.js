import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { describe } from "vitest";
import { processesMarked } from "../support/processes.js";
import { untilLogged } from "../support/runtime.js";
import { eventually, testOn } from "./harness.js";

const AWKWARD = `a'b "c" $HOME \${HOME} $$ $(HOME) \`id\` \\n \\ %j %s *\n#$ -x\n#SBATCH -x\r\n\té ✓\n\n`;

/** Some engines copy the command to the log, so what a job prints must not be in its command. */
export const say = (word) => `echo '${word[0]}'${word.slice(1)}`;

export const untilStatus = (expect, job, status) =>
  eventually(async () => expect(await job.info()).toMatchObject({ status }));

/**
 * What every executor must do. Beyond what `testOn` needs, an engine has:
 * - `queue(harness)`: resolves to a runtime, the fields of a job that will wait there, and the reason to expect;
 * - `identity` and `cancel(identity)`: a shell word that names the running job, and an operator's way to cancel it;
 * - `outage(harness)`: resolves to executor `options`, and ways to `cut` and `mend` the link to the engine;
 * - `leftovers(harness)`: what the engine and the executor still hold of the harness's jobs.
 */
export function describeContract(engine) {
  const test = testOn(engine);

  describe.concurrent(`the executor contract, on ${engine.name}`, () => {
    test("a host that is killed loses neither a running job nor a result, and runs none twice", async ({
      harness,
      expect,
    }) => {
      const held = (id, code) => {
        const steps = [`echo run >>${harness.path(id)}`, say("before"), harness.until(`${id}.go`), say("after")];
        return harness.job([...steps, `touch ${harness.path(`${id}.done`)}`, `exit ${code}`].join("; "), { id });
      };
      const crash = harness.host([held("ends-meanwhile", 3), held("outlasts", 0), held("is-stopped", 0)]);
      await eventually(() => expect(["ends-meanwhile", "outlasts", "is-stopped"].every(harness.has)).toBe(true));
      await crash();
      harness.touch("ends-meanwhile.go");
      await eventually(() => expect(harness.has("ends-meanwhile.done")).toBe(true));

      const runtime = await harness.open();
      const [ended, outlasting, stopped] = await Promise.all(
        ["ends-meanwhile", "outlasts", "is-stopped"].map((id) => runtime.getJob(id)),
      );
      await untilStatus(expect, outlasting, "RUNNING");
      harness.touch("outlasts.go");
      expect(await stopped.stop()).toMatchObject({ status: "STOPPED" });
      expect(await ended.wait()).toMatchObject({ status: "FAILED", exitCode: 3 });
      expect(await outlasting.wait()).toMatchObject({ status: "SUCCEEDED", attempts: [{ number: 1 }] });
      for (const job of [ended, outlasting]) {
        expect((await job.logs()).match(/^(before|after)$/gm)).toEqual(["before", "after"]);
        expect(harness.read(job.id)).toBe("run\n");
      }
    });

    test("an engine that is unreachable for a while fails no job", async ({ harness, expect }) => {
      const { options, cut, mend } = await engine.outage(harness);
      const runtime = await harness.open(options);
      const steps = [say("before"), harness.until("go"), say("after"), `touch ${harness.path("done")}`];
      const running = await runtime.submit(harness.job(steps.join("; ")));
      await untilLogged(running, "before");
      await untilStatus(expect, running, "RUNNING");

      let late;
      await cut();
      try {
        late = await runtime.submit(harness.job(`echo run >>${harness.path("late")}`));
        harness.touch("go");
        await eventually(() => expect(harness.has("done")).toBe(true));
        if (engine.kind)
          await eventually(async () => expect((await late.info()).message).toMatch(/will be tried again/));
        await expect(running.wait({ timeoutMs: 2500 })).rejects.toMatchObject({ code: "WAIT_TIMED_OUT" });
        expect(await late.info()).toMatchObject({ status: "PENDING" });
      } finally {
        await mend();
      }
      expect(await running.wait()).toMatchObject({ status: "SUCCEEDED" });
      expect((await running.logs()).match(/^(before|after)$/gm)).toEqual(["before", "after"]);
      expect(await late.wait()).toMatchObject({ status: "SUCCEEDED" });
      expect(harness.read("late")).toBe("run\n");
    });

    test("a job succeeds with both streams in its log, and is cleaned up", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const job = await runtime.submit(harness.job(`${say("out")}; ${say("err")} >&2`, { id: randomUUID() }));
      const info = await job.wait();
      expect(info).toMatchObject({ status: "SUCCEEDED", exitCode: 0, exitReason: "FINISHED", signal: null });
      expect(info.submittedAt <= info.startedAt && info.startedAt <= info.endedAt).toBe(true);
      expect((await job.logs()).match(/^(out|err)$/gm).sort()).toEqual(["err", "out"]);
      await eventually(async () => expect(await engine.leftovers(harness, job.id)).toEqual([]));
    });

    test("exit codes are kept, even those that mean something to an engine", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const check = async (exitCode) => {
        const info = await runtime.run(
          harness.job(`echo run >>${harness.path(`${exitCode}`)}; ${say("oops")}; exit ${exitCode}`),
        );
        expect(info).toMatchObject({ status: "FAILED", exitReason: "FAILED", exitCode, signal: null });
        expect(info.message).toMatch(/^oops$/m);
        expect(harness.read(`${exitCode}`)).toBe("run\n");
      };
      await Promise.all([3, 99, 100, 137, 200].map(check));
    });

    test("a signal is told from an exit code", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const check = async (name) => {
        const info = await runtime.run(harness.job(`kill -s ${name} $$; sleep 30`));
        expect(info).toMatchObject({ status: "FAILED", exitReason: "KILLED", exitCode: null, signal: `SIG${name}` });
      };
      await Promise.all(["KILL", "TERM"].map(check));
    });

    test("commands, values and the directory arrive unchanged", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const cwd = harness.path(`it's $a "dir"`);
      mkdirSync(cwd);
      const fields = { cwd, runtimeEnv: { envVars: { VALUE: AWKWARD, EMPTY: "" } } };
      const quoted = `'${AWKWARD.replaceAll("'", "'\\''")}'`;
      const infos = await Promise.all([
        runtime.run(harness.job(["sh", "-c", 'printf "%s|" "$0" "$1" "$VALUE" >../words', AWKWARD, ""], fields)),
        runtime.run(harness.job(`printf '%s|' ${quoted} "$VALUE" "\${EMPTY-unset}" "$(pwd)" >../line`, fields)),
      ]);
      expect(infos).toMatchObject([{ status: "SUCCEEDED" }, { status: "SUCCEEDED" }]);
      expect(harness.read("words")).toBe(`${AWKWARD}||${AWKWARD}|`);
      expect(harness.read("line")).toBe(`${AWKWARD}|${AWKWARD}||${cwd}|`);
    });

    test("logs are live, and whole", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const steps = [say("one"), harness.until("a"), "seq 20000", say("two"), harness.until("b"), say("three")];
      const job = await runtime.submit(harness.job(steps.join("; ")));
      await untilLogged(job, "one\n");
      harness.touch("a");
      await untilLogged(job, "two\n");
      await untilStatus(expect, job, "RUNNING");
      harness.touch("b");
      await job.result();
      const counted = Array.from({ length: 20_000 }, (_, index) => index + 1);
      const printed = (await job.logs()).match(/^(one|two|three|\d+)$/gm);
      expect(printed.join()).toBe(["one", ...counted, "two", "three"].join());
    });

    test("a queued job is PENDING with the reason, and a stop or a queue timeout ends it unrun", async ({
      harness,
      expect,
    }) => {
      const { runtime, fields, reason } = await engine.queue(harness);
      const job = await runtime.submit(harness.job(`touch ${harness.path("ran")}`, fields));
      const impatient = await runtime.submit(
        harness.job(`touch ${harness.path("ran")}`, { ...fields, queueTimeoutMs: 3000 }),
      );
      await eventually(async () =>
        expect(await job.info()).toMatchObject({ status: "PENDING", message: expect.stringMatching(reason) }),
      );
      expect(await job.stop()).toMatchObject({ status: "STOPPED", startedAt: null });
      expect(await impatient.wait()).toMatchObject({ errorType: "JOB_QUEUE_TIMEOUT", startedAt: null });
      expect(harness.has("ran")).toBe(false);
    });

    test("a stop gives a running job its signal and its grace, and leaves nothing", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const marker = randomUUID();
      const marked = (line, stopGraceMs) => harness.job(`export MARKER=${marker}; ${line}`, { stopGraceMs });
      const tidy = `trap 'sleep 0.3; touch ${harness.path("tidied")}; exit 0' TERM; ${say("ready")}; while :; do sleep 0.2; done`;
      const jobs = await runtime.submitMany([
        marked(tidy, 30_000),
        marked(`trap '' TERM; setsid sleep 600 & ${say("ready")}; sleep 600`, 1000),
      ]);
      for (const job of jobs) await untilLogged(job, "ready\n");
      expect(processesMarked(marker)).not.toEqual([]);
      const stopped = { status: "STOPPED", exitCode: null, exitReason: "KILLED" };
      expect(await Promise.all(jobs.map((job) => job.stop()))).toMatchObject([stopped, stopped]);
      expect(harness.has("tidied")).toBe(true);
      expect(processesMarked(marker)).toEqual([]);
    });

    test("a job that runs past its timeout fails, and its retry follows", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const { status, attempts } = await runtime.run(
        harness.job("sleep 600", { timeoutMs: 2000, stopGraceMs: 1000, retries: 1, retryDelayMs: 0 }),
      );
      const timedOut = { errorType: "JOB_TIMEOUT", exitReason: "MAXJOBDURATION" };
      expect({ status, attempts }).toMatchObject({ status: "FAILED", attempts: [timedOut, timedOut] });
      // Engines round times to whole seconds.
      for (const { startedAt, endedAt } of attempts) expect(endedAt - startedAt).toBeGreaterThanOrEqual(1000);
    });

    test("a cancel by someone else is a failure", async ({ harness, expect }) => {
      const runtime = await harness.open();
      const line = `trap 'exit 0' TERM; echo ${engine.identity} >${harness.path("who")}; ${say("ready")}; while :; do sleep 0.2; done`;
      const job = await runtime.submit(harness.job(line));
      await untilLogged(job, "ready\n");
      await engine.cancel(harness.read("who").trim());
      expect(await job.wait()).toMatchObject({ status: "FAILED", exitReason: "KILLED" });
    });
  });
}
