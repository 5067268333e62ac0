import type { Exit, Invocation } from "../../system/processes/invocation.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import type { ProcessTree } from "../../system/processes/process-tree.js";

export interface Leader {
  pid: number;
  birth: number;
}

export interface CommandTree extends ProcessTree {
  readonly leader: Leader;
}

/** The few calls in which the launcher's two paths differ. */
export interface ProcessControl {
  /** Starts a process in a session of its own. It throws, or returns undefined and reports a `startError`. */
  spawn(invocation: Invocation, onExit: (exit: Exit) => void): Leader | undefined;
  /** Opens a pipe that no child inherits unasked, and whose reads do not block. */
  pipe(): [readFd: number, writeFd: number];
  /** Lets a pipe hold 1 MiB, if the system allows. */
  enlarge?(fd: number): void;
  makeBlocking?(fd: number): void;
  /** The processes that are left of each of `trees`. `all` is every tree that the launcher has. */
  members(trees: readonly CommandTree[], all: Iterable<CommandTree>): ProcessRow[][];
  /** Sends SIGKILL. Returns false if nothing is left that can be killed. */
  kill(tree: CommandTree, members: readonly ProcessRow[]): boolean;
}
