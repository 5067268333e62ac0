import type { FinishedJobInfo, JobInfo } from "../jobs/job-info.js";
import { counted, formatDuration } from "../system/quantities.js";
import { causeOf, commandOf, partsOf, runTimeOf, STATUS_STYLES } from "./describe.js";
import { copyLog } from "./follow.js";
import { ProgressBar } from "./progress.js";
import { cut } from "./table.js";
import { paintFor, printable, write } from "./terminal.js";

const FAILURES_SHOWN = 20;
const NAME_WIDTH = 100;
const MARKS = { SUCCEEDED: "✓", FAILED: "✗", STOPPED: "■" };

export interface ReportOptions {
  total: number;
  /** Whether a job's id means something to the reader. Any other job goes by its command. */
  isNamed(id: string): boolean;
  /** Say nothing of a job that succeeds. */
  isQuiet: boolean;
}

const wasSkipped = ({ errorType }: FinishedJobInfo): boolean => errorType === "JOB_DEPENDENCY_FAILED";

/** Tells how a batch is going and how it ended, on standard error. Jobs' own output goes to standard output. */
export class BatchReport {
  readonly #options: ReportOptions;
  readonly #paint = paintFor(process.stderr);
  readonly #startedAt = Date.now();
  readonly #running = new Map<string, string>();
  readonly #failed: FinishedJobInfo[] = [];
  readonly #counts = { succeeded: 0, failed: 0, skipped: 0, stopped: 0 };
  readonly #bar: ProgressBar;
  #done = 0;
  #printing: Promise<void> = Promise.resolve();

  constructor(options: ReportOptions) {
    this.#options = options;
    const { total } = options;
    const tally = () => ({ total, done: this.#done, failed: this.#counts.failed, running: this.#running.values() });
    this.#bar = new ProgressBar(tally);
  }

  get allSucceeded(): boolean {
    return this.#counts.succeeded === this.#options.total;
  }

  started(info: JobInfo): void {
    this.#running.set(info.id, this.#nameOf(info));
  }

  retrying(info: JobInfo): void {
    this.#running.delete(info.id);
  }

  /** Resolves once the job has been printed. Each job's output comes whole, never mixed with another's. */
  finished(info: FinishedJobInfo, log?: AsyncIterable<Uint8Array>): Promise<void> {
    this.#running.delete(info.id);
    this.#done++;
    const kind = wasSkipped(info) ? "skipped" : (info.status.toLowerCase() as Lowercase<typeof info.status>);
    this.#counts[kind]++;
    if (kind === "failed" && this.#failed.length < FAILURES_SHOWN) this.#failed.push(info);
    this.#printing = this.#printing.then(() => this.#print(info, log)).finally(() => this.#bar.show());
    return this.#printing;
  }

  close(): void {
    this.#bar.close();
  }

  summarize(): void {
    const paint = this.#paint;
    const lines = this.#failed.flatMap((info) => {
      const { summary, lastLines } = partsOf(info.message);
      const title = `${paint("red", "FAILED")} ${paint("bold", this.#nameOf(info))}: ${summary}`;
      return ["", title, ...lastLines.map((line) => `  ${paint("dim", "│")} ${line}`)];
    });
    const unshown = this.#counts.failed - this.#failed.length;
    if (unshown > 0) lines.push("", `${counted(unshown, "more failure")} not shown.`);
    if (lines.length > 0) lines.push("");
    const counts = Object.entries(this.#counts).flatMap(([kind, count]) => (count > 0 ? `${count} ${kind}` : []));
    const verdict = `${counts.join(", ") || "No jobs"} in ${formatDuration(Date.now() - this.#startedAt)}.`;
    if (!(this.#options.isQuiet && this.allSucceeded)) lines.push(paint(this.allSucceeded ? "green" : "red", verdict));
    for (const line of lines) process.stderr.write(`${line}\n`);
  }

  async #print(info: FinishedJobInfo, log: AsyncIterable<Uint8Array> | undefined): Promise<void> {
    const { isNamed, isQuiet } = this.#options;
    const isNews =
      info.status === "SUCCEEDED" ? isNamed(info.id) && !isQuiet : info.status === "FAILED" || info.startedAt;
    if (isNews) {
      this.#bar.hide();
      process.stderr.write(`${this.#lineFor(info)}\n`);
    }
    if (!log || info.attempts.length === 0) return;
    const isMidLine = await copyLog(this.#hidingBar(log));
    // In a terminal, the bar would write over an unfinished line.
    if (isMidLine && process.stdout.isTTY) await write("\n");
  }

  async *#hidingBar(log: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    for await (const chunk of log) {
      this.#bar.hide();
      yield chunk;
    }
  }

  #lineFor(info: FinishedJobInfo): string {
    const paint = this.#paint;
    if (wasSkipped(info)) return paint("dim", `- ${this.#nameOf(info)}  skipped`);
    const { status, attempts } = info;
    const facts = [status === "STOPPED" ? "stopped" : causeOf(info), runTimeOf(info)];
    if (attempts.length > 1) facts.push(`attempt ${attempts.length}`);
    const mark = paint(STATUS_STYLES[status], MARKS[status]);
    return `${mark} ${paint("bold", this.#nameOf(info))}  ${paint("dim", facts.filter(Boolean).join(", "))}`;
  }

  #nameOf(info: JobInfo): string {
    return this.#options.isNamed(info.id) ? printable(info.id) : cut(printable(commandOf(info)), NAME_WIDTH);
  }
}
