import { Low, Memory } from "lowdb";
import { type Deferred, deferred } from "../../actors/basics/deferred.js";
import { messageOf, TroupeError, warn } from "../../actors/basics/errors.js";
import type { Change, JobRecord } from "../jobs/records.js";
import { JobTable } from "./job-table.js";
import { Journal, type StoreData } from "./journal.js";

// Applying a batch holds the host's event loop, so a flood is written in several.
const CHANGES_PER_WRITE = 500;
const LENGTH_PER_WRITE = 2_000_000;
const RETRY_WRITE_MS = 250;
const DELETIONS_WORTH_COMPACTING = 1000;

interface Batch {
  changes: Change[];
  /** Of the text that its requests are known to hold. */
  length: number;
  written?: Deferred<void>;
}

/** Changes that somebody asked for, and can be told were refused. All others are facts, and are kept until written. */
const isRefusable = ([kind]: Change): boolean => kind === "submit" || kind === "stop" || kind === "delete";

export interface StoreListener {
  /** Called for each change, in order. */
  changed(change: Change, job: JobRecord): void;
  /** Called after each batch of changes. */
  batchApplied(): void;
}

/** Files that changes name, which must be on disk before those changes are. */
export interface StagedFiles {
  /** Called before each write. If it rejects, so does the write. */
  saveStaged(): Promise<void> | undefined;
}

/** The only writer of job records. A change shows in `table`, and is announced, only once it is on disk. */
export class Store {
  /** Why the last write failed, until one succeeds. */
  writeError: TroupeError | undefined;
  readonly #db: Low<StoreData>;
  readonly #journal: Journal | undefined;
  readonly #files: StagedFiles | undefined;
  #listener: StoreListener | undefined;
  #batches: Batch[] = [];
  #writing: Promise<void> | undefined;
  #compacting: Promise<void> | undefined;
  #retryTimer: NodeJS.Timeout | undefined;
  #compactAfterDeletions = DELETIONS_WORTH_COMPACTING;

  /** Without a path, the store lives in memory. */
  static async open(journalPath: string | undefined, files?: StagedFiles): Promise<Store> {
    const store = new Store(journalPath === undefined ? undefined : new Journal(journalPath), files);
    await store.#db.read();
    return store;
  }

  private constructor(journal: Journal | undefined, files: StagedFiles | undefined) {
    this.#files = files;
    this.#journal = journal;
    this.#db = new Low(journal ?? new Memory(), { table: new JobTable(), unsaved: [] });
  }

  get table(): JobTable {
    return this.#db.data.table;
  }

  get isWriting(): boolean {
    return this.#writing !== undefined;
  }

  listen(listener: StoreListener): void {
    this.#listener = listener;
  }

  /** Writes the changes all or nothing, and rejects if that fails. `length` is about how much text they hold. */
  request(changes: readonly Change[], length = 0): Promise<void> {
    const batch = this.#openBatch();
    batch.length += length;
    for (const change of changes) batch.changes.push(change);
    batch.written ??= deferred();
    return batch.written.promise;
  }

  /** Writes down something that has happened, trying again for as long as it takes. */
  record(change: Change): void {
    this.#openBatch().changes.push(change);
  }

  /** Resolves once nothing is waiting to be written, or a write has failed. */
  async settle(): Promise<void> {
    while (this.#writing) await this.#writing;
  }

  async close(): Promise<void> {
    // An empty last line shows that the one before it was complete, so damage there is not mistaken for a torn end.
    await this.settle();
    this.#batches.push({ changes: [], length: 0 });
    this.#startWriting();
    await this.settle();
    clearTimeout(this.#retryTimer);
    await this.#compacting;
    await this.#journal?.close();
  }

  #openBatch(): Batch {
    let batch = this.#batches.at(-1);
    if (!batch || batch.changes.length >= CHANGES_PER_WRITE || batch.length >= LENGTH_PER_WRITE) {
      batch = { changes: [], length: 0 };
      this.#batches.push(batch);
    }
    this.#startWriting();
    return batch;
  }

  #startWriting(): void {
    this.#writing ??= this.#writeAll();
  }

  async #writeAll(): Promise<void> {
    clearTimeout(this.#retryTimer);
    do {
      // Whatever else happens in this turn of the event loop shares the sync.
      await new Promise(setImmediate);
      const batch = this.#batches.shift() as Batch;
      try {
        await this.#files?.saveStaged();
        this.#db.data.unsaved = batch.changes;
        await this.#db.write();
      } catch (error) {
        this.#refuse(batch, error);
        break;
      }
      this.writeError = undefined;
      for (const change of batch.changes) {
        const job = this.table.apply(change);
        if (job) this.#listener?.changed(change, job);
      }
      this.#listener?.batchApplied();
      batch.written?.resolve();
      this.#compactIfWorthwhile();
    } while (this.#batches.length > 0);
    this.#writing = undefined;
  }

  /** Refuses the later requests too, since they may build on the refused ones. */
  #refuse(failed: Batch, cause: unknown): void {
    const message = `Could not write to the state folder (${messageOf(cause)}). Make room or mend the disk, then try again.`;
    this.writeError = new TroupeError("STATE_WRITE_FAILED", message, { cause });
    const batches = [failed, ...this.#batches];
    for (const { written } of batches) written?.reject(this.writeError);
    this.#batches = batches
      .map(({ changes }) => ({ changes: changes.filter((change) => !isRefusable(change)), length: 0 }))
      .filter(({ changes }) => changes.length > 0);
    if (this.#batches.length > 0) this.#retryTimer = setTimeout(() => this.#startWriting(), RETRY_WRITE_MS).unref();
  }

  /** Compacts once deleted jobs outnumber the rest, so that the cost for each job stays constant. */
  #compactIfWorthwhile(): void {
    const { table } = this;
    const deleted = table.deletedSeqs;
    if (this.#compacting || deleted.size < Math.max(this.#compactAfterDeletions, table.size)) return;
    table.deletedSeqs = new Set();
    this.#compactAfterDeletions = DELETIONS_WORTH_COMPACTING;
    this.#compacting = this.#journal
      ?.compact(deleted, table.lastSeq)
      .catch((error) => {
        warn("compact the journal", error);
        // The old journal is still whole. Try again when there is twice as much to gain.
        for (const seq of deleted) table.deletedSeqs.add(seq);
        this.#compactAfterDeletions = 2 * deleted.size;
      })
      .finally(() => {
        this.#compacting = undefined;
      });
  }
}
