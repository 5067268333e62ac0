import { createRequire } from "node:module";
import { isAbsolute, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { tolerate } from "../basics/errors.js";

const PRELOAD = /^(--require|-r|--import|--loader|--experimental-loader)$/;
const WITH_VALUE = /^(--require|-r|--import|--loader|--experimental-loader|--conditions|-C|--disable-warning)$/;
const ALONE =
  /^--(no-)?(experimental-(strip-types|transform-types|detect-module|require-module|vm-modules|wasm-modules|import-meta-resolve|sqlite)|strip-types|enable-source-maps|preserve-symlinks|warnings|deprecation)$/;

/** Flags that say what the host itself runs, or that claim a port, a file or a name for it. */
const ABOUT_THE_HOST =
  /^(-[epci]|-pe|--(eval|print|check|interactive|input-type|entry-url|run|title|(no-)?(inspect|debug|watch|test|experimental-test|env-file|prof|cpu-prof|heap-prof|build-snapshot|snapshot-blob)(-.*)?))$/;

/** The host's flags, each with its value if it has one. Preloads are named so that they are found from anywhere. */
function hostFlags(): [name: string, ...value: string[]][] {
  const flags: [string, ...string[]][] = [];
  for (const word of process.execArgv) {
    const last = flags.at(-1);
    const [name = "", ...rest] = word.split("=");
    const isValue = !word.startsWith("-") || (last?.length === 1 && /^(-e|-pe|--eval)$/.test(last[0]));
    if (last && isValue) last.push(word);
    else flags.push(rest.length > 0 ? [name, rest.join("=")] : [name]);
  }
  return flags.map(([name, ...value]) => [
    name,
    ...value.map((text) => (PRELOAD.test(name) ? fromAnywhere(name, text) : text)),
  ]);
}

const wordsOf = ([name, ...value]: string[]): string[] =>
  name?.startsWith("--") && !PRELOAD.test(name) ? [[name, ...value].join("=")] : [name as string, ...value];

/** The host's Node.js flags, for a process of ours that runs the user's code. */
export const jobFlags = (): string[] =>
  hostFlags()
    .filter(([name]) => !ABOUT_THE_HOST.test(name))
    .flatMap(wordsOf);

/** Those that decide how modules load, for a thread of the host. It cannot be given most others, and shares them anyway. */
export const loaderFlags = (): string[] =>
  hostFlags()
    .filter(([name]) => WITH_VALUE.test(name) || ALONE.test(name))
    .flatMap(wordsOf);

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
