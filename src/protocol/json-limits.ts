import { createScanner } from "jsonc-parser";
import { BATCH_RULE, countRule, type Excess, MAX_BATCH_SIZE, MAX_NESTING, NESTING_RULE } from "../jobs/input-limits.js";

const MAX_CONTAINERS = 2_000_000;

/** The first place where JSON passes a limit. It builds nothing, so it can go before a parser. */
export function findJsonExcess(text: string, maxEntries = Number.POSITIVE_INFINITY): Excess | undefined {
  const scanner = createScanner(text, true);
  let [depth, containers, entries, jobs] = [0, 0, 0, 0];
  /** The depth of the list of jobs, which is the whole text or its member `jobs`, while the scan is inside it. */
  let jobsDepth = 0;
  let [topKey, previous] = ["", ""];
  for (scanner.scan(); scanner.getTokenOffset() < text.length; scanner.scan()) {
    const offset = scanner.getTokenOffset();
    const first = text[offset] as string;
    const closes = first === "]" || first === "}";
    if (!closes && (previous === "," || previous === "[" || previous === "{")) {
      if (++entries > maxEntries) return { offset, rule: countRule(maxEntries, "entries") };
      if (depth === jobsDepth && ++jobs > MAX_BATCH_SIZE) return { offset, rule: BATCH_RULE };
      if (depth === 1) topKey = scanner.getTokenValue();
    }
    if (first === "[" || first === "{") {
      if (++depth > MAX_NESTING) return { offset, rule: NESTING_RULE };
      if (++containers > MAX_CONTAINERS) return { offset, rule: countRule(MAX_CONTAINERS, "lists and objects") };
      if (depth === 1 ? first === "[" : depth === 2 && previous === ":" && topKey === "jobs") jobsDepth = depth;
    } else if (closes && depth > 0 && depth-- === jobsDepth) {
      jobsDepth = 0;
    }
    previous = first;
  }
  return undefined;
}
