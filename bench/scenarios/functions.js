import assert from "node:assert/strict";
import { resolve } from "node:path";
import { bullmqAtItsBest, OUR_FUNCTIONS, onPiscina, onTroupe } from "../harness/function-queues.js";
import { compare } from "../harness/measure.js";

function chosenWorkload(reference) {
  if (!reference) return { module: OUR_FUNCTIONS, exportName: "echo", argsOf: (index) => [index], check: assert.equal };
  const [module, exportName = "default"] = reference.split("#");
  return { module: resolve(module), exportName, argsOf: () => [], check: () => {} };
}

export default async function* functions({ rounds, full, function: reference }) {
  const workload = chosenWorkload(reference);
  // A function of the user's own may be slow.
  const count = (reference ? 1200 : 30_000) * (full ? 5 : 1);
  yield compare({
    title: `${count} ${reference ? `calls of ${reference}` : "no-op function jobs"}`,
    unit: "jobs a second",
    rounds,
    contenders: [
      { name: "Troupe, cpus: 0", measure: () => onTroupe(workload, count, { resources: { cpus: 0 } }) },
      { name: "Troupe, defaults", measure: () => onTroupe(workload, count) },
      await bullmqAtItsBest(workload, count / 6),
      { name: "bare piscina (stores nothing)", measure: () => onPiscina(workload, count / 2) },
    ],
  });
}
