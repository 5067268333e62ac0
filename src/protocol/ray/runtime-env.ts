import { invalidInput } from "../../../actors/basics/validation.js";
import { PACKAGE_SCHEME } from "../api.js";

type Settings = Record<string, unknown>;

const isSettings = (value: unknown): value is Settings => Boolean(value) && value?.constructor === Object;

export const toSnakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const toCamelCase = (name: string): string =>
  name.startsWith("_") ? name : name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());

/** Ray's keys differ from ours only in their case. Those under `pip` and `config` are ours too; variables' names are not. */
function renamed(settings: Settings, rename: (name: string) => string): Settings {
  const entries = Object.entries(settings).filter(([, value]) => value !== null && value !== undefined);
  return Object.fromEntries(
    entries.map(([name, value]) => {
      const isGroup = (name === "pip" || name === "config") && isSettings(value);
      return [rename(name), isGroup ? renamed(value, rename) : value];
    }),
  );
}

export const toRayRuntimeEnv = (runtimeEnv: object): Settings => renamed(runtimeEnv as Settings, toSnakeCase);

/** A Ray client's paths mean nothing here, so code has to come as uploaded packages. */
export function fromRayRuntimeEnv(sent: Settings): Settings {
  const ours = renamed(sent, toCamelCase);
  const { workingDir, pyModules } = ours;
  checkUploaded("runtime_env.working_dir", workingDir);
  if (Array.isArray(pyModules)) for (const uri of pyModules) checkUploaded("runtime_env.py_modules", uri);
  // The client has applied them, to paths that may not be the same as those in the zip.
  delete ours.excludes;
  return ours;
}

function checkUploaded(field: string, uri: unknown): void {
  if (typeof uri !== "string" || uri.startsWith(PACKAGE_SCHEME)) return;
  throw invalidInput(field, `must be an uploaded package, ${PACKAGE_SCHEME}NAME. Other URIs are not supported yet`);
}
