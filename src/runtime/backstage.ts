import type { StateFolder } from "../store/state-folder.js";
import type { Store } from "../store/store.js";

export const BACKSTAGE = Symbol("backstage");

/** What the server needs of a runtime beyond its public API. */
export interface Backstage {
  readonly folder: StateFolder;
  readonly store: Store;
}
