import { open } from "node:fs/promises";
import { isFinal } from "../../machines/statuses.js";
import type { Change, JobRecord } from "../jobs/records.js";
import { JobTable } from "./job-table.js";
import { applyHeader, decodeLine, encodeLine, isBlank, readLines } from "./journal-format.js";

export interface SalvagerOptions {
  /** For a journal of format 1, whose finished jobs may not fit in memory. They are only counted. */
  forgetsFinished: boolean;
}

/** One reading of a damaged journal, which passes over the bad lines. */
export class JournalSalvager {
  readonly table = new JobTable();
  damagedLines = 0;
  forgottenJobs = 0;
  readonly #options: SalvagerOptions;
  #lastSeqBeforeDamage = 0;
  #lastSubmitted = 0;
  #isAfterDamage = false;
  /** The jobs that may have been submitted in damaged lines have numbers between these. */
  readonly #gaps: [after: number, before: number][] = [];

  static async read(path: string, options: SalvagerOptions): Promise<JournalSalvager> {
    const salvager = new JournalSalvager(options);
    for await (const _line of salvager.intactLines(path));
    return salvager;
  }

  constructor(options: SalvagerOptions) {
    this.#options = options;
  }

  /** The lines of changes, less those changes that no longer make sense. */
  async *intactLines(path: string): AsyncGenerator<Buffer> {
    const file = await open(path);
    try {
      for await (const line of readLines(file)) {
        const value = decodeLine(line);
        if (Array.isArray(value)) {
          yield encodeLine(value.flatMap((change) => this.#apply(change)));
        } else if (value) {
          applyHeader(this.table, value);
        } else if (line.offset === 0 || !isBlank(line)) {
          this.damagedLines++;
          this.#lastSeqBeforeDamage = this.#lastSubmitted;
          this.#isAfterDamage = true;
        }
      }
    } finally {
      await file.close();
    }
  }

  /** The unfinished jobs that a damaged line may have told of, or whose dependency it took with it. */
  uncertainJobs(isKept: (seq: number) => boolean): JobRecord[] {
    const isLost = (seq: number): boolean => this.#isInGap(seq) && !isKept(seq);
    return [...this.table.oldestFirst()].filter(
      (job) => !isFinal(job.status) && (job.seq <= this.#lastSeqBeforeDamage || job.afterSeqs?.some(isLost)),
    );
  }

  #isInGap(seq: number): boolean {
    if (this.#isAfterDamage && seq > this.#lastSubmitted) return true;
    return this.#gaps.some(([after, before]) => seq > after && seq < before);
  }

  /** Returns the changes to keep in its place. */
  #apply(change: Change): Change[] {
    const { table } = this;
    const [kind, seq] = change;
    table.lastSeq = Math.max(table.lastSeq, seq);
    if (kind === "submit" || kind === "record") {
      if (this.#isAfterDamage) this.#gaps.push([this.#lastSubmitted, seq]);
      [this.#lastSubmitted, this.#isAfterDamage] = [seq, false];
    }
    if (kind === "delete" && this.#options.forgetsFinished && !table.withSeq(seq) && !this.#isInGap(seq)) {
      this.forgottenJobs--;
      return [change];
    }
    const steps = [...stepsLeadingTo(change, table.withSeq(seq)), change];
    const kept = steps.filter((step) => table.apply(step) !== undefined || step[1] === 0);
    if (this.#options.forgetsFinished && table.withSeq(seq)?.ending) {
      table.forget([seq]);
      this.forgottenJobs++;
    }
    return kept;
  }
}

/** A success is kept even if the admission and start before it were damaged. */
function stepsLeadingTo(change: Change, job: JobRecord | undefined): Change[] {
  if (change[0] !== "end" || change[2] !== "SUCCEEDED" || job?.status !== "PENDING") return [];
  const [, seq, , { at }] = change;
  return [
    ["admit", seq, at, "salvaged"],
    ["start", seq, at],
  ];
}
