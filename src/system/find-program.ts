import { accessSync, constants, statSync } from "node:fs";
import { resolve } from "node:path";
import { NO_SUCH_PATH, unless } from "../../actors/basics/errors.js";

const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";

/** Looks a program up in the job's own PATH and directory, where `posix_spawnp` would use the launcher's. */
export function findProgram(name: string, cwd: string, path = DEFAULT_PATH): string | undefined {
  if (name.includes("/")) return resolve(cwd, name);
  return path
    .split(":")
    .map((directory) => resolve(cwd, directory, name))
    .find(isExecutableFile);
}

function isExecutableFile(path: string): boolean {
  const isFile = (): boolean => statSync(path, { throwIfNoEntry: false })?.isFile() === true;
  return unless(NO_SUCH_PATH, () => isFile() && accessSync(path, constants.X_OK) === undefined) === true;
}
