import { spreadBackoffMs } from "../system/retry.js";

/** Works through items a few at a time, in order. A failure holds back the whole queue, since they share an engine. */
export class WorkQueue<Item> {
  readonly #items = new Set<Item>();
  readonly #running = new Set<Promise<void>>();
  readonly #width: number;
  readonly #retryMs: number;
  readonly #work: (item: Item) => Promise<void>;
  // A new iterator would pass over every deleted entry again.
  #cursor: Iterator<Item> = this.#items.values();
  #failures = 0;
  #pause: NodeJS.Timeout | undefined;
  #isClosed = false;

  /** An item whose `work` rejects goes to the back. It is for `work` to report why. */
  constructor({ width, retryMs }: { width: number; retryMs: number }, work: (item: Item) => Promise<void>) {
    this.#width = width;
    this.#retryMs = retryMs;
    this.#work = work;
  }

  add(item: Item): void {
    if (this.#items.size === 0) this.#cursor = this.#items.values();
    this.#items.add(item);
    this.#advance();
  }

  /** Resolves when the queue is empty, or is held back by a failure. */
  async drained(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#pause);
  }

  #advance(): void {
    while (!this.#isClosed && !this.#pause && this.#items.size > 0 && this.#running.size < this.#width) {
      const item: Item = this.#cursor.next().value;
      this.#items.delete(item);
      const run = this.#run(item).then(() => {
        this.#running.delete(run);
        this.#advance();
      });
      this.#running.add(run);
    }
  }

  async #run(item: Item): Promise<void> {
    try {
      // Not before the caller has counted this run, in case the work adds to the queue.
      await Promise.resolve(item).then(this.#work);
      this.#failures = 0;
    } catch {
      if (this.#isClosed) return;
      this.#pause ??= setTimeout(() => this.#resume(), spreadBackoffMs(this.#retryMs, ++this.#failures)).unref();
      this.add(item);
    }
  }

  #resume(): void {
    this.#pause = undefined;
    this.#advance();
  }
}
