export interface Turn {
  act: (() => void) | undefined;
  next: Turn | undefined;
}

/** Puts back in order what separate supervisors, answering at their own pace, would shuffle. */
export class Sequencer {
  #first: Turn | undefined;
  #last: Turn | undefined;

  /** Every turn taken must be played, or those after it wait for good. */
  take(): Turn {
    const turn: Turn = { act: undefined, next: undefined };
    if (this.#last) this.#last.next = turn;
    else this.#first = turn;
    this.#last = turn;
    return turn;
  }

  /** Runs `act` as soon as all earlier turns have been played. */
  play(turn: Turn, act: () => void): void {
    turn.act = act;
    for (let due = this.#first; due?.act; due = this.#first) {
      this.#first = due.next;
      if (!this.#first) this.#last = undefined;
      due.next = undefined;
      due.act();
    }
  }
}
