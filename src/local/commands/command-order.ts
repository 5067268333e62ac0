import { closeSync, statSync } from "node:fs";
import { codeOf, messageOf, NO_SUCH_PATH, unless } from "../../../actors/basics/errors.js";
import type { CommandSpec } from "../../../machines/job-spec.js";
import type { Attempt } from "../../jobs/executor.js";
import { findProgram } from "../../system/find-program.js";
import { TOKEN_VARIABLE } from "../../system/processes/process-table.js";
import type { Exit, Leader, ProcessControl } from "./process-control.js";

type Settings = "entrypoint" | "cwd" | "timeoutMs" | "stopSignal" | "stopGraceMs" | "memoryLimitBytes";

/** What the launcher needs to run a command and keep its limits, with or without a host. */
export type CommandOrder = Pick<CommandSpec, Settings> & Pick<Attempt, "env" | "logPath" | "maxLogBytes">;

export function commandOrderFor({ spec, env, logPath, maxLogBytes }: Attempt): CommandOrder {
  const { entrypoint, cwd, timeoutMs, stopSignal, stopGraceMs, memoryLimitBytes } = spec as CommandSpec;
  return { entrypoint, cwd, timeoutMs, stopSignal, stopGraceMs, memoryLimitBytes, env, logPath, maxLogBytes };
}

/** Starts the order's command with its output going to `outputFd`, which is then closed. */
export function spawnCommand(
  control: ProcessControl,
  token: string,
  order: CommandOrder,
  hostEnv: Record<string, string>,
  onExit: (exit: Exit) => void,
  outputFd: number,
): Leader | undefined {
  const { entrypoint, cwd } = order;
  // A job that runs a runtime of its own passes its token down, so the outer one still finds everything.
  const tokens = hostEnv[TOKEN_VARIABLE] ? `${hostEnv[TOKEN_VARIABLE]},${token}` : token;
  const ownEnv: Record<string, string> = { PWD: cwd, ...order.env, [TOKEN_VARIABLE]: tokens };
  const argv = typeof entrypoint === "string" ? ["/bin/sh", "-c", entrypoint] : entrypoint;
  const file =
    typeof entrypoint === "string" ? "/bin/sh" : findProgram(argv[0] as string, cwd, ownEnv.PATH ?? hostEnv.PATH);

  try {
    if (file === undefined) throw Object.assign(new Error(), { code: "ENOENT" });
    return control.spawn({ file, argv, cwd, hostEnv, ownEnv, outputFd }, onExit);
  } catch (error) {
    throw new Error(explainStartError(order, error));
  } finally {
    closeSync(outputFd);
  }
}

/** The system gives one code for a missing directory and a missing program. */
export function explainStartError({ entrypoint, cwd }: CommandOrder, error: unknown): string {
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
