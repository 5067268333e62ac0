import type { Fault, Packed, Settle, ToThread } from "./protocol.js";
import type { Waited, Waits } from "./waits.js";

/** The actor that a mailbox belongs to. */
export interface Addressee {
  /** Its name, for messages. */
  readonly subject: string;
  /** Of its present instance. */
  readonly key: number;
  post(message: ToThread): void;
}

interface Call {
  method: string;
  /** HeldAttempt only while the call is held. */
  args: Packed;
  timeoutMs: number;
  deadline: number;
  /** Undefined once it has timed out. It still takes a place until the thread lets go of it. */
  settle: Settle | undefined;
}

/** The host's record of one actor's unanswered calls. It holds them while there is no instance, and settles each. */
export class Mailbox implements Waited {
  readonly #addressee: Addressee;
  readonly #limit: number;
  readonly #waits: Waits;
  /** Undefined while there are none, which for most actors is most of the time. */
  #calls: Map<number, Call> | undefined;
  #isOpen = false;
  #lastCall = 0;
  #awaited = 0;

  constructor(addressee: Addressee, limit: number, waits: Waits) {
    this.#addressee = addressee;
    this.#limit = limit;
    this.#waits = waits;
  }

  add(method: string, args: Packed, timeoutMs: number, settle: Settle): void {
    this.#calls ??= new Map();
    if (this.#calls.size >= this.#limit) {
      const message = `${this.#addressee.subject} has ${this.#limit} unanswered calls. Await some, or raise its mailboxLimit.`;
      settle(undefined, { code: "ACTOR_MAILBOX_FULL", message });
      return;
    }
    const call = { method, args, timeoutMs, deadline: performance.now() + timeoutMs, settle };
    this.#calls.set(++this.#lastCall, call);
    this.#awaited++;
    this.#waits.add(this, call.deadline);
    if (this.#isOpen) this.#send(this.#lastCall, call);
  }

  answer(id: number, value: Packed, fault: Fault | undefined): void {
    const call = this.#calls?.get(id);
    this.#forget(id);
    if (call) this.#settle(call, value, fault);
  }

  open(): void {
    this.#isOpen = true;
    for (const [id, call] of this.#calls ?? []) this.#send(id, call);
  }

  /** Settles every call by `outcomeOf`, and holds later ones until the next `open`. */
  close(outcomeOf: (method: string) => Parameters<Settle>): void {
    this.#isOpen = false;
    for (const call of this.#calls?.values() ?? []) this.#settle(call, ...outcomeOf(call.method));
    this.#calls = undefined;
  }

  expire(now: number): number {
    let next = Infinity;
    for (const [id, call] of this.#calls ?? []) {
      if (!call.settle) continue;
      if (call.deadline > now) next = Math.min(next, call.deadline);
      else this.#timeOut(id, call);
    }
    return next;
  }

  #send(id: number, call: Call): void {
    this.#addressee.post(["call", this.#addressee.key, id, call.method, call.args]);
    call.args = undefined;
  }

  #timeOut(id: number, call: Call): void {
    const { key, subject } = this.#addressee;
    if (this.#isOpen) this.#addressee.post(["cancel", key, id]);
    else this.#forget(id);
    const message = `${subject} did not answer ${call.method}() within the callTimeoutMs of ${call.timeoutMs}.`;
    this.#settle(call, undefined, { code: "ACTOR_TIMED_OUT", message });
  }

  #forget(id: number): void {
    if (this.#calls?.delete(id) && this.#calls.size === 0) this.#calls = undefined;
  }

  #settle(call: Call, value: Packed, fault?: Fault): void {
    const { settle } = call;
    if (!settle) return;
    call.settle = undefined;
    if (--this.#awaited === 0) this.#waits.remove(this);
    settle(value, fault);
  }
}
