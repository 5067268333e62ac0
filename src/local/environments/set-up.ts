import { appendFileSync } from "node:fs";
import { copyFile, mkdir, realpath, stat, symlink } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { codeOf, messageOf } from "../../../actors/basics/errors.js";
import type { RuntimeEnv } from "../../../machines/job-spec.js";
import type { Attempt } from "../../jobs/executor.js";
import { isWheel } from "../../jobs/runtime-env.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../../system/durable-files.js";
import { entryPath } from "../../system/entry-path.js";
import { hostEnvironment } from "../../system/host-environment.js";
import { isWithin, type ListingOptions } from "../../system/list-files.js";
import { removeTree } from "../../system/remove-tree.js";
import { copyFolder } from "./copy-folder.js";
import type { PackageCache } from "./package-cache.js";
import { npmRecipe, pipRecipe, type RecipeContext } from "./recipes.js";
import { unpack } from "./unpack.js";

export interface SetUpContext {
  stateDir: string;
  workPath: string;
  cache: PackageCache;
  signal: AbortSignal;
}

/** Builds an attempt's environment from nothing, and resolves to the attempt as it is to be started. */
export async function setUp(attempt: Attempt, { workPath, cache, signal, ...context }: SetUpContext): Promise<Attempt> {
  const { workingDir, excludes, pyModules = [], npm = [], pip = [] } = attempt.spec.runtimeEnv as RuntimeEnv;
  const log = (output: string | Buffer): void => appendFileSync(attempt.logPath, output, { mode: PRIVATE_FILE });
  const stateDir = await realpath(context.stateDir);
  const listing = { excludes, without: stateDir, signal };
  const hostEnv = hostEnvironment();
  const spec = { ...attempt.spec };
  const env = { ...attempt.env };
  const prepend = (name: string, ...paths: string[]): void => {
    env[name] = [...paths, env[name] ?? hostEnv[name]].filter(Boolean).join(":");
  };
  await removeTree(workPath);
  await mkdir(workPath, { recursive: true, mode: PRIVATE_DIRECTORY });

  const workingCopy = workingDir && join(workPath, "files");
  if (workingDir && workingCopy) {
    const files = await about(`workingDir ${JSON.stringify(workingDir)}`, copy(workingDir, workingCopy, listing));
    log(`[troupe] Copied ${files} ${files === 1 ? "file" : "files"} from ${workingDir} to ${workingCopy}\n`);
    spec.cwd = workingCopy;
    if (spec.module !== undefined && isWithin(workingDir, spec.module))
      spec.module = join(workingCopy, relative(workingDir, spec.module));
  }

  const wheels = pyModules.filter(isWheel);
  const importRoots: string[] = [];
  for (const module of pyModules.filter((path) => !wheels.includes(path))) {
    const root = join(workPath, "modules", String(importRoots.length));
    await about(`the module ${JSON.stringify(module)}`, copyModule(module, root, listing));
    log(`[troupe] Copied ${module} to ${root}\n`);
    importRoots.push(root);
  }
  if (workingCopy) importRoots.push(workingCopy);
  // Ray keeps the host's entries behind the job's own.
  if (importRoots.length > 0 && env.PYTHONPATH && hostEnv.PYTHONPATH) env.PYTHONPATH += `:${hostEnv.PYTHONPATH}`;
  if (importRoots.length > 0) prepend("PYTHONPATH", ...importRoots);

  const wholeEnv = { ...hostEnv, ...attempt.env };
  const forRecipes: RecipeContext = {
    cwd: attempt.spec.cwd,
    env: attempt.env,
    wholeEnv,
    workingCopy,
    stateDir,
    signal,
  };
  const pipSettings = Array.isArray(pip) ? { packages: pip } : pip;
  const requirements = [...pipSettings.packages, ...wheels.map((wheel) => pathToFileURL(wheel).href)];
  if (requirements.length > 0) {
    const recipe = pipRecipe({ ...pipSettings, packages: requirements }, forRecipes);
    const folder = await about(
      "the pip packages",
      recipe.then((ready) => cache.provide(ready, log, signal)),
    );
    env.VIRTUAL_ENV = join(folder, "venv");
    prepend("PATH", join(folder, "venv/bin"));
  }

  if (npm.length > 0) {
    const folder = await about(
      "the npm packages",
      npmRecipe(npm, forRecipes).then((ready) => cache.provide(ready, log, signal)),
    );
    const packages = join(folder, "node_modules");
    prepend("PATH", join(packages, ".bin"));
    prepend("NODE_PATH", packages);
    // Node.js looks for packages in the folders above a file. Outside the copy, `import` has to be told where they are.
    if (workingCopy) await symlink(packages, join(workPath, "node_modules"));
    else env.NODE_OPTIONS = `${wholeEnv.NODE_OPTIONS ?? ""} --import=${finderFor(folder)}`.trim();
  }
  return { ...attempt, spec, env };
}

async function copy(source: string, destination: string, listing: ListingOptions): Promise<number> {
  const stats = await stat(source);
  if (stats.isDirectory()) return copyFolder(source, destination, listing);
  if (!stats.isFile()) throw new Error("it is neither a folder nor a zip");
  return unpack(source, destination, listing);
}

/** A folder or a file goes under its own name. A zip has that name inside it, so `excludes` would count from too high. */
async function copyModule(source: string, root: string, listing: ListingOptions): Promise<void> {
  await mkdir(root, { recursive: true });
  if ((await stat(source)).isDirectory()) await copyFolder(source, join(root, basename(source)), listing);
  else if (source.endsWith(".py")) await copyFile(source, join(root, basename(source)));
  else await copy(source, root, { signal: listing.signal });
}

function finderFor(folder: string): string {
  return `${pathToFileURL(entryPath("package-finder"))}?${new URLSearchParams({ folder })}`;
}

function about<Result>(subject: string, work: Promise<Result>): Promise<Result> {
  return work.catch((cause) => {
    const why = codeOf(cause) === "ENOENT" ? `${JSON.stringify(cause.path)} does not exist` : messageOf(cause);
    throw new Error(`could not provide ${subject}: ${why.replace(/\.$/, "")}.`, { cause });
  });
}
