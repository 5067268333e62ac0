import { constants, openSync, rmSync } from "node:fs";
import { execa, execaSync } from "execa";
import treeKill from "tree-kill";
import { randomName } from "../../../actors/basics/ids.js";
import { findProgram } from "../../system/find-program.js";
import { birthOf, HAS_PROC } from "../../system/processes/process-table.js";
import { scanMembers, signalMembers } from "../../system/processes/process-tree.js";
import type { CommandTree, ProcessControl } from "./process-control.js";

// Each walk starts a process for every descendant, so a mass stop leaves the rest to the group and the process table.
const MOST_WALKS_AT_ONCE = 4;
const PIPES_AT_ONCE = 16;

type Pipe = ReturnType<ProcessControl["pipe"]>;

/** Starts and kills commands with what Node.js has everywhere. `directory` is for scratch files. */
export function createPortableControl(directory: string): ProcessControl {
  // Without its helper program, tree-kill throws where nobody can catch it.
  const canWalk = findProgram(HAS_PROC ? "ps" : "pgrep", "/", process.env.PATH) !== undefined;
  const walking = new Set<CommandTree>();
  const walked = new WeakSet<CommandTree>();
  let sparePipes: Pipe[] = [];

  return {
    spawn({ file, argv: [argv0, ...args], cwd, hostEnv, ownEnv, outputFd, extraFds = [] }, onExit) {
      const env = { ...hostEnv, ...ownEnv };
      const output = outputFd as 3;
      const stdio = ["ignore", output, output, ...(extraFds as 3[])] as const;
      const options = { argv0, cwd, env, stdio, extendEnv: false, detached: true, cleanup: false, reject: false };
      const subprocess = execa(file, args, options);
      void subprocess.then(({ exitCode, signal, cause }) => {
        onExit(subprocess.pid === undefined ? { startError: cause } : { exitCode, signal });
      });
      const { pid } = subprocess;
      return pid === undefined ? undefined : { pid, birth: birthOf(pid) };
    },

    pipe() {
      if (sparePipes.length === 0) sparePipes = makePipes(directory);
      return sparePipes.pop() as Pipe;
    },

    members: scanMembers,

    kill(tree, members) {
      if (walking.has(tree)) return true;
      const hasDescendants = members.length > 1 && members.some((row) => row.pid === tree.leader.pid);
      if (!canWalk || !hasDescendants || walked.has(tree) || walking.size >= MOST_WALKS_AT_ONCE) {
        return signalMembers(tree, members, "SIGKILL");
      }
      // Frozen, the tree cannot fork, exit or free a pid while it is walked. The next round signals what the walk missed.
      signalMembers(tree, members, "SIGSTOP");
      walking.add(tree);
      walked.add(tree);
      treeKill(tree.leader.pid, "SIGKILL", () => walking.delete(tree));
      return true;
    },
  };
}

/** Node.js itself makes only socket pairs, so this takes a program, and makes the most of it. */
function makePipes(directory: string): Pipe[] {
  const paths = Array.from({ length: PIPES_AT_ONCE }, () => `${directory}/pipe-${randomName(8)}`);
  try {
    execaSync("mkfifo", ["-m", "600", ...paths], { env: { PATH: `${process.env.PATH}:/usr/bin:/bin` } });
    return paths.map((path) => [
      openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      openSync(path, constants.O_WRONLY),
    ]);
  } finally {
    for (const path of paths) rmSync(path, { force: true });
  }
}
