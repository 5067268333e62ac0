import { statSync } from "node:fs";
import { codeOf, messageOf, NO_SUCH_PATH, unless } from "../../../actors/basics/errors.js";
import type { CommandSpec } from "../../../machines/job-spec.js";
import type { Attempt } from "../../jobs/executor.js";
import { findProgram } from "../../system/find-program.js";
import type { Invocation } from "../../system/processes/invocation.js";
import { TOKEN_VARIABLE } from "../../system/processes/process-table.js";

type Settings = "entrypoint" | "cwd" | "timeoutMs" | "stopSignal" | "stopGraceMs" | "memoryLimitBytes";

/** What the launcher needs to run a command and keep its limits, with or without a host. */
export type CommandOrder = Pick<CommandSpec, Settings> & Pick<Attempt, "env" | "logPath" | "maxLogBytes">;

export function commandOrderFor({ spec, env, logPath, maxLogBytes }: Attempt): CommandOrder {
  const { entrypoint, cwd, timeoutMs, stopSignal, stopGraceMs, memoryLimitBytes } = spec as CommandSpec;
  return { entrypoint, cwd, timeoutMs, stopSignal, stopGraceMs, memoryLimitBytes, env, logPath, maxLogBytes };
}

export type Program = Pick<CommandOrder, "entrypoint" | "cwd" | "env">;

/** How to start a program, as far as that does not depend on its output. */
export function invocationOf(
  token: string,
  { entrypoint, cwd, env }: Program,
  hostEnv: Record<string, string>,
): Omit<Invocation, "outputFd"> {
  // A job that runs a runtime of its own passes its token down, so the outer one still finds everything.
  const tokens = hostEnv[TOKEN_VARIABLE] ? `${hostEnv[TOKEN_VARIABLE]},${token}` : token;
  const ownEnv: Record<string, string> = { PWD: cwd, ...env, [TOKEN_VARIABLE]: tokens };
  if (typeof entrypoint === "string")
    return { file: "/bin/sh", argv: ["/bin/sh", "-c", entrypoint], cwd, hostEnv, ownEnv };
  const file = findProgram(entrypoint[0] as string, cwd, ownEnv.PATH ?? hostEnv.PATH);
  if (file === undefined) throw Object.assign(new Error(), { code: "ENOENT" });
  return { file, argv: entrypoint, cwd, hostEnv, ownEnv };
}

/** The system gives one code for a missing directory and a missing program. */
export function explainStartError({ entrypoint, cwd }: Program, error: unknown): string {
  if (!isDirectory(cwd)) return `its cwd ${JSON.stringify(cwd)} is not a directory. Create it, or set another cwd.`;
  const program = JSON.stringify(typeof entrypoint === "string" ? "/bin/sh" : entrypoint[0]);
  switch (codeOf(error)) {
    case "ENOENT":
      return `the program ${program}, or its interpreter, was not found. Check its name and the job's PATH.`;
    case "EACCES":
      return `permission to run ${program} in ${JSON.stringify(cwd)} was denied. Check that it is executable.`;
    case "E2BIG":
      return "its arguments and environment are more than the system allows. Pass the data in a file.";
    default:
      return `${program}: ${messageOf(error)}`;
  }
}

const isDirectory = (path: string): boolean => unless(NO_SUCH_PATH, () => statSync(path).isDirectory()) === true;
