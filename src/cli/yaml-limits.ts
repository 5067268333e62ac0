import { CST, Lexer, Parser } from "yaml";
import { BATCH_RULE, countRule, type Excess, MAX_BATCH_SIZE, MAX_NESTING, NESTING_RULE } from "../jobs/input-limits.js";

/** Words, marks and stretches of space. A short job takes 5, and one with three fields 25. */
const MAX_TOKENS = 4_000_000;

/** The first place where YAML passes a limit, found before the rest of it has been read. */
export function findYamlExcess(text: string): Excess | undefined {
  const parser = new Parser();
  let tokens = 0;
  for (const lexeme of new Lexer().lex(text)) {
    const { offset, stack } = parser;
    for (const _document of parser.next(lexeme));
    if (++tokens > MAX_TOKENS) return { offset, rule: countRule(MAX_TOKENS, "tokens of YAML") };
    // The stack has the document at its bottom, and may have a scalar at its top.
    if (CST.isCollection(stack[MAX_NESTING + 1])) return { offset, rule: NESTING_RULE };
    const [, top, inner] = stack;
    const key = CST.isCollection(top) ? top.items.at(-1)?.key : undefined;
    const jobs = CST.isScalar(key) && key.source === "jobs" ? inner : top;
    // The last item may be only the space after a job.
    if (CST.isCollection(jobs) && jobs.items.length > MAX_BATCH_SIZE + 1) return { offset, rule: BATCH_RULE };
  }
  return undefined;
}
