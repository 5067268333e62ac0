import { createReadStream, existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Adapter } from "lowdb";
import type { Change } from "../jobs/records.js";
import { Replacement } from "../system/durable-files.js";
import { SerialQueue } from "../system/serial-queue.js";
import type { JobTable } from "./job-table.js";
import { JournalFile } from "./journal-file.js";
import { encodeLine, type JournalEnd, replayJournal } from "./journal-format.js";
import { snapshotOf } from "./snapshot.js";

// Room for a stop, an end and a delete of each job in the working set, within bounds.
const LEAST_RESERVE_BYTES = 64 * 1024;
const RESERVE_BYTES_PER_JOB = 128;
const MOST_RESERVE_BYTES = 4 * 1024 * 1024;

const reserveFor = ({ size }: JobTable): number =>
  Math.min(LEAST_RESERVE_BYTES + RESERVE_BYTES_PER_JOB * size, MOST_RESERVE_BYTES);

export interface StoreData {
  table: JobTable;
  /** The changes that the next write must make durable. */
  unsaved: readonly Change[];
  /** Whether they may take the room that is kept for a full disk. */
  mayUseReserve?: boolean;
}

/** A lowdb adapter that appends what changed and syncs it, where lowdb's own would rewrite everything and not sync. */
export class Journal implements Adapter<StoreData> {
  readonly #path: string;
  readonly #queue = new SerialQueue();
  /** Only its end is known between a compaction and the opening of the new file. */
  #file: JournalFile | JournalEnd = { intactBytes: 0, tornBytes: 0 };

  constructor(path: string) {
    this.#path = path;
  }

  get bytes(): number {
    return this.#file.intactBytes;
  }

  async read(): Promise<StoreData> {
    await rm(`${this.#path}.next`, { force: true });
    const { table, ...end } = await replayJournal(this.#path);
    this.#file = await JournalFile.open(this.#path, end);
    return { table, unsaved: [] };
  }

  write({ table, unsaved, mayUseReserve }: StoreData): Promise<void> {
    return this.#queue.run(async () => {
      await (await this.#opened()).append(encodeLine(unsaved), mayUseReserve ? 0 : reserveFor(table));
    });
  }

  /**
   * Rewrites the journal as the table, which must show every write so far. Writes go on meanwhile, and wait only while
   * those are copied.
   */
  async compact(table: JobTable): Promise<void> {
    const [lines, start] = [snapshotOf(table), this.bytes];
    const next = await Replacement.begin(this.#path);
    let intactBytes = 0;
    const append = (bytes: Buffer): Promise<void> => {
      intactBytes += bytes.length;
      return next.append(bytes);
    };
    try {
      for (const line of lines) await append(line);
      await next.sync();
      await this.#queue.run(async () => {
        const old = await this.#opened();
        old.check();
        if (this.bytes > start)
          for await (const chunk of createReadStream(this.#path, { start, end: this.bytes - 1 })) await append(chunk);
        await next.append(Buffer.alloc(reserveFor(table)));
        try {
          await next.commit();
        } finally {
          if (!existsSync(`${this.#path}.next`)) {
            this.#file = { intactBytes, tornBytes: 0 };
            await old.close();
            await this.#opened();
          }
        }
      });
    } catch (error) {
      await next.discard();
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#queue.run(async () => (this.#file instanceof JournalFile ? this.#file.close() : undefined));
  }

  async #opened(): Promise<JournalFile> {
    if (!(this.#file instanceof JournalFile)) this.#file = await JournalFile.open(this.#path, this.#file);
    return this.#file;
  }
}
