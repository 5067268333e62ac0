import type { LaneSlots } from "../../jobs/executor.js";
import type { Demand } from "./demand.js";
import type { Ticket } from "./ready-queue.js";
import { Sequencer } from "./sequencer.js";

// Enough work to cover a round trip through the store and a supervisor. Slower jobs gain nothing, and get none.
const WORK_AHEAD_MS = 60;
const MOST_AHEAD = 2048;
const QUICKEST_JOB_MS = 0.01;

/** A job's hold on resources, from its admission until its attempt's end is stored. */
export interface Grant<Job> {
  readonly job: Job;
  readonly demand: Demand;
  readonly gpus: number[] | null;
  readonly lane: Lane<Job> | undefined;
  /** It has no slot yet, and takes over the next that its lane frees. */
  readonly isAhead: boolean;
}

/**
 * Slots shared by equal jobs on one executor. A lane holds resources for `width` jobs but may have more members:
 * the executor starts the next the moment one ends, without waiting to hear from the scheduler.
 */
export class Lane<Job> implements LaneSlots {
  readonly id: number;
  readonly key: string;
  readonly demand: Demand;
  readonly members = new Set<Grant<Job>>();
  /** Members reach the executor in queue order. */
  readonly launches = new Sequencer();
  /** Their starts and ends are stored in the order they happened, so no more show as RUNNING than there are slots. */
  readonly reports = new Sequencer();
  width = 0;
  lowestPriorityAhead = Number.POSITIVE_INFINITY;
  isRecalling = false;
  hasProgressed = true;
  #typicalMs: number | undefined;

  constructor(id: number, { laneKey, demand }: Ticket<Job>) {
    this.id = id;
    this.key = laneKey as string;
    this.demand = demand;
  }

  get ahead(): number {
    return this.members.size - this.width;
  }

  get wantsMoreAhead(): boolean {
    if (this.#typicalMs === undefined || this.isRecalling) return false;
    const depth = Math.floor((this.width * WORK_AHEAD_MS) / Math.max(this.#typicalMs, QUICKEST_JOB_MS));
    return this.ahead < Math.min(depth, MOST_AHEAD);
  }

  noteRun(ms: number): void {
    this.#typicalMs = 0.9 * (this.#typicalMs ?? ms) + 0.1 * ms;
    this.hasProgressed = true;
  }

  forgetPace(): void {
    this.#typicalMs = undefined;
  }
}
