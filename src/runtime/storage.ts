import type { StateFolder } from "../store/state-folder.js";
import type { Store } from "../store/store.js";

/** A runtime's folder and store, which the server reads beyond the public API. */
export interface RuntimeStorage {
  readonly folder: StateFolder;
  readonly store: Store;
}

/** The key of a runtime's `RuntimeStorage`. */
export const STORAGE = Symbol("storage");
