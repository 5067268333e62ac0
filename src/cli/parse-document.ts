import type { Document, Format } from "./document.js";
import type { Source } from "./source.js";

/** How YAML and JSON begin. `[ "$A" ]` and `{ make; }` are commands. */
const OPENS_A_JOB_FILE = /^(?:---|- |(?:jobs|defaults) *:|[[{]\s*$|\["|\[\s*\{|\{\s*"\w+"\s*:)/;

export function formatOf(path: string): Format {
  if (/\.jsonc?$/i.test(path)) return "json";
  return /^-$|\.txt$/i.test(path) ? "lines" : "yaml";
}

/** Throws every mistake of syntax, with its place. */
export async function parseDocument(source: Source, format: Format): Promise<Document> {
  if (/^\s*```/.test(source.text))
    source.note(source.text.indexOf("`"), "This is a Markdown fence. Remove both fences.");
  source.throwMistakes();
  if (format === "yaml") return (await import("./yaml-document.js")).parseYaml(source);
  return format === "json" ? (await import("./json-document.js")).parseJson(source) : parseLines(source);
}

/** One shell line after another, less blank lines and comments. A backslash at the end continues a line. */
function parseLines(source: Source): Document {
  const lines = [...source.text.matchAll(/#[^\n]*|(?=\S)(?:\\[\s\S]|[^\n])+/g)].filter(([line]) => line[0] !== "#");
  const [first] = lines;
  if (first && OPENS_A_JOB_FILE.test(first[0])) {
    source.note(first.index, "This looks like a job file, not a command. Add --format yaml or --format json.");
  }
  for (const { 0: line, index } of lines) source.noteNoBreakSpace(index, line.trimEnd().length);
  source.throwMistakes();
  const value = lines.map(([line]) => line.replace(/(?<!\s|\\)\s+$/, ""));
  return { value, asText: value, offsetOf: ([index]) => lines[Number(index)]?.index ?? 0 };
}
