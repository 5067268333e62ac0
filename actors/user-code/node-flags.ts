import { createRequire } from "node:module";
import { isAbsolute, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { tolerate } from "../basics/errors.js";

const WITH_VALUE = /^(--require|-r|--import|--loader|--experimental-loader|--conditions|-C|--disable-warning)$/;
const ALONE =
  /^--(no-)?(experimental-(strip-types|transform-types|detect-module|require-module|vm-modules|wasm-modules|import-meta-resolve|sqlite)|strip-types|enable-source-maps|preserve-symlinks|warnings|deprecation)$/;

/**
 * The host's Node.js flags that decide how modules load, which its threads and processes need too.
 * The others, such as `--eval`, `--inspect`, `--watch` and `--test`, are about the host alone.
 */
export function loaderFlags(execArgv: readonly string[] = process.execArgv): string[] {
  const flags: string[] = [];
  for (let index = 0; index < execArgv.length; index++) {
    const [name = "", ...rest] = (execArgv[index] as string).split("=");
    if (ALONE.test(name)) flags.push(name);
    if (!WITH_VALUE.test(name)) continue;
    const value = rest.length > 0 ? rest.join("=") : (execArgv[++index] as string);
    flags.push(name, /require|-r$|import|loader/.test(name) ? fromAnywhere(name, value) : value);
  }
  return flags;
}

/** The host's limit on its heap, for a process of ours that runs the user's code. A thread cannot be given this flag. */
export function heapFlags(): string[] {
  return process.execArgv.filter((flag) => /^--max[-_]old[-_]space[-_]size=/.test(flag));
}

/** Node.js looks for a preload from the working directory, and a job may have another. */
function fromAnywhere(flag: string, specifier: string): string {
  if (isAbsolute(specifier) || /^\w+:/.test(specifier)) return specifier;
  const isRequired = /require|-r$/.test(flag);
  if (specifier.startsWith(".")) return isRequired ? resolve(specifier) : pathToFileURL(specifier).href;
  try {
    const path = createRequire(resolve("index.js")).resolve(specifier);
    return isRequired ? path : pathToFileURL(path).href;
  } catch (error) {
    tolerate(error, "MODULE_NOT_FOUND", "ERR_PACKAGE_PATH_NOT_EXPORTED");
    // A package with only an `import` condition, which is still found from this directory.
    return specifier;
  }
}
