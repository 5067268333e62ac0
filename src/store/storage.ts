import { join } from "node:path";
import { Deleter } from "./deleter.js";
import { History } from "./history/history.js";
import { JOURNAL_FILE } from "./journal-format.js";
import { Mover } from "./mover.js";
import { Pruner } from "./pruner.js";
import type { WatchedFolder } from "./state-folder.js";
import { Store } from "./store.js";
import { StoredJobs } from "./stored-jobs.js";
import { ValueFiles } from "./value-files.js";

/** All that keeps the jobs of a folder that this process owns. */
export interface Storage {
  readonly store: Store;
  readonly jobs: StoredJobs;
  readonly values: ValueFiles;
  readonly mover: Mover;
  readonly deleter: Deleter;
  readonly pruner: Pruner;
  close(): Promise<void>;
}

export async function openStorage(folder: WatchedFolder): Promise<Storage> {
  const values = new ValueFiles(folder);
  const store: Store = await Store.open(folder.isTemporary ? undefined : join(folder.path, JOURNAL_FILE), {
    // Values go last, so that none is staged between their saving and the write.
    ready: () => mover.room()?.then(() => values.saveStaged()) ?? values.saveStaged(),
    checkFolder: () => folder.check(),
  });
  const jobs = new StoredJobs(folder.path, store.table, new History(folder.path, { keepsConnection: true }));
  const mover = new Mover(folder, store, jobs);
  const deleter = new Deleter(store, jobs, mover);
  const pruner = new Pruner(jobs, deleter);
  const close = async (): Promise<void> => {
    await pruner.settle();
    await deleter.settle();
    await mover.close();
    // The reader goes last. Unlike the writer, it leaves the write-ahead log, and so the room that this holds.
    await store.close().finally(() => jobs.history.close());
  };
  try {
    await mover.open();
    await values.open(store.table.oldestFirst());
    folder.check();
  } catch (error) {
    await close();
    throw error;
  }
  return { store, jobs, values, mover, deleter, pruner, close };
}
