import {
  closeSync,
  existsSync,
  fstatSync,
  ftruncateSync,
  lstatSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { messageOf, TroupeError, warn } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import type { EventLogOptions } from "../jobs/housekeeping-options.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../system/durable-files.js";
import type { StateFolder } from "./state-folder.js";

const DEFAULT_FILE = "export_events/event_EXPORT_SUBMISSION_JOB.log";
const DEFAULT_MAX_BYTES = 100 * 1024 * 1024;
const DEFAULT_MAX_BACKUPS = 20;
const MOST_UNWRITTEN_LINES = 100_000;

/**
 * A file of lines, rotated to `.1`, `.2` and so on. It writes synchronously, once for each batch of stored changes, so
 * a line is in the file before the change is acknowledged; a stream would still be holding it at a crash.
 */
export class EventLog {
  readonly #path: string;
  readonly #maxBytes: number;
  readonly #maxBackups: number;
  #unwritten: string[] = [];
  #isFlushDue = false;

  constructor({ path, maxBytes, maxBackups }: EventLogOptions, folder: StateFolder) {
    if (path === undefined && folder.isTemporary) throw invalidInput("eventLog", "needs a path, or else a stateDir");
    this.#path = path === undefined ? join(folder.path, DEFAULT_FILE) : resolve(path);
    this.#maxBytes = maxBytes ?? DEFAULT_MAX_BYTES;
    this.#maxBackups = maxBackups ?? DEFAULT_MAX_BACKUPS;
    try {
      mkdirSync(dirname(this.#path), { recursive: true, mode: PRIVATE_DIRECTORY });
      this.#appendWhatFits();
    } catch (cause) {
      const message = `Could not open the event log (${messageOf(cause)}). Set eventLog.path to a file that you can write to.`;
      throw new TroupeError("STATE_WRITE_FAILED", message, { cause, field: "eventLog" });
    }
  }

  add(line: string): void {
    this.#unwritten.push(`${line}\n`);
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    queueMicrotask(() => this.flush());
  }

  flush(): void {
    this.#isFlushDue = false;
    try {
      while (this.#unwritten.length > 0) {
        this.#appendWhatFits();
        if (this.#unwritten.length > 0) this.#rotate();
      }
    } catch (error) {
      warn("write the event log", error);
      // Jobs go on while the log's disk is full, and their lines wait for the next flush.
      if (this.#unwritten.length > MOST_UNWRITTEN_LINES) this.#unwritten.splice(0, MOST_UNWRITTEN_LINES / 10);
    }
  }

  /** The file is opened each time, so another tool may move it away. */
  #appendWhatFits(): void {
    const fd = openSync(this.#path, "a", PRIVATE_FILE);
    try {
      const { size } = fstatSync(fd);
      // A link or a device, such as /dev/stdout, is not ours to rename.
      const limit = lstatSync(this.#path).isFile() ? this.#maxBytes : Number.POSITIVE_INFINITY;
      let end = size;
      const firstLeft = this.#unwritten.findIndex((line) => {
        const isFirstOfFile = end === 0;
        end += Buffer.byteLength(line);
        return end > limit && !isFirstOfFile;
      });
      const lines = this.#unwritten.slice(0, firstLeft === -1 ? undefined : firstLeft);
      try {
        writeFileSync(fd, lines.join(""));
      } catch (error) {
        ftruncateSync(fd, size);
        throw error;
      }
      this.#unwritten = this.#unwritten.slice(lines.length);
    } finally {
      closeSync(fd);
    }
  }

  #rotate(): void {
    const nameOf = (age: number): string => (age === 0 ? this.#path : `${this.#path}.${age}`);
    rmSync(nameOf(this.#maxBackups), { force: true });
    for (let age = this.#maxBackups - 1; age >= 0; age--) {
      if (existsSync(nameOf(age))) renameSync(nameOf(age), nameOf(age + 1));
    }
  }
}
