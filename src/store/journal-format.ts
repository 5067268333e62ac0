import { createReadStream } from "node:fs";
import { crc32 } from "node:zlib";
import { TroupeError } from "../../actors/basics/errors.js";
import type { Change } from "../jobs/records.js";
import { JobTable } from "./job-table.js";

// A journal is lines of `<crc32 in hex> <JSON>`: a header, then one array of changes for each synced write.

const FORMAT_VERSION = 1;
export const JOURNAL_FILE = "journal";

const NEWLINE = 0x0a;
const PREFIX_BYTES = 9;
const READ_CHUNK_BYTES = 256 * 1024;

export interface Header {
  format: number;
  /** So that the numbers of jobs that were compacted away are not used again. */
  lastSeq: number;
}

export interface Line {
  offset: number;
  /** With its newline, unless the file ends first. */
  bytes: Buffer;
}

const checksumOf = (json: Buffer): string => crc32(json).toString(16).padStart(8, "0");

export function encodeLine(value: Header | readonly Change[]): Buffer {
  const line = Buffer.from(`00000000 ${JSON.stringify(value)}\n`);
  line.write(checksumOf(line.subarray(PREFIX_BYTES, -1)), "latin1");
  return line;
}

export const encodeHeader = (lastSeq = 0): Buffer => encodeLine({ format: FORMAT_VERSION, lastSeq });

/** Undefined unless the line is whole and its checksum holds. */
export function decodeLine<Value extends Header | Change[]>({ bytes }: Line): Value | undefined {
  const json = bytes.subarray(PREFIX_BYTES, -1);
  const isWhole = bytes.at(-1) === NEWLINE && bytes.toString("latin1", 0, PREFIX_BYTES) === `${checksumOf(json)} `;
  return isWhole ? (JSON.parse(json.toString()) as Value) : undefined;
}

/** Lines as bytes with their offsets, which a text reader cannot give once bytes are damaged. */
export async function* readLines(path: string, start = 0, end = Number.POSITIVE_INFINITY): AsyncGenerator<Line> {
  if (start >= end) return;
  let offset = start;
  let pieces: Buffer[] = [];
  const stream = createReadStream(path, { start, end: end - 1, highWaterMark: READ_CHUNK_BYTES });
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    let from = 0;
    for (let at = chunk.indexOf(NEWLINE); at !== -1; at = chunk.indexOf(NEWLINE, from)) {
      const piece = chunk.subarray(from, at + 1);
      const bytes = pieces.length > 0 ? Buffer.concat([...pieces, piece]) : piece;
      yield { offset, bytes };
      offset += bytes.length;
      pieces = [];
      from = at + 1;
    }
    if (from < chunk.length) pieces.push(chunk.subarray(from));
  }
  if (pieces.length > 0) yield { offset, bytes: Buffer.concat(pieces) };
}

/** A write that a crash cut short lacks its end or has holes of zeros. Any other bad line was damaged afterwards. */
function couldBeTorn({ bytes }: Line): boolean {
  return bytes.at(-1) !== NEWLINE || bytes.includes(0);
}

export function checkFormat(path: string, header: Header): void {
  if (header.format <= FORMAT_VERSION) return;
  throw new TroupeError(
    "STATE_TOO_NEW",
    `${path} has format ${header.format}, and this version of Troupe reads up to ${FORMAT_VERSION}. Upgrade Troupe.`,
  );
}

export function damageAt(path: string, offset: number): TroupeError {
  return new TroupeError(
    "STATE_DAMAGED",
    `${path} is damaged at byte ${offset}, and has been left as it is. ` +
      "Restore it from a backup, or keep what is intact with `troupe salvage --state-dir DIR`.",
  );
}

/** Reads a journal without changing it. `intactBytes` is where a torn end begins. */
export async function replayJournal(path: string): Promise<{ table: JobTable; intactBytes: number }> {
  const table = new JobTable();
  let intactBytes = 0;
  let sawTornLine = false;
  for await (const line of readLines(path)) {
    // Each write is synced before the next begins, so only zeros can follow a torn one.
    if (sawTornLine) {
      if (line.bytes.some((byte) => byte !== 0)) throw damageAt(path, intactBytes);
      continue;
    }
    const value = decodeLine(line);
    if (value === undefined) {
      if (!couldBeTorn(line)) throw damageAt(path, intactBytes);
      sawTornLine = true;
      continue;
    }
    if (Array.isArray(value) === (intactBytes === 0)) throw damageAt(path, intactBytes);
    if (Array.isArray(value)) {
      for (const change of value) table.apply(change);
    } else {
      checkFormat(path, value);
      table.lastSeq = value.lastSeq;
    }
    intactBytes += line.bytes.length;
  }
  // The header is written atomically, so a journal without one has lost its content.
  if (intactBytes === 0) throw damageAt(path, 0);
  return { table, intactBytes };
}
