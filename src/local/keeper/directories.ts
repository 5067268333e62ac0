import { mkdirSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { orIf } from "../../../actors/basics/errors.js";
import { randomName } from "../../../actors/basics/ids.js";
import { PRIVATE_DIRECTORY } from "../../system/durable-files.js";

// A keeper's folder is named after the inode of the folder that it was made in, which a copy does not share.
const NAME = /^keeper-[0-9a-z]{8}-\d+$/;

const inodeOf = (path: string): bigint => statSync(path, { bigint: true }).ino;

export function makeKeeperDirectory(parent: string): string {
  mkdirSync(parent, { recursive: true, mode: PRIVATE_DIRECTORY });
  const path = join(parent, `keeper-${randomName(8)}-${inodeOf(parent)}`);
  mkdirSync(path, { mode: PRIVATE_DIRECTORY });
  return path;
}

export const launchersPathOf = (stateDir: string): string => join(stateDir, "launchers");

/** The folders of all keepers that a state folder has. In one of format 1, functions had keepers of their own. */
export async function keeperDirectoriesOf(stateDir: string): Promise<string[]> {
  return (await Promise.all([launchersPathOf(stateDir), join(stateDir, "runners")].map(keeperDirectoriesIn))).flat();
}

/** Whatever else is there is the user's. */
async function keeperDirectoriesIn(parent: string): Promise<string[]> {
  const names = await readdir(parent).catch(orIf([], "ENOENT"));
  return names.filter((name) => NAME.test(name)).map((name) => join(parent, name));
}

/** The processes that a copy's ledger names are the original's, and may be alive and well. */
export function isCopy(directory: string): boolean {
  return !directory.endsWith(`-${inodeOf(dirname(directory))}`);
}
