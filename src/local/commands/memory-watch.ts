import { type Failure, failures } from "../../../machines/failures.js";
import { proportionalBytes, residentBytesWithPs, sampleMemory } from "../../system/processes/memory.js";
import { HAS_PROC, type ProcessRow } from "../../system/processes/process-table.js";

const TICK_MS = 100;
const MOST_TICKS_BETWEEN_SAMPLES = 256;

export interface Watched {
  readonly memoryLimitBytes: number | undefined;
}

/** Samples each tree's memory: every tick if it has a limit, and otherwise ever less often, just for its peak. */
export class MemoryWatch<Tree extends Watched> {
  readonly #samples = new Map<Tree, { ticks: number; peakBytes: number }>();
  readonly #membersOf: (trees: Tree[]) => ProcessRow[][];
  readonly #onOverLimit: (tree: Tree, failure: Failure) => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(membersOf: (trees: Tree[]) => ProcessRow[][], onOverLimit: (tree: Tree, failure: Failure) => void) {
    this.#membersOf = membersOf;
    this.#onOverLimit = onOverLimit;
  }

  add(tree: Tree): void {
    if (!HAS_PROC && !tree.memoryLimitBytes) return;
    this.#samples.set(tree, { ticks: 0, peakBytes: 0 });
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS);
  }

  /** Returns the highest figure seen, or 0. */
  remove(tree: Tree): number {
    const peakBytes = this.#samples.get(tree)?.peakBytes ?? 0;
    this.#samples.delete(tree);
    return peakBytes;
  }

  #tick(): void {
    if (this.#samples.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    const due = [...this.#samples].filter(([tree, sample]) => isDue(++sample.ticks) || tree.memoryLimitBytes);
    if (due.length === 0) return;
    const members = this.#membersOf(due.map(([tree]) => tree));
    for (const [index, [tree, sample]] of due.entries()) {
      const rows = members[index] ?? [];
      const { residentBytes, largestPeakBytes } = sampleMemory(rows);
      sample.peakBytes = Math.max(sample.peakBytes, largestPeakBytes);
      const limit = tree.memoryLimitBytes ?? Number.POSITIVE_INFINITY;
      const usedBytes = !HAS_PROC ? residentBytesWithPs(rows) : residentBytes > limit ? proportionalBytes(rows) : 0;
      sample.peakBytes = Math.max(sample.peakBytes, usedBytes);
      if (usedBytes > limit) this.#onOverLimit(tree, failures.overMemoryLimit(usedBytes, limit));
    }
  }
}

/** At ticks 2, 4, 8 and so on. A job's first tick can come at once, before it has grown to any size worth telling. */
function isDue(tick: number): boolean {
  return tick > 1 && (tick % MOST_TICKS_BETWEEN_SAMPLES === 0 || (tick & (tick - 1)) === 0);
}
