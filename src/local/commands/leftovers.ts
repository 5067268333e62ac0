import type { OpenFiles } from "../../system/processes/open-files.js";
import { openFilesOf } from "../../system/processes/open-files.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import { descendantsOf } from "../../system/processes/process-tree.js";

// Time for a process that is about to end, or about to lose its last writer, to do so.
const LINGER_MS = 200;
/** For a job with no `timeoutMs`. */
export const FINISHING_LIMIT_MS = 600_000;
/** A reader of a socket is at rest once it has used less than `BUSY_TICKS` of CPU in this long. */
const REST_MS = 2000;
const BUSY_TICKS = 10;
const SLOWEST_LOOK_MS = 500;

/**
 * What an entrypoint has left running. A process that reads a pipe with no writer left is finishing the job's work,
 * and so is whatever it starts or feeds. The rest, such as a server, would never end by itself.
 */
export class Leftovers {
  readonly #since = performance.now();
  #lingerUntil = this.#since + LINGER_MS;
  #nextLookAt = 0;
  #busy = { at: this.#since, ticks: 0 };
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
    const now = performance.now();
    if (now < this.#nextLookAt && members.some(({ pid }) => this.#finishing.has(pid))) return true;
    this.#nextLookAt = now + Math.min((now - this.#since) / 10, SLOWEST_LOOK_MS);
    if (this.isFinishing) this.#lingerUntil = now + LINGER_MS;

    const files = new Map(members.map((row) => [row, openFilesOf(row.pid)]));
    const servers = new Set(members.filter((row) => files.get(row)?.isServer));
    for (const { parent } of servers) for (const row of members) if (row.pid === parent) servers.add(row);
    const serving = descendantsOf(servers, members);
    const others = members.filter((row) => !serving.has(row));
    this.#sort(
      others,
      inputsOf(files).filter(([reader]) => others.includes(reader)),
    );
    const socketReaders = descendantsOf(
      others.filter((row) => files.get(row)?.readsSocket),
      others,
    );
    return this.isFinishing || now < this.#lingerUntil || this.#areBusy([...socketReaders], now);
  }

  #sort(members: readonly ProcessRow[], inputs: Input[]): void {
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
  }

  /** Node.js gives every child a socket, whether or not it has work to send, so only being at work tells them apart. */
  #areBusy(readers: readonly ProcessRow[], now: number): boolean {
    const ticks = readers.reduce((sum, { cpuTicks = 0 }) => sum + cpuTicks, 0);
    if (Math.abs(ticks - this.#busy.ticks) >= BUSY_TICKS) this.#busy = { at: now, ticks };
    return readers.length > 0 && now < this.#busy.at + REST_MS;
  }
}

/** A pipe that a process reads, as the processes that can write to it. */
type Input = [reader: ProcessRow, writers: ProcessRow[]];

function inputsOf(files: ReadonlyMap<ProcessRow, OpenFiles>): Input[] {
  const ends = [...files].flatMap(([row, { pipes }]) => pipes.map((end) => ({ ...end, row })));
  const writers = new Map<string, ProcessRow[]>(ends.map(({ pipe }) => [pipe, []]));
  for (const { pipe, canWrite, row } of ends) if (canWrite) writers.get(pipe)?.push(row);
  return ends.filter(({ canRead }) => canRead).map(({ pipe, row }) => [row, writers.get(pipe) ?? []]);
}
