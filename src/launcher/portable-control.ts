import { constants, openSync, rmSync } from "node:fs";
import { execa, execaSync } from "execa";
import treeKill from "tree-kill";
import { findProgram } from "../process/find-program.js";
import { HAS_PROC } from "../process/process-table.js";
import { scanMembers, signalMembers } from "../process/process-tree.js";
import type { CommandTree, ProcessControl } from "./process-control.js";

// Each walk starts a process for every descendant, so a mass stop leaves the rest to the group and the process table.
const MOST_WALKS_AT_ONCE = 4;

/** Starts and kills commands with what Node.js has everywhere. */
export function createPortableControl(): ProcessControl {
  // Without its helper program, tree-kill throws where nobody can catch it.
  const canWalk = findProgram(HAS_PROC ? "ps" : "pgrep", "/", process.env.PATH) !== undefined;
  const walking = new Set<CommandTree>();
  const walked = new WeakSet<CommandTree>();

  return {
    spawn({ file, argv: [argv0, ...args], cwd, env, outputFd }, onExit) {
      const output = outputFd as 3;
      const stdio = ["ignore", output, output] as const;
      const options = { argv0, cwd, env, stdio, extendEnv: false, detached: true, cleanup: false, reject: false };
      const subprocess = execa(file, args, options);
      void subprocess.then(({ exitCode, signal, cause }) => {
        onExit(subprocess.pid === undefined ? { startError: cause } : { exitCode, signal });
      });
      return subprocess.pid;
    },

    // Node.js itself makes only socket pairs.
    pipe(near) {
      const path = `${near}.pipe`;
      rmSync(path, { force: true });
      execaSync("mkfifo", ["-m", "600", path], { env: { PATH: `${process.env.PATH}:/usr/bin:/bin` } });
      try {
        return [openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), openSync(path, constants.O_WRONLY)];
      } finally {
        rmSync(path);
      }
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
