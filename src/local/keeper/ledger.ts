import { closeSync, fdatasyncSync, openSync, renameSync, writeFileSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { orIf, unless } from "../../../actors/basics/errors.js";
import { PRIVATE_FILE, syncDirectoryNow } from "../../system/durable-files.js";
import { type AttemptFacts, parseWhole } from "./protocol.js";
import { factsInWorkFile, WORK_FILE_PREFIX } from "./work-file.js";

const LEDGER_FILE = "ledger";
/** In a state folder of format 1, the threads that ran functions wrote their notes to files named like this. */
const PART_PREFIX = "ledger-";
const LINES_WORTH_REWRITING = 10_000;

/**
 * A keeper's notes, for a host that finds it gone. Lines are written at once but not synced: they survive the death
 * of any process, and after a reboot nobody takes a missing line to mean that an attempt never started.
 */
export class Ledger {
  readonly #directory: string;
  #fd: number;
  #lines = 0;

  constructor(directory: string) {
    this.#directory = directory;
    this.#fd = openSync(join(directory, LEDGER_FILE), "a", PRIVATE_FILE);
  }

  /** Later facts about a token add to earlier ones. Throws if the disk is full. */
  write(facts: AttemptFacts): void {
    writeFileSync(this.#fd, lineOf(facts));
    this.#lines++;
  }

  isBloated(attempts: number): boolean {
    return this.#lines > LINES_WORTH_REWRITING + 6 * attempts;
  }

  /** Replaces the notes with just these, atomically. */
  rewrite(attempts: readonly AttemptFacts[]): void {
    this.#lines = attempts.length;
    const path = join(this.#directory, LEDGER_FILE);
    const fd = openSync(`${path}.next`, "w", PRIVATE_FILE);
    try {
      writeFileSync(fd, attempts.map(lineOf).join(""));
      fdatasyncSync(fd);
      renameSync(`${path}.next`, path);
    } catch (error) {
      closeSync(fd);
      throw error;
    }
    closeSync(this.#fd);
    this.#fd = fd;
  }

  /** Makes the notes survive a power cut. */
  sync(): void {
    fdatasyncSync(this.#fd);
    syncDirectoryNow(this.#directory);
  }
}

// The newline comes first, so that a line cut short cannot spoil the next.
const lineOf = (facts: AttemptFacts): string => `\n${JSON.stringify(facts)}`;

export async function readLedger(directory: string): Promise<Map<string, AttemptFacts>> {
  const orNothing = orIf([], "ENOENT");
  const names = await readdir(directory).catch(orNothing);
  const parts = names.filter((name) => name.startsWith(PART_PREFIX));
  const texts = [...parts, LEDGER_FILE].map((name) => readFile(join(directory, name), "utf8").catch(orNothing));
  const text = (await Promise.all(texts)).join("\n");
  const attempts = new Map<string, AttemptFacts>();
  for (const name of names.filter((name) => name.startsWith(WORK_FILE_PREFIX))) {
    for (const facts of unless(["ENOENT"], () => factsInWorkFile(join(directory, name))) ?? [])
      attempts.set(facts.token, facts);
  }
  for (const line of text.split("\n")) {
    const facts = parseWhole<AttemptFacts>(line);
    if (facts) attempts.set(facts.token, { ...attempts.get(facts.token), ...facts });
  }
  return attempts;
}
