import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { createRuntime } from "troupe";
import { expect, onTestFinished, vi } from "vitest";

export const LAUNCHERS = ["auto", "portable"];

/** A keeper whose host was killed may still be adding a file, and `maxRetries` would not list the folder again. */
export const removeFolder = (path) =>
  vi.waitFor(() => rmSync(path, { recursive: true, force: true }), { timeout: 30_000 });

/** A folder that is removed when the test ends. */
export function tempDir() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "troupe-test-")));
  onTestFinished(() => removeFolder(path));
  return path;
}

/** A runtime with 4 CPUs, whose jobs are stopped when the test ends. */
export async function openRuntime(options = {}) {
  const runtime = await createRuntime({ resources: { cpus: 4 }, ...options });
  onTestFinished(() => runtime.close({ jobs: "stop" }));
  return runtime;
}

export async function untilStatus(job, status) {
  await expect.poll(async () => (await job.info()).status).toBe(status);
}

/** Resolves to the log once it holds the text. */
export async function untilLogged(job, text) {
  let log = "";
  for await (const chunk of job.tailLogs()) {
    log += chunk;
    if (log.includes(text)) return log;
  }
  throw new Error(`The job ended without printing ${JSON.stringify(text)}: ${(await job.info()).message}`);
}

/** Submits a job and resolves once it is RUNNING and has printed "ready". */
export async function startJob(runtime, submission) {
  const job = await runtime.submit(typeof submission === "string" ? { entrypoint: submission } : submission);
  await untilLogged(job, "ready");
  await untilStatus(job, "RUNNING");
  return job;
}

/** A shell line that waits until a file exists, for holding a job at a known point, or until its folder is gone. */
export const untilFile = (path) => `while [ ! -e '${path}' ] && [ -d '${dirname(path)}' ]; do sleep 0.02; done`;

/** The line with which a log names what its job left running. */
export const LEFTOVER_LINE = /^\[troupe\] It left processes running, which were stopped: .*\(pid \d+\)\.\n/m;

/** Writes files into a new folder in which this project's packages, and Troupe itself, can be imported. */
export function project(files) {
  const folder = tempDir();
  const root = fileURLToPath(new URL("../..", import.meta.url));
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/troupe"));
  for (const name of ["dotenv", "esbuild", "pino", "pino-pretty", "vitest"])
    symlinkSync(join(root, "node_modules", name), join(folder, "node_modules", name));
  const put = (name, text) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  for (const [name, text] of Object.entries(files)) put(name, text);
  return { folder, put, path: (name) => join(folder, name) };
}
