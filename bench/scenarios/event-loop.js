import { figures, withTempDir } from "../harness/measure.js";
import { inProcess } from "../harness/troupe.js";

const CALLERS = 5000;
const NO_OP = { module: new URL("../fixtures/no-op.js", import.meta.url).href };

/** Each caller keeps one job in flight, so that the delay is the runtime's and not that of one long loop of submits. */
const delayUnder = (job, count) =>
  withTempDir((stateDir) =>
    inProcess(`import { monitorEventLoopDelay } from "node:perf_hooks";
      import { createRuntime } from "troupe";
      const runtime = await createRuntime(${JSON.stringify({ stateDir })});
      const run = async () => (await runtime.submit(${JSON.stringify(job)})).result();
      await run();
      const delays = monitorEventLoopDelay({ resolution: 1 });
      let left = ${count};
      const callers = Array.from({ length: ${CALLERS} }, async () => { while (left-- > 0) await run(); });
      delays.enable();
      await Promise.all(callers);
      console.log(delays.percentile(99) / 1e6);
      await runtime.close();`),
  );

export default async function* eventLoop({ full, command = "/bin/true" }) {
  const scale = full ? 4 : 1;
  yield figures(`The host's event-loop delay with ${CALLERS} jobs in flight, p99`, "ms", {
    commands: await delayUnder({ entrypoint: command }, 6000 * scale),
    functions: await delayUnder(NO_OP, 50_000 * scale),
    "functions with cpus: 0": await delayUnder({ ...NO_OP, resources: { cpus: 0 } }, 50_000 * scale),
  });
}
