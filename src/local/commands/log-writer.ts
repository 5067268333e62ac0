import { closeSync, openSync, writeSync } from "node:fs";
import { codeOf, messageOf, NO_ROOM } from "../../../actors/basics/errors.js";
import type { Failure } from "../../../machines/failures.js";
import { failures } from "../../../machines/failures.js";
import type { Attempt } from "../../jobs/executor.js";
import { CappedLog } from "../../store/logs/log-cap.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import { inStateFolder } from "../keeper/working-folder.js";

const RETRY_WRITE_MS = 250;

/** Appends one attempt's output to its log. What a full disk refuses is held, and its writer is asked to wait. */
export class LogWriter {
  /** Why output was lost, if any was. */
  error: unknown;
  readonly #path: string;
  readonly #maxBytes: number | undefined;
  /** Opened on first use, so that a silent job costs no file. */
  #file: CappedLog | number | undefined;
  #held: Uint8Array[] = [];
  #whenWritten: (() => void)[] = [];
  #timer: NodeJS.Timeout | undefined;
  #isLineOpen = false;

  constructor({ logPath, maxLogBytes }: Pick<Attempt, "logPath" | "maxLogBytes">) {
    this.#path = inStateFolder(logPath);
    this.#maxBytes = maxLogBytes;
  }

  get isWaitingForRoom(): boolean {
    return this.#held.length > 0;
  }

  /** The bytes may be reused once this returns. */
  write(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.#isLineOpen = bytes.at(-1) !== 0x0a;
    if (this.isWaitingForRoom) this.#held.push(Buffer.from(bytes));
    else this.#append(bytes);
  }

  /** Adds a line of our own. */
  remark(text: string): void {
    this.write(Buffer.from(`${this.#isLineOpen ? "\n" : ""}[troupe] ${text}\n`));
  }

  /** Calls back once nothing is held, or the log is closed. */
  whenWritten(callback: () => void): void {
    if (this.isWaitingForRoom) this.#whenWritten.push(callback);
    else callback();
  }

  /** Returns the failure of an attempt whose output was lost. */
  close(): Failure | undefined {
    clearTimeout(this.#timer);
    if (typeof this.#file === "number") closeSync(this.#file);
    else this.#file?.close();
    this.#file = undefined;
    if (this.#held.splice(0).length > 0) this.error ??= "the disk was full when the job was stopped";
    for (const callback of this.#whenWritten.splice(0)) callback();
    return this.error === undefined ? undefined : failures.outputLost(`${messageOf(this.error)}.`);
  }

  #append(bytes: Uint8Array): void {
    let done = 0;
    try {
      this.#file ??=
        this.#maxBytes === undefined
          ? openSync(this.#path, "a", PRIVATE_FILE)
          : new CappedLog(this.#path, this.#maxBytes);
      const file = this.#file;
      while (done < bytes.length)
        done += typeof file === "number" ? writeSync(file, bytes, done) : file.writeSome(bytes.subarray(done));
    } catch (error) {
      // Only a lack of room passes. With the state folder gone, say, the job must still be able to finish.
      if (NO_ROOM.some((code) => code === codeOf(error))) {
        this.#held.push(Buffer.from(bytes.subarray(done)));
        this.#timer = setTimeout(() => this.#retry(), RETRY_WRITE_MS);
      } else {
        this.error ??= error;
      }
    }
  }

  #retry(): void {
    this.#append(Buffer.concat(this.#held.splice(0)));
    if (!this.isWaitingForRoom) for (const callback of this.#whenWritten.splice(0)) callback();
  }
}
