import { accessSync, constants, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";

export function percentile(values, fraction) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(fraction * sorted.length))];
}

/**
 * Measures contenders in turn, round after round, so that the machine's drift falls on all alike.
 * A contender is `{ name, measure, missing? }`; `measure` resolves to one figure, and throws if any result was wrong.
 * The first contender is the one that the others are compared with.
 */
export async function compare({ title, unit, better = "higher", rounds, contenders }) {
  const present = contenders.filter(({ missing }) => !missing);
  const samples = new Map(present.map((contender) => [contender, []]));
  for (let round = 0; round < rounds; round++) {
    for (const contender of round % 2 ? present.toReversed() : present)
      samples.get(contender).push(await contender.measure());
  }
  const rows = contenders.map((contender) => {
    const { name, missing } = contender;
    const figures = samples.get(contender);
    return missing
      ? { name, missing }
      : { name, median: percentile(figures, 0.5), min: Math.min(...figures), max: Math.max(...figures) };
  });
  return { title, unit, better, rows };
}

export async function elapsedMs(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export async function perSecond(count, work) {
  return (1000 * count) / (await elapsedMs(work));
}

let scratch;

/** Folders are removed only at exit: ext4 is slow to create files just after deleting many, which would tax the next round. */
export async function withTempDir(use) {
  if (!scratch) {
    scratch = mkdtempSync(join(tmpdir(), "troupe-bench-"));
    process.once("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
  }
  return use(mkdtempSync(join(scratch, "run-")));
}

/** Figures that stand alone, as `{ name: value }`, with no ratio between them. */
export function figures(title, unit, values) {
  return {
    title,
    unit,
    rows: Object.entries(values).map(([name, value]) => ({ name, median: value, min: value, max: value })),
  };
}

/** For a contender's `missing`: undefined if the program is on the PATH. */
export function unlessInstalled(program) {
  const isInstalled = process.env.PATH.split(delimiter).some((directory) => {
    try {
      accessSync(join(directory, program), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
  return isInstalled ? undefined : `${program} is not installed`;
}
