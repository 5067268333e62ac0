import { compare, perSecond } from "../harness/measure.js";
import { instant, runAll, withRuntime } from "../harness/troupe.js";

export default async function* lifecycles({ rounds, full }) {
  for (const count of full ? [1000, 100_000] : [20_000]) {
    const withThreads = (supervisorThreads) => ({
      name: `${supervisorThreads} supervisor thread${supervisorThreads > 1 ? "s" : ""}`,
      measure: () =>
        withRuntime({ supervisorThreads, executors: { instant: instant() } }, async (runtime) => {
          const job = { entrypoint: "true", executor: "instant" };
          await runAll(runtime, supervisorThreads, job);
          return perSecond(count, () => runAll(runtime, count, job));
        }),
    });
    const title = `${count} whole lifecycles, stored and supervised, on an executor that does nothing`;
    yield compare({ title, unit: "jobs a second", rounds, contenders: [1, 2, 4].map(withThreads) });
  }
}
