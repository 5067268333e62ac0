import type { Demand } from "./demand.js";
import { type Grant, Lane } from "./lane.js";
import { ReadyQueue, type Ticket } from "./ready-queue.js";
import type { ResourcePool } from "./resource-pool.js";

/** How many later jobs may take what a waiting job needs, before it is set aside for that job. */
const OVERTAKES_ALLOWED = 16;
const STALL_CHECK_MS = 250;

export interface SchedulerClient<Job> {
  admit(grant: Grant<Job>): void;
  /** Asks for a job that was handed out ahead to be given back, if it has not started. */
  recall(job: Job): void;
  /** The lane has more slots now. `job` is one of its members. */
  widen(job: Job, lane: Lane<Job>): void;
}

/** Decides which waiting jobs run: by priority, then first come, with small jobs filling gaps up to a limit. */
export class Scheduler<Job> {
  readonly pool: ResourcePool;
  readonly #client: SchedulerClient<Job>;
  readonly #queue = new ReadyQueue<Job>();
  readonly #lanes = new Map<string, Lane<Job>>();
  #lastLaneId = 0;
  #isPaused = true;
  #isPassDue = false;
  #stallTimer: NodeJS.Timeout | undefined;

  /** It begins paused. */
  constructor(pool: ResourcePool, client: SchedulerClient<Job>) {
    this.pool = pool;
    this.#client = client;
  }

  get isPaused(): boolean {
    return this.#isPaused;
  }

  get hasJobsAhead(): boolean {
    return [...this.#lanes.values()].some((lane) => lane.ahead > 0);
  }

  enqueue(ticket: Ticket<Job>): void {
    this.#queue.add(ticket);
    for (const lane of this.#lanes.values()) if (ticket.priority > lane.lowestPriorityAhead) this.#recall(lane);
    this.#passSoon();
  }

  cancel(ticket: Ticket<Job>): void {
    this.#queue.remove(ticket);
    this.#passSoon();
  }

  /** Takes resources for a job that is already running. */
  adopt(job: Job, demand: Demand, gpus: number[] | null): Grant<Job> {
    return { job, demand, gpus: this.pool.take(demand, gpus), lane: undefined, isAhead: false };
  }

  /** `ranMs` is how long the job ran, if it did. */
  release(grant: Grant<Job>, ranMs?: number): void {
    const { lane } = grant;
    if (lane) {
      lane.members.delete(grant);
      if (ranMs !== undefined) lane.noteRun(ranMs);
      if (lane.ahead < 0) {
        lane.width--;
        this.pool.give(lane.demand, null);
      }
      if (lane.ahead === 0) {
        lane.isRecalling = false;
        lane.lowestPriorityAhead = Number.POSITIVE_INFINITY;
      }
    } else {
      this.pool.give(grant.demand, grant.gpus);
    }
    this.#passSoon();
  }

  pause(): void {
    this.#isPaused = true;
    for (const lane of this.#lanes.values()) this.#recall(lane);
    clearTimeout(this.#stallTimer);
    this.#stallTimer = undefined;
  }

  resume(): void {
    this.#isPaused = false;
    this.#passSoon();
  }

  /** One pass serves everything that a batch of stored changes sets off. */
  #passSoon(): void {
    if (this.#isPassDue) return;
    this.#isPassDue = true;
    queueMicrotask(() => {
      this.#isPassDue = false;
      if (!this.#isPaused) this.#pass();
    });
  }

  #pass(): void {
    for (const lane of this.#lanes.values()) this.#widen(lane);

    const passedOver: Ticket<Job>[] = [];
    const reserved = new Map<string, number>();
    const reserveIfStarving = (ticket: Ticket<Job>): void => {
      if (ticket.overtaken < OVERTAKES_ALLOWED) return;
      for (const [resource, units] of ticket.demand.amounts)
        reserved.set(resource, (reserved.get(resource) ?? 0) + units);
    };

    this.#queue.offer((ticket) => {
      if (this.pool.fits(ticket.demand, reserved)) {
        for (const earlier of passedOver) {
          if (earlier.overtaken >= OVERTAKES_ALLOWED || !this.#competes(ticket, earlier)) continue;
          earlier.overtaken++;
          reserveIfStarving(earlier);
        }
        this.#admit(ticket, false);
      } else if (passedOver.length === 0 && this.#lanes.get(ticket.laneKey as string)?.wantsMoreAhead) {
        // Only the very front of the queue goes ahead, so the slots that it takes over were its due anyway.
        this.#admit(ticket, true);
      } else {
        passedOver.push(ticket);
        reserveIfStarving(ticket);
      }
    });
    for (const lane of this.#lanes.values()) if (lane.members.size === 0) this.#lanes.delete(lane.key);
  }

  /** Whether admitting `ticket` takes something that `earlier` needs and there is not enough of for both. */
  #competes(ticket: Ticket<Job>, earlier: Ticket<Job>): boolean {
    return !this.pool.fits(ticket.demand, new Map(earlier.demand.amounts));
  }

  #admit(ticket: Ticket<Job>, isAhead: boolean): void {
    const { job, demand, laneKey } = ticket;
    this.#queue.remove(ticket);
    const lane = laneKey === undefined ? undefined : (this.#lanes.get(laneKey) ?? this.#openLane(ticket));
    const grant = { job, demand, gpus: isAhead ? null : this.pool.take(demand), lane, isAhead };
    if (lane) {
      lane.members.add(grant);
      if (isAhead) {
        lane.lowestPriorityAhead = Math.min(lane.lowestPriorityAhead, ticket.priority);
        this.#watchForStalls();
      } else {
        lane.width++;
      }
    }
    this.#client.admit(grant);
  }

  #openLane(ticket: Ticket<Job>): Lane<Job> {
    const lane = new Lane(++this.#lastLaneId, ticket);
    this.#lanes.set(lane.key, lane);
    return lane;
  }

  /** Jobs handed out ahead came before everything still queued, so freed resources are theirs first. */
  #widen(lane: Lane<Job>): void {
    const before = lane.width;
    while (lane.ahead > 0 && !lane.isRecalling && this.pool.fits(lane.demand)) {
      this.pool.take(lane.demand);
      lane.width++;
    }
    if (lane.width === before) return;
    const [member] = lane.members;
    this.#client.widen((member as Grant<Job>).job, lane);
  }

  #recall(lane: Lane<Job>): void {
    lane.lowestPriorityAhead = Number.POSITIVE_INFINITY;
    if (lane.ahead === 0) return;
    lane.isRecalling = true;
    // From the back, so that the executor cannot start a later job in place of an earlier one just taken back.
    for (const { job } of [...lane.members].slice(lane.width).reverse()) this.#client.recall(job);
  }

  /** Behind a job that turns out slow, others go back to being plain records, which not even a power cut can fail. */
  #watchForStalls(): void {
    this.#stallTimer ??= setTimeout(() => {
      this.#stallTimer = undefined;
      for (const lane of this.#lanes.values()) {
        if (!lane.hasProgressed) {
          lane.forgetPace();
          this.#recall(lane);
        }
        lane.hasProgressed = false;
      }
      if (this.hasJobsAhead) this.#watchForStalls();
    }, STALL_CHECK_MS).unref();
  }
}
