import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { compare, figures, withTempDir } from "../harness/measure.js";
import { fillStore, probeStore } from "../harness/store.js";

const bytesIn = (folder) =>
  readdirSync(folder, { recursive: true }).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);

export default async function* store({ rounds, full }) {
  for (const count of full ? [100_000, 10_000_000] : [100_000]) {
    const stateDir = await withTempDir((path) => fillStore(path, count).then(() => path));
    const stored = `${count.toLocaleString("en")} jobs stored`;
    yield figures(`With ${stored}`, "bytes", { "disk for each job": bytesIn(stateDir) / count });

    const [filled, empty] = [[], []];
    const submitRateIn = async (path, size, probes) => {
      probes.push(await probeStore(path, size));
      return probes.at(-1).submitRate;
    };
    yield await compare({
      title: "Submitting one by one",
      unit: "jobs a second",
      rounds,
      contenders: [
        { name: `with ${stored}`, measure: () => submitRateIn(stateDir, count, filled) },
        { name: "with an empty store", measure: () => withTempDir((path) => submitRateIn(path, 0, empty)) },
      ],
    });
    const median = (probes, read) => probes.map(read).sort((a, b) => a - b)[probes.length >> 1];
    const times = Object.keys(filled[0].times).map((name) => [name, median(filled, ({ times }) => times[name])]);
    yield figures(`With ${stored}`, "ms", Object.fromEntries(times));
    yield figures("The heap after opening", "MB", {
      [`with ${stored}`]: median(filled, ({ heapMb }) => heapMb),
      "with an empty store": median(empty, ({ heapMb }) => heapMb),
    });
  }
}
