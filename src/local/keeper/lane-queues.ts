import type { LaneSlots } from "../../jobs/executor.js";

interface LaneQueue<Item> {
  width: number;
  running: number;
  waiting: Set<Item>;
}

/** Holds work that was handed out ahead, and lets each piece go, in order, as a slot of its lane comes free. */
export class LaneQueues<Item> {
  readonly #lanes = new Map<number, LaneQueue<Item>>();
  readonly #start: (item: Item) => void;
  #isFilling = false;

  constructor(start: (item: Item) => void) {
    this.#start = start;
  }

  add({ id, width }: LaneSlots, item: Item): void {
    const lane = this.#lanes.get(id) ?? { width, running: 0, waiting: new Set() };
    this.#lanes.set(id, lane);
    lane.waiting.add(item);
    this.resize({ id, width });
  }

  resize({ id, width }: LaneSlots): void {
    const lane = this.#lanes.get(id);
    if (!lane) return;
    lane.width = width;
    this.#fill();
  }

  /** Returns false if the item is not waiting. */
  withdraw(id: number, item: Item): boolean {
    const wasWaiting = this.#lanes.get(id)?.waiting.delete(item) === true;
    this.#fill();
    return wasWaiting;
  }

  vacate(id: number): void {
    const lane = this.#lanes.get(id);
    if (lane) lane.running--;
    this.#fill();
  }

  /** Whether the lane has enough waiting to stay busy for a while without hearing from the host. */
  hasBacklog(id: number): boolean {
    const lane = this.#lanes.get(id);
    return lane !== undefined && lane.waiting.size > 2 * lane.width;
  }

  #fill(): void {
    // A start that fails vacates its slot at once, and must not recurse through the whole backlog.
    if (this.#isFilling) return;
    this.#isFilling = true;
    for (const [id, lane] of this.#lanes) {
      for (const item of lane.waiting) {
        if (lane.running >= lane.width) break;
        lane.waiting.delete(item);
        lane.running++;
        this.#start(item);
      }
      if (lane.running === 0 && lane.waiting.size === 0) this.#lanes.delete(id);
    }
    this.#isFilling = false;
  }
}
