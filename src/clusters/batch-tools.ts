import { join } from "node:path";
import { hostEnvironment } from "../system/host-environment.js";
import { SubmitError } from "./adapter.js";

const TOOL_TIMEOUT_MS = 120_000;
const MAX_OUTPUT_BYTES = 500_000_000;
// They describe the login session on this machine, and mislead programs on another.
const SESSION_VARIABLE = /^(XDG_(RUNTIME_DIR|SESSION_)|DBUS_)/;

export interface ToolOptions {
  input?: string;
  /** The names of the host's variables that the program must not see. */
  without?: RegExp;
}

export interface ToolResult {
  stdout: string;
  /** What it said, if it failed. */
  problem: string | undefined;
}

/** Runs one of an engine's programs. It throws if the program could not run, or was cut short. */
export type Tool = (program: string, args: readonly string[], options?: ToolOptions) => Promise<ToolResult>;

export function toolsIn(binDirectory: string | undefined, cancelSignal: AbortSignal): Tool {
  return async (program, args, { input = "", without } = {}) => {
    const isPassedOn = (name: string): boolean => !SESSION_VARIABLE.test(name) && !without?.test(name);
    const { execa } = await import("execa");
    const result = await execa(binDirectory ? join(binDirectory, program) : program, args, {
      input,
      env: Object.fromEntries(Object.entries(hostEnvironment()).filter(([name]) => isPassedOn(name))),
      extendEnv: false,
      cwd: "/",
      timeout: TOOL_TIMEOUT_MS,
      maxBuffer: MAX_OUTPUT_BYTES,
      cancelSignal,
      reject: false,
    });
    const { stdout, stderr, exitCode, code } = result;
    if (code === "ENOENT")
      throw new SubmitError(`${program} was not found. Put it on the PATH, or set the executor's binDirectory.`);
    if (exitCode === undefined || result.timedOut || result.isCanceled || result.isMaxBuffer)
      throw new Error(`${program} did not finish${code ? `: ${code}` : ""}`);
    const said = (stderr || stdout).trim().replaceAll("\n", " ").slice(0, 1000);
    return { stdout, problem: exitCode === 0 ? undefined : said || `${program} exited with ${exitCode}` };
  };
}

export function outputOf({ stdout, problem }: ToolResult): string {
  if (problem !== undefined) throw new Error(problem);
  return stdout;
}

/** How a submitting program words its replies. */
interface SubmitWording {
  /** The request never arrived, or may do later. */
  notNow: RegExp;
  /** Its fate is unknown. */
  noAnswer: RegExp;
  /** Captures the job's id. A site's wrapper may print more than that. */
  id: RegExp;
}

/** The id of the job that `program` submitted. Otherwise it throws what `submit` must. */
export function submittedId(program: string, { stdout, problem }: ToolResult, wording: SubmitWording): string {
  if (problem !== undefined) {
    const isTemporary = wording.notNow.test(problem);
    throw !isTemporary && wording.noAnswer.test(problem)
      ? new Error(problem)
      : new SubmitError(problem, { isTemporary });
  }
  const id = wording.id.exec(stdout)?.[1];
  if (!id) throw new Error(`${program} printed no job id: ${stdout}`);
  return id;
}

/** Lists that are short enough for one argument. */
export function* inBatches<Item>(items: readonly Item[], size = 5000): Generator<Item[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}
