import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { childrenOf, launchersOf, signal } from "../../test/support/processes.js";
import { figures, withTempDir } from "../harness/measure.js";

const JOBS = 2000;

/** Suspends a busy host and everything below it for a minute, at default settings. */
export default async function* suspension() {
  const counts = await withTempDir(async (stateDir) => {
    const source = `import { createRuntime } from "troupe";
      const runtime = await createRuntime(${JSON.stringify({ stateDir })});
      const jobs = await runtime.submitMany(Array.from({ length: ${JOBS} }, (_, n) => ({ entrypoint: n % 500 ? "true" : "sleep 1" })));
      await jobs[600].wait();
      console.error("busy");
      await Promise.all(jobs.map((job) => job.wait()));
      console.log(JSON.stringify((await runtime.stats()).jobs));`;
    const host = execa(process.execPath, ["--input-type=module", "--eval", source], {
      cwd: new URL(".", import.meta.url),
    });
    await once(host.stderr, "data");
    const suspended = [host.pid, ...launchersOf(stateDir).map(({ pid }) => pid)];
    for (const pid of suspended) {
      signal(pid, "SIGSTOP");
      suspended.push(...childrenOf(pid).map((child) => child.pid));
    }
    await delay(60_000);
    for (const pid of suspended) signal(pid, "SIGCONT");
    return JSON.parse((await host).stdout);
  });
  yield figures("After a minute's suspension of the host, its launcher and its jobs", "jobs", counts);
  assert.equal(counts.SUCCEEDED, JOBS);
}
