import { closeSync, openSync, readSync } from "node:fs";
import { PAGE_BYTES } from "./schema.js";
import type { SqlValue } from "./sqlite.js";

// The numbers are those of SQLite's file format: https://www.sqlite.org/fileformat.html
const TABLE_LEAF = 0x0d;
const FREE_PAGE = 2;
const POINTER_BYTES = 5;
const PAGES_PER_POINTER_MAP = Math.floor(PAGE_BYTES / POINTER_BYTES) + 1;
const MOST_LOCAL_BYTES = PAGE_BYTES - 35;
const LEAST_LOCAL_BYTES = Math.floor(((PAGE_BYTES - 12) * 32) / 255) - 23;
const OVERFLOW_BYTES = PAGE_BYTES - 4;
const INTEGER_BYTES = [0, 1, 2, 3, 4, 6];

type ReadPage = (number: number) => Buffer | undefined;

/**
 * The rows on every table page of a history that is in use, each with its rowid first. SQLite reaches a row only
 * through the pages above it, so that one bad page can hide them all. Text comes as bytes.
 */
export function* scanRows(path: string): Generator<SqlValue[]> {
  const fd = openSync(path, "r");
  const readPage: ReadPage = (number) => {
    const page = Buffer.allocUnsafe(PAGE_BYTES);
    return number > 0 && readSync(fd, page, 0, PAGE_BYTES, (number - 1) * PAGE_BYTES) === PAGE_BYTES ? page : undefined;
  };
  try {
    let pointerMap: Buffer | undefined;
    for (let number = 2, page = readPage(number); page; page = readPage(++number)) {
      const place = (number - 2) % PAGES_PER_POINTER_MAP;
      if (place === 0) pointerMap = page;
      // A free page may still show rows that were deleted.
      else if (page[0] === TABLE_LEAF && pointerMap?.[(place - 1) * POINTER_BYTES] !== FREE_PAGE)
        yield* rowsOn(page, readPage);
    }
  } finally {
    closeSync(fd);
  }
}

function* rowsOn(page: Buffer, readPage: ReadPage): Generator<SqlValue[]> {
  for (let cell = 0; cell < page.readUInt16BE(3); cell++) {
    try {
      yield rowAt(page, page.readUInt16BE(8 + 2 * cell), readPage);
    } catch (error) {
      // Damaged bytes lead out of bounds.
      if (!(error instanceof RangeError)) throw error;
    }
  }
}

function rowAt(page: Buffer, offset: number, readPage: ReadPage): SqlValue[] {
  const [size, afterSize] = varintAt(page, offset);
  const [rowid, start] = varintAt(page, afterSize);
  if (size <= MOST_LOCAL_BYTES) return [rowid, ...valuesIn(page.subarray(start, start + size))];

  const fitted = LEAST_LOCAL_BYTES + ((size - LEAST_LOCAL_BYTES) % OVERFLOW_BYTES);
  const local = fitted <= MOST_LOCAL_BYTES ? fitted : LEAST_LOCAL_BYTES;
  const parts = [page.subarray(start, start + local)];
  const seen = new Set<number>();
  for (let next = page.readUInt32BE(start + local); local + seen.size * OVERFLOW_BYTES < size; ) {
    const overflow = seen.has(next) ? undefined : readPage(next);
    if (!overflow) throw new RangeError("The row's next page is missing.");
    seen.add(next);
    parts.push(overflow.subarray(4));
    next = overflow.readUInt32BE(0);
  }
  return [rowid, ...valuesIn(Buffer.concat(parts, size))];
}

function valuesIn(record: Buffer): SqlValue[] {
  const values: SqlValue[] = [];
  let [at, typeAt] = varintAt(record, 0);
  for (const headerEnd = at; typeAt < headerEnd; ) {
    const [type, next] = varintAt(record, typeAt);
    const bytes = type >= 12 ? Math.floor((type - 12) / 2) : type >= 8 ? 0 : (INTEGER_BYTES[type] ?? 8);
    values.push(valueOfType(type, record.subarray(at, at + bytes)));
    [typeAt, at] = [next, at + bytes];
  }
  if (at !== record.length) throw new RangeError("The row's values do not fill it.");
  return values;
}

/** Numbers of eight bytes come as null. Nothing that salvage needs is that large. */
function valueOfType(type: number, bytes: Buffer): SqlValue {
  if (type >= 12) return bytes;
  if (type === 8 || type === 9) return type - 8;
  return INTEGER_BYTES[type] ? bytes.readIntBE(0, bytes.length) : null;
}

function varintAt(bytes: Buffer, offset: number): [value: number, next: number] {
  for (let value = 0, at = offset; ; ) {
    const byte = bytes.readUInt8(at++);
    value = value * 128 + (byte & 127);
    if (byte < 128) return [value, at];
  }
}
