import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { execa } from "execa";
import { compare } from "../harness/measure.js";

const RAY_PREFIX = process.env.RAY_PREFIX ?? `${homedir()}/.cache/troupe-test/ray`;

/** Ray's own Python client, against Troupe and against a real Ray cluster in turn. */
export default async function* rayClient({ full, command = "/bin/true" }) {
  const rounds = full ? 3 : 1;
  const missing = existsSync(`${RAY_PREFIX}/bin/ray`) ? undefined : "Ray is not installed; run .ci/install";
  const race = [
    process.execPath,
    "bench/harness/ray-race.js",
    JSON.stringify({ command, rounds, scale: full ? 3 : 1 }),
  ];
  const options = { cwd: new URL("../..", import.meta.url), stdin: "ignore" };
  const results = missing ? {} : JSON.parse((await execa("test/engines/with-ray", race, options)).stdout);
  const contendersFor = (figure) =>
    ["Troupe", "Ray"].map((name) => {
      const left = [...(results[name] ?? [])];
      return { name, missing, measure: () => left.pop()[figure] };
    });

  yield compare({
    title: "Commands through Ray's Python client, submitted from 4 threads",
    unit: "jobs a second",
    rounds,
    contenders: contendersFor("perSecond"),
  });
  yield compare({
    title: "Submit to result through Ray's Python client",
    unit: "ms",
    better: "lower",
    rounds,
    contenders: contendersFor("ms"),
  });
}
