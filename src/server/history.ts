import { codeOf } from "../../actors/basics/errors.js";
import type { FinalStatus } from "../../machines/statuses.js";
import type { FinishedJobInfo } from "../jobs/job-info.js";
import type { Runtime } from "../runtime/runtime.js";

export const HISTORY_SECONDS = 3600;
const SAMPLE_MS = 1000;
const SHORTEST_SPAN_MS = 30_000;
const MOST_POINTS = 120;

type ByFinalStatus = Record<FinalStatus, number>;

/** Averages over the stretch of time that ends `at`. */
export interface HistoryPoint {
  at: number;
  /** Jobs a second. */
  finished: ByFinalStatus;
  pending: number;
  running: number;
  /** By resource. One that was not in use is left out. */
  used: Record<string, number>;
}

export interface History {
  from: number;
  to: number;
  points: HistoryPoint[];
}

/** As a point, but `finished` counts all jobs that have ever finished, deleted or not. */
type Sample = HistoryPoint;

const byFinalStatus = (amountOf: (status: FinalStatus) => number): ByFinalStatus => ({
  SUCCEEDED: amountOf("SUCCEEDED"),
  FAILED: amountOf("FAILED"),
  STOPPED: amountOf("STOPPED"),
});

/** The last hour of a runtime's counts, read once a second, so that it costs a job nothing. */
export class HistoryRecorder {
  readonly #runtime: Runtime;
  readonly #samples: Sample[] = [];
  readonly #deleted = byFinalStatus(() => 0);
  readonly #timer: NodeJS.Timeout;

  constructor(runtime: Runtime, onError?: (error: unknown) => void) {
    const sample = () =>
      this.#sample().catch((error) => (codeOf(error) === "RUNTIME_CLOSED" ? this.close() : onError?.(error)));
    this.#runtime = runtime.on("job.deleted", this.#countDeleted);
    this.#timer = setInterval(sample, SAMPLE_MS).unref();
    void sample();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#runtime.off("job.deleted", this.#countDeleted);
  }

  read(seconds: number): History {
    const to = this.#samples.at(-1)?.at ?? Date.now();
    // A young server has less to show.
    const from = Math.max(to - 1000 * seconds, Math.min(to - SHORTEST_SPAN_MS, this.#samples[1]?.at ?? to));
    // Stretches are aligned to the clock, so that a point stays as it is from one reading to the next.
    const stretchOf = ({ at }: Sample): number => Math.floor(at / Math.max(SAMPLE_MS, (1000 * seconds) / MOST_POINTS));
    const points: HistoryPoint[] = [];
    let first = 1;
    for (const [index, sample] of this.#samples.entries()) {
      const next = this.#samples[index + 1];
      if (index === 0 || (next && stretchOf(next) === stretchOf(sample))) continue;
      if (sample.at >= from)
        points.push(average(this.#samples[first - 1] as Sample, this.#samples.slice(first, index + 1)));
      first = index + 1;
    }
    return { from, to, points };
  }

  readonly #countDeleted = ({ status }: FinishedJobInfo): void => {
    this.#deleted[status]++;
  };

  async #sample(): Promise<void> {
    const deleted = { ...this.#deleted };
    const { jobs, resources } = await this.#runtime.stats();
    const count = this.#samples.push({
      at: Date.now(),
      finished: byFinalStatus((status) => jobs[status] + deleted[status]),
      pending: jobs.PENDING,
      running: jobs.RUNNING,
      used: Object.fromEntries(Object.entries(resources).flatMap(([name, { used }]) => (used ? [[name, used]] : []))),
    });
    if (count > HISTORY_SECONDS + 1) this.#samples.shift();
  }
}

function average(before: Sample, samples: Sample[]): HistoryPoint {
  const last = samples.at(-1) as Sample;
  const seconds = Math.max(1, last.at - before.at) / 1000;
  const meanOf = (read: (sample: Sample) => number): number =>
    samples.reduce((sum, sample) => sum + read(sample), 0) / samples.length;
  const names = new Set(samples.flatMap(({ used }) => Object.keys(used)));
  return {
    at: last.at,
    finished: byFinalStatus((status) => (last.finished[status] - before.finished[status]) / seconds),
    pending: meanOf(({ pending }) => pending),
    running: meanOf(({ running }) => running),
    used: Object.fromEntries(Array.from(names, (name) => [name, meanOf(({ used }) => used[name] ?? 0)])),
  };
}
