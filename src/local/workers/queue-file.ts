import { closeSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import type { JoinPoint, WaitingOrder } from "../keeper/work-file.js";
import { records, WORK_FILE_PREFIX, WorkFile } from "../keeper/work-file.js";
import { inStateFolder } from "../keeper/working-folder.js";
import type { Particulars, Plan } from "./packed-orders.js";

/** An attempt, as a work file needs it. */
export interface Posted {
  readonly token: string;
  readonly particulars: Particulars;
  readonly plan: Plan;
  /** Its place in a work file, from when workers can see it. */
  index: number;
  /** "claimed" is as soon as that has been read, which is a moment before it is reported. */
  state: "held" | "queued" | "posted" | "claimed" | "over";
  workerId: number;
  /** What its "end" record holds, once that has been read. */
  endJson: string | undefined;
}

/** Something that a work file tells of an attempt. */
export type WorkEvent<Attempt> =
  [kind: "C", attempt: Attempt, at: number] | [kind: "E" | "R" | "P", attempt: Attempt, json: string];

let fileCount = 0;

/** The launcher's side of one work file. */
export class QueueFile<Attempt extends Posted> {
  readonly path: string;
  readonly reader: WorkFile;
  /** By index, until a host has stored their outcomes. */
  readonly attempts = new Map<number, Attempt>();
  /** What its attempts inherit. */
  readonly hostEnv: Record<string, string>;
  readonly #fd: number;
  #isRemoved = false;
  /** Where each batch of orders begins, from the one that holds the first waiting order. */
  #batches: { offset: number; lastIndex: number }[] = [];

  constructor(directory: string, hostEnv: Record<string, string>, events: WorkEvent<Attempt>[]) {
    this.path = join(inStateFolder(directory), WORK_FILE_PREFIX + fileCount++);
    this.hostEnv = hostEnv;
    this.#fd = openSync(this.path, "a+", PRIVATE_FILE);
    this.reader = new WorkFile(this.#fd, {
      claimed: ({ index }, workerId, at) => {
        const attempt = this.attempts.get(index) as Attempt;
        attempt.state = "claimed";
        attempt.workerId = workerId;
        events.push(["C", attempt, at]);
      },
      takenBack: (index) => {
        (this.attempts.get(index) as Attempt).state = "queued";
      },
      reported: (kind, index, json) => {
        const attempt = this.attempts.get(index);
        if (attempt && kind === "E") attempt.endJson = json;
        if (attempt) events.push([kind, attempt, json]);
      },
    });
  }

  /** Returns the attempts that a full disk left out. */
  post(attempts: Attempt[]): Attempt[] {
    const { reader } = this;
    const first = reader.lastIndex + 1;
    let text = "";
    for (let at = 0, runEnd = 0; at < attempts.length; at++) {
      const attempt = attempts[at] as Attempt;
      if (at === runEnd) {
        while (attempts[runEnd]?.plan === attempt.plan) runEnd++;
        text += records.run(first + runEnd - 1, JSON.stringify(attempt.plan));
      }
      attempt.index = first + at;
      attempt.state = "posted";
      this.attempts.set(attempt.index, attempt);
      text += records.order(attempt.index, attempt.token, JSON.stringify(attempt.particulars));
    }
    const { offset } = reader;
    reader.append(text);
    reader.read();
    this.#batches = this.#batches.filter(({ lastIndex }) => lastIndex >= (reader.next?.index ?? Infinity));
    this.#batches.push({ offset, lastIndex: reader.lastIndex });
    const leftOut = attempts.slice(reader.lastIndex + 1 - first);
    for (const { index } of leftOut) this.attempts.delete(index);
    return leftOut;
  }

  /** Only while an order is waiting. */
  get joinPoint(): JoinPoint {
    const { next, offset, barred } = this.reader;
    const firstWaiting = (next as WaitingOrder).index;
    const from = this.#batches.find(({ lastIndex }) => lastIndex >= firstWaiting)?.offset ?? 0;
    return { from, settledAt: offset, firstWaiting, barred };
  }

  /** Appends a record, and takes in all that came before it. */
  note(record: string): void {
    // A worker that was slow to look may outlast the file, which then has nothing left to claim.
    if (this.#isRemoved) return;
    this.reader.append(record);
    this.reader.read();
  }

  remove(): void {
    this.#isRemoved = true;
    closeSync(this.#fd);
    rmSync(this.path, { force: true });
  }
}
