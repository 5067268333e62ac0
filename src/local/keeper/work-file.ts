import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { NO_ROOM, unless } from "../../../actors/basics/errors.js";
import type { AttemptFacts } from "./protocol.js";

export const WORK_FILE_PREFIX = "work-";

const READ_BYTES = 256 * 1024;
const TAB = 0x09;
let buffer = Buffer.allocUnsafeSlow(READ_BYTES);

/**
 * The records of a work file. Each runs from a newline to a tab, which JSON never holds, so one that a full disk cut
 * short counts for nobody.
 */
export const records = {
  /** What the orders that follow, up to this one, have in common. */
  run: (lastIndex: number, json: string) => `\nL${lastIndex} ${json}\t`,
  order: (index: number, token: string, json: string) => `\nO${index} ${token} ${json}\t`,
  /** Takes the first order that is waiting, unless that is past `lastWanted`. It is also the note of its start. */
  claim: (workerId: number, at: number, lastWanted: number) => `\nC${workerId} ${at} ${lastWanted}\t`,
  takeBack: (index: number) => `\nX${index}\t`,
  /** The worker's later claims take nothing. */
  bar: (workerId: number) => `\nB${workerId}\t`,
  /** The attempt is over. */
  end: (index: number, json: string) => `\nE${index} ${json}\t`,
  /** Its function is done, and the launcher must see that nothing of it is left before that counts. */
  return: (index: number, json: string) => `\nR${index} ${json}\t`,
  progress: (index: number, json: string) => `\nP${index} ${json}\t`,
};

export interface Run {
  readonly lastIndex: number;
  readonly json: string;
}

/** Every reader sees every order and few need its words, so those are cut out only when asked for. */
export class WaitingOrder {
  readonly index: number;
  readonly run: Run;
  readonly #text: string;
  readonly #start: number;

  constructor(index: number, run: Run, text: string, start: number) {
    this.index = index;
    this.run = run;
    this.#text = text;
    this.#start = start;
  }

  get token(): string {
    return this.#text.slice(this.#start, this.#text.indexOf(" ", this.#start));
  }

  get json(): string {
    return this.#text.slice(this.#text.indexOf(" ", this.#start) + 1, this.#text.indexOf("\t", this.#start));
  }
}

export interface WorkFileListener {
  claimed(order: WaitingOrder, workerId: number, at: number): void;
  takenBack?(index: number): void;
  reported?(kind: "E" | "R" | "P", index: number, json: string): void;
}

/** Where a reader can join a file without reading it from the start. */
export interface JoinPoint {
  /** At or before the first order that is waiting. */
  from: number;
  /** Claims before this offset took the orders before `firstWaiting`. */
  settledAt: number;
  firstWaiting: number;
  barred: number[];
}

/**
 * A queue of orders that several processes take from with no lock and no message. All append to one file, which the
 * kernel puts in one order, and each reader works out from that order who has what. So work starts in queue order,
 * nothing waits behind a slow job while a worker is free, and the file tells a later host just what had started.
 */
export class WorkFile {
  readonly #fd: number;
  readonly #listener: WorkFileListener;
  /** By index, counted from `#base`. */
  #waiting: (WaitingOrder | undefined)[] = [];
  #base = 0;
  #barred = new Set<number>();
  #run: Run = { lastIndex: -1, json: "" };
  #first = 0;
  /** The index of the newest order that has been read. */
  lastIndex = -1;
  offset = 0;

  constructor(fd: number, listener: WorkFileListener) {
    this.#fd = fd;
    this.#listener = listener;
  }

  /** The order that the next claim would take. */
  get next(): WaitingOrder | undefined {
    while (this.#first <= this.lastIndex && !this.#waiting[this.#first - this.#base]) this.#first++;
    return this.#waiting[this.#first - this.#base];
  }

  get barred(): number[] {
    return [...this.#barred];
  }

  isBarred(workerId: number): boolean {
    return this.#barred.has(workerId);
  }

  join({ from, settledAt, firstWaiting, barred }: JoinPoint): void {
    this.#waiting = [];
    this.#base = firstWaiting;
    this.#first = firstWaiting;
    this.lastIndex = firstWaiting - 1;
    this.offset = from;
    this.read(settledAt);
    this.#barred = new Set(barred);
  }

  /** Returns how many of the text's bytes the disk took. */
  append(text: string): number {
    return unless(NO_ROOM, () => writeSync(this.#fd, text)) ?? 0;
  }

  /** Takes in what has been appended since the last call. With `settledAt`, it reads to there, and ignores claims. */
  read(settledAt = Number.POSITIVE_INFINITY): void {
    const areClaimsNew = settledAt === Number.POSITIVE_INFINITY;
    for (let isFull = true; isFull; ) {
      const count = readSync(this.#fd, buffer, 0, Math.min(buffer.length, settledAt - this.offset), this.offset);
      const whole = count === 0 ? 0 : buffer.lastIndexOf(TAB, count - 1) + 1;
      isFull = count === buffer.length;
      if (isFull && whole === 0) buffer = Buffer.allocUnsafeSlow(2 * buffer.length);
      this.offset += whole;
      const text = buffer.toString("utf8", 0, whole);
      for (let start = text.indexOf("\n"); start !== -1; ) {
        const end = text.indexOf("\t", start);
        const following = text.indexOf("\n", start + 1);
        if (following === -1 || following > end) this.#apply(text, start + 1, end, areClaimsNew);
        start = following;
      }
    }
  }

  #remove(index: number): boolean {
    if (!this.#waiting[index - this.#base]) return false;
    this.#waiting[index - this.#base] = undefined;
    return true;
  }

  #apply(text: string, start: number, end: number, areClaimsNew: boolean): void {
    const kind = text[start];
    if (kind === "X" || kind === "B") {
      const number = Number(text.slice(start + 1, end));
      if (kind === "B") this.#barred.add(number);
      else if (this.#remove(number)) this.#listener.takenBack?.(number);
      return;
    }
    const isReport = kind === "E" || kind === "R" || kind === "P";
    if (isReport && !this.#listener.reported) return;
    const second = text.indexOf(" ", start) + 1;
    const number = Number(text.slice(start + 1, second));
    if (isReport) this.#listener.reported?.(kind, number, text.slice(second, end));
    if (kind === "L") this.#run = { lastIndex: number, json: text.slice(second, end) };
    if (isReport || kind === "L") return;
    if (kind === "O") {
      if (number < this.#first) return;
      this.lastIndex = number;
      this.#waiting[number - this.#base] = new WaitingOrder(number, this.#run, text, second);
      return;
    }
    const third = text.indexOf(" ", second) + 1;
    const order = areClaimsNew && !this.#barred.has(number) && this.next;
    if (!order || order.index > Number(text.slice(third, end))) return;
    this.#remove(order.index);
    this.#listener.claimed(order, number, Number(text.slice(second, third)));
  }
}

/** The attempts that a work file says were started. */
export function factsInWorkFile(path: string): AttemptFacts[] {
  const started = new Map<number, AttemptFacts>();
  const fd = openSync(path, "r");
  try {
    new WorkFile(fd, {
      claimed: ({ index, token }, workerId, startedAt) => started.set(index, { token, startedAt, workerId }),
      reported: (kind, index, json) =>
        kind === "E" && Object.assign(started.get(index) ?? {}, { outcome: JSON.parse(json) }),
    }).read();
  } finally {
    closeSync(fd);
  }
  return [...started.values()];
}
