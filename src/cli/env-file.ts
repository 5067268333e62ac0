import { Source } from "./source.js";

// Not dotenv or util.parseEnv: both pass over a line that they cannot read, and cut `PASSWORD=a#b` short, in silence.

const MAX_LINES = 100_000;

const NOTHING = /\s*(?:#[^\n]*)?/y;
const NAME = /(?:export[ \t]+)?([A-Za-z_][\w.-]*)[^\S\n]*=/y;
const QUOTED = /[^\S\n]*(?:'([^']*)'|"((?:[^"\\]|\\.)*)")/sy;
const BARE = /[^\n]*/y;
const LINE_END = /[^\S\n]*(?:#[^\n]*)?(?:\n|$)/y;
const ESCAPES: Record<string, string> = { n: "\n", '"': '"', "\\": "\\", $: "$" };

/** Reads `NAME=value` lines. Nothing is expanded, and a later line wins over an earlier one. */
export async function readEnvFile(path: string): Promise<Record<string, string>> {
  const source = await Source.read(path);
  const variables = new Map<string, string>();
  let [offset, lines] = [0, 0];
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = offset;
    const match = pattern.exec(source.text);
    offset += match?.[0].length ?? 0;
    return match;
  };
  const skipMistake = (problem: string, at = offset): string => {
    source.note(at, problem);
    take(BARE);
    return "";
  };
  const takeValue = (): string => {
    const start = offset;
    const quoted = take(QUOTED);
    if (quoted) {
      if (!take(LINE_END))
        return skipMistake("Only a comment may follow a quoted value. Put all of it in the quotes.", start);
      return quoted[1] ?? (quoted[2] as string).replace(/\\(.)/g, (whole, letter) => ESCAPES[letter] ?? whole);
    }
    const bare = (take(BARE) as RegExpExecArray)[0];
    if (/^\s*["']/.test(bare)) source.note(start, "This quote is never closed.");
    if (/^\s*[“‘]/.test(bare)) source.note(start, "This is a curly quote. Use a straight one, or none.");
    return bare.replace(/\s#.*/s, "").trim();
  };

  while (offset < source.text.length) {
    if (take(NOTHING)?.[0]) continue;
    const name = take(NAME)?.[1];
    if (name === undefined) skipMistake("Expected NAME=value, or a comment that begins with #.");
    else variables.set(name, takeValue());
    if (++lines > MAX_LINES) source.refuseExcess({ offset, rule: `An env file has at most ${MAX_LINES} variables.` });
  }
  source.throwMistakes();
  return Object.fromEntries(variables);
}
