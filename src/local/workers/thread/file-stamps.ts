import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { NO_SUCH_PATH, unless } from "../../../../actors/basics/errors.js";

/** One module's use of another, with how the files looked at that moment. */
export interface Import {
  parent: string;
  file: string;
  stamps: [path: string, stamp: string][];
}

/** Changes when a file is edited or replaced, or when the path leads to another file or folder. */
export function stampOf(path: string): string {
  const stats = unless(NO_SUCH_PATH, () => statSync(path, { throwIfNoEntry: false }));
  if (!stats) return "";
  return stats.isDirectory() ? `${stats.dev} ${stats.ino}` : `${stats.dev} ${stats.ino} ${stats.size} ${stats.ctimeMs}`;
}

/** `written` is the path as the module gave it, which may lead through a link. */
export function importOf(parent: string, file: string, written: string | undefined): Import {
  // Of a package, only the file that the project imports is watched. Installing anew replaces that too.
  const watched = parent.includes("/node_modules/") ? [] : [file];
  if (watched.length > 0 && written !== undefined && written !== file) watched.push(written, dirname(written));
  return { parent, file, stamps: watched.map((path) => [path, stampOf(path)]) };
}

export function describeImport(specifier: string, parentUrl: string | undefined, url: string): Import | undefined {
  if (!parentUrl?.startsWith("file:") || !url.startsWith("file:")) return undefined;
  const written = /^(\.{0,2}\/|file:)/.test(specifier) ? fileURLToPath(new URL(specifier, parentUrl)) : undefined;
  return importOf(fileURLToPath(parentUrl), fileURLToPath(url), written);
}

export const describeRequire = (specifier: string, parent: string, file: string): Import =>
  importOf(parent, file, /^\.{0,2}\//.test(specifier) ? resolve(dirname(parent), specifier) : undefined);
