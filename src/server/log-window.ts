import { buffer } from "node:stream/consumers";
import type { LogSource } from "../store/logs/open-log.js";
import { readLog } from "../store/logs/read-log.js";

const MOST_BYTES = 128 * 1024;
const MOST_LINES = 1000;
const NEWLINE = 0x0a;

/** A piece of a log. Offsets are in bytes. */
export interface LogWindow {
  start: number;
  end: number;
  size: number;
  text: string;
}

/** `size` bytes of a log, from `offset` on. */
export interface LogPart {
  log: LogSource;
  offset: number;
  size: number;
}

/**
 * The lines that begin at `from`, or else those that end at `to`, which is the log's end unless given. Windows taken
 * one after another meet exactly. They part between lines, or within a longer line between characters.
 */
export async function readLogWindow(
  { log, offset, size }: LogPart,
  { from, to = size }: { from?: number; to?: number },
): Promise<LogWindow> {
  const anchor = Math.min(from ?? to, size);
  const low = from === undefined ? Math.max(0, anchor - MOST_BYTES) : anchor;
  const high = from === undefined ? anchor : Math.min(size, anchor + MOST_BYTES);
  const bytes = await buffer(readLog(log, { start: offset + low, end: offset + high }));

  const lineStarts: number[] = [];
  for (let at = bytes.indexOf(NEWLINE); at >= 0 && at < bytes.length - 1; at = bytes.indexOf(NEWLINE, at + 1)) {
    lineStarts.push(at + 1);
  }
  let [start, end] = [0, bytes.length];
  if (from === undefined) {
    start = lineStarts.at(-MOST_LINES) ?? (low > 0 ? (lineStarts[0] ?? characterStartNear(bytes, 3)) : 0);
  } else {
    end = lineStarts[MOST_LINES - 1] ?? (high < size ? (lineStarts.at(-1) ?? characterStartNear(bytes, end - 1)) : end);
  }
  return { start: low + start, end: low + end, size, text: bytes.toString("utf8", start, end) };
}

/** The start of the UTF-8 character that has the byte at `index`. */
function characterStartNear(bytes: Buffer, index: number): number {
  return [0, 1, 2, 3].map((back) => index - back).find((at) => (bytes[at] ?? 0) >> 6 !== 0b10) ?? index;
}
