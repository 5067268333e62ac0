import { TroupeError } from "../../../actors/basics/errors.js";

const MAX_PROGRESS_LENGTH = 4096;
const INTERVAL_MS = 50;
// A function that never yields lets no timer fire, so a few reports in quick succession all go out at once.
const BURST = 10;

/** Passes on one attempt's reports of progress, and merges a flood of them into the latest. */
export class Progress {
  latest: string | undefined;
  readonly #send: (json: string) => void;
  #paidUntil = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(send: (json: string) => void) {
    this.#send = send;
  }

  report(value: unknown): void {
    const json = toJson(value);
    if (json === undefined || json.length > MAX_PROGRESS_LENGTH) {
      const message = `progress must be a JSON value of at most ${MAX_PROGRESS_LENGTH} characters.`;
      throw new TroupeError("INVALID_INPUT", message, { field: "progress" });
    }
    if (json === this.latest) return;
    this.latest = json;
    if (this.#paidUntil < performance.now() + BURST * INTERVAL_MS) this.#flush();
    else this.#timer ??= setTimeout(() => this.#flush(), INTERVAL_MS).unref();
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #flush(): void {
    this.close();
    this.#paidUntil = Math.max(this.#paidUntil, performance.now()) + INTERVAL_MS;
    this.#send(this.latest as string);
  }
}

function toJson(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch {
    // It holds a BigInt or a cycle.
    return undefined;
  }
}
