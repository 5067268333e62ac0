import { codeOf } from "../../../actors/basics/errors.js";
import { HAS_PROC, isSameBirth, listProcesses, outputsOf, type ProcessRow, tokensOf } from "./process-table.js";

/** Everything that one attempt started. */
export interface ProcessTree {
  readonly token: string;
  /** The first process, which leads a session and a group of its own. Unknown if its launcher died while starting it. */
  readonly leader?: { pid: number; birth: number };
  /** True while the leader's pid cannot have gone to another process: we are its parent, and saw it end a moment ago at most. */
  readonly isWatched: boolean;
  /** Births by pid of the members seen so far, which stay members when they lose their parent. */
  seen?: Map<number, number>;
  /** What /proc calls the pipe that takes its output, while any process has that. */
  readonly outputName?: string | undefined;
}

/** The live members of each tree, found in the whole process table by group, ancestry, token or output. */
export function scanMembers(trees: readonly ProcessTree[]): ProcessRow[][] {
  const rows = listProcesses().filter((row) => row.pid !== process.pid);
  const byPid = new Map(rows.map((row) => [row.pid, row]));
  const children = indexBy(rows, (row) => [row.parent]);
  const sessions = indexBy(rows, (row) => [row.session]);
  const earliest = trees.reduce((birth, tree) => Math.min(birth, tree.leader?.birth ?? 0), Number.POSITIVE_INFINITY);
  const tagged = indexBy(rows, (row) =>
    HAS_PROC && row.birth >= earliest ? [...tokensOf(row.pid), ...outputsOf(row.pid)] : [],
  );

  return trees.map((tree) => {
    const members = new Set([...(tagged.get(tree.token) ?? []), ...(tagged.get(tree.outputName as string) ?? [])]);
    const known = [...(tree.seen ?? []), ...(tree.leader ? [[tree.leader.pid, tree.leader.birth] as const] : [])];
    for (const [pid, birth] of known) {
      const row = byPid.get(pid);
      if (row && isSameBirth(row.birth, birth)) members.add(row);
    }
    // The number of a session that has emptied can go to a stranger's, so it counts only with a member to vouch for it.
    const session = (tree.leader && sessions.get(tree.leader.pid)) ?? [];
    if (tree.isWatched || session.some((row) => members.has(row))) for (const row of session) members.add(row);
    for (const member of members) for (const child of children.get(member.pid) ?? []) members.add(child);
    return remember(
      tree,
      [...members].filter((row) => !row.isZombie),
    );
  });
}

export function remember(tree: ProcessTree, members: ProcessRow[]): ProcessRow[] {
  if (members.length > 0) tree.seen = new Map(members.map((row) => [row.pid, row.birth]));
  return members;
}

/** Signals each member once. Returns false if none is left that we are allowed to signal. */
export function signalMembers(
  tree: Pick<ProcessTree, "leader">,
  members: readonly ProcessRow[],
  signal: NodeJS.Signals,
): boolean {
  // Signalling the group also reaches a child that was forked since the members were listed.
  const targets = new Set(members.map((row) => (row.group === tree.leader?.pid ? -row.group : row.pid)));
  let mayBeLeft = false;
  for (const target of targets) {
    try {
      // 0 and -1 mean our own group and every process.
      if (Math.abs(target) > 1) process.kill(target, signal);
      mayBeLeft = true;
    } catch (error) {
      mayBeLeft ||= codeOf(error) !== "EPERM";
    }
  }
  return mayBeLeft;
}

function indexBy<Key>(rows: readonly ProcessRow[], keysOf: (row: ProcessRow) => Key[]): Map<Key, ProcessRow[]> {
  const index = new Map<Key, ProcessRow[]>();
  for (const row of rows) {
    for (const key of keysOf(row)) index.get(key)?.push(row) ?? index.set(key, [row]);
  }
  return index;
}

/** The members that are one of `roots`, or descend from one. */
export function descendantsOf(roots: Iterable<ProcessRow>, members: readonly ProcessRow[]): Set<ProcessRow> {
  const children = indexBy(members, (row) => [row.parent]);
  const found = new Set(roots);
  for (const row of found) for (const child of children.get(row.pid) ?? []) found.add(child);
  return found;
}
