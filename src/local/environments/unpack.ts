import { isUtf8 } from "node:buffer";
import { constants, createWriteStream } from "node:fs";
import { chmod, mkdir, realpath, symlink } from "node:fs/promises";
import { dirname, join, normalize } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { crc32 } from "node:zlib";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { NO_SUCH_PATH, orIf } from "../../../actors/basics/errors.js";
import {
  checkCopyLimits,
  compilePatterns,
  isWithin,
  type ListingOptions,
  staysInside,
} from "../../system/list-files.js";

const LONGEST_LINK_BYTES = 4096;

/** Unpacks a zip, with its modes. Resolves to the number of files. */
export async function unpack(archive: string, destination: string, options: ListingOptions): Promise<number> {
  const zip = await yauzl.openPromise(archive, { autoClose: false });
  try {
    const entries = await wantedEntries(zip, options);
    const links = new Map<string, string>();
    const folders = new Set<string>();
    let files = 0;
    await mkdir(destination, { recursive: true });
    for (const [name, entry] of entries) {
      options.signal?.throwIfAborted();
      const path = join(destination, name);
      const mode = entry.externalFileAttributes >>> 16;
      const folder = name.endsWith("/") ? path : dirname(path);
      if (!folders.has(folder)) await mkdir(folder, { recursive: true });
      folders.add(folder);
      if (name.endsWith("/")) continue;
      if ((mode & constants.S_IFMT) === constants.S_IFLNK && entry.uncompressedSize <= LONGEST_LINK_BYTES) {
        links.set(name, await text(contentOf(zip, name, entry)));
      } else {
        await pipeline(contentOf(zip, name, entry), createWriteStream(path), { signal: options.signal });
        // A zip made on Windows has no modes.
        if (mode & 0o777) await chmod(path, mode & 0o777);
        files++;
      }
    }
    await createLinks(await realpath(destination), links);
    return files;
  } finally {
    zip.close();
  }
}

/** The whole index is checked before anything is written. yauzl then holds each entry to its declared size. */
async function wantedEntries(zip: ZipFile, { excludes = [], signal }: ListingOptions): Promise<Map<string, Entry>> {
  checkCopyLimits(zip.entryCount, 0);
  const patterns = compilePatterns(excludes);
  const entries = new Map<string, Entry>();
  let bytes = 0;
  for await (const entry of zip.eachEntry()) {
    signal?.throwIfAborted();
    // macOS writes UTF-8 names without saying so.
    const written = isUtf8(entry.fileNameRaw) ? entry.fileNameRaw.toString().replaceAll("\\", "/") : entry.fileName;
    if (!staysInside(".", written)) throw leadsOutside(written);
    const name = normalize(written);
    if (patterns.ignores(name)) continue;
    entries.set(name, entry);
    bytes += entry.uncompressedSize;
    checkCopyLimits(entries.size, bytes);
  }
  return entries;
}

async function* contentOf(zip: ZipFile, name: string, entry: Entry): AsyncGenerator<Buffer> {
  let checksum = 0;
  for await (const chunk of await zip.openReadStreamPromise(entry)) {
    checksum = crc32(chunk, checksum);
    yield chunk;
  }
  if (checksum !== entry.crc32) throw new Error(`its entry ${JSON.stringify(name)} is damaged`);
}

/** Links come last, when every parent is a real folder, so nothing is ever written through one. */
async function createLinks(root: string, links: ReadonlyMap<string, string>): Promise<void> {
  for (const [name, target] of links) {
    if (!staysInside(name, target)) throw leadsOutside(name);
    await symlink(target, join(root, name));
  }
  // One link can climb out by way of another. A broken one is judged by where a write through it would land.
  for (const [name, target] of links) {
    const path = join(root, name);
    const place = await realpath(path)
      .catch(orIf(undefined, ...NO_SUCH_PATH))
      .then((found) => found ?? realpath(`${dirname(path)}/${dirname(target)}`))
      .catch(orIf(root, ...NO_SUCH_PATH));
    if (!isWithin(root, place)) throw leadsOutside(name);
  }
}

function leadsOutside(name: string): Error {
  return new Error(`its entry ${JSON.stringify(name)} leads outside its folder`);
}
