import { fstatSync, readSync } from "node:fs";
import { Socket } from "node:net";
import { CappedLog } from "../housekeeping/log-cap.js";
import type { ProcessControl } from "./process-control.js";

// No pipe holds more, unless root has raised the system's limit.
const LARGEST_PIPE_BYTES = 1024 * 1024;

let leftovers: Buffer | undefined;

/** Carries a command's output to a capped log. A socket would not do: a program cannot reopen one as /dev/stderr. */
export class CappedOutput {
  /** For the command. The caller closes it. */
  readonly writeFd: number;
  /** What Linux's /proc calls the pipe. */
  readonly name: string;
  readonly #readFd: number;
  readonly #log: CappedLog;
  readonly #reader: Socket;

  constructor(control: ProcessControl, logPath: string, maxBytes: number) {
    this.#log = new CappedLog(logPath, maxBytes);
    try {
      [this.#readFd, this.writeFd] = control.pipe(logPath);
    } catch (error) {
      this.#log.close();
      throw error;
    }
    this.name = `pipe:[${fstatSync(this.#readFd).ino}]`;
    this.#reader = new Socket({ fd: this.#readFd, readable: true, writable: false });
    this.#reader.on("data", (chunk) => this.#log.write(chunk)).on("error", () => {});
  }

  /** Takes what is still in the pipe, without waiting for a writer that has escaped to close it. */
  finish(): void {
    leftovers ??= Buffer.allocUnsafe(LARGEST_PIPE_BYTES);
    try {
      if (!this.#reader.destroyed) this.#log.write(leftovers.subarray(0, readSync(this.#readFd, leftovers)));
    } catch {
      // EAGAIN: it is empty.
    }
    this.#reader.destroy();
    this.#log.close();
  }
}
