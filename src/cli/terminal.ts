import { codeOf, messageOf } from "../../actors/basics/errors.js";
import { CliError } from "./cli-error.js";

const STYLES = { bold: [1, 22], dim: [2, 22], red: [31, 39], green: [32, 39], yellow: [33, 39], cyan: [36, 39] };

export type Style = keyof typeof STYLES;
export type Paint = (style: Style | undefined, text: string) => string;

/** Control characters, line separators, and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const unicodeEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Users' text as one line that cannot steer a terminal. All of it but logs goes through here. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => SHORT_ESCAPES[character] ?? unicodeEscape(character));
}

export function paintFor(stream: NodeJS.WriteStream): Paint {
  const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
  const hasColor = !NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== "0" : stream.isTTY && TERM !== "dumb");
  return (style, text) =>
    hasColor && style && text ? `\x1b[${STYLES[style][0]}m${text}\x1b[${STYLES[style][1]}m` : text;
}

/** A pipe has no edge, so nothing sent to one is cut. */
export const columnsOf = (stream: NodeJS.WriteStream): number =>
  stream.isTTY ? stream.columns || 80 : Number.POSITIVE_INFINITY;

/** Thrown once nobody reads standard output, as after `| head`. */
export class ReaderLeft extends Error {}

/** Results go to standard output. Resolves once written, so a slow reader holds the writer back. */
export function write(data: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) => {
      if (!error) resolve();
      else if (["EPIPE", "ECONNRESET", "ERR_STREAM_DESTROYED"].includes(codeOf(error) ?? "")) reject(new ReaderLeft());
      else reject(new CliError(`Could not write to standard output: ${messageOf(error)}.`));
    });
  });
}

export function print(lines: readonly string[]): Promise<void> {
  return write(lines.map((line) => `${line}\n`).join(""));
}

export function printJson(value: unknown): Promise<void> {
  const json = JSON.stringify(value, null, 2);
  return write(`${json.replace(UNPRINTABLE, (character) => (character === "\n" ? "\n" : unicodeEscape(character)))}\n`);
}

/** Remarks go to standard error, where they do not mix with results. */
export function remark(text: string, style?: Style): void {
  process.stderr.write(`${paintFor(process.stderr)(style, printable(text))}\n`);
}

export function complain(problem: string): void {
  process.stderr.write(`${paintFor(process.stderr)("red", "troupe:")} ${printable(problem)}\n`);
}

/** A word as a shell would need it. */
export function quoted(word: string): string {
  return /^[\p{L}\p{N}_@%+=:,./-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
