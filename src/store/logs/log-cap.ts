import { closeSync, existsSync, openSync, readFileSync, rmSync, statSync, writeFileSync, writeSync } from "node:fs";
import { NO_ROOM, tolerate, warn } from "../../../actors/basics/errors.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";

const LONGEST_TAIL_BYTES = 1024 * 1024;

// A tail file is three numbers and then a ring of bytes.
const [HELD, RING_BYTES, LOG_BYTES, RING] = [0, 8, 16, 24];
export const tailPathOf = (logPath: string): string => `${logPath}.tail`;

/**
 * Writes an attempt's output to its log, up to a limit. The head goes through at once. What follows is held in a file
 * of its own, which outlives a writer that is killed, until `appendHeldOutput`. So the log has the true end of the
 * output, and is only ever appended to.
 */
export class CappedLog {
  readonly #path: string;
  readonly #maxBytes: number;
  readonly #ringBytes: number;
  readonly #fd: number;
  #tailFd: number | undefined;
  #roomInHead: number;
  /** How much has come after the head. */
  #held = 0;

  constructor(path: string, maxBytes: number) {
    this.#fd = openSync(path, "a", PRIVATE_FILE);
    this.#path = path;
    this.#maxBytes = maxBytes;
    this.#ringBytes = Math.min(Math.floor(maxBytes / 2), LONGEST_TAIL_BYTES);
    this.#roomInHead = maxBytes - this.#ringBytes;
  }

  /** For a writer that cannot wait: what a full disk refuses is dropped. */
  write(chunk: Uint8Array): void {
    try {
      for (let done = 0; done < chunk.length; ) done += this.writeSome(chunk.subarray(done));
    } catch (error) {
      tolerate(error, ...NO_ROOM);
    }
  }

  /** Returns how many bytes it took. After a throw, the same bytes can be offered again. */
  writeSome(bytes: Uint8Array): number {
    if (this.#roomInHead === 0) {
      this.#hold(bytes);
      return bytes.length;
    }
    const taken = writeSync(this.#fd, bytes.subarray(0, this.#roomInHead));
    this.#roomInHead -= taken;
    return taken;
  }

  close(): void {
    closeSync(this.#fd);
    if (this.#tailFd !== undefined) closeSync(this.#tailFd);
  }

  #hold(bytes: Uint8Array): void {
    const size = this.#ringBytes;
    const held = this.#held + bytes.length;
    this.#tailFd ??= openSync(tailPathOf(this.#path), "w", PRIVATE_FILE);
    const last = bytes.subarray(-size);
    const at = (held - last.length) % size;
    writeAt(this.#tailFd, last.subarray(0, size - at), RING + at);
    writeAt(this.#tailFd, last.subarray(size - at), RING);
    writeAt(this.#tailFd, encode([held, size]), HELD);
    if (this.#held <= size && held > size) {
      const rest = `Its last ${size} bytes follow when the attempt ends.`;
      writeFileSync(this.#fd, `\n[troupe] The output is over maxLogBytes of ${this.#maxBytes}. ${rest}\n`);
    }
    this.#held = held;
  }
}

/** Completes a capped log whose writer has stopped. If a crash cuts this short, it can be done again. */
export function appendHeldOutput(logPath: string): void {
  const tailPath = tailPathOf(logPath);
  if (!existsSync(tailPath)) return;
  try {
    const tail = readFileSync(tailPath);
    const [held, size] = [tail.readDoubleLE(HELD), tail.readDoubleLE(RING_BYTES)];
    const position = tail.readDoubleLE(LOG_BYTES) || statSync(logPath).size;
    const oldest = RING + (held % size);
    const notice = Buffer.from(held > size ? `[troupe] ${held - size} bytes were cut here.\n` : "");
    const wrapped = held >= size ? [tail.subarray(oldest)] : [];
    overwrite(tailPath, encode([position]), LOG_BYTES);
    overwrite(logPath, Buffer.concat([notice, ...wrapped, tail.subarray(RING, oldest)]), position);
  } catch (error) {
    // The attempt's result stands without the end of its log.
    warn(`add the end of the output to ${logPath}`, error);
  }
  rmSync(tailPath, { force: true });
}

function overwrite(path: string, bytes: Buffer, position: number): void {
  const fd = openSync(path, "r+");
  try {
    writeAt(fd, bytes, position);
  } finally {
    closeSync(fd);
  }
}

/** A disk that is nearly full takes part of a write without an error. */
function writeAt(fd: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}

const encode = (numbers: number[]): Buffer => Buffer.from(Float64Array.from(numbers).buffer);
