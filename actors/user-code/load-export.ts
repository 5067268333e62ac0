import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { codeOf } from "../basics/errors.js";
import { registerTsxOnThisThread } from "./tsx-in-threads.js";

/** The module or its export does not exist, as opposed to the module throwing while it loads. */
export class MissingExport extends Error {}

/** One export of a user's ES, CommonJS or TypeScript module. */
export async function loadExport(module: string, exportName: string): Promise<unknown> {
  await registerTsxOnThisThread();
  const namespace = await import(pathToFileURL(module).href).catch((error) => {
    throw explainImportError(module, error);
  });
  // Node.js sees only some of a CommonJS module's names, and gives one compiled from ES a default inside its default.
  const commonJs = namespace.default;
  const exports = commonJs?.__esModule ? commonJs : namespace;
  const found = exports[exportName] ?? (Object.hasOwn(Object(commonJs), exportName) ? commonJs[exportName] : undefined);
  if (found !== undefined) return found;
  const names = new Set([...Object.keys(exports), ...Object.keys(Object(commonJs))]);
  const known = [...names].filter((name) => name !== "__esModule" && name !== "module.exports").slice(0, 20);
  throw new MissingExport(
    `${module} has no export ${JSON.stringify(exportName)}. ` +
      (known.length > 0 ? `Set exportName to one of ${known.join(", ")}.` : "It exports nothing."),
  );
}

function explainImportError(module: string, error: unknown): unknown {
  if (!existsSync(module))
    return new MissingExport(`the module ${module} does not exist. Give its path with the extension.`);
  if (codeOf(error) !== "ERR_UNKNOWN_FILE_EXTENSION" || !/\.[cm]?tsx?$/.test(module)) return error;
  return new MissingExport(
    `${module} is TypeScript. Compile it, or run the program under tsx or Node's type stripping.`,
  );
}
