import { closeSync, fstatSync, readlinkSync, readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { unless } from "../../../actors/basics/errors.js";
import { HAS_PROC } from "../../system/processes/process-table.js";
import type { LogWriter } from "./log-writer.js";
import type { ProcessControl } from "./process-control.js";

// A stream costs more than a brief command does, and such a command's output fits in the pipe.
const STREAM_AFTER_MS = 10;
const MUCH_OUTPUT_BYTES = 32 * 1024;
// Each takes 1 MiB of the 64 that all of a user's pipes may hold.
const MOST_ENLARGED = 16;

// Shared by all pipes. None holds more, so a read never ends in the middle of a short write.
const buffer = Buffer.allocUnsafeSlow(1024 * 1024);
// Commands come in runs, and one that fills its pipe at once should not wait for its stream.
let didLastPrintMuch = false;
let enlarged = 0;

/**
 * Carries processes' output to the launcher. Given the log itself, a command would erase it with `echo > /dev/stderr`,
 * and a socket cannot be reopened under that name at all.
 */
export class OutputPipe {
  readonly #control: ProcessControl;
  readonly #readFd: number;
  readonly #take: (bytes: Buffer) => void;
  #writeFd: number | undefined;
  /** It closes the pipe, at the end of the output. */
  #reader: Socket | undefined;
  #timer: NodeJS.Timeout | undefined;
  #name: string | undefined;
  #bytesTaken = 0;
  #pauses = 0;
  #isClosed = false;

  /** `take` must be done with the bytes when it returns. The pipe owns the descriptors from here on. */
  constructor(control: ProcessControl, [readFd, writeFd]: [number, number?], take: (bytes: Buffer) => void) {
    this.#control = control;
    this.#readFd = readFd;
    this.#take = take;
    if (writeFd !== undefined && control.enlarge && enlarged < MOST_ENLARGED) {
      this.#writeFd = writeFd;
      enlarged++;
    } else if (writeFd !== undefined) {
      closeSync(writeFd);
    }
    // A named pipe, which its writer has opened already.
    if (writeFd === undefined) control.enlarge?.(readFd);
    if (didLastPrintMuch || writeFd === undefined) this.#stream();
    else this.#timer = setTimeout(() => this.#stream(), STREAM_AFTER_MS);
  }

  get isOpen(): boolean {
    return !this.#isClosed && !this.#reader?.destroyed;
  }

  /** What Linux's /proc calls the pipe, while any process has it. */
  get name(): string | undefined {
    if (!this.isOpen) return undefined;
    this.#name ??=
      this.#control.enlarge || !HAS_PROC
        ? `pipe:[${fstatSync(this.#readFd).ino}]`
        : readlinkSync(`/proc/self/fd/${this.#readFd}`);
    return this.#name;
  }

  /** Takes what is in the pipe, without waiting for a writer that has escaped. */
  drain(): void {
    if (!this.isOpen) return;
    this.#pass(unless(["EAGAIN"], () => readSync(this.#readFd, buffer)) ?? 0);
  }

  /** Stops reading, which in turn makes the writers wait. Returns the function that ends this. */
  pause(): () => void {
    this.#pauses++;
    this.#reader?.pause();
    return () => --this.#pauses === 0 && !this.#isClosed && this.#reader?.resume();
  }

  /** Tells that no process of the job is left, so that the pipe's end can be seen. */
  closeWriteEnd(): void {
    if (this.#writeFd === undefined) return;
    closeSync(this.#writeFd);
    this.#writeFd = undefined;
    enlarged--;
  }

  close(): void {
    didLastPrintMuch = this.#bytesTaken >= MUCH_OUTPUT_BYTES;
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.closeWriteEnd();
    if (this.#reader) this.#reader.destroy();
    else closeSync(this.#readFd);
  }

  #stream(): void {
    if (this.#writeFd !== undefined) this.#control.enlarge?.(this.#readFd);
    const onread = { buffer, callback: (length: number) => this.#pass(length) };
    const options = { fd: this.#readFd, readable: true, writable: false, onread };
    // An error ends the stream, as the end of the output does.
    this.#reader = new Socket(options as SocketConstructorOpts).on("error", () => {});
    if (this.#pauses > 0) this.#reader.pause();
  }

  #pass(length: number): void {
    if (length === 0) return;
    // A Node.js program that was started without our preload has made the pipe non-blocking for all who share it.
    if (this.#writeFd !== undefined) this.#control.makeBlocking?.(this.#writeFd);
    this.#bytesTaken += length;
    this.#take(buffer.subarray(0, length));
  }
}

/** Writes to the log, and holds up the pipe for as long as the disk is full. */
export function passOn(bytes: Buffer, pipe: OutputPipe, log: LogWriter): void {
  log.write(bytes);
  if (log.isWaitingForRoom) log.whenWritten(pipe.pause());
}
