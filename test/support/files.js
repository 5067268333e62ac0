import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { tempDir } from "./runtime.js";

/** Fills a folder. A value is a file's text, `{ text, mode }`, or `{ link }`; a name that ends in / is a folder. */
export function writeTree(files, root = tempDir()) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    mkdirSync(name.endsWith("/") ? path : dirname(path), { recursive: true });
    if (typeof content.link === "string") symlinkSync(content.link, path);
    else if (!name.endsWith("/")) writeFileSync(path, content.text ?? content);
    if (content.mode) chmodSync(path, content.mode);
  }
  return root;
}

export const namesIn = (folder) => (existsSync(folder) ? readdirSync(folder).sort() : []);

/** Writes a zip of files given as for `writeTree`. It checks nothing, and takes a false `size` or `checksum`. */
export function writeZip(files, path = join(tempDir(), "files.zip")) {
  const numbers = (...pairs) =>
    Buffer.concat(pairs.map(([bytes, value]) => Buffer.from(Uint32Array.of(value).buffer, 0, bytes)));
  const [bodies, index] = [[], []];
  let offset = 0;
  for (const [fileName, given] of Object.entries(files)) {
    const content = typeof given === "string" ? { text: given } : given;
    const [name, data] = [Buffer.from(fileName), Buffer.from(content.link ?? content.text)];
    const mode = content.link ? 0o120777 : 0o100000 | (content.mode ?? 0o644);
    const sizes = [
      [4, content.checksum ?? crc32(data)],
      [4, data.length],
      [4, content.size ?? data.length],
    ];
    const shared = numbers(
      [2, 20],
      [2, 0],
      [2, content.size ? 8 : 0],
      [4, 0x210000],
      ...sizes,
      [2, name.length],
      [2, 0],
    );
    const body = Buffer.concat([numbers([4, 0x04034b50]), shared, name, data]);
    const trailer = numbers([4, 0], [2, 0], [4, mode * 0x10000], [4, offset]);
    bodies.push(body);
    index.push(Buffer.concat([numbers([4, 0x02014b50], [2, 0x314]), shared, trailer, name]));
    offset += body.length;
  }
  const directory = Buffer.concat(index);
  const end = numbers(
    [4, 0x06054b50],
    [4, 0],
    [2, index.length],
    [2, index.length],
    [4, directory.length],
    [4, offset],
    [2, 0],
  );
  writeFileSync(path, Buffer.concat([...bodies, directory, end]));
  return path;
}

/** What a job printed, without the lines of its set-up. */
export async function ownOutputOf(job) {
  await job.result();
  return (await job.logs()).replace(/^\[troupe\] .*\n/gm, "");
}
