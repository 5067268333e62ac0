import { setTimeout as delay } from "node:timers/promises";
import { warn } from "../../../actors/basics/errors.js";
import type { ProcessRow } from "./process-table.js";
import { nameOf } from "./process-table.js";
import type { ProcessTree } from "./process-tree.js";
import { scanMembers, signalMembers } from "./process-tree.js";

const RESCAN_MS = 10;

/** What became of the processes that were found of a tree, by name. */
export interface Remnants {
  killed: Map<number, string>;
  /** Those that we may not signal. */
  spared: string[];
}

/** Kills what can be found of trees that have lost their launcher, and resolves once that is gone. */
export async function killRemnants(trees: readonly ProcessTree[]): Promise<Map<string, Remnants>> {
  const found = new Map(trees.map(({ token }): [string, Remnants] => [token, { killed: new Map(), spared: [] }]));
  const killSome = (tree: ProcessTree, members: ProcessRow[]): boolean => {
    const { killed, spared } = found.get(tree.token) as Remnants;
    for (const { pid } of members) if (!killed.has(pid)) killed.set(pid, nameOf(pid));
    if (signalMembers(tree, members, "SIGKILL")) return true;
    for (const { pid } of members) if (killed.delete(pid)) spared.push(nameOf(pid));
    return false;
  };
  for (let left = trees; left.length > 0; ) {
    const members = scanMembers(left);
    left = left.filter((tree, index) => killSome(tree, members[index] ?? []));
    if (left.length > 0) await delay(RESCAN_MS);
  }
  return found;
}

const NAMES_SHOWN = 10;

export function listNames(names: Iterable<string>): string {
  const all = [...names];
  return (
    all.slice(0, NAMES_SHOWN).join(", ") + (all.length > NAMES_SHOWN ? ` and ${all.length - NAMES_SHOWN} more` : "")
  );
}

export const describeSpared = (names: string[]): string =>
  names.length > 0 ? ` These still run, since Troupe may not signal them: ${listNames(names)}.` : "";

/** For the first process of a container, to which the kernel hands every orphan, and which Node.js would leave defunct. */
export async function collectOrphans(pids: readonly number[]): Promise<void> {
  const libc = await import("./libc.js").catch((error) => warn("collect the processes of a dead launcher", error));
  for (const pid of pids) libc?.reap(pid);
}

/** What a job's message and log say of the processes that it left running. */
export function describeLeftovers(stopped: Iterable<string> = [], spared: string[] = []): string | undefined {
  const names = listNames(stopped);
  return (
    ((names && `It left processes running, which were stopped: ${names}.`) + describeSpared(spared)).trim() || undefined
  );
}
