import type { Fault, Packed, Settle, ToThread } from "./protocol.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** Deadlines this close together are looked at together, since each look goes through all calls. */
const SWEEP_MS = 10;

/** Where an open mailbox sends its calls. */
export interface Recipient {
  readonly key: number;
  post(message: ToThread): void;
}

interface Call {
  method: string;
  /** Kept only while the call is held. */
  args: Packed;
  timeoutMs: number;
  deadline: number;
  /** Undefined once it has timed out. It still takes a place until the thread lets go of it. */
  settle: Settle | undefined;
}

/**
 * The host's record of one actor's unanswered calls. It holds them while there is no instance, and sees to it that each
 * is settled. Its one timer keeps the program alive while anybody waits.
 */
export class Mailbox {
  readonly #subject: string;
  readonly #limit: number;
  readonly #calls = new Map<number, Call>();
  #recipient: Recipient | undefined;
  #lastCall = 0;
  #awaited = 0;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Infinity;

  constructor(subject: string, limit: number) {
    this.#subject = subject;
    this.#limit = limit;
  }

  add(method: string, args: Packed, timeoutMs: number, settle: Settle): void {
    if (this.#calls.size >= this.#limit) {
      const message = `${this.#subject} has ${this.#limit} unanswered calls. Await some, or raise its mailboxLimit.`;
      settle(undefined, { code: "ACTOR_MAILBOX_FULL", message });
      return;
    }
    const deadline = performance.now() + timeoutMs;
    const recipient = this.#recipient;
    this.#calls.set(++this.#lastCall, { method, args: recipient ? undefined : args, timeoutMs, deadline, settle });
    if (!this.#timer || deadline < this.#timerAt) this.#sweepAt(deadline);
    if (this.#awaited++ === 0) this.#timer?.ref();
    recipient?.post(["call", recipient.key, this.#lastCall, method, args]);
  }

  answer(id: number, value: Packed, fault: Fault | undefined): void {
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (call) this.#settle(call, value, fault);
  }

  open(recipient: Recipient): void {
    this.#recipient = recipient;
    for (const [id, call] of this.#calls) {
      recipient.post(["call", recipient.key, id, call.method, call.args]);
      call.args = undefined;
    }
  }

  /** Settles every call by `outcomeOf`, and holds later ones until the next `open`. */
  close(outcomeOf: (method: string) => Parameters<Settle>): void {
    this.#recipient = undefined;
    for (const call of this.#calls.values()) this.#settle(call, ...outcomeOf(call.method));
    this.#calls.clear();
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #settle(call: Call, value: Packed, fault?: Fault): void {
    const { settle } = call;
    if (!settle) return;
    call.settle = undefined;
    if (--this.#awaited === 0) this.#timer?.unref();
    settle(value, fault);
  }

  #sweepAt(at: number): void {
    clearTimeout(this.#timer);
    this.#timerAt = at;
    const delayMs = Math.min(Math.max(at - performance.now(), SWEEP_MS), LONGEST_TIMER_MS);
    this.#timer = setTimeout(() => this.#sweep(), delayMs);
  }

  #sweep(): void {
    this.#timer = undefined;
    const now = performance.now();
    let next = Infinity;
    for (const [id, call] of this.#calls) {
      if (!call.settle) continue;
      if (call.deadline > now) {
        next = Math.min(next, call.deadline);
        continue;
      }
      if (this.#recipient) this.#recipient.post(["cancel", this.#recipient.key, id]);
      else this.#calls.delete(id);
      const message = `${this.#subject} did not answer ${call.method}() within its callTimeoutMs of ${call.timeoutMs}.`;
      this.#settle(call, undefined, { code: "ACTOR_TIMED_OUT", message });
    }
    if (this.#awaited > 0) this.#sweepAt(next);
  }
}
