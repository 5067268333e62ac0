import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { createRuntime } from "troupe";
import { slurm } from "troupe/executors";
import { elapsedMs, figures, percentile, withTempDir } from "../harness/measure.js";

// test/engines/with-slurm npm run bench -- slurm
const WATCH_MS = 5000;
const TIMED_JOBS = 24;

export default async function* onSlurm() {
  if (!process.env.ENGINE_DIR) throw new Error("This floods a cluster. Run it through test/engines/with-slurm.");
  yield await withTempDir(async (folder) => {
    const calls = join(folder, "calls");
    for (const program of ["sbatch", "squeue", "sacct", "scancel"])
      writeFileSync(join(folder, program), `#!/bin/sh\nprintf . >>${calls}\nexec ${program} "$@"\n`, { mode: 0o755 });
    const cluster = slurm({ binDirectory: folder, sharedDirectory: join(folder, "shared") });
    const runtime = await createRuntime({ stateDir: join(folder, "state"), executors: { cluster } });
    const results = {};

    let inFlight = 0;
    for (const count of [5, 500]) {
      // They ask for more than the node has, so they stay in Slurm's queue.
      const blocked = { entrypoint: "true", executor: "cluster", resources: { cpus: 64 } };
      const submitMs = await elapsedMs(async () => {
        const jobs = await runtime.submitMany(Array(count - inFlight).fill(blocked));
        for (const job of jobs) while (!(await job.info()).message.includes("PartitionConfig")) await delay(50);
      });
      inFlight = count;
      writeFileSync(calls, "");
      await delay(WATCH_MS);
      results[`calls to Slurm a second, ${count} jobs in flight`] = readFileSync(calls).length / (WATCH_MS / 1000);
      if (count === 500) results["submit 495 and see them queued (ms)"] = submitMs;
    }

    // From the command's last instruction, so Slurm's own delay in reporting is included.
    const delays = await Promise.all(
      Array.from({ length: TIMED_JOBS }, async (_, index) => {
        const job = await runtime.submit({
          entrypoint: `sleep ${(index * 0.37) % 1}; date +%s%3N`,
          executor: "cluster",
        });
        await job.result();
        const knownAt = Date.now();
        return knownAt - Number(await job.logs());
      }),
    );
    results["from a job's exit to its stored result: median (ms)"] = percentile(delays, 0.5);
    results["from a job's exit to its stored result: longest (ms)"] = Math.max(...delays);
    results["stop all 500 (ms)"] = await elapsedMs(() => runtime.close({ jobs: "stop" }));
    return figures("A one-node Slurm", "the units named", results);
  });
}
