import { fstatSync } from "node:fs";
import { deferred } from "../../actors/basics/deferred.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
// A wrapper such as npx passes on the signal that the terminal has already sent to us.
const ECHO_MS = 500;

/** Takes over the signals that ask a program to end. */
export class Interrupts {
  readonly first: Promise<void>;
  /** The person has asked again, and no longer wants to wait. */
  readonly second: Promise<void>;
  /** The first one received. */
  signal: string | undefined;

  constructor() {
    const first = deferred<void>();
    const second = deferred<void>();
    this.first = first.promise;
    this.second = second.promise;
    // Node.js undoes what `nohup` does to the signal, so its other effect has to tell: output that nobody is reading.
    const output = fstatSync(1);
    const isUnattended = !process.stdout.isTTY && !process.stderr.isTTY && !output.isFIFO() && !output.isSocket();
    let firstAt: number | undefined;
    const receive = (signal: string): void => {
      if (signal === "SIGHUP" && isUnattended) return;
      this.signal ??= signal;
      firstAt ??= performance.now();
      (performance.now() - firstAt < ECHO_MS ? first : second).resolve();
    };
    for (const signal of SIGNALS) process.on(signal, receive);
  }
}
