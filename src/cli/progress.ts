import { formatDuration } from "../system/quantities.js";
import { cut } from "./table.js";
import { columnsOf, paintFor, printable } from "./terminal.js";

const REDRAW_MS = 100;
const BAR_WIDTH = 20;
const CLEAR_LINE = "\r\x1b[K";

export interface Tally {
  total: number;
  done: number;
  failed: number;
  /** The names of the jobs that are running, where that is known. */
  running: Iterable<string>;
}

/** One line at the foot of a terminal, redrawn in place. Anywhere else it draws nothing. */
export class ProgressBar {
  readonly #tally: () => Tally;
  readonly #startedAt = Date.now();
  readonly #timer: NodeJS.Timeout | undefined;
  #isShown = false;
  #isHidden = false;

  constructor(tally: () => Tally) {
    this.#tally = tally;
    if (process.stderr.isTTY && process.env.TERM !== "dumb")
      this.#timer = setInterval(() => this.#draw(), REDRAW_MS).unref();
  }

  /** Takes the bar away until `show`, so that other text can be written. */
  hide(): void {
    if (this.#isShown) process.stderr.write(CLEAR_LINE);
    this.#isShown = false;
    this.#isHidden = true;
  }

  /** It comes back with the next redraw. */
  show(): void {
    this.#isHidden = false;
  }

  close(): void {
    clearInterval(this.#timer);
    this.hide();
  }

  #draw(): void {
    if (this.#isHidden) return;
    const paint = paintFor(process.stderr);
    const { total, done, failed, running } = this.#tally();
    const columns = columnsOf(process.stderr) - 1;
    const barWidth = Math.min(BAR_WIDTH, Math.floor(columns / 4));
    const filled = Math.floor((barWidth * done) / total);
    const elapsed = Date.now() - this.#startedAt;
    const names = [...running];
    const facts = [
      `${done}/${total}`,
      failed > 0 && `${failed} failed`,
      elapsed >= 1000 && formatDuration(elapsed - (elapsed % 1000)),
      // A guess from a few jobs would be mostly wrong.
      done >= 10 &&
        elapsed > 2000 &&
        `about ${formatDuration(1000 * Math.ceil((elapsed * (total - done)) / done / 1000))} left`,
      names.length > 0 && `running ${printable(names.slice(0, 20).join(", ").slice(0, 1000))}`,
    ];
    const bar = paint(failed > 0 ? "red" : "green", "█".repeat(filled)) + paint("dim", "░".repeat(barWidth - filled));
    process.stderr.write(`\r${bar} ${cut(facts.filter(Boolean).join("  "), columns - barWidth - 1)}\x1b[K`);
    this.#isShown = true;
  }
}
