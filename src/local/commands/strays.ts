import { outputsOf, type ProcessRow, tokensOf } from "../../system/processes/process-table.js";
import type { CommandTree } from "./process-control.js";

/**
 * The trees that a re-parented descendant may belong to: one, if its session, its past, its token or its output tells.
 * Otherwise all that were there when it was born, and it is killed with the last of them.
 */
export function possibleOwners(stray: ProcessRow, trees: readonly CommandTree[]): CommandTree[] {
  const { pid, session, birth } = stray;
  const byKin = trees.find((tree) => tree.leader.pid === session || tree.seen?.get(pid) === birth);
  if (byKin) return [byKin];
  const outputs = outputsOf(pid);
  const byOutput = trees.find(({ outputName }) => outputs.includes(outputName as string));
  if (byOutput) return [byOutput];
  const tokens = tokensOf(pid);
  const byToken = trees.find((tree) => tokens.includes(tree.token));
  return byToken ? [byToken] : trees.filter((tree) => tree.leader.birth <= birth);
}
