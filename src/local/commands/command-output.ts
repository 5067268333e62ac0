import { closeSync, fstatSync, openSync, readSync, writeSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { codeOf, unless } from "../../../actors/basics/errors.js";
import { CappedLog } from "../../store/logs/log-cap.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import type { CommandOrder } from "./command-order.js";
import type { ProcessControl } from "./process-control.js";

const RETRY_WRITE_MS = 250;
// A stream costs more than a brief command does, and such a command's output fits in the pipe.
const STREAM_AFTER_MS = 10;
const MUCH_OUTPUT_BYTES = 32 * 1024;
const NOTHING = Buffer.alloc(0);

// Shared by all commands. No pipe holds more, unless root has raised the system's limit.
const buffer = Buffer.allocUnsafeSlow(1024 * 1024);
// Commands come in runs, and one that fills its pipe at once should not wait for its stream.
let didLastPrintMuch = false;

/**
 * Carries a command's output to its log through a pipe. Given the file itself, a command would erase it with
 * `echo > /dev/stderr`, and a socket cannot be reopened under that name at all.
 */
export class CommandOutput {
  /** For the command. The caller closes it. */
  readonly writeFd: number;
  readonly #readFd: number;
  readonly #logPath: string;
  readonly #cappedLog: CappedLog | undefined;
  /** It closes the pipe, at the end of the output. */
  #reader: Socket | undefined;
  #name: string | undefined;
  #bytesTaken = 0;
  /** Opened on first use, so that a silent job costs no file. */
  #logFd: number | undefined;
  /** What a full disk has refused. Reading pauses meanwhile, which in turn makes the command wait. */
  #unwritten: Buffer = NOTHING;
  #timer: NodeJS.Timeout | undefined;

  constructor(control: ProcessControl, { logPath, maxLogBytes }: CommandOrder) {
    this.#logPath = logPath;
    this.#cappedLog = maxLogBytes === undefined ? undefined : new CappedLog(logPath, maxLogBytes);
    try {
      [this.#readFd, this.writeFd] = control.pipe();
    } catch (error) {
      this.#cappedLog?.close();
      throw error;
    }
    if (didLastPrintMuch) this.#stream();
    else this.#timer = setTimeout(() => this.#stream(), STREAM_AFTER_MS);
  }

  /** What Linux's /proc calls the pipe, while any process has it. */
  get name(): string | undefined {
    if (this.#reader?.destroyed) return undefined;
    this.#name ??= `pipe:[${fstatSync(this.#readFd).ino}]`;
    return this.#name;
  }

  /** Takes what is in the pipe, without waiting for a writer that has escaped. Returns whether all is in the log. */
  drain(): boolean {
    if (this.#unwritten.length > 0) return false;
    if (this.#reader?.destroyed) return true;
    return this.#take(unless(["EAGAIN"], () => readSync(this.#readFd, buffer)) ?? 0);
  }

  close(): void {
    didLastPrintMuch = this.#bytesTaken >= MUCH_OUTPUT_BYTES;
    clearTimeout(this.#timer);
    if (this.#reader) this.#reader.destroy();
    else closeSync(this.#readFd);
    this.#cappedLog?.close();
    if (this.#logFd !== undefined) closeSync(this.#logFd);
  }

  #stream(): void {
    const onread = { buffer, callback: (length: number) => this.#take(length) };
    const options = { fd: this.#readFd, readable: true, writable: false, onread };
    this.#reader = new Socket(options as SocketConstructorOpts).on("error", () => {});
  }

  #take(length: number): boolean {
    if (length === 0) return true;
    this.#bytesTaken += length;
    return this.#append(buffer.subarray(0, length));
  }

  #writeSome(bytes: Buffer): number {
    if (this.#cappedLog) return this.#cappedLog.writeSome(bytes);
    this.#logFd ??= openSync(this.#logPath, "a", PRIVATE_FILE);
    return writeSync(this.#logFd, bytes);
  }

  #append(bytes: Buffer): boolean {
    let done = 0;
    this.#unwritten = NOTHING;
    try {
      while (done < bytes.length) done += this.#writeSome(bytes.subarray(done));
    } catch (error) {
      // Only a lack of room passes. With the state folder gone, say, the command must still be able to finish.
      if (codeOf(error) !== "ENOSPC" && codeOf(error) !== "EDQUOT") return true;
      this.#unwritten = Buffer.from(bytes.subarray(done));
      this.#reader?.pause();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#append(this.#unwritten) && this.#reader?.resume(), RETRY_WRITE_MS);
      return false;
    }
    return true;
  }
}
