import TinyQueue from "tinyqueue";
import type { Demand } from "./demand.js";

/** A job's place in the queue. */
export interface Ticket<Job> {
  readonly job: Job;
  readonly seq: number;
  readonly priority: number;
  readonly demand: Demand;
  /** Jobs with the same key can take over each other's slot. Undefined if the job needs one of its own. */
  readonly laneKey: string | undefined;
  /** How many later jobs have taken something that it was waiting for. */
  overtaken: number;
  isQueued: boolean;
}

type Rank = Pick<Ticket<unknown>, "seq" | "priority">;

const compareTickets = (a: Rank, b: Rank): number => b.priority - a.priority || a.seq - b.seq;

/** The waiting jobs of one size class, by priority and then first come. */
class Line<Job> {
  // Nearly all tickets arrive in order and need no heap, so the cost of taking one does not grow with the queue.
  #inOrder: Ticket<Job>[] = [];
  #next = 0;
  readonly #outOfOrder = new TinyQueue<Ticket<Job>>([], compareTickets);

  add(ticket: Ticket<Job>): void {
    const last = this.#inOrder.at(-1);
    if (!last || compareTickets(last, ticket) < 0) this.#inOrder.push(ticket);
    else this.#outOfOrder.push(ticket);
  }

  /** Tickets that have left the queue are dropped here, when they reach the front. */
  first(): Ticket<Job> | undefined {
    while (this.#inOrder[this.#next]?.isQueued === false) this.#next++;
    if (2 * this.#next > this.#inOrder.length) {
      this.#inOrder = this.#inOrder.slice(this.#next);
      this.#next = 0;
    }
    while (this.#outOfOrder.peek()?.isQueued === false) this.#outOfOrder.pop();
    const a = this.#inOrder[this.#next];
    const b = this.#outOfOrder.peek();
    return a && b ? (compareTickets(a, b) < 0 ? a : b) : (a ?? b);
  }
}

/** Jobs that wait only for resources. Each size class has its own line, so a big job hides no small one behind it. */
export class ReadyQueue<Job> {
  size = 0;
  readonly #lines = new Map<string, Line<Job>>();

  add(ticket: Ticket<Job>): void {
    const line = this.#lines.get(ticket.demand.sizeClass) ?? new Line();
    this.#lines.set(ticket.demand.sizeClass, line);
    line.add(ticket);
    this.size++;
  }

  remove(ticket: Ticket<Job>): void {
    if (ticket.isQueued) this.size--;
    ticket.isQueued = false;
  }

  /** Offers the front of each line in queue order. A ticket that is left in the queue ends its line's turn. */
  offer(consider: (ticket: Ticket<Job>) => void): void {
    const fronts: Ticket<Job>[] = [];
    for (const [sizeClass, line] of this.#lines) {
      const first = line.first();
      if (first) fronts.push(first);
      else this.#lines.delete(sizeClass);
    }
    const order = new TinyQueue(fronts, compareTickets);
    for (let ticket = order.pop(); ticket; ticket = order.pop()) {
      consider(ticket);
      const next = ticket.isQueued ? undefined : this.#lines.get(ticket.demand.sizeClass)?.first();
      if (next) order.push(next);
    }
  }
}
