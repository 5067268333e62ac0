import { setTimeout as delay } from "node:timers/promises";
import { type ProcessTree, scanMembers, signalMembers } from "./process-tree.js";

const RESCAN_MS = 10;

/** Kills what is left of trees that have lost their launcher, and resolves once nothing is. */
export async function killRemnants(trees: readonly ProcessTree[]): Promise<void> {
  for (let left = trees; left.length > 0; ) {
    const members = scanMembers(left);
    left = left.filter((tree, index) => signalMembers(tree, members[index] ?? [], "SIGKILL"));
    if (left.length > 0) await delay(RESCAN_MS);
  }
}
