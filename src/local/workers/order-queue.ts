import type { Outcome } from "../../../machines/outcome.js";
import { LogWriter } from "../commands/log-writer.js";
import type { OutputPipe } from "../commands/output-pipe.js";
import type { TimeLimit, TreeStop } from "../commands/stopping.js";
import { records } from "../keeper/work-file.js";
import type { Particulars, Plan } from "./packed-orders.js";
import { unpackOrder } from "./packed-orders.js";
import type { Returned } from "./protocol.js";
import type { Posted, QueueFile } from "./queue-file.js";

const BYTES_PER_FILE = 4 * 1024 * 1024;

/** What the launcher holds for one attempt at a function. */
export class FunctionAttempt implements Posted {
  readonly token: string;
  readonly particulars: Particulars;
  readonly plan: Plan;
  readonly laneId: number | undefined;
  queue: OrderQueue | undefined = undefined;
  index = -1;
  state: Posted["state"] = "held";
  workerId = 0;
  endJson: string | undefined = undefined;
  timeLimit: TimeLimit | undefined = undefined;
  /** Set if we are cutting it short. */
  cause: Outcome | undefined = undefined;
  /** Set once its function is no longer running. */
  returned: Returned | undefined = undefined;
  /** However a function answers a stop, its work was cut short. */
  returnedAfterStop = false;
  /** For one that shares its worker: its stop, the processes that it started, and the pipe that they write to. */
  stop: TreeStop | undefined = undefined;
  pids: number[] | undefined = undefined;
  pipe: OutputPipe | undefined = undefined;
  #log: LogWriter | undefined = undefined;

  constructor(token: string, particulars: Particulars, plan: Plan, laneId: number | undefined) {
    this.token = token;
    this.particulars = particulars;
    this.plan = plan;
    this.laneId = laneId;
  }

  get log(): LogWriter {
    this.#log ??= new LogWriter(unpackOrder(this.token, this.particulars, this.plan));
    return this.#log;
  }

  get openedLog(): LogWriter | undefined {
    return this.#log;
  }
}

/** Attempts that workers take in order: those of one lane, which get a worker each, or all those that share workers. */
export class OrderQueue {
  readonly isShared: boolean;
  /** The most workers that may work on it. */
  width = Number.POSITIVE_INFINITY;
  unfinished = 0;
  /** By `performance.now()`: when a worker last became ready or took a job, and since when an order has been waiting. */
  movedAt = 0;
  waitingSince = 0;
  /** Not in a file yet. */
  readonly fresh = new Set<FunctionAttempt>();
  /** Oldest first. */
  files: QueueFile<FunctionAttempt>[] = [];

  constructor(isShared: boolean) {
    this.isShared = isShared;
  }

  /** The file with the first order that is waiting. */
  get openFile(): QueueFile<FunctionAttempt> | undefined {
    return this.files.find(({ reader }) => reader.next);
  }

  /** Whether there is enough waiting to keep its workers busy for a while. */
  get hasBacklog(): boolean {
    return this.unfinished > 3 * (this.isShared ? 1 : this.width) && this.openFile !== undefined;
  }

  add(attempt: FunctionAttempt): void {
    attempt.state = "queued";
    attempt.queue = this;
    this.unfinished++;
    this.fresh.add(attempt);
  }

  fileOf(attempt: FunctionAttempt): QueueFile<FunctionAttempt> | undefined {
    return this.files.find(({ attempts }) => attempts.get(attempt.index) === attempt);
  }

  /** Returns false if a worker has claimed the attempt, or a full disk keeps us from saying so. */
  takeBack(attempt: FunctionAttempt): boolean {
    if (attempt.state === "posted") this.fileOf(attempt)?.note(records.takeBack(attempt.index));
    this.fresh.delete(attempt);
    return attempt.state === "queued";
  }

  /** Shows workers the fresh attempts. Returns those that a full disk left out, and throws if there is no file for them. */
  post(newFile: () => QueueFile<FunctionAttempt>, hostEnv: Record<string, string>): FunctionAttempt[] {
    if (this.fresh.size === 0) return [];
    let file = this.files.at(-1);
    // A worker hears of a new environment on its way to the next file.
    if (!file || file.reader.offset > BYTES_PER_FILE || file.hostEnv !== hostEnv) {
      file = newFile();
      this.files.push(file);
    }
    if (!this.openFile) this.waitingSince = performance.now();
    const attempts = [...this.fresh];
    this.fresh.clear();
    return file.post(attempts);
  }

  /** Removes the files that hold nothing of use. The newest stays for further attempts, unless `all` are to go. */
  tidy(all: boolean): void {
    const isSpent = (file: QueueFile<FunctionAttempt>): boolean =>
      file.attempts.size === 0 && (all || file !== this.files.at(-1));
    for (const file of this.files) if (isSpent(file)) file.remove();
    this.files = this.files.filter((file) => !isSpent(file));
  }
}
