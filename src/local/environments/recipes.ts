import { readFile, realpath, stat, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { orIf } from "../../../actors/basics/errors.js";
import type { PipSettings } from "../../../machines/job-spec.js";
import { findProgram } from "../../system/find-program.js";
import { digestLocalSources, digestOf } from "./fingerprint.js";

/** How to fill one folder of the package cache. */
export interface Recipe {
  readonly tool: "npm" | "pip";
  /** Equal for recipes that give the same packages. */
  readonly key: string;
  readonly cwd: string;
  readonly env: Record<string, string>;
  /** The commands that fill `folder`. `scratch` is for their other files. */
  steps(folder: string, scratch: string): Promise<string[][]>;
}

export interface RecipeContext {
  cwd: string;
  /** What the job adds to the host's environment. */
  env: Record<string, string>;
  /** The host's environment with those additions. */
  wholeEnv: Record<string, string>;
  workingCopy: string | undefined;
  stateDir: string;
  signal: AbortSignal;
}

const WORKING_DIR_VARIABLE = /\$\{RAY_RUNTIME_ENV_CREATE_WORKING_DIR\}/g;

// Unlike --system-site-packages, this also passes on the packages of a Python that is itself in a virtual environment.
const CREATE_VENV = `import sys
sys.path[:] = filter(None, sys.path)
import glob, importlib.util, site, venv
venv.create(sys.argv[1], symlinks=True, with_pip=importlib.util.find_spec("pip") is None)
folders = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
with open(glob.glob(glob.escape(sys.argv[1]) + "/lib/*/site-packages")[0] + "/~inherited.pth", "w") as file:
    file.writelines("import site; site.addsitedir(%s)\\n" % ascii(folder) for folder in folders)`;

export async function npmRecipe(packages: readonly string[], context: RecipeContext): Promise<Recipe> {
  const { cwd, env, stateDir, signal } = context;
  const npm = programOf(["npm"], context);
  const excludes = ["node_modules", ".git"];
  const sources = await digestLocalSources(packages, cwd, { excludes, without: stateDir, signal });
  // Native addons are built for one Node.js.
  const node = await identify(programOf(["node"], context));
  // --install-links copies a local folder, where npm would link to it and let later edits reach the cache.
  const flags = ["--install-links", "--no-global", "--no-audit", "--no-fund", "--no-update-notifier"];
  const settingsFile = join(cwd, ".npmrc");
  // In the home folder it is the user's file, which npm reads anyway.
  const projectSettings =
    cwd === context.wholeEnv.HOME ? "" : await readFile(settingsFile, "utf8").catch(orIf("", "ENOENT", "ENOTDIR"));
  return {
    tool: "npm",
    key: digestOf([packages, sources, node, projectSettings, settingsIn(env, /^npm_config_/i)]),
    cwd,
    env,
    async steps(folder) {
      // npm looks for a project's settings under --prefix. A link keeps their tokens out of the cache.
      if (projectSettings) await symlink(settingsFile, join(folder, ".npmrc"));
      // npm cannot install through a link to its folder.
      return [[npm, "install", "--prefix", await realpath(folder), ...flags, ...packages]];
    },
  };
}

export async function pipRecipe(settings: PipSettings, context: RecipeContext): Promise<Recipe> {
  const { cwd, env, workingCopy = cwd, stateDir, signal } = context;
  const python = programOf(["python3", "python"], context);
  const expand = (text: string): string => text.replace(WORKING_DIR_VARIABLE, () => workingCopy);
  const lines = settings.packages.flatMap((line) => expand(line).split(/\r?\n/));
  const options = (settings.pipInstallOptions ?? []).map(expand);
  // Building a local project leaves these in its folder.
  const excludes = [".git", ".venv", "__pycache__", "*.egg-info", "/build"];
  const optionLines = options.map((option, index) =>
    /^-[a-z]$|^--[^=]*$/.test(option) ? `${option} ${options[index + 1]}` : option,
  );
  const fromEnv = [context.wholeEnv.PIP_FIND_LINKS, context.wholeEnv.PIP_CONSTRAINT].flatMap(
    (paths) => paths?.split(/\s+/) ?? [],
  );
  const named = [
    ...lines,
    ...optionLines.filter((line) => line.startsWith("-")),
    ...fromEnv.map((path) => `-f ${path}`),
  ];
  const sources = await digestLocalSources(named, cwd, { excludes, without: stateDir, signal });
  const mentioned = Object.entries(context.wholeEnv).filter(([name]) =>
    lines.some((line) => line.includes(`\${${name}}`)),
  );

  return {
    tool: "pip",
    key: digestOf([settings, sources, await identify(python), settingsIn(env, /^PIP_/), mentioned]),
    cwd,
    // pip would take what the job's own PYTHONPATH offers as installed, for every job that shares the result.
    env: { ...env, PYTHONPATH: "", PIP_DISABLE_PIP_VERSION_CHECK: "1", PIP_NO_INPUT: "1" },
    async steps(folder, scratch) {
      const requirements = join(scratch, "requirements.txt");
      await writeFile(requirements, lines.map((line) => anchorInclude(line, cwd)).join("\n"));
      const pip = [join(folder, "venv/bin/python"), "-m", "pip"];
      const { pipVersion, pipCheck } = settings;
      return [
        [python, "-c", CREATE_VENV, join(folder, "venv")],
        ...(pipVersion ? [[...pip, "install", ...options, `pip${pipVersion.replace(/^(?=\d)/, "==")}`]] : []),
        [...pip, "install", ...options, "-r", requirements],
        ...(pipCheck ? [[...pip, "check"]] : []),
      ];
    },
  };
}

/** pip looks for an included file beside the one that includes it, which is ours. */
function anchorInclude(line: string, cwd: string): string {
  const [, option, path] = /^\s*(-[rc]|--requirement|--constraint)[\s=]*["']?(.+?)["']?\s*$/.exec(line) ?? [];
  return path && !/:\/\/|^\$/.test(path) ? `${option} ${JSON.stringify(resolve(cwd, path))}` : line;
}

function programOf(names: readonly string[], { cwd, wholeEnv }: RecipeContext): string {
  const program = names.map((name) => findProgram(name, cwd, wholeEnv.PATH)).find(Boolean);
  if (!program) throw new Error(`${names[0]} is not on the job's PATH. Install it, or set PATH in envVars`);
  return program;
}

async function identify(program: string): Promise<unknown> {
  const { size, mtimeMs } = await stat(program);
  return [program, size, mtimeMs];
}

const settingsIn = (env: Record<string, string>, names: RegExp): unknown =>
  Object.entries(env)
    .filter(([name]) => names.test(name))
    .sort();
