import { realpathSync } from "node:fs";
import { resolve } from "node:path";

let original: string | undefined;

/** Makes the state folder this keeper's working directory, so that its files are still found after a rename. */
export function enterStateFolder(keeperDirectory: string): void {
  original = `${resolve(keeperDirectory, "../..")}/`;
  process.chdir(original);
}

/** The way to a file that the host named. */
export const inStateFolder = (path: string): string =>
  original && path.startsWith(original) ? path.slice(original.length) : path;

/** The same, for another process. */
export const presentPathOf = (path: string): string => resolve(realpathSync.native("."), inStateFolder(path));
