import { closeSync, existsSync, openSync, readFileSync, rmSync, statSync, writeFileSync, writeSync } from "node:fs";
import { PRIVATE_FILE } from "../store/durable-files.js";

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

  write(chunk: Uint8Array): void {
    const head = chunk.subarray(0, this.#roomInHead);
    this.#roomInHead -= head.length;
    try {
      if (head.length > 0) writeFileSync(this.#fd, head);
      if (head.length < chunk.length) this.#hold(chunk.subarray(head.length));
    } catch {
      // A capped log may have gaps, so a full disk holds up neither this job nor the others of this process.
    }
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
    const untilWrap = writeSync(this.#tailFd, last, 0, Math.min(last.length, size - at), RING + at);
    if (untilWrap < last.length) writeSync(this.#tailFd, last, untilWrap, last.length - untilWrap, RING);
    writeSync(this.#tailFd, encode([held, size]), 0, LOG_BYTES, HELD);
    const isFirstCut = this.#held <= size && held > size;
    this.#held = held;
    if (!isFirstCut) return;
    const rest = `Its last ${size} bytes follow when the attempt ends.`;
    writeFileSync(this.#fd, `\n[troupe] The output is over maxLogBytes of ${this.#maxBytes}. ${rest}\n`);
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
  } catch {
    // The attempt's result stands without the end of its log.
  }
  rmSync(tailPath, { force: true });
}

function overwrite(path: string, bytes: Buffer, position: number): void {
  const fd = openSync(path, "r+");
  try {
    writeSync(fd, bytes, 0, bytes.length, position);
  } finally {
    closeSync(fd);
  }
}

const encode = (numbers: number[]): Buffer => Buffer.from(Float64Array.from(numbers).buffer);
