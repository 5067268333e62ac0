import { appendFileSync, writeSync } from "node:fs";
import { inspect } from "node:util";
import { messageOf } from "../../../actors/basics/errors.js";
import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import type { AttemptFacts } from "../keeper/protocol.js";
import { Ambient } from "./ambient.js";
import { Board, HAS_SPAWNED, STOPPING } from "./board.js";
import { Call, type CallSite } from "./call.js";
import type { ValuesFolder } from "./function-order.js";
import type { FromThread, Shift, ToThread } from "./pool-protocol.js";
import { ThreadMeter } from "./thread-meter.js";

const NEXT_MICROTASK = Promise.resolve();
// Not at once, or a batch with one broken module would cost a thread for each job.
const RETIRE_AFTER_MS = 100;

class ClaimedCall extends Call {
  readonly board: Board;
  readonly index: number;

  constructor(board: Board, index: number, site: CallSite) {
    super(board.read(index), site);
    this.board = board;
    this.index = index;
  }
}

/** Runs inside a pool thread. It claims orders from the boards that it is shown, and calls their functions. */
export class PoolWorker implements CallSite {
  readonly values: ValuesFolder;
  readonly #shift: Shift;
  readonly #ambient: Ambient;
  readonly #meter = new ThreadMeter();
  readonly #calls = new Map<string, ClaimedCall>();
  #hostEnv = { ...process.env };
  #boards: Board[] = [];
  #showings = 0;
  #isHungry = false;
  /** The call that was started last, until it has had the chance to return at once. Nothing is claimed meanwhile. */
  #starting: ClaimedCall | undefined;
  /** Results wait here for the next start, with which they share one write. No user code runs in between. */
  #notes: AttemptFacts[] = [];
  #notesFd = -1;
  #retirement: NodeJS.Timeout | undefined;

  constructor(shift: Shift) {
    this.#shift = shift;
    this.values = shift.values;
    // Output that belongs to no job would otherwise pile up in the runner's streams.
    for (const stream of [process.stdout, process.stderr]) stream._writev = (_chunks, done) => done();
    this.#ambient = new Ambient();
    process.on("uncaughtException", (error) => this.#caught(error));
    process.on("exit", (code) => this.#ambient.running?.exited(code));
    shift.port.on("message", (message: ToThread) => this.#receive(message));
    this.#post(["ready"]);
  }

  progressed(call: Call, json: string): void {
    this.#post(["progressed", call.order.token, json]);
  }

  isStopping({ board, index }: ClaimedCall): boolean {
    return board.has(index, STOPPING);
  }

  loaded(call: Call): void {
    // Behind the function's own first step, as for one that needed no loading.
    if (this.#starting === call) queueMicrotask(() => queueMicrotask(this.#resumeClaiming));
  }

  /** Node.js remembers the failure, so a retry or a mended module needs another thread. */
  failedToLoad(): void {
    this.#retirement ??= setTimeout(() => this.#post(["spoiled"]), RETIRE_AFTER_MS);
  }

  spawning({ board, index }: ClaimedCall): void {
    board.raise(index, HAS_SPAWNED);
  }

  ended(call: ClaimedCall, outcome: Outcome, isBroken: boolean): void {
    const { board, index, order } = call;
    this.#calls.delete(order.token);
    this.#ambient.sole = undefined;
    if (!order.shares) outcome.usage = this.#meter.end();
    if (isBroken || board.has(index, STOPPING) || board.has(index, HAS_SPAWNED)) {
      // Its slot is not free until the runner says so.
      if (isBroken || !order.shares) this.#boards = [];
      this.#post(["returned", order.token, outcome, isBroken]);
    } else {
      this.#note(board, { token: order.token, outcome });
    }
    if (this.#starting === undefined) this.#claimNext();
    else if (this.#starting !== call) this.#flush();
    else if (call.isLoading) this.#resumeClaiming();
  }

  #receive(message: ToThread): void {
    if (message[0] === "work") {
      this.#boards = message[1].map((data) => new Board(data));
      this.#showings++;
      this.#isHungry = false;
      this.#claimNext();
    } else if (message[0] === "abort") {
      const call = this.#calls.get(message[1]);
      if (call) this.#ambient.within(call, () => call.abort());
    } else {
      for (const name in this.#hostEnv) if (!(name in message[1])) delete process.env[name];
      for (const [name, value] of Object.entries(message[1]))
        if (value !== this.#hostEnv[name]) process.env[name] = value;
      this.#hostEnv = message[1];
    }
  }

  #claimNext(): void {
    if (this.#starting) return;
    const call = this.#claim();
    if (!call) {
      this.#flush();
      if (!this.#isHungry || this.#calls.size === 0) this.#post(["hungry", this.#showings]);
      this.#isHungry = true;
      return;
    }
    const { token, shares } = call.order;
    // Noted first: an attempt with no note is taken never to have started, and is run again.
    this.#note(call.board, { token, startedAt: Date.now() });
    const error = this.#flush(token);
    if (error === undefined) {
      this.#calls.set(token, call);
      if (!shares) {
        this.#ambient.sole = call;
        this.#meter.begin();
      }
      this.#ambient.run(call);
    }
    if (!shares && error === undefined) return;
    // Otherwise a run of jobs would all count as started, and then wait for the first of them that is slow.
    this.#starting = call;
    if (!call.isLoading) void NEXT_MICROTASK.then(this.#resumeClaiming);
  }

  readonly #resumeClaiming = (): void => {
    this.#starting = undefined;
    this.#claimNext();
  };

  #claim(): ClaimedCall | undefined {
    if (Atomics.load(this.#shift.closed, 0) !== 0) return undefined;
    for (let board = this.#boards[0]; board; board = this.#boards[0]) {
      const index = board.claim(this.#shift.id);
      if (index !== undefined) return new ClaimedCall(board, index, this);
      this.#boards.shift();
    }
    return undefined;
  }

  #note({ data: { notesFd } }: Board, facts: AttemptFacts): void {
    if (notesFd !== this.#notesFd) this.#flush();
    this.#notesFd = notesFd;
    this.#notes.push(facts);
  }

  /** If the write fails, the runner is told by message, and the attempt that was `starting` fails without running. */
  #flush(starting?: string): unknown {
    const notes = this.#notes;
    if (notes.length === 0) return undefined;
    this.#notes = [];
    try {
      let text = "\n";
      for (const facts of notes) text += `${JSON.stringify(facts)}\n`;
      if (writeSync(this.#notesFd, text) < Buffer.byteLength(text)) throw new Error("the disk is full.");
      if (Atomics.exchange(this.#shift.unread, 0, 1) === 0) this.#post(["noted"]);
      return undefined;
    } catch (error) {
      const outcome = { endedAt: Date.now(), failure: failures.notStarted(messageOf(error)) };
      this.#post(["facts", notes.map((facts) => (facts.token === starting ? { token: starting, outcome } : facts))]);
      return error;
    }
  }

  #caught(error: unknown): void {
    const culprit = this.#ambient.origin ?? this.#ambient.sole;
    // With nobody to blame, any of the calls may now wait for good, so all of them end with the thread.
    if (!culprit) throw error;
    if (!culprit.isOver) {
      culprit.threwUncaught(error);
      return;
    }
    this.#post(["spoiled"]);
    try {
      appendFileSync(culprit.order.logPath, `Uncaught after the job ended: ${inspect(error)}\n`, {
        mode: PRIVATE_FILE,
      });
    } catch {
      // The job's result stands without this.
    }
  }

  #post(message: FromThread): void {
    this.#shift.port.postMessage(message);
  }
}
