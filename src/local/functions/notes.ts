import { closeSync, openSync, readSync, rmSync } from "node:fs";
import { join } from "node:path";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import { PART_PREFIX } from "../keeper/ledger.js";
import { type AttemptFacts, parseWhole } from "../keeper/protocol.js";

const BYTES_PER_PART = 4 * 1024 * 1024;
// Twice the longest note, which is that of an error with all its fields.
const READ_BYTES = 8 * 1024 * 1024;
const NEWLINE = 0x0a;

export interface NotesPart {
  readonly fd: number;
  readonly path: string;
  offset: number;
  /** Attempts that it may hold notes of, and whose outcomes no host has stored yet. */
  users: number;
}

/**
 * The parts of the ledger that pool threads append to. The runner learns of starts and ends by reading them, so what
 * it knows is just what a host would find after its death.
 */
export class Notes {
  /** See `Shift`. */
  readonly unread = new Int32Array(new SharedArrayBuffer(4));
  readonly #directory: string;
  readonly #buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  /** Newest first. */
  #parts: NotesPart[] = [];
  #count = 0;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** The part for this many new attempts, each of which must `release` it. Throws if the disk is full. */
  use(attempts: number): NotesPart {
    let part = this.#parts[0];
    if (!part || part.offset > BYTES_PER_PART) {
      const path = join(this.#directory, PART_PREFIX + this.#count++);
      part = { fd: openSync(path, "a+", PRIVATE_FILE), path, offset: 0, users: 0 };
      this.#parts.unshift(part);
      for (const older of this.#parts.slice(1)) this.#removeIfUnused(older);
    }
    part.users += attempts;
    return part;
  }

  release(part: NotesPart): void {
    part.users--;
    if (part !== this.#parts[0]) this.#removeIfUnused(part);
  }

  /** What has been written since the last call, in order. */
  read(): AttemptFacts[] {
    Atomics.store(this.unread, 0, 0);
    // A start in a newer part follows the end in an older one that freed its slot, so this way round misses no such end.
    return this.#parts
      .map((part) => this.#readPart(part))
      .reverse()
      .flat();
  }

  #readPart(part: NotesPart): AttemptFacts[] {
    const notes: AttemptFacts[] = [];
    for (let count = READ_BYTES; count === READ_BYTES; ) {
      count = readSync(part.fd, this.#buffer, 0, READ_BYTES, part.offset);
      const whole = this.#buffer.subarray(0, count).lastIndexOf(NEWLINE) + 1;
      part.offset += whole;
      for (const line of this.#buffer.toString("utf8", 0, whole).split("\n")) {
        const facts = line && parseWhole<AttemptFacts>(line);
        if (facts) notes.push(facts);
      }
    }
    return notes;
  }

  #removeIfUnused(part: NotesPart): void {
    if (part.users > 0) return;
    this.#parts = this.#parts.filter((other) => other !== part);
    closeSync(part.fd);
    rmSync(part.path, { force: true });
  }
}
