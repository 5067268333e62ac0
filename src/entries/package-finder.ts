import { type ResolveHook, register } from "node:module";
import { pathToFileURL } from "node:url";
import { codeOf } from "../../actors/basics/errors.js";

// Preloaded into a job's Node.js programs, this does for `import` what NODE_PATH does for `require`.
const { searchParams } = new URL(import.meta.url);
const fallback = pathToFileURL(`${searchParams.get("folder")}/`).href;

export const resolve: ResolveHook = async (specifier, context, next) => {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (codeOf(error) !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) throw error;
    return next(specifier, { ...context, parentURL: fallback });
  }
};

if (!searchParams.has("asHook")) register(`${import.meta.url}&asHook`);
