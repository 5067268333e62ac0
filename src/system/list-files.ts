import type { Stats } from "node:fs";
import { readdir, readFile, readlink, realpath, stat } from "node:fs/promises";
import { dirname, isAbsolute, join, relative } from "node:path";
import ignore, { type Ignore } from "ignore";
import { codeOf } from "../../actors/basics/errors.js";

const MAX_COPY_BYTES = 10 * 1024 ** 3;
const MAX_COPY_FILES = 1_000_000;
const CLIMBS_OUT = /^\.\.(\/|$)/;

/** One thing below a folder. `path` is relative to that folder, with forward slashes. */
export type ListedFile =
  | { kind: "file"; path: string; source: string; mode: number; size: number }
  | { kind: "directory"; path: string; mode: number }
  | { kind: "link"; path: string; target: string };

export interface ListingOptions {
  /** Patterns as in `.gitignore`, which they overrule. */
  excludes?: readonly string[];
  /** Lists a relative link within the folder as a link. Any other link is always replaced by its target. */
  keepInnerLinks?: boolean;
  /** Takes no notice of `.gitignore` files. */
  includeGitIgnored?: boolean;
  /** The real path of a folder to leave out. */
  without?: string;
  signal?: AbortSignal;
}

interface Rules {
  /** The path from the root that its patterns count from. */
  prefix: string;
  patterns: Ignore;
}

export function compilePatterns(patterns: string | readonly string[]): Ignore {
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(patterns);
}

export function isWithin(folder: string, path: string): boolean {
  return !CLIMBS_OUT.test(relative(folder, path));
}

/** Throws once there is more than a job may be given. */
export function checkCopyLimits(files: number, bytes: number): void {
  if (files <= MAX_COPY_FILES && bytes <= MAX_COPY_BYTES) return;
  const limit = files > MAX_COPY_FILES ? `${MAX_COPY_FILES} files` : `${MAX_COPY_BYTES / 1024 ** 3} GiB`;
  throw new Error(`it holds more than the limit of ${limit}. Leave some out with excludes`);
}

/**
 * What a job gets of a folder, parents first: everything but what `excludes` and `.gitignore` files rule out, broken
 * links, links that lead in a circle, and sockets, pipes and devices.
 */
export async function listFiles(folder: string, options: ListingOptions = {}): Promise<ListedFile[]> {
  const root = await realpath(folder);
  const excludes: Rules = { prefix: "", patterns: compilePatterns(options.excludes ?? []) };
  const listed: ListedFile[] = [];
  let bytes = 0;

  async function visit(directory: string, prefix: string, inherited: Rules[], ancestors: string[]): Promise<void> {
    options.signal?.throwIfAborted();
    const entries = await readdir(directory, { withFileTypes: true });
    const hasOwnRules = entries.some((entry) => entry.name === ".gitignore" && entry.isFile());
    const own =
      hasOwnRules &&
      !options.includeGitIgnored &&
      compilePatterns(await readFile(join(directory, ".gitignore"), "utf8"));
    const gitRules = own ? [{ prefix, patterns: own }, ...inherited] : inherited;
    const rules = [excludes, ...gitRules];

    for (const entry of entries) {
      options.signal?.throwIfAborted();
      const path = prefix + entry.name;
      const location = join(directory, entry.name);
      const stats = await statUnlessBroken(location);
      if (isRuledOut((stats ?? entry).isDirectory() ? `${path}/` : path, rules)) continue;
      // Such a name cannot be found again by its decoded form.
      if (!stats && entry.name.includes("\ufffd") && !entry.isSymbolicLink())
        throw new Error(`the name of ${JSON.stringify(path)} is not UTF-8. Rename it, or leave it out with excludes`);
      if (!stats) continue;
      const source = entry.isSymbolicLink() ? await realpath(location) : location;
      const target = entry.isSymbolicLink() && options.keepInnerLinks ? await readlink(location) : undefined;
      const mode = stats.mode & 0o777;

      if (target && staysInside(path, target) && isWithin(root, source)) {
        listed.push({ kind: "link", path, target });
      } else if (stats.isFile()) {
        listed.push({ kind: "file", path, source, mode, size: stats.size });
        bytes += stats.size;
      } else if (stats.isDirectory() && source !== options.without && !ancestors.includes(source)) {
        listed.push({ kind: "directory", path, mode });
        await visit(source, `${path}/`, gitRules, [...ancestors, source]);
      }
      checkCopyLimits(listed.length, bytes);
    }
  }

  await visit(root, "", [], [root]);
  return listed;
}

/** Whether a link's text keeps it inside the top folder, wherever that is. */
export function staysInside(linkPath: string, target: string): boolean {
  return !isAbsolute(target) && !CLIMBS_OUT.test(join(dirname(linkPath), target));
}

/** The first set of rules with an opinion decides. */
function isRuledOut(path: string, rules: readonly Rules[]): boolean {
  let isLetIn = false;
  for (const { prefix, patterns } of rules) {
    const own = path.slice(prefix.length);
    const { ignored, unignored } = patterns.test(own);
    if (ignored && !isLetIn) return true;
    // Overruled patterns are told so, or they would go on to rule out all that is in the folder.
    if (ignored && own.endsWith("/")) patterns.add(`!/${own.replace(/[\\*?[]/g, "\\$&")}`);
    isLetIn ||= unignored;
  }
  return false;
}

function statUnlessBroken(path: string): Promise<Stats | undefined> {
  return stat(path).catch((error) =>
    ["ENOENT", "ELOOP", "ENOTDIR"].includes(codeOf(error) ?? "") ? undefined : Promise.reject(error),
  );
}
