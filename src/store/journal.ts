import { constants, existsSync } from "node:fs";
import { type FileHandle, open, rm } from "node:fs/promises";
import { dirname } from "node:path";
import type { Adapter } from "lowdb";
import { warn } from "../../actors/basics/errors.js";
import type { Change } from "../jobs/records.js";
import { Replacement, syncDirectory } from "../system/durable-files.js";
import type { JobTable } from "./job-table.js";
import { damageAt, decodeLine, encodeHeader, encodeLine, readLines, replayJournal } from "./journal-format.js";

const BYTES_READ_PER_LINE = 256 * 1024;

export interface StoreData {
  table: JobTable;
  /** The changes that the next write must make durable. */
  unsaved: readonly Change[];
}

/** A lowdb adapter that appends what changed and syncs it, where lowdb's own would rewrite everything and not sync. */
export class Journal implements Adapter<StoreData> {
  readonly #path: string;
  #handle: FileHandle | undefined;
  #intactBytes = 0;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(path: string) {
    this.#path = path;
  }

  async read(): Promise<StoreData> {
    await rm(`${this.#path}.next`, { force: true });
    const { table, intactBytes } = await replayJournal(this.#path);
    this.#intactBytes = intactBytes;
    await this.#reopen();
    return { table, unsaved: [] };
  }

  write({ unsaved }: StoreData): Promise<void> {
    return this.#inTurn(async () => {
      const line = encodeLine(unsaved);
      const handle = this.#handle ?? (await this.#reopen());
      try {
        for (let done = 0; done < line.length; ) {
          done += (await handle.write(line, done, line.length - done, this.#intactBytes + done)).bytesWritten;
        }
        this.#intactBytes += line.length;
      } catch (error) {
        // A refused change must not come back after a restart. If this fails too, the next write tries again.
        await this.#reopen().catch((cause) => warn("cut a refused write off the journal", cause));
        throw error;
      }
    });
  }

  /** Rewrites the journal without the given jobs. Writes go on meanwhile, and wait only while the last few are copied. */
  async compact(deletedSeqs: ReadonlySet<number>, lastSeq: number): Promise<void> {
    const next = await Replacement.begin(this.#path);
    let nextBytes = 0;
    const append = (line: Buffer): Promise<void> => {
      nextBytes += line.length;
      return next.append(line);
    };
    const copy = async (start: number, end: number): Promise<void> => {
      let kept: Change[] = [];
      let readFrom = start;
      for await (const line of readLines(this.#path, start, end)) {
        if (line.offset === 0) continue;
        const changes = decodeLine<Change[]>(line);
        if (!changes) throw damageAt(this.#path, line.offset);
        for (const change of changes) if (!deletedSeqs.has(change[1])) kept.push(change);
        const readTo = line.offset + line.bytes.length;
        if (readTo - readFrom < BYTES_READ_PER_LINE) continue;
        if (kept.length > 0) await append(encodeLine(kept));
        readFrom = readTo;
        kept = [];
      }
      await append(encodeLine(kept));
    };

    try {
      await append(encodeHeader(lastSeq));
      const copiedBytes = this.#intactBytes;
      await copy(0, copiedBytes);
      await next.sync();
      await this.#inTurn(async () => {
        await copy(copiedBytes, this.#intactBytes);
        try {
          await next.commit();
        } finally {
          if (!existsSync(`${this.#path}.next`)) this.#intactBytes = nextBytes;
          await this.#closeHandle();
        }
      });
    } catch (error) {
      await next.discard();
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#inTurn(() => this.#closeHandle());
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#turn.then(work, work);
    this.#turn = result;
    return result;
  }

  /** Opens the file cut back to what is known to be intact. With O_DSYNC, a write and its sync are one call. */
  async #reopen(): Promise<FileHandle> {
    await this.#closeHandle();
    const handle = await open(this.#path, constants.O_WRONLY | constants.O_DSYNC);
    try {
      await handle.truncate(this.#intactBytes);
      await Promise.all([handle.datasync(), syncDirectory(dirname(this.#path))]);
    } catch (error) {
      await handle.close();
      throw error;
    }
    this.#handle = handle;
    return handle;
  }

  async #closeHandle(): Promise<void> {
    const handle = this.#handle;
    this.#handle = undefined;
    await handle?.close();
  }
}
