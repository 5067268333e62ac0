import { closeSync, openSync, writeFileSync } from "node:fs";
import { PRIVATE_FILE } from "../store/durable-files.js";

const LONGEST_TAIL_BYTES = 1024 * 1024;

/**
 * Writes an attempt's output to its log, up to a limit. The head goes through at once. What follows is held in a ring,
 * which is written when the attempt ends, so the log has the true end of the output and is only ever appended to.
 */
export class CappedLog {
  readonly #fd: number;
  readonly #maxBytes: number;
  readonly #tailBytes: number;
  #roomInHead: number;
  #ring: Buffer | undefined;
  /** How much has come after the head. */
  #held = 0;

  constructor(path: string, maxBytes: number) {
    this.#fd = openSync(path, "a", PRIVATE_FILE);
    this.#maxBytes = maxBytes;
    this.#tailBytes = Math.min(Math.floor(maxBytes / 2), LONGEST_TAIL_BYTES);
    this.#roomInHead = maxBytes - this.#tailBytes;
  }

  write(chunk: Buffer): void {
    const head = chunk.subarray(0, this.#roomInHead);
    this.#roomInHead -= head.length;
    this.#append(head);
    if (head.length < chunk.length) this.#hold(chunk.subarray(head.length));
  }

  end(): void {
    if (this.#ring) {
      const cut = this.#held - this.#tailBytes;
      if (cut > 0) this.#append(`[troupe] ${cut} bytes were cut here.\n`);
      const oldest = this.#held % this.#tailBytes;
      if (cut >= 0) this.#append(this.#ring.subarray(oldest));
      this.#append(this.#ring.subarray(0, oldest));
    }
    closeSync(this.#fd);
  }

  #hold(bytes: Buffer): void {
    const size = this.#tailBytes;
    this.#ring ??= Buffer.allocUnsafe(size);
    if (this.#held <= size && this.#held + bytes.length > size) {
      const rest = `Its last ${size} bytes follow when the attempt ends.`;
      this.#append(`\n[troupe] The output is over maxLogBytes of ${this.#maxBytes}. ${rest}\n`);
    }
    const last = bytes.subarray(-size);
    this.#held += bytes.length;
    const copied = last.copy(this.#ring, (this.#held - last.length) % size);
    last.copy(this.#ring, 0, copied);
  }

  #append(bytes: Buffer | string): void {
    try {
      if (bytes.length > 0) writeFileSync(this.#fd, bytes);
    } catch {
      // On a full disk the output is lost, as it would be without a cap. The other jobs of this process must go on.
    }
  }
}
