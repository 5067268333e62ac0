import { createInterface } from "node:readline";
import type { KubernetesObject } from "@kubernetes/client-node";
import { hasStatus, type KubernetesApi } from "./kubernetes-api.js";
import { KEY_LABEL } from "./kubernetes-manifest.js";

// A watch can die silently, so even a quiet list is fetched this often.
const LONGEST_CACHE_MS = 10_000;
const GONE = 410;
const WATCH_SECONDS = "300";

export const keyOfObject = ({ metadata }: KubernetesObject): string => metadata?.labels?.[KEY_LABEL] ?? "";

/** Our Jobs or our pods, by key. They are listed again only when a watch says that something has changed. */
export class WatchedList<Item extends KubernetesObject> {
  readonly #api: KubernetesApi;
  readonly #group: string;
  readonly #kind: string;
  readonly #onEvent: (item: Item, isDeleted: boolean) => void;
  #items = new Map<string, Item>();
  #freshUntil = 0;
  #isWatching = false;
  /** Where the last watch left off, so that the next one misses nothing. */
  #watchedTo: string | undefined;

  /** `onEvent` hears of states that come and go between two listings. */
  constructor(api: KubernetesApi, group: string, kind: string, onEvent: (item: Item, isDeleted: boolean) => void) {
    this.#api = api;
    this.#group = group;
    this.#kind = kind;
    this.#onEvent = onEvent;
  }

  invalidate(): void {
    this.#freshUntil = 0;
  }

  async current(signal: AbortSignal): Promise<ReadonlyMap<string, Item>> {
    if (this.#isWatching && Date.now() < this.#freshUntil) return this.#items;
    this.#freshUntil = Date.now() + LONGEST_CACHE_MS;
    try {
      const query = { labelSelector: KEY_LABEL };
      const { items, version } = await this.#api.list<Item>(this.#group, this.#kind, { query, signal });
      this.#items = new Map(items.map((item) => [keyOfObject(item), item]));
      if (!this.#isWatching) void this.#watch(this.#watchedTo ?? version, signal);
      return this.#items;
    } catch (error) {
      this.invalidate();
      throw error;
    }
  }

  async #watch(resourceVersion: string, signal: AbortSignal): Promise<void> {
    this.#isWatching = true;
    try {
      const query = { labelSelector: KEY_LABEL, watch: "true", resourceVersion, timeoutSeconds: WATCH_SECONDS };
      const input = await this.#api.open(this.#group, this.#kind, { query, isEndless: true, signal });
      for await (const line of createInterface({ input })) {
        const { type, object } = JSON.parse(line);
        // An error, such as for a version that is too old, holds a Status and has no version.
        this.#watchedTo = object.metadata?.resourceVersion;
        if (type !== "ERROR") this.#onEvent(object, type === "DELETED");
        this.invalidate();
      }
    } catch (error) {
      // Until a watch holds, every poll lists, and reports what is wrong. One from too old a version never would hold.
      if (hasStatus(error, GONE)) this.#watchedTo = undefined;
    } finally {
      this.#isWatching = false;
    }
  }
}
