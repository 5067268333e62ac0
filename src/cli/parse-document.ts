import { MAX_ARGUMENT_BYTES } from "../../actors/basics/validation.js";
import { BATCH_RULE, MAX_BATCH_SIZE } from "../jobs/input-limits.js";
import type { Document, Format } from "./document.js";
import type { Source } from "./source.js";

/** How YAML and JSON begin. `[ "$A" ]` and `{ make; }` are commands. */
const OPENS_A_JOB_FILE = /^(?:---|- |(?:jobs|defaults) *:|[[{]\s*$|\["|\[\s*\{|\{\s*"\w+"\s*:)/;

// The bound is past the longest command, and keeps the engine's stack small.
const COMMENT_OR_COMMAND = /#[^\n]*|(?=\S)(?:[^\\\n]+|\\[\s\S]?){1,200000}/g;
const LINE_RULE = `entrypoint must be at most ${MAX_ARGUMENT_BYTES} bytes; put long text in a file.`;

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
  const lines: RegExpExecArray[] = [];
  for (const line of source.text.matchAll(COMMENT_OR_COMMAND)) {
    if (line[0][0] === "#") continue;
    if (lines.push(line) > MAX_BATCH_SIZE) source.refuseExcess({ offset: line.index, rule: BATCH_RULE });
    if (line[0].length > MAX_ARGUMENT_BYTES) source.refuseExcess({ offset: line.index, rule: LINE_RULE });
  }
  const [first] = lines;
  if (first && OPENS_A_JOB_FILE.test(first[0])) {
    source.note(first.index, "This looks like a job file, not a command. Add --format yaml or --format json.");
  }
  for (const { 0: line, index } of lines) source.noteNoBreakSpace(index, line.trimEnd().length);
  source.throwMistakes();
  const value = lines.map(([line]) => line.replace(/(?<!\s|\\)\s+$/, ""));
  return { value, asText: value, offsetOf: ([index]) => lines[Number(index)]?.index ?? 0 };
}
