import { closeSync, constants, fstatSync, openSync, statSync, writeSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { dirname } from "node:path";
import { warn } from "../../actors/basics/errors.js";
import { syncDirectory } from "../system/durable-files.js";
import { checkPart, FolderFault } from "./folder-watch.js";
import type { JournalEnd } from "./journal-format.js";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(16 * BLOCK_BYTES);

/** An open journal. Lines are written over the zeros at its end, which is room that a full disk cannot take away. */
export class JournalFile {
  intactBytes: number;
  readonly #path: string;
  /** With O_DSYNC, a write and its sync are one call. */
  readonly #handle: FileHandle;
  /** For zeros, which need no sync. */
  readonly #plainFd: number;
  readonly #identity: { dev: bigint; ino: bigint };
  #fileBytes: number;
  #tornBytes: number;

  static async open(path: string, end: JournalEnd): Promise<JournalFile> {
    const handle = await open(path, constants.O_WRONLY | constants.O_DSYNC);
    try {
      await Promise.all([handle.datasync(), syncDirectory(dirname(path))]);
      return new JournalFile(path, handle, end);
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  private constructor(path: string, handle: FileHandle, { intactBytes, tornBytes }: JournalEnd) {
    const stats = fstatSync(handle.fd, { bigint: true });
    this.#path = path;
    this.#handle = handle;
    this.#plainFd = openSync(path, constants.O_WRONLY);
    this.#identity = stats;
    this.#fileBytes = Number(stats.size);
    this.intactBytes = intactBytes;
    this.#tornBytes = tornBytes;
  }

  /** Throws unless its path still leads to this file, as it was last written. */
  check(): void {
    const stats = statSync(this.#path, { bigint: true, throwIfNoEntry: false });
    checkPart(this.#path, stats, this.#identity);
    if (Number(stats?.size) !== this.#fileBytes) throw new FolderFault(this.#path, "was changed by another program");
  }

  /** Fails unless `spareBytes` of zeros can be left after the line. */
  async append(line: Buffer, spareBytes: number): Promise<void> {
    this.check();
    if (this.#tornBytes > 0) await this.#eraseTornWrite();
    this.#growTo(this.intactBytes + line.length + spareBytes);
    try {
      this.#tornBytes = line.length;
      await this.#write(line);
      this.check();
    } catch (error) {
      // A refused change must not come back after a restart. If this fails too, the next write tries again.
      await this.#eraseTornWrite().catch((cause) => warn("erase a refused write from the journal", cause));
      throw error;
    }
    this.#tornBytes = 0;
    this.intactBytes += line.length;
  }

  close(): Promise<void> {
    closeSync(this.#plainFd);
    return this.#handle.close();
  }

  async #write(bytes: Buffer): Promise<void> {
    for (let done = 0; done < bytes.length; ) {
      done += (await this.#handle.write(bytes, done, bytes.length - done, this.intactBytes + done)).bytesWritten;
    }
  }

  async #eraseTornWrite(): Promise<void> {
    await this.#write(Buffer.alloc(this.#tornBytes));
    this.#tornBytes = 0;
  }

  #growTo(leastBytes: number): void {
    const bytes = Math.ceil(leastBytes / BLOCK_BYTES) * BLOCK_BYTES;
    while (this.#fileBytes < leastBytes) {
      const length = Math.min(ZEROS.length, bytes - this.#fileBytes);
      this.#fileBytes += writeSync(this.#plainFd, ZEROS, 0, length, this.#fileBytes);
    }
  }
}
