import { openSync, readSync } from "node:fs";
import type { Usage } from "../../../../machines/job-spec.js";

// The kernel's count moves only every few milliseconds, so it says nothing of a briefer job.
const SHORTEST_MEASURED_MS = 20;
const READING_LASTS_MS = 2;

/** Measures the CPU time of one job after another on the calling thread. Linux only. */
export class ThreadMeter {
  readonly #fd = openCounter();
  readonly #buffer = Buffer.alloc(64);
  #readAt = Number.NEGATIVE_INFINITY;
  #cpuMs = 0;

  begin(): void {
    const now = performance.now();
    if (now < this.#readAt + READING_LASTS_MS) return;
    this.#readAt = now;
    this.#cpuMs = this.#read();
  }

  end(): Usage | undefined {
    if (this.#fd === undefined || performance.now() < this.#readAt + SHORTEST_MEASURED_MS) return undefined;
    return { cpuTimeMs: Math.round(this.#read() - this.#cpuMs), peakMemoryBytes: null };
  }

  #read(): number {
    if (this.#fd === undefined) return 0;
    const length = readSync(this.#fd, this.#buffer, 0, this.#buffer.length, 0);
    return Number.parseInt(this.#buffer.toString("latin1", 0, length), 10) / 1e6;
  }
}

function openCounter(): number | undefined {
  try {
    return openSync("/proc/thread-self/schedstat", "r");
  } catch {
    return undefined;
  }
}
