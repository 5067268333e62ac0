import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { TroupeError } from "../../actors/basics/errors.js";

let packageDirectory: string | undefined;

/**
 * The file that a thread or process of ours starts from. It is found through the package's name, not beside this
 * module, so an app that bundles us still finds our files and never a namesake of its own.
 */
export function entryPath(name: string, extension = "js"): string {
  try {
    const from = import.meta.url ?? process.argv[1];
    packageDirectory ??= dirname(createRequire(from).resolve("troupe/package.json"));
    const path = join(packageDirectory, "dist", `${name}.${extension}`);
    if (existsSync(path)) return path;
    throw new Error(`${path} does not exist.`);
  } catch (cause) {
    throw new TroupeError(
      "PACKAGE_NOT_FOUND",
      "Troupe starts threads and processes from its own files, and cannot find them. If your app is bundled, " +
        'add "troupe" to the bundler\'s `external` setting and install it beside the bundle.',
      { cause },
    );
  }
}
