import { type Deferred, deferred } from "../../actors/basics/deferred.js";
import type { Change } from "../jobs/records.js";
import type { JobTable } from "./job-table.js";

// Applying a batch holds the host's event loop, so a flood is written in several.
const CHANGES_PER_WRITE = 500;
const LENGTH_PER_WRITE = 2_000_000;

export interface Batch {
  changes: Change[];
  /** Of the text that its requests are known to hold. */
  length: number;
  written?: Deferred<void>;
  /** For its urgent requests, which a full disk may take when it refuses the others. */
  urgentWritten?: Deferred<void>;
}

/** Changes that somebody asked for, and can be told were refused. All others are facts, and are kept until written. */
export const isRefusable = ([kind]: Change): boolean =>
  kind === "submit" || kind === "stop" || kind === "delete" || kind === "pause";

/** Changes that help to make room on a full disk. */
const isUrgent = ([kind]: Change): boolean =>
  kind === "stop" || kind === "delete" || kind === "pause" || kind === "moved";

/** A job that is being stopped takes all of its changes along, so that each job's stay in order. */
export function splitUrgent(changes: readonly Change[], table: JobTable): { urgent: Change[]; others: Change[] } {
  const stopping = new Set(changes.flatMap(([kind, seq]) => (kind === "stop" ? seq : [])));
  const isStopping = (seq: number): boolean =>
    stopping.has(seq) || (table.withSeq(seq)?.stopRequestedAt ?? null) !== null;
  const [urgent, others]: [Change[], Change[]] = [[], []];
  for (const change of changes) (isUrgent(change) || isStopping(change[1]) ? urgent : others).push(change);
  return { urgent, others };
}

/** The changes that wait to be written, in order, grouped into writes. */
export class Batches {
  #batches: Batch[] = [];

  get isEmpty(): boolean {
    return this.#batches.length === 0;
  }

  request(changes: readonly Change[], length: number): Promise<void> {
    const batch = this.#open();
    batch.length += length;
    for (const change of changes) batch.changes.push(change);
    const kind = changes.length > 0 && changes.every(isUrgent) ? "urgentWritten" : "written";
    batch[kind] ??= deferred();
    return batch[kind].promise;
  }

  record(change: Change): void {
    this.#open().changes.push(change);
  }

  addEmpty(): void {
    this.#batches.push({ changes: [], length: 0 });
  }

  takeFirst(): Batch {
    return this.#batches.shift() as Batch;
  }

  takeAll(): Batch[] {
    return this.#batches.splice(0);
  }

  /** Ahead of all others. */
  putBack(changes: readonly Change[]): void {
    const batches: Batch[] = [];
    for (let done = 0; done < changes.length; done += CHANGES_PER_WRITE)
      batches.push({ changes: changes.slice(done, done + CHANGES_PER_WRITE), length: 0 });
    this.#batches = batches.concat(this.#batches);
  }

  #open(): Batch {
    const last = this.#batches.at(-1);
    if (!last || last.changes.length >= CHANGES_PER_WRITE || last.length >= LENGTH_PER_WRITE) this.addEmpty();
    return this.#batches.at(-1) as Batch;
  }
}
