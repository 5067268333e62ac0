import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { unescape as unescapeUrl } from "node:querystring";
import { NO_SUCH_PATH, orIf } from "../../../actors/basics/errors.js";
import { type ListingOptions, listFiles } from "../../system/list-files.js";

const WORTH_REMEMBERING_BYTES = 1024 * 1024;
const SOURCE_OPTION = /^(-[rcefi]|--(requirement|constraint|editable|find-links|(extra-)?index-url))[\s=]*/;
const MOST_REMEMBERED = 1000;

/** Digests of large files by their identity and times, so that a folder of wheels is not read again for every job. */
const remembered = new Map<string, string>();

export const digestOf = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 24);

/** Digests of the files and folders on this machine that lines of packages and options name. */
export async function digestLocalSources(
  lines: readonly string[],
  cwd: string,
  options: ListingOptions,
): Promise<string[]> {
  const digests: string[] = [];
  const paths = new Set(lines.flatMap((line) => pathsIn(line, cwd)));
  for (const path of paths) {
    const stats = await stat(path).catch(orIf(undefined, ...NO_SUCH_PATH));
    if (stats?.isDirectory()) digests.push(await digestFolder(path, options));
    if (!stats?.isFile()) continue;
    digests.push(await digestFile(path, options.signal));
    if (!path.endsWith(".txt")) continue;
    // A requirements file names further files: other such files from its own folder, and packages from `cwd`.
    for (const line of (await readFile(path, "utf8")).split(/\r?\n/)) {
      for (const named of pathsIn(line, /^\s*-(r|c|-req|-con)/.test(line) ? resolve(path, "..") : cwd))
        paths.add(named);
    }
  }
  return digests;
}

/** Whatever might be a path. One too many only costs a look, where one too few would serve stale packages. */
function pathsIn(line: string, cwd: string): string[] {
  const text = line.replace(/(^|\s)#.*/, "").trim();
  const afterOption = text.replace(SOURCE_OPTION, "");
  const afterName = text.replace(/^@?[\w./[\],-]+\s*@\s*/, "");
  return [text, afterOption, afterName]
    .map((word) => word.replace(/\s*;.*|\s+--.*/, "").replace(/^["']|["']$|\[[\w ,.-]*\]$/g, ""))
    .flatMap((word) => (word.startsWith("file://") ? unescapeUrl(word.slice(7)) : word.replace(/^file:/, "")))
    .filter((word) => /[./]/.test(word) || (word !== "" && afterOption !== text))
    .map((word) => resolve(cwd, word));
}

async function digestFolder(folder: string, options: ListingOptions): Promise<string> {
  const parts: unknown[] = [];
  for (const entry of await listFiles(folder, { ...options, includeGitIgnored: true })) {
    if (entry.kind === "file") parts.push([entry.path, entry.mode, await digestFile(entry.source, options.signal)]);
  }
  return digestOf(parts);
}

async function digestFile(path: string, signal: AbortSignal | undefined): Promise<string> {
  const { dev, ino, size, mtimeMs, ctimeMs } = await stat(path);
  const identity = [dev, ino, size, mtimeMs, ctimeMs].join();
  const known = remembered.get(identity);
  if (known) return known;
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path, { signal })) hash.update(chunk);
  const digest = hash.digest("hex");
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  if (size >= WORTH_REMEMBERING_BYTES) remembered.set(identity, digest);
  return digest;
}
