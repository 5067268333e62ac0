import { existsSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { randomName } from "../../actors/basics/ids.js";
import { removeTree } from "../system/remove-tree.js";
import { PACKAGES_NAME, packagesPathOf } from "./environment-paths.js";

/**
 * Removes from the package cache what an interrupted install left, and with `all` the packages too. No install may be
 * under way. The names are freed at once, so one may begin while the files are going.
 */
export async function clearPackages(stateDir: string, { all }: { all: boolean }): Promise<void> {
  const cache = packagesPathOf(stateDir);
  if (!existsSync(cache)) return;
  const doomed = readdirSync(cache, { withFileTypes: true }).flatMap((entry) => {
    const [isOurs, scratchSuffix] = PACKAGES_NAME.exec(entry.name) ?? [];
    const path = join(cache, entry.name);
    if (scratchSuffix) return [path];
    if (!isOurs || (entry.isDirectory() && !all)) return [];
    const aside = `${path}.${randomName(6)}`;
    renameSync(path, aside);
    return [aside];
  });
  for (const path of doomed) await removeTree(path);
}
