import type { Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { deferred } from "../../actors/basics/deferred.js";
import { backoffMs } from "../../machines/backoff.js";
import type { Http } from "../protocol/http.js";

// Three of the server's heartbeats.
const SILENCE_MS = 45_000;
const REOPEN_MS = 20;
const LONGEST_REOPEN_MS = 1000;

export interface EventListener {
  onEvent(name: string, json: string): void;
  /** The stream broke and is open again. What happened meanwhile was not heard. */
  onGap(): void;
  /** The stream is over for good. */
  onFailure(error: unknown): void;
}

/** The server's events, over a connection that is opened again whenever it breaks. */
export class EventStream {
  readonly #opened = deferred<void>();
  readonly #closed = new AbortController();
  #socket: Socket | undefined;
  #holdsProcess = true;

  constructor(http: Http, path: string, listener: EventListener) {
    this.#listen(http, path, listener).catch((error) => {
      if (!this.#closed.signal.aborted) listener.onFailure(error);
      this.#opened.resolve();
    });
  }

  /** Resolves once nothing that happens from then on will be missed, or the stream is over. */
  get opened(): Promise<void> {
    return this.#opened.promise;
  }

  holdProcess(holds: boolean): void {
    this.#holdsProcess = holds;
    if (holds) this.#socket?.ref();
    else this.#socket?.unref();
  }

  close(): void {
    this.#closed.abort();
  }

  async #listen(http: Http, path: string, listener: EventListener): Promise<never> {
    const { createParser } = await import("eventsource-parser");
    const { signal } = this.#closed;
    let quickBreaks = 0;
    for (let isFirst = true; ; isFirst = false) {
      const response = await http.open({ path, signal, silenceMs: SILENCE_MS });
      this.#socket = response.socket;
      this.holdProcess(this.#holdsProcess);
      if (isFirst) this.#opened.resolve();
      else listener.onGap();
      const parser = createParser({ onEvent: ({ event = "", data }) => listener.onEvent(event, data) });
      response.setEncoding("utf8").on("data", (text: string) => parser.feed(text));
      const openedAt = performance.now();
      await new Promise((resolve) => response.once("close", resolve));
      if (performance.now() - openedAt > LONGEST_REOPEN_MS) quickBreaks = 0;
      await delay(backoffMs(REOPEN_MS, quickBreaks++, LONGEST_REOPEN_MS), undefined, { signal });
    }
  }
}
