/** Gathers messages and sends them together once a turn of the event loop, since a wake-up costs more than a message. */
export class Outbox<Message> {
  readonly #send: (messages: Message[]) => void;
  #messages: Message[] = [];
  #isHeld = false;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(send: (messages: Message[]) => void) {
    this.#send = send;
  }

  post(message: Message): void {
    this.#messages.push(message);
    if (!this.#isHeld) this.#immediate ??= setImmediate(this.flush);
  }

  postNow(message: Message): void {
    this.#messages.push(message);
    this.flush();
  }

  /** Spares the cost of planning a send, for a caller that will `release` in this turn of the event loop. */
  hold(): void {
    this.#isHeld = true;
  }

  release(): Message[] {
    this.#isHeld = false;
    return this.take();
  }

  /** Posts a message that can wait for company. It goes with the next urgent one, or after `delayMs`. */
  postWithin(delayMs: number, message: Message): void {
    this.#messages.push(message);
    this.#timer ??= setTimeout(this.flush, delayMs).unref();
  }

  /** Empties the outbox, for a caller that has a cheaper way to send. */
  take(): Message[] {
    clearImmediate(this.#immediate);
    clearTimeout(this.#timer);
    this.#immediate = undefined;
    this.#timer = undefined;
    const messages = this.#messages;
    this.#messages = [];
    return messages;
  }

  readonly flush = (): void => {
    const messages = this.take();
    if (messages.length > 0) this.#send(messages);
  };
}
