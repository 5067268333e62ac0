import { closeSync, fsyncSync, openSync } from "node:fs";
import { type FileHandle, open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";

export const PRIVATE_FILE = 0o600;
export const PRIVATE_DIRECTORY = 0o700;

/** Makes the creation or renaming of a directory's entries survive a power cut. */
export async function syncDirectory(directory: string): Promise<void> {
  const handle = await open(directory, "r");
  await handle.sync().finally(() => handle.close());
}

/** The same, for a keeper or a function's thread, which must not go on meanwhile. */
export function syncDirectoryNow(directory: string): void {
  const fd = openSync(directory, "r");
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** The next content of a file, which takes its place whole or not at all. */
export class Replacement {
  readonly #path: string;
  readonly #handle: FileHandle;

  static async begin(path: string): Promise<Replacement> {
    return new Replacement(path, await open(`${path}.next`, "w", PRIVATE_FILE));
  }

  private constructor(path: string, handle: FileHandle) {
    this.#path = path;
    this.#handle = handle;
  }

  append(bytes: Buffer | string): Promise<void> {
    return this.#handle.appendFile(bytes);
  }

  sync(): Promise<void> {
    return this.#handle.datasync();
  }

  async commit(): Promise<void> {
    await this.sync();
    await this.#handle.close();
    await rename(`${this.#path}.next`, this.#path);
    await syncDirectory(dirname(this.#path));
  }

  async discard(): Promise<void> {
    await this.#handle.close();
    await rm(`${this.#path}.next`, { force: true });
  }
}

export async function replaceFile(
  path: string,
  content: Buffer | string | Iterable<Buffer> | AsyncIterable<Buffer>,
): Promise<void> {
  const replacement = await Replacement.begin(path);
  try {
    const isWhole = typeof content === "string" || Buffer.isBuffer(content);
    for await (const part of isWhole ? [content] : content) await replacement.append(part);
    await replacement.commit();
  } catch (error) {
    await replacement.discard();
    throw error;
  }
}
