import { messageOf } from "../../../actors/basics/errors.js";
import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { LaneSlots } from "../../jobs/executor.js";
import type { AttemptRunner, Keeper } from "./keeper.js";
import { LaneQueues } from "./lane-queues.js";
import type { AttemptFacts } from "./protocol.js";

/** Starts an attempt when it is told to, and reports to its `AttemptListener`. */
export interface Starter<Order> {
  start(token: string, order: Order, hostEnv: Record<string, string>): void;
  stop(token: string, force: boolean): void;
}

export interface AttemptListener {
  started(token: string, startedAt: number, leader?: AttemptFacts["leader"]): void;
  ended(token: string, outcome: Outcome): void;
}

interface Taken<Order> {
  token: string;
  order: Order;
  lane: LaneSlots | undefined;
}

/** A runner that starts each attempt from the keeper's own thread, as a slot of its lane comes free. */
export class OneByOne<Order> implements AttemptRunner<Order>, AttemptListener {
  readonly #keeper: Keeper<Order>;
  readonly #starter: Starter<Order>;
  readonly #taken = new Map<string, Taken<Order>>();
  readonly #lanes = new LaneQueues<Taken<Order>>((taken) => this.#start(taken));

  constructor(keeper: Keeper<Order>, createStarter: (listener: AttemptListener) => Starter<Order>) {
    this.#keeper = keeper;
    this.#starter = createStarter(this);
  }

  take(token: string, order: Order, lane: LaneSlots | undefined): void {
    const taken = { token, order, lane };
    this.#taken.set(token, taken);
    if (lane) this.#lanes.add(lane, taken);
    else this.#start(taken);
  }

  widen(lane: LaneSlots): void {
    this.#lanes.resize(lane);
  }

  withdraw(token: string): boolean {
    const taken = this.#taken.get(token);
    return taken?.lane !== undefined && this.#lanes.withdraw(taken.lane.id, taken) && this.#taken.delete(token);
  }

  stop(token: string, force: boolean): void {
    this.#starter.stop(token, force);
  }

  hasBacklog(laneId: number): boolean {
    return this.#lanes.hasBacklog(laneId);
  }

  started(token: string, startedAt: number, leader?: AttemptFacts["leader"]): void {
    this.#keeper.note({ token, startedAt, leader });
  }

  ended(token: string, outcome: Outcome): void {
    const lane = this.#taken.get(token)?.lane;
    this.#taken.delete(token);
    this.#keeper.note({ token, outcome });
    if (lane) this.#lanes.vacate(lane.id);
  }

  #start({ token, order }: Taken<Order>): void {
    try {
      this.#keeper.noteIntent(token);
      this.#starter.start(token, order, this.#keeper.hostEnv);
    } catch (error) {
      this.ended(token, { endedAt: Date.now(), failure: failures.notStarted(messageOf(error)) });
    }
  }
}
