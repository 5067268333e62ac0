import { createReadStream } from "node:fs";
import { codeOf, messageOf, TroupeError } from "../../actors/basics/errors.js";
import type { Excess } from "../jobs/input-limits.js";
import { formatSize } from "../system/quantities.js";
import { CliError } from "./cli-error.js";

export const STANDARD_INPUT = "-";

const MAX_FILE_BYTES = 64 * 1024 * 1024;
const MISTAKES_SHOWN = 20;
const ENCODING_OF_MARK: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

const READ_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission was denied",
};

/** The text of a file that a person wrote, and the mistakes found in it so far. */
export class Source {
  readonly name: string;
  /** Every line ends in LF, however it was saved. */
  readonly text: string;
  readonly #mistakes: { offset: number; problem: string }[] = [];

  /** Reads UTF-8, or UTF-16 with its byte-order mark. */
  static async read(path: string): Promise<Source> {
    const name = path === STANDARD_INPUT ? "stdin" : path;
    const bytes = await readBytes(path, name);
    const encoding = ENCODING_OF_MARK[bytes.toString("hex", 0, 2)] ?? "utf-8";
    const source = new Source(name, new TextDecoder(encoding).decode(bytes));
    try {
      new TextDecoder(encoding, { fatal: true }).decode(bytes);
    } catch {
      source.note(source.text.indexOf("\ufffd"), "This is not UTF-8 text. Save the file as UTF-8.");
    }
    if (source.text.includes("\0"))
      source.note(source.text.indexOf("\0"), "This is a NUL. Save the file as UTF-8 text.");
    source.throwMistakes();
    return source;
  }

  private constructor(name: string, text: string) {
    this.name = name;
    this.text = text.replace(/\r+\n|\r/g, "\n");
  }

  /** No problem quotes the file's line, which may hold a secret. */
  note(offset: number, problem: string): void {
    this.#mistakes.push({ offset, problem });
  }

  /** Throws at once, since reading on is what the limit is there to prevent. */
  refuseExcess(excess: Excess | undefined): void {
    if (!excess) return;
    this.note(excess.offset, excess.rule);
    this.throwMistakes();
  }

  /** Text copied from a web page has them, and neither YAML nor a shell takes one for a space. */
  noteNoBreakSpace(offset: number, length: number): void {
    const part = this.text.slice(offset, offset + length);
    const found =
      part.includes("\u00a0") && [...part.matchAll(/'[^']*'|"[^"]*"|\u00a0/g)].find(([text]) => text.length === 1);
    if (found)
      this.note(offset + found.index, "This is a no-break space. Type a plain one, or put the text in quotes.");
  }

  /** Throws the mistakes noted so far, if any, each as `file:line:column: problem`. */
  throwMistakes(): void {
    if (this.#mistakes.length === 0) return;
    // A mistake in something that many jobs share is noted by each of them.
    const distinct = [...new Map(this.#mistakes.map((noted) => [`${noted.offset} ${noted.problem}`, noted])).values()];
    const shown = distinct.sort((a, b) => a.offset - b.offset).slice(0, MISTAKES_SHOWN);
    const lines = shown.map(({ offset, problem }) => `${this.#placeOf(offset)}: ${problem}`);
    if (distinct.length > shown.length) lines.push(`${this.name}: ${distinct.length - shown.length} more mistakes.`);
    throw new CliError(...lines);
  }

  #placeOf(offset: number): string {
    let [line, column] = [1, 1];
    for (const character of this.text.slice(0, offset)) {
      if (character === "\n") line++;
      column = character === "\n" ? 1 : column + 1;
    }
    return `${this.name}:${line}:${column}`;
  }
}

async function readBytes(path: string, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === STANDARD_INPUT ? process.stdin : createReadStream(path)) {
      size += chunk.length;
      if (size > MAX_FILE_BYTES) throw new Error(`it is over ${formatSize(MAX_FILE_BYTES)}. Split it`);
      chunks.push(chunk);
    }
  } catch (cause) {
    const problem = READ_PROBLEMS[codeOf(cause) ?? ""] ?? messageOf(cause);
    throw new TroupeError("INVALID_INPUT", `Could not read ${name}: ${problem}.`, { cause });
  }
  return Buffer.concat(chunks);
}
