import { randomUUID } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { call, sites, workersOf } from "../support/functions.js";
import { startHost } from "../support/host.js";
import { isAlive, launchersOf, processesMarked } from "../support/processes.js";
import { openRuntime, tempDir } from "../support/runtime.js";

const gatePath = () => join(tempDir(), "gate");
const open = (gate) => writeFileSync(gate, "");
const stubbornChild = (marker) => `trap '' TERM; echo ready; while sleep 0.05; do : ${marker}; done`;

describe("when the host dies", () => {
  async function crashWith(options, submissions) {
    const marker = randomUUID();
    const host = startHost(
      `
      const runtime = await createRuntime(${JSON.stringify({ ...options, resources: { cpus: 8 } })});
      const jobs = await runtime.submitMany(${JSON.stringify(submissions)});
      for (const job of jobs) for await (const text of job.tailLogs()) break;
      say("running");`,
      { env: { HOST_MARKER: marker } },
    );
    await host.heard();
    const keepers = processesMarked(marker).filter(({ command }) => command.includes("dist/launcher.js"));
    expect(keepers).toHaveLength(1);
    await host.crash();
    return keepers;
  }

  test("functions finish and keep their deadlines meanwhile, and their results are recovered", async () => {
    const stateDir = tempDir();
    const gate = gatePath();
    const large = "y".repeat(20_000);
    const finishing = sites("own thread", "shared thread", "own process").map(([id, site]) => ({
      ...call("untilFile", gate, id + large),
      ...site,
      id,
    }));
    const late = { ...call("ignoreAbort"), id: "late", timeoutMs: 1500, stopGraceMs: 0 };
    const keepers = await crashWith({ stateDir }, [...finishing, late]);
    open(gate);
    await expect.poll(() => keepers.filter(({ pid }) => isAlive(pid))).toEqual([]);

    const next = await openRuntime({ stateDir });
    for (const { id } of finishing) expect((await (await next.getJob(id)).result()) === id + large).toBe(true);
    expect((await (await next.getJob("late")).info()).errorType).toBe("JOB_TIMEOUT");
  });

  test("a running function is adopted with its progress, and an inline one is lost", async () => {
    const stateDir = tempDir();
    const gate = gatePath();
    await crashWith({ stateDir }, [
      { ...call("reportProgress", gate), id: "going" },
      { ...call("awaitAbort"), id: "stoppable" },
      { ...call("ignoreAbort"), id: "inline", inline: true },
    ]);
    const next = await openRuntime({ stateDir });
    const going = await next.getJob("going");
    await expect.poll(() => going.info()).toMatchObject({ status: "RUNNING", progress: { done: 10_000 } });
    expect((await (await next.getJob("inline")).wait()).errorType).toBe("JOB_LOST");
    expect((await (await next.getJob("stoppable")).stop()).status).toBe("STOPPED");
    open(gate);
    expect(await going.wait()).toMatchObject({ status: "SUCCEEDED", attempts: [{ number: 1 }] });
    await expect.poll(() => launchersOf(stateDir)).toHaveLength(1);
    expect(workersOf(stateDir)).toEqual([]);
  });

  test("without a stateDir, functions are stopped and nothing is left", async () => {
    const marker = randomUUID();
    const keepers = await crashWith({}, [{ ...call("startChildAndSpin", stubbornChild(marker)), stopGraceMs: 50 }]);
    const { temporaryFolder } = JSON.parse(keepers[0].command.split("\0").at(-2));
    await expect.poll(() => keepers.filter(({ pid }) => isAlive(pid))).toEqual([]);
    expect(processesMarked(marker)).toEqual([]);
    expect(existsSync(temporaryFolder)).toBe(false);
  });
});
