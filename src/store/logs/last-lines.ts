import { open } from "node:fs/promises";
import type { LogPart } from "../../../machines/job-events.js";
import type { OpenLog } from "./open-log.js";

const MESSAGE_LINES = 10;
const MESSAGE_BYTES = 20_000;
const SCAN_CHUNK_BYTES = 32 * 1024;
const NEWLINE = 0x0a;

/** Where the last `count` lines between two offsets begin. It reads backwards, so the size of the log does not matter. */
export async function startOfLastLines(file: OpenLog, count: number, start: number, end: number): Promise<number> {
  if (count === 0) return end;
  let remaining = count;
  // The last byte belongs to the last line, whether or not it is a newline.
  for (let to = end - 1; to > start; to -= SCAN_CHUNK_BYTES) {
    const from = Math.max(start, to - SCAN_CHUNK_BYTES);
    const buffer = Buffer.alloc(to - from);
    await file.read(buffer, 0, buffer.length, from);
    for (let at = buffer.length - 1; at >= 0; at--) {
      if (buffer[at] === NEWLINE && --remaining === 0) return from + at + 1;
    }
  }
  return start;
}

/** The end of an attempt's output, for its failure's message. */
export async function readLastLines({ path, start }: LogPart): Promise<string> {
  const file = await open(path, "r");
  try {
    const { size } = await file.stat();
    const from = Math.max(start, size - MESSAGE_BYTES);
    if (from >= size) return "";
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(size - from), 0, size - from, from);
    const lines = buffer.toString("utf8", 0, bytesRead).trimEnd().split("\n");
    return lines.slice(-MESSAGE_LINES).join("\n");
  } finally {
    await file.close();
  }
}
