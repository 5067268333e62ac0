import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import threads from "node:worker_threads";

let registration: Promise<void> | undefined;

/**
 * Where Node.js cannot tell a loader's thread from a user's (before 22.14), tsx hooks `import` on the main thread only,
 * even when a worker preloads it. Its API does the rest.
 */
export function registerTsxOnThisThread(): Promise<void> {
  registration ??= register();
  return registration;
}

async function register(): Promise<void> {
  if (threads.isMainThread || "isInternalThread" in threads) return;
  const loader = process.execArgv.find((flag) => /^file:.*\/tsx\/dist\/(loader|esm\/index)\.mjs$/.test(flag));
  if (!loader && !/--import[= ]tsx\b/.test(process.env.NODE_OPTIONS ?? "")) return;
  // The CommonJS build of that API looks for its hooks in the wrong folder.
  const api = createRequire(loader ?? `${process.cwd()}/`)
    .resolve("tsx/esm/api")
    .replace(/\.cjs$/, ".mjs");
  (await import(pathToFileURL(api).href)).register();
}
