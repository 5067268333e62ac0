import { Low, Memory } from "lowdb";
import { codeOf, messageOf, NO_ROOM, TroupeError, warn } from "../../actors/basics/errors.js";
import type { Change, JobRecord } from "../jobs/records.js";
import { type Batch, Batches, isRefusable, splitUrgent } from "./batches.js";
import { FolderFault } from "./folder-watch.js";
import { JobTable } from "./job-table.js";
import { Journal, type StoreData } from "./journal.js";

const RETRY_WRITE_MS = 250;
const DEPARTURES_WORTH_COMPACTING = 15_000;
const DEPARTURES_WORTH_COMPACTING_AT_CLOSE = 100;
const BYTES_WORTH_COMPACTING = 8 * 1024 * 1024;
const GROWTH_WORTH_COMPACTING = 8;

export interface StoreListener {
  /** Called for each change to a job, in order. */
  changed(change: Change, job: JobRecord): void;
  /** Called after each batch of changes. */
  batchApplied(): void;
  /** Called each time that a write fails because the folder is no longer what it was. */
  folderLost(fault: TroupeError): void;
}

/** What a write depends on, beyond the journal. If either fails, so does the write. */
export interface WriteConditions {
  /** Resolves when the write may begin, such as when the files that it names are on disk. */
  ready(): Promise<unknown> | undefined;
  checkFolder(): void;
}

export function writeErrorOf(cause: unknown): TroupeError {
  if (cause instanceof TroupeError) return cause;
  const message = `Could not write to the state folder (${messageOf(cause)}). Make room or mend the disk, then try again.`;
  return new TroupeError("STATE_WRITE_FAILED", message, { cause });
}

/** The only writer of the working set. A change shows in `table`, and is announced, only once it is on disk. */
export class Store {
  /** Why the last write failed, until one succeeds. */
  writeError: TroupeError | undefined;
  readonly #db: Low<StoreData>;
  readonly #journal: Journal | undefined;
  readonly #conditions: WriteConditions | undefined;
  readonly #batches = new Batches();
  #listener: StoreListener | undefined;
  #writing: Promise<void> | undefined;
  #compacting: Promise<void> | undefined;
  #retryTimer: NodeJS.Timeout | undefined;
  #compactedBytes = 0;
  /** Doubles with each compaction that fails. */
  #patience = 1;

  /** Without a path, the store lives in memory. */
  static async open(journalPath: string | undefined, conditions?: WriteConditions): Promise<Store> {
    const store = new Store(journalPath === undefined ? undefined : new Journal(journalPath), conditions);
    await store.#db.read();
    return store;
  }

  private constructor(journal: Journal | undefined, conditions: WriteConditions | undefined) {
    this.#conditions = conditions;
    this.#journal = journal;
    this.#db = new Low(journal ?? new Memory(), { table: new JobTable(), unsaved: [] });
  }

  get table(): JobTable {
    return this.#db.data.table;
  }

  listen(listener: StoreListener): void {
    this.#listener = listener;
  }

  /** Writes the changes all or nothing, and rejects if that fails. `length` is about how much text they hold. */
  request(changes: readonly Change[], length = 0): Promise<void> {
    const written = this.#batches.request(changes, length);
    this.#startWriting();
    return written;
  }

  /** Writes down something that has happened, trying again for as long as it takes. */
  record(change: Change): void {
    this.#batches.record(change);
    this.#startWriting();
  }

  /** Tells the listener of jobs that have been deleted from the history, which the journal has no part in. */
  announceDeleted(jobs: readonly JobRecord[]): void {
    for (const job of jobs) this.#listener?.changed(["delete", job.seq], job);
  }

