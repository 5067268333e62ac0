import { resolve } from "node:path";
import * as v from "valibot";
import { argumentProblem, dictionary, fields, path } from "../../actors/basics/validation.js";
import type { RuntimeEnv } from "../../machines/job-spec.js";

const MAX_LIST_LENGTH = 10_000;
const LONGEST_SETUP_SECONDS = 10 * 365 * 86_400;

const envVars = dictionary<string>((name, value) => {
  if (!/^[^=\0]+$/.test(name)) return "is not a variable's name, which must not be empty or contain = or NUL";
  return argumentProblem(typeof value === "string" ? `${name}=${value}` : value);
});

const flag = v.optional(v.boolean("must be true or false"));

const word = v.custom<string>(
  (input) => argumentProblem(input) === undefined,
  ({ input }) => argumentProblem(input) as string,
);

function listOf(item: v.GenericSchema<string>, what: string) {
  return v.pipe(
    v.array(item, `must be an array of ${what}`),
    v.maxLength(MAX_LIST_LENGTH, `must have at most ${MAX_LIST_LENGTH} entries`),
  );
}

const localPath = v.pipe(
  path,
  v.check(
    (text) => !/^[a-z][a-z0-9+.-]*:\/\//i.test(text),
    "is a URI, and those are not supported yet. Give a path on this machine",
  ),
);

const requirements = listOf(word, "requirements");

const pipSettings = fields({
  packages: requirements,
  pipCheck: flag,
  pipVersion: v.optional(word),
  pipInstallOptions: v.optional(listOf(word, "arguments")),
});

const TIMEOUT_RULE = "must be a number of seconds above 0, or -1 for no limit";

const config = fields({
  setupTimeoutSeconds: v.optional(
    v.pipe(
      v.number(TIMEOUT_RULE),
      v.check((seconds) => seconds === -1 || (seconds > 0 && seconds <= LONGEST_SETUP_SECONDS), TIMEOUT_RULE),
    ),
  ),
  eagerInstall: flag,
  logFiles: v.optional(listOf(word, "file names")),
});

const USE_PIP = "is not supported yet. List the packages under pip";
const USE_A_CLUSTER = "is not supported yet. Run the job on the kubernetes executor, which takes an image";
const NOT_YET = { conda: USE_PIP, uv: USE_PIP, container: USE_A_CLUSTER, imageUri: USE_A_CLUSTER };

export const runtimeEnvSchema = fields(
  {
    envVars: v.optional(envVars),
    workingDir: v.optional(localPath),
    excludes: v.optional(listOf(word, "patterns")),
    pyModules: v.optional(listOf(localPath, "paths")),
    npm: v.optional(listOf(v.pipe(word, v.regex(/^[^-]/, "must name a package, and not be an option")), "packages")),
    pip: v.optional(
      v.lazy((input) => (typeof input === "object" && !Array.isArray(input) ? pipSettings : requirements)),
    ),
    config: v.optional(config),
    _ray_commit: v.optional(word),
  },
  NOT_YET,
);

/** Makes the paths absolute, from the job's `cwd`. */
export function resolvePaths(runtimeEnv: RuntimeEnv, cwd: string): void {
  if (runtimeEnv.workingDir) runtimeEnv.workingDir = resolve(cwd, runtimeEnv.workingDir);
  if (runtimeEnv.pyModules) runtimeEnv.pyModules = runtimeEnv.pyModules.map((module) => resolve(cwd, module));
}

export function usesPackages(runtimeEnv: RuntimeEnv | undefined): boolean {
  if (!runtimeEnv) return false;
  const { pyModules, npm, pip } = runtimeEnv;
  const requirements = Array.isArray(pip) ? pip : pip?.packages;
  return Boolean(npm?.length || requirements?.length || pyModules?.some(isWheel));
}

export const isWheel = (module: string): boolean => module.endsWith(".whl");

/** Whether there is more to the environment than variables. */
export function needsSetUp(runtimeEnv: RuntimeEnv | undefined): boolean {
  return Boolean(runtimeEnv?.workingDir || runtimeEnv?.pyModules?.length) || usesPackages(runtimeEnv);
}
