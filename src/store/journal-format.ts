import { type FileHandle, open } from "node:fs/promises";
import { crc32 } from "node:zlib";
import { TroupeError } from "../../actors/basics/errors.js";
import type { Change } from "../jobs/records.js";
import { JobTable } from "./job-table.js";

// A journal is lines of `<crc32 in hex> <JSON>`: a header, then one array of changes for each synced write. Zeros
// follow them, which hold room on the disk.

export const FORMAT = 2;
export const JOURNAL_FILE = "journal";

const NEWLINE = 0x0a;
const PREFIX_BYTES = 9;
const READ_CHUNK_BYTES = 256 * 1024;

/** The working set apart from its jobs, as it was when the journal began. Format 1 has only `lastSeq`. */
export type HeaderFields = Partial<Pick<JobTable, "lastSeq" | "folderId" | "moves" | "isPaused">>;

export interface Header extends HeaderFields {
  format: number;
}

export interface Line {
  offset: number;
  /** With its newline, unless the file ends first. */
  bytes: Buffer;
}

/** Where a journal's intact lines end, and how much of a write that was cut short follows them. */
export interface JournalEnd {
  intactBytes: number;
  tornBytes: number;
}

const checksumOf = (json: Buffer): string => crc32(json).toString(16).padStart(8, "0");

export function encodeLine(value: Header | readonly Change[]): Buffer {
  const line = Buffer.from(`00000000 ${JSON.stringify(value)}\n`);
  line.write(checksumOf(line.subarray(PREFIX_BYTES, -1)), "latin1");
  return line;
}

export function encodeHeader({ lastSeq = 0, folderId, moves, isPaused }: HeaderFields = {}): Buffer {
  return encodeLine({ format: FORMAT, lastSeq, folderId, moves, isPaused });
}

/** Undefined unless the line is whole and its checksum holds. */
export function decodeLine<Value extends Header | Change[]>({ bytes }: Line): Value | undefined {
  const json = bytes.subarray(PREFIX_BYTES, -1);
  const isWhole = bytes.at(-1) === NEWLINE && bytes.toString("latin1", 0, PREFIX_BYTES) === `${checksumOf(json)} `;
  return isWhole ? (JSON.parse(json.toString()) as Value) : undefined;
}

/** Lines as bytes with their offsets, which a text reader cannot give once bytes are damaged. */
export async function* readLines(file: FileHandle, start = 0): AsyncGenerator<Line> {
  let offset = start;
  let pieces: Buffer[] = [];
  for (let position = start; ; ) {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(READ_CHUNK_BYTES), 0, READ_CHUNK_BYTES, position);
    if (bytesRead === 0) break;
    position += bytesRead;
    const chunk = buffer.subarray(0, bytesRead);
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

export const isBlank = ({ bytes }: Line): boolean => bytes.equals(Buffer.alloc(bytes.length));

/** A write that a crash cut short lacks its end or has holes of zeros. Any other bad line was damaged afterwards. */
function couldBeTorn({ bytes }: Line): boolean {
  return bytes.at(-1) !== NEWLINE || bytes.includes(0);
}

export function checkFormat(path: string, header: Header): void {
  if (header.format <= FORMAT) return;
  throw new TroupeError(
    "STATE_TOO_NEW",
    `${path} has format ${header.format}, and this version of Troupe reads up to ${FORMAT}. Upgrade Troupe.`,
  );
}

export function damageAt(path: string, offset: number): TroupeError {
  return new TroupeError(
    "STATE_DAMAGED",
    `${path} is damaged at byte ${offset}, and has been left as it is. ` +
      "Restore it from a backup, or keep what is intact with `troupe salvage --state-dir DIR`.",
  );
}

/** Undefined if it is damaged. */
export async function readHeader(path: string): Promise<Header | undefined> {
  const file = await open(path);
  try {
    const { value: line } = await readLines(file).next();
    const value = line && decodeLine(line);
    if (!value || Array.isArray(value)) return undefined;
    checkFormat(path, value);
    return value;
  } finally {
    await file.close();
  }
}

export function applyHeader(
  table: JobTable,
  { lastSeq = 0, folderId = "", moves = 0, isPaused = false }: Header,
): void {
  Object.assign(table, { lastSeq, folderId, moves, isPaused });
}

/** Reads a journal without changing it. Its owner may be writing meanwhile. */
export async function replayJournal(
  path: string,
  table = new JobTable(),
  apply = (changes: Change[]): void | Promise<void> => {
    for (const change of changes) table.apply(change);
  },
): Promise<{ table: JobTable } & JournalEnd> {
  const file = await open(path);
  let intactBytes = 0;
  /** Resolves to the length of the torn write at the end, or to undefined if it met damage. */
  const readOn = async (): Promise<number | undefined> => {
    let tornBytes: number | undefined;
    for await (const line of readLines(file, intactBytes)) {
      // Each write is synced before the next begins, so only zeros can follow a torn one.
      if (tornBytes !== undefined) return isBlank(line) ? tornBytes : undefined;
      const value = decodeLine(line);
      if (value === undefined) {
        if (!couldBeTorn(line)) return undefined;
        tornBytes = isBlank(line) ? 0 : line.bytes.length;
        continue;
      }
      if (Array.isArray(value) === (intactBytes === 0)) return undefined;
      if (Array.isArray(value)) {
        await apply(value);
      } else {
        checkFormat(path, value);
        applyHeader(table, value);
      }
      intactBytes += line.bytes.length;
    }
    return tornBytes ?? 0;
  };
  try {
    // A line that was being written as it was read looks damaged, but only once.
    for (let doubtedAt = -1; doubtedAt !== intactBytes; ) {
      doubtedAt = intactBytes;
      const tornBytes = await readOn();
      // The header is written atomically, so a journal without one has lost its content.
      if (tornBytes !== undefined && intactBytes > 0) return { table, intactBytes, tornBytes };
    }
    throw damageAt(path, intactBytes);
  } finally {
    await file.close();
  }
}
