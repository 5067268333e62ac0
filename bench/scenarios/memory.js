import { figures, withTempDir } from "../harness/measure.js";
import { inProcess } from "../harness/troupe.js";

const JOBS = 1000;

export default async function* memory() {
  const title = "Memory of the host and its launcher (PSS), the commands aside";
  if (process.platform !== "linux") {
    yield { title, unit: "MB", rows: [{ name: "idle", missing: "PSS is read from /proc" }] };
    return;
  }
  const { idle, busy } = await withTempDir((stateDir) =>
    inProcess(`import { readFileSync } from "node:fs";
      import { setTimeout as delay } from "node:timers/promises";
      import { createRuntime } from "troupe";
      import { launchersOf } from "../test/support/processes.js";
      const runtime = await createRuntime(${JSON.stringify({ stateDir })});
      const read = (pid, file) => readFileSync("/proc/" + pid + "/" + file, "utf8");
      await (await runtime.submit({ entrypoint: "true" })).result();
      const pids = [process.pid, ...launchersOf(${JSON.stringify(stateDir)}).map(({ pid }) => pid)];
      const pss = () => pids.reduce((sum, pid) => sum + 1024 * /^Pss: +(\\d+)/m.exec(read(pid, "smaps_rollup"))[1], 0);
      await delay(500);
      const idle = pss();
      await runtime.submitMany(Array(${JOBS}).fill({ entrypoint: ["sleep", "600"], resources: { cpus: 0 } }));
      while ((await runtime.stats()).jobs.RUNNING < ${JOBS}) await delay(50);
      await delay(1000);
      console.log(JSON.stringify({ idle, busy: pss() }));
      await runtime.close({ jobs: "stop" });`),
  );
  yield figures(title, "MB", { "idle, after one command": idle / 1e6, [`with ${JOBS} jobs running`]: busy / 1e6 });
  yield figures("Memory for each running job", "KB", { [`over ${JOBS}`]: (busy - idle) / JOBS / 1e3 });
}
