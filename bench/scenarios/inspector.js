import assert from "node:assert/strict";
import { compare, perSecond } from "../harness/measure.js";
import { instant, runAll, withRuntime } from "../harness/troupe.js";

const JOB = { entrypoint: "true", executor: "instant" };

// Jobs that do nothing, since any real work would hide what inspection costs.
export default async function* inspector({ rounds, full }) {
  const count = full ? 50_000 : 10_000;
  const contender = (name, { before, during }) => ({
    name,
    measure: () =>
      withRuntime({ executors: { instant: instant() } }, async (runtime) => {
        let ends = 0;
        const watch = () => runtime.inspect(({ snapshot }) => snapshot?.value === "SUCCEEDED" && ends++);
        const leave = before ? watch() : undefined;
        await runAll(runtime, 1000, JOB);
        leave?.();
        if (during) watch();
        ends = 0;
        const jobs = during ? count / 4 : count;
        const rate = await perSecond(jobs, () => runAll(runtime, jobs, JOB));
        assert.equal(ends, during ? jobs : 0);
        return rate;
      }),
  });
  yield compare({
    title: "Whole lifecycles on an executor that does nothing",
    unit: "jobs a second",
    rounds,
    contenders: [
      contender("never inspected", {}),
      contender("after a viewer has left", { before: true }),
      contender("with a viewer", { before: true, during: true }),
    ],
  });
}
