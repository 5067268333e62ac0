import type { FunctionOrder } from "./function-order.js";

// Each order has these cells. The orders themselves follow the cells, as JSON.
const OWNER = 0;
const FLAGS = 1;
const END = 2;
const CELLS = 3;
const NOBODY = 0;
const TAKEN_BACK = -1;

/** The runner wants the attempt to stop. */
export const STOPPING = 1;
/** The function has started a process. */
export const HAS_SPAWNED = 2;
type Flag = typeof STOPPING | typeof HAS_SPAWNED;

export interface BoardData {
  memory: SharedArrayBuffer;
  size: number;
  /** The part of the ledger that notes about these orders go to. */
  notesFd: number;
}

/**
 * A run of orders in shared memory. A thread claims the next without a message, and the runner can take back any that
 * nobody has claimed, so nothing waits behind a slow job while another thread is free.
 */
export class Board {
  readonly data: BoardData;
  readonly #cells: Int32Array;
  readonly #bytes: Buffer;
  #next = 0;

  static of(orders: readonly FunctionOrder[], notesFd: number): Board {
    const texts = orders.map((order) => JSON.stringify(order));
    const length = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
    const memory = new SharedArrayBuffer(4 * CELLS * orders.length + length);
    const board = new Board({ memory, size: orders.length, notesFd });
    let end = 0;
    for (const [index, text] of texts.entries()) {
      end += board.#bytes.write(text, end);
      board.#cells[CELLS * index + END] = end;
    }
    return board;
  }

  constructor(data: BoardData) {
    this.data = data;
    this.#cells = new Int32Array(data.memory, 0, CELLS * data.size);
    this.#bytes = Buffer.from(data.memory, this.#cells.byteLength);
  }

  /** How many orders there are from the first unclaimed one on. */
  get left(): number {
    while (this.#next < this.data.size && this.ownerOf(this.#next) !== NOBODY) this.#next++;
    return this.data.size - this.#next;
  }

  /** Returns the index of the first unclaimed order, which is now this thread's. */
  claim(threadId: number): number | undefined {
    while (this.#next < this.data.size) if (this.#take(this.#next++, threadId)) return this.#next - 1;
    return undefined;
  }

  /** Returns false if a thread has claimed the order. */
  takeBack(index: number): boolean {
    return this.#take(index, TAKEN_BACK);
  }

  ownerOf(index: number): number {
    return Atomics.load(this.#cells, CELLS * index + OWNER);
  }

  read(index: number): FunctionOrder {
    const start = index === 0 ? 0 : this.#cells[CELLS * (index - 1) + END];
    return JSON.parse(this.#bytes.toString("utf8", start, this.#cells[CELLS * index + END]));
  }

  raise(index: number, flag: Flag): void {
    Atomics.or(this.#cells, CELLS * index + FLAGS, flag);
  }

  has(index: number, flag: Flag): boolean {
    return (Atomics.load(this.#cells, CELLS * index + FLAGS) & flag) !== 0;
  }

  #take(index: number, owner: number): boolean {
    return Atomics.compareExchange(this.#cells, CELLS * index + OWNER, NOBODY, owner) === NOBODY;
  }
}
