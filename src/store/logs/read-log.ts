import { watch } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { unless } from "../../../actors/basics/errors.js";
import { startOfLastLines } from "./last-lines.js";
import { type LogSource, openLog, pathOfLog } from "./open-log.js";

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
  /** Calls back whenever `isOver` may have changed, or with a reason to give up, until the returned function is called. */
  subscribe(listener: (fault?: Error) => void): () => void;
}

/**
 * A log's bytes, in chunks read as the consumer asks for them, so a slow consumer costs no memory.
 * With `growth` it follows the file, woken by the file system rather than by a timer.
 */
export async function* readLog(
  source: LogSource,
  range: LogRange,
  { growth, signal }: { growth?: Growth; signal?: AbortSignal } = {},
): AsyncGenerator<Buffer, void> {
  const isGrowing = growth !== undefined && !growth.isOver();
  const file = await openLog(source, isGrowing);
  if (!file) return;

  let hasChanged = false;
  let fault: Error | undefined;
  let wake = (): void => {};
  const onChange = (): void => {
    hasChanged = true;
    wake();
  };
  const cleanups: (() => void)[] = [];
  try {
    if (isGrowing) {
      cleanups.push(
        growth.subscribe((reason) => {
          fault ??= reason;
          onChange();
        }),
      );
      signal?.addEventListener("abort", onChange);
      cleanups.push(() => signal?.removeEventListener("abort", onChange));
      // The job may have ended, and its log moved into the history, since the file was opened.
      const watcher = unless(["ENOENT"], () => watch(pathOfLog(source), { persistent: false }, onChange));
      watcher?.on("error", onChange);
      cleanups.push(() => watcher?.close());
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
      } else if (fault) {
        throw fault;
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

export async function sizeOfLog(
  source: LogSource,
  { start, end = Number.POSITIVE_INFINITY }: LogRange,
): Promise<number> {
  const file = await openLog(source, false);
  if (!file) return 0;
  const { size } = await file.stat().finally(() => file.close());
  return Math.max(0, Math.min(size, end) - start);
}

/** How much of the range comes before its last `tail` lines. */
export async function bytesBeforeTail(source: LogSource, range: LogRange): Promise<number> {
  const { start, tail, end = Number.POSITIVE_INFINITY } = range;
  const file = tail === undefined ? undefined : await openLog(source, false);
  if (!file) return 0;
  try {
    const { size } = await file.stat();
    return (await startOfLastLines(file, tail as number, start, Math.max(start, Math.min(size, end)))) - start;
  } finally {
    await file.close();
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
