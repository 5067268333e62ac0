import { isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as v from "valibot";
import { invalidInput, path } from "../basics/validation.js";

const MODULE_RULE = "must be a path or a file: URL";
const url = v.instance(URL);

/** The fields that name one export of a user's module. */
export const exportFields = {
  // Not a union, which would word a refusal for each URL before accepting it.
  module: v.lazy((input) => (input instanceof URL ? url : path)),
  exportName: v.optional(v.pipe(v.string("must be a string"), v.maxLength(1000, "is too long")), "default"),
};

// Most jobs name the module that the job before them did, and then they share one string.
let lastModule = { name: "", cwd: "", path: "" };

export function resolveModule(module: string | URL, cwd: string): string {
  const name = typeof module === "string" ? module : module.href;
  if (name !== lastModule.name || cwd !== lastModule.cwd) lastModule = { name, cwd, path: pathOf(module, cwd) };
  return lastModule.path;
}

function pathOf(module: string | URL, cwd: string): string {
  if (typeof module === "string" && (isAbsolute(module) || !/^\w+:\/\//.test(module))) return resolve(cwd, module);
  try {
    return fileURLToPath(module);
  } catch {
    throw invalidInput("module", MODULE_RULE);
  }
}
