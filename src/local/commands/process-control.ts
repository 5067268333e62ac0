import type { Usage } from "../../../machines/job-spec.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import type { ProcessTree } from "../../system/processes/process-tree.js";

export interface Invocation {
  file: string;
  argv: string[];
  cwd: string;
  /** The same object for a run of commands. */
  hostEnv: Record<string, string>;
  /** Goes over `hostEnv`. */
  ownEnv: Record<string, string>;
  /** Becomes both stdout and stderr. */
  outputFd: number;
}

export interface Exit {
  exitCode?: number;
  signal?: string;
  usage?: Usage;
  /** Set if the process turned out not to have started. */
  startError?: unknown;
}

export interface Leader {
  pid: number;
  birth: number;
}

export interface CommandTree extends ProcessTree {
  readonly leader: Leader;
  /** `name` is what /proc calls its stdout. */
  readonly output: { readonly name: string | undefined };
}

/** The few calls in which the launcher's two paths differ. */
export interface ProcessControl {
  /** Starts a process in a session of its own. It throws, or returns undefined and reports a `startError`. */
  spawn(invocation: Invocation, onExit: (exit: Exit) => void): Leader | undefined;
  /** Opens a pipe that no child inherits unasked, and whose reads do not block. */
  pipe(): [readFd: number, writeFd: number];
  /** The processes that are left of each of `trees`. `all` is every tree that the launcher has. */
  members(trees: readonly CommandTree[], all: Iterable<CommandTree>): ProcessRow[][];
  /** Sends SIGKILL. Returns false if nothing is left that can be killed. */
  kill(tree: CommandTree, members: readonly ProcessRow[]): boolean;
}
