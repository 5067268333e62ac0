import { openSync, readdirSync, readSync } from "node:fs";
import { unless } from "../../../actors/basics/errors.js";
import type { Exit } from "../../system/processes/invocation.js";
import {
  becomeSubreaper,
  enlarge,
  makeBlocking,
  pipe,
  reap,
  spawn,
  ticksSinceBoot,
} from "../../system/processes/libc.js";
import { birthOf, type ProcessRow, readProc, readProcess, UNREADABLE } from "../../system/processes/process-table.js";
import { remember, signalMembers } from "../../system/processes/process-tree.js";
import type { CommandTree, ProcessControl } from "./process-control.js";
import { possibleOwners } from "./strays.js";

const pidsIn = (text: string): number[] => text.split(" ").slice(0, -1).map(Number);

/**
 * Starts commands with `posix_spawn`, as a subreaper. Whatever a command leaves behind is then below one of our own
 * children, so finding nothing takes one read, and nothing can get away by daemonizing.
 */
export function createLinuxControl(): ProcessControl {
  const childrenFd = openSync(`/proc/self/task/${process.pid}/children`, "r");
  const buffer = Buffer.allocUnsafe(64 * 1024);
  const leaders = new Map<number, (exit: Exit) => void>();
  const strays = new Map<number, CommandTree[]>();
  becomeSubreaper();

  let ownPeakBytes = 0;
  process.on("SIGCHLD", () => {
    for (let child = reap(); child; child = reap()) {
      const { pid, exit } = child;
      // The kernel starts a child's peak at its parent's, so only a higher one is the child's own.
      const peak = exit.usage.peakMemoryBytes ?? 0;
      if (peak > ownPeakBytes) ownPeakBytes = 1.05 * process.resourceUsage().maxRSS * 1024;
      if (peak <= ownPeakBytes) exit.usage.peakMemoryBytes = null;
      const onExit = leaders.get(pid);
      leaders.delete(pid);
      strays.delete(pid);
      onExit?.(exit);
    }
  });

  function ownChildren(): number[] {
    let text = "";
    for (let count = 1; count > 0; text += buffer.toString("latin1", 0, count)) {
      count = readSync(childrenFd, buffer, 0, buffer.length, text.length);
    }
    return pidsIn(text);
  }

  function findStrays(all: Iterable<CommandTree>): void {
    let trees: CommandTree[] | undefined;
    for (let hasBuried = true; hasBuried; ) {
      hasBuried = false;
      for (const pid of ownChildren()) {
        if (leaders.has(pid) || strays.has(pid)) continue;
        trees ??= [...all];
        const row = readProcess(pid);
        const owners = row ? possibleOwners(row, trees) : trees;
        // One that has just died may have handed us children of its own, after we listed ours.
        if (reap(pid)) hasBuried = true;
        else strays.set(pid, owners);
      }
    }
  }

  return {
    spawn(invocation, onExit) {
      const tick = ticksSinceBoot();
      const pid = spawn(invocation);
      leaders.set(pid, onExit);
      // Asking /proc would wait for the child to finish its exec, so the clock answers where it can.
      return { pid, birth: tick === ticksSinceBoot() ? tick : birthOf(pid) };
    },

    pipe,
    enlarge,
    makeBlocking,

    members(trees, all) {
      findStrays(all);
      const roots = new Map(trees.map((tree) => [tree, leaders.has(tree.leader.pid) ? [tree.leader.pid] : []]));
      for (const [pid, owners] of strays) {
        const running = owners.filter((tree) => leaders.has(tree.leader.pid));
        if (running.length > 1) continue;
        const owner = running[0] ?? owners.find((tree) => roots.has(tree));
        if (owner) roots.get(owner)?.push(pid);
      }
      return trees.map((tree) => remember(tree, withDescendants(roots.get(tree) ?? [])));
    },

    kill: (tree, members) => signalMembers(tree, members, "SIGKILL"),
  };
}

function withDescendants(pids: number[]): ProcessRow[] {
  const rows: ProcessRow[] = [];
  for (const pid of pids) {
    const row = readProcess(pid);
    if (!row) continue;
    rows.push(row);
    for (const thread of threadsOf(pid)) pids.push(...pidsIn(readProc(pid, `task/${thread}/children`)));
  }
  return rows;
}

const threadsOf = (pid: number): string[] => unless(UNREADABLE, () => readdirSync(`/proc/${pid}/task`)) ?? [];
