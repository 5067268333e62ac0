import type { ProcessRow } from "../../system/processes/process-table.js";
import { pipesOf } from "../../system/processes/process-table.js";
import { descendantsOf } from "../../system/processes/process-tree.js";

// Time for a process that is about to end, or about to lose its last writer, to do so.
const LINGER_MS = 200;
/** For a job with no `timeoutMs`. */
export const FINISHING_LIMIT_MS = 600_000;

/**
 * What an entrypoint has left running. A process that reads a pipe with no writer left is finishing the job's work,
 * and so is whatever it starts or feeds. The rest, such as a server started with `&`, would never end by itself.
 */
export class Leftovers {
  readonly #since = performance.now();
  #lingerUntil = this.#since + LINGER_MS;
  /** A process stays among these after it has closed its input. */
  #finishing = new Set<number>();
  /** Readers of a pipe that a leftover still writes to. They end by themselves once that one has. */
  downstream = new Set<number>();

  get isFinishing(): boolean {
    return this.#finishing.size > 0;
  }

  get isOverdue(): boolean {
    return performance.now() > this.#since + FINISHING_LIMIT_MS;
  }

  /** Looks at the processes, and returns whether to leave them alone for now. */
  deserveTime(members: readonly ProcessRow[]): boolean {
    const wasFinishing = this.isFinishing;
    const inputs = inputsOf(members);
    let finishing = new Set(members.filter(({ pid }) => this.#finishing.has(pid)));
    for (let size = -1; size < finishing.size; ) {
      size = finishing.size;
      for (const [reader, writers] of inputs)
        if (writers.every((writer) => finishing.has(writer))) finishing.add(reader);
      finishing = descendantsOf(finishing, members);
    }
    this.#finishing = new Set([...finishing].map(({ pid }) => pid));
    const fed = inputs.flatMap(([reader, writers]) => (writers.includes(reader) ? [] : reader));
    this.downstream = new Set([...descendantsOf(fed, members)].map(({ pid }) => pid));
    if (wasFinishing) this.#lingerUntil = performance.now() + LINGER_MS;
    return this.isFinishing || performance.now() < this.#lingerUntil;
  }
}

/** For each pipe that a member reads, the members that can write to it. */
function inputsOf(members: readonly ProcessRow[]): [reader: ProcessRow, writers: ProcessRow[]][] {
  const ends = members.flatMap((row) => pipesOf(row.pid).map((end) => ({ ...end, row })));
  const writers = new Map<string, ProcessRow[]>(ends.map(({ pipe }) => [pipe, []]));
  for (const { pipe, canWrite, row } of ends) if (canWrite) writers.get(pipe)?.push(row);
  return ends.filter(({ canRead }) => canRead).map(({ pipe, row }) => [row, writers.get(pipe) ?? []]);
}