  /** Resolves once nothing is waiting to be written, or a write has failed. */
  async settle(): Promise<void> {
    while (this.#writing) await this.#writing;
  }

  async close(): Promise<void> {
    // An empty last line shows that the one before it was complete, so damage there is not mistaken for a torn end.
    await this.settle();
    this.#batches.addEmpty();
    this.#startWriting();
    await this.settle();
    clearTimeout(this.#retryTimer);
    await this.#compacting;
    const { departures, size } = this.table;
    if (!this.writeError && departures >= Math.max(DEPARTURES_WORTH_COMPACTING_AT_CLOSE, size)) await this.#compact();
    await this.#journal?.close();
  }

  #startWriting(): void {
    this.#writing ??= this.#writeAll();
  }

  async #writeAll(): Promise<void> {
    clearTimeout(this.#retryTimer);
    do {
      // Whatever else happens in this turn of the event loop shares the sync.
      await new Promise(setImmediate);
      const batch = this.#batches.takeFirst();
      try {
        await this.#conditions?.ready();
        await this.#write(batch.changes, false);
      } catch (error) {
        if (await this.#recoverFrom(error, batch)) continue;
        break;
      }
      this.writeError = undefined;
      this.#apply(batch.changes);
      batch.written?.resolve();
      batch.urgentWritten?.resolve();
      if (this.#isWorthCompacting()) void this.#compact();
    } while (!this.#batches.isEmpty);
    this.#writing = undefined;
  }

  #write(unsaved: readonly Change[], mayUseReserve: boolean): Promise<void> {
    this.#conditions?.checkFolder();
    this.#db.data = { table: this.table, unsaved, mayUseReserve };
    return this.#db.write();
  }

  #apply(changes: readonly Change[]): void {
    for (const change of changes) {
      const job = this.table.apply(change);
      if (job) this.#listener?.changed(change, job);
    }
    this.#listener?.batchApplied();
  }

  /**
   * Refuses the later requests too, since they may build on the refused ones, and keeps the facts for another try. On a
   * full disk, what makes room goes into the journal's reserve. Resolves to whether more has come in meanwhile.
   */
  async #recoverFrom(cause: unknown, failed: Batch): Promise<boolean> {
    const error = writeErrorOf(cause);
    this.writeError = error;
    const batches = [failed, ...this.#batches.takeAll()];
    for (const { written } of batches) written?.reject(error);
    let left = batches.flatMap(({ changes }) => changes);
    let isUrgentWritten = false;
    if (NO_ROOM.some((code) => code === codeOf(cause))) {
      const { urgent, others } = splitUrgent(left, this.table);
      isUrgentWritten = urgent.length > 0 && (await this.#writeIntoReserve(urgent));
      if (isUrgentWritten) left = others;
    }
    for (const { urgentWritten } of batches) {
      if (isUrgentWritten) urgentWritten?.resolve();
      else urgentWritten?.reject(error);
    }
    if (error instanceof FolderFault) this.#listener?.folderLost(error);

    const hasMoreCome = !this.#batches.isEmpty;
    this.#batches.putBack(left.filter((change) => !isRefusable(change)));
    // Trying on shows when the folder has been put back.
    if (error instanceof FolderFault && this.#batches.isEmpty) this.#batches.addEmpty();
    if (!hasMoreCome && !this.#batches.isEmpty)
      this.#retryTimer = setTimeout(() => this.#startWriting(), RETRY_WRITE_MS).unref();
    return hasMoreCome;
  }

  async #writeIntoReserve(changes: readonly Change[]): Promise<boolean> {
    try {
      await this.#write(changes, true);
    } catch (error) {
      warn("write into the journal's reserve", error);
      return false;
    }
    this.#apply(changes);
    // If the journal is what fills the disk, this is what makes room, as soon as there is enough for the rest of it.
    if (!this.#compacting && this.table.departures > this.table.size) void this.#compact();
    return true;
  }

  /** Once most of the journal is about jobs that have left, so that the cost for each job stays constant. */
  #isWorthCompacting(): boolean {
    const { departures, size } = this.table;
    if (!this.#journal || this.#compacting || departures === 0) return false;
    return (
      departures >= this.#patience * Math.max(DEPARTURES_WORTH_COMPACTING, GROWTH_WORTH_COMPACTING * size) ||
      this.#journal.bytes >=
        this.#patience * Math.max(BYTES_WORTH_COMPACTING, GROWTH_WORTH_COMPACTING * this.#compactedBytes)
    );
  }

  #compact(): Promise<void> | undefined {
    const { table } = this;
    const { departures } = table;
    this.#compacting = this.#journal
      ?.compact(table)
      .then(
        () => {
          table.departures -= departures;
          this.#compactedBytes = this.#journal?.bytes ?? 0;
          this.#patience = 1;
        },
        (error) => {
          // The old journal is still whole.
          warn("compact the journal", error);
          this.#patience *= 2;
        },
      )
      .finally(() => {
        this.#compacting = undefined;
      });
    return this.#compacting;
  }
}
