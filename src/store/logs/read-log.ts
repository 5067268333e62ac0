import { constants, watch } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { StringDecoder } from "node:string_decoder";
import { codeOf } from "../../../actors/basics/errors.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import { startOfLastLines } from "./last-lines.js";

const CHUNK_BYTES = 64 * 1024;

export interface LogRange {
  start: number;
  end?: number;
  /** Narrows the range to its last lines, as they are when reading begins. */
  tail?: number;
}

/** A log that may still grow. */
export interface Growth {
  /** Whether it has stopped for good. Throws if the follower should give up. */
  isOver(): boolean;
  /** Calls back whenever `isOver` may have changed, until the returned function is called. */
  subscribe(listener: () => void): () => void;
}

/**
 * A log's bytes, in chunks read as the consumer asks for them, so a slow consumer costs no memory.
 * With `growth` it follows the file, woken by the file system rather than by a timer.
 */
export async function* readLog(
  path: string,
  range: LogRange,
  { growth, signal }: { growth?: Growth; signal?: AbortSignal } = {},
): AsyncGenerator<Buffer, void> {
  const isGrowing = growth !== undefined && !growth.isOver();
  const file = await openLog(path, isGrowing);
  if (!file) return;

  let hasChanged = false;
  let wake = (): void => {};
  const onChange = (): void => {
    hasChanged = true;
    wake();
  };
  const cleanups: (() => void)[] = [];
  try {
    if (isGrowing) {
      cleanups.push(growth.subscribe(onChange));
      signal?.addEventListener("abort", onChange);
      cleanups.push(() => signal?.removeEventListener("abort", onChange));
      const watcher = watch(path, { persistent: false }, onChange).on("error", onChange);
      cleanups.push(() => watcher.close());
    }
    const sizeAtOpen = Math.min((await file.stat()).size, range.end ?? Number.POSITIVE_INFINITY);
    const end = (): number => (isGrowing ? (range.end ?? Number.POSITIVE_INFINITY) : sizeAtOpen);
    let position = range.start;
    if (range.tail !== undefined) position = await startOfLastLines(file, range.tail, range.start, sizeAtOpen);

    let scratch = Buffer.allocUnsafe(CHUNK_BYTES);
    while (position < end()) {
      signal?.throwIfAborted();
      // Asked before the read, so that nothing written before the end is missed.
      const isLastRead = !isGrowing || growth.isOver();
      hasChanged = false;
      const { bytesRead } = await file.read(scratch, 0, Math.min(CHUNK_BYTES, end() - position), position);
      position += bytesRead;
      if (bytesRead === CHUNK_BYTES) {
        yield scratch;
        scratch = Buffer.allocUnsafe(CHUNK_BYTES);
      } else if (bytesRead > 0) {
        yield Buffer.from(scratch.subarray(0, bytesRead));
      } else if (isLastRead) {
        return;
      } else if (!hasChanged) {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  } finally {
    for (const cleanup of cleanups) cleanup();
    await file.close();
  }
}

export async function sizeOfLog(path: string, { start, end = Number.POSITIVE_INFINITY }: LogRange): Promise<number> {
  const file = await openLog(path, false);
  if (!file) return 0;
  const { size } = await file.stat().finally(() => file.close());
  return Math.max(0, Math.min(size, end) - start);
}

/** A job that has printed nothing may have no file. A follower creates it, to have something to watch. */
async function openLog(path: string, create: boolean): Promise<FileHandle | undefined> {
  try {
    return await open(path, constants.O_RDONLY | (create ? constants.O_CREAT : 0), PRIVATE_FILE);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** UTF-8 text from chunks that may split a character. Bytes that are not UTF-8 become U+FFFD. */
export async function* decodeText(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string, void> {
  const decoder = new StringDecoder();
  for await (const chunk of chunks) {
    const text = decoder.write(chunk as Buffer);
    if (text) yield text;
  }
  const rest = decoder.end();
  if (rest) yield rest;
}
