import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { serve } from "troupe/server";
import { expect, onTestFinished, test } from "vitest";
import { CLI, startHost } from "../support/host.js";
import { launchersOf, processesMarked } from "../support/processes.js";
import { openRuntime, startJob, tempDir, untilFile } from "../support/runtime.js";

test("a user's own files in the state folder are left alone", async () => {
  const stateDir = tempDir();
  const folders = ["launchers", "runners", "logs", "values", "work", "lock", "packages", "package-cache", "deleting"];
  const paths = folders.flatMap((name) => [`${name}/.DS_Store`, `${name}/frontend/index.js`]);
  for (const path of paths) {
    mkdirSync(dirname(join(stateDir, path)), { recursive: true });
    writeFileSync(join(stateDir, path), "mine");
  }
  execFileSync("find", [stateDir, "-exec", "touch", "-t", "200001010000", "{}", "+"]);
  const runtime = await openRuntime({ stateDir });
  await (await serve({ runtime, port: 0 })).close();
  await runtime.run({ entrypoint: "echo hello" });
  await runtime.prune({ all: true });
  await runtime.close();
  expect(paths.filter((path) => !existsSync(join(stateDir, path)))).toEqual([]);
});

test("opening a copy of a folder leaves the original's jobs running", async () => {
  const [stateDir, copy, gate] = [tempDir(), tempDir(), join(tempDir(), "gate")];
  const job = await startJob(await openRuntime({ stateDir }), `echo ready; ${untilFile(gate)}`);
  execFileSync("cp", ["-a", `${stateDir}/.`, copy]);
  expect((await (await (await openRuntime({ stateDir: copy })).getJob(job.id)).wait()).errorType).toBe("JOB_LOST");
  writeFileSync(gate, "");
  expect((await job.wait()).status).toBe("SUCCEEDED");
});

test("a runtime that could never run a stored job keeps it for one that can", async () => {
  const stateDir = tempDir();
  const large = { stateDir, resources: { custom: { database: 1 } }, labels: { zone: "east" } };
  const batch = (name) => [
    { id: `${name} hungry`, entrypoint: "true", resources: { custom: { database: 1 } } },
    { id: `${name} choosy`, entrypoint: "true", labelSelector: { zone: "east" } },
    { id: `${name} dependent`, entrypoint: "true", after: [`${name} hungry`] },
  ];
  const leaveQueued = async (name) => {
    const runtime = await openRuntime({ ...large, paused: true });
    await runtime.submitMany(batch(name));
    await runtime.close();
  };
  const counts = async () => (await (await openRuntime({ stateDir })).stats()).jobs;

  await leaveQueued("first");
  const small = await openRuntime({ stateDir });
  await small.run({ entrypoint: "true" });
  expect((await (await small.getJob("first hungry")).info()).message).toContain(
    "waiting for a runtime that can run it",
  );
  await small.close();
  await (await openRuntime(large)).close({ jobs: "wait" });

  // Waiting for all jobs to end must itself end.
  await leaveQueued("second");
  await (await openRuntime({ stateDir })).close({ jobs: "wait" });
  expect(await counts()).toMatchObject({ SUCCEEDED: 4, FAILED: 3, PENDING: 0 });
});

test("a stop that was acknowledged is carried out, though the host dies at once and never returns", async () => {
  const stateDir = tempDir();
  const host = startHost(`const runtime = await createRuntime(${JSON.stringify({ stateDir })});
    const job = await runtime.submit({ entrypoint: "echo ready; sleep 100; : ${stateDir}" });
    for await (const text of job.tailLogs()) break;
    await job.requestStop();
    process.kill(process.pid, "SIGKILL");`);
  expect((await host.ended).signal).toBe("SIGKILL");
  await expect.poll(() => processesMarked(stateDir)).toEqual([]);
});

test("a launcher that outlives its host does not hold the lock that the host's wrapper took", async () => {
  const [stateDir, cwd] = [tempDir(), tempDir()];
  const source = `import { createRuntime } from "${new URL("index.js", `file://${CLI}`)}";
    const runtime = await createRuntime(${JSON.stringify({ stateDir })});
    await runtime.submit({ entrypoint: ${JSON.stringify(untilFile("gate"))} });
    await runtime.close();`;
  onTestFinished(async () => {
    writeFileSync(join(cwd, "gate"), "");
    await expect.poll(() => launchersOf(stateDir)).toEqual([]);
  });
  const wrapper = 'exec 200>lock; flock 200; exec "$0" --input-type=module --eval "$1"';
  await execa("bash", ["-c", wrapper, process.execPath, source], { cwd });
  expect(launchersOf(stateDir)).toHaveLength(1);
  expect((await execa("flock", ["--nonblock", "lock", "true"], { cwd, reject: false })).exitCode).toBe(0);
});
