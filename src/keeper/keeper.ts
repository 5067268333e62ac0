import { rmSync } from "node:fs";
import { messageOf } from "../../actors/errors.js";
import type { LaneSlots, Outcome } from "../../actors/executor.js";
import { failures } from "../../machines/failures.js";
import { HostLink, type HostListener } from "./host-link.js";
import { Lanes } from "./lanes.js";
import { Ledger } from "./ledger.js";
import type { AttemptFacts, FromKeeper, KeeperArguments, ToKeeper } from "./protocol.js";

// While a lane has a backlog, reports may wait this long to share the host's wake-up and sync.
const REPORT_DELAY_MS = 15;
const RETRY_LEAVING_MS = 1000;

/** The part of a keeper that does the work. It reports through the keeper's `started` and `ended`. */
export interface Performer<Order> {
  start(token: string, order: Order, hostEnv: Record<string, string>): void;
  stop(token: string, force: boolean): void;
}

interface Kept<Order> {
  readonly token: string;
  readonly lane: LaneSlots | undefined;
  /** Until it starts. */
  order: Order | undefined;
  /** From when it starts. */
  facts: AttemptFacts | undefined;
}

/** Runs inside a keeper process. It holds attempts until a host has stored their outcomes, and leaves when unneeded. */
export class Keeper<Order> implements HostListener<Order> {
  readonly #args: KeeperArguments;
  readonly #ledger: Ledger;
  readonly #link = new HostLink<Order>(this);
  readonly #kept = new Map<string, Kept<Order>>();
  readonly #lanes = new Lanes<Kept<Order>>((kept) => this.#start(kept));
  readonly #performer: Performer<Order>;
  #hostEnv: Record<string, string> = {};
  #running = 0;
  #isRetired = false;

  constructor(args: KeeperArguments, createPerformer: (keeper: Keeper<Order>) => Performer<Order>) {
    this.#args = args;
    this.#ledger = new Ledger(args.directory);
    this.#performer = createPerformer(this);
  }

  open(): Promise<void> {
    return this.#link.open(this.#args.directory);
  }

  hostArrived(): void {
    this.#isRetired = false;
    this.#link.outbox?.post(["hello", this.#allFacts()]);
  }

  hostLeft(isReplaced: boolean): void {
    for (const kept of this.#kept.values()) {
      if (!this.#withdraw(kept) && this.#args.temporaryFolder) this.#performer.stop(kept.token, false);
    }
    if (!isReplaced) this.#leaveIfUnneeded();
  }

  receive(message: ToKeeper<Order>): void {
    switch (message[0]) {
      case "env":
        this.#hostEnv = message[1];
        break;
      case "start": {
        const [, token, order, lane] = message;
        const kept = { token, order, lane, facts: undefined };
        this.#kept.set(token, kept);
        if (lane) this.#lanes.add(lane, kept);
        else this.#start(kept);
        break;
      }
      case "widen":
        this.#lanes.resize(message[1]);
        break;
      case "recall":
        this.#withdraw(this.#kept.get(message[1]));
        break;
      case "stop":
        if (!this.#withdraw(this.#kept.get(message[1]))) this.#performer.stop(message[1], message[2]);
        break;
      case "release":
        if (this.#kept.get(message[1])?.facts?.outcome) this.#kept.delete(message[1]);
        if (this.#ledger.isBloated(this.#kept.size)) tolerate(() => this.#ledger.rewrite(this.#allFacts()));
        this.#leaveIfUnneeded();
        break;
      case "retire":
        this.#isRetired = true;
        this.#leaveIfUnneeded();
    }
  }

  started(token: string, startedAt: number, leader?: AttemptFacts["leader"]): void {
    this.#note({ token, startedAt, leader }, ["started", token, startedAt]);
  }

  ended(token: string, outcome: Outcome): void {
    const lane = this.#note({ token, outcome }, ["ended", token, outcome]);
    this.#running--;
    // With no host to store it, this is the only copy of the result.
    if (!this.#link.outbox && !this.#args.temporaryFolder) tolerate(() => this.#ledger.sync());
    if (lane) this.#lanes.vacate(lane.id);
    this.#leaveIfUnneeded();
  }

  #start(kept: Kept<Order>): void {
    const { token, order } = kept;
    kept.order = undefined;
    kept.facts = { token };
    this.#running++;
    try {
      // Noted first: an attempt with no line is taken never to have started, and is run again.
      this.#ledger.write(kept.facts);
      this.#performer.start(token, order as Order, this.#hostEnv);
    } catch (error) {
      this.ended(token, { endedAt: Date.now(), failure: failures.notStarted(messageOf(error)) });
    }
  }

  #note(facts: AttemptFacts, report: FromKeeper): LaneSlots | undefined {
    const kept = this.#kept.get(facts.token) as Kept<Order>;
    Object.assign(kept.facts as AttemptFacts, facts);
    tolerate(() => this.#ledger.write(facts));
    if (kept.lane && this.#lanes.hasBacklog(kept.lane.id)) this.#link.outbox?.postWithin(REPORT_DELAY_MS, report);
    else this.#link.outbox?.post(report);
    return kept.lane;
  }

  #withdraw(kept: Kept<Order> | undefined): boolean {
    if (!kept?.lane || !this.#lanes.withdraw(kept.lane.id, kept)) return false;
    this.#kept.delete(kept.token);
    this.#link.outbox?.post(["withdrawn", kept.token]);
    return true;
  }

  #allFacts(): AttemptFacts[] {
    return [...this.#kept.values()].flatMap((kept) => kept.facts ?? []);
  }

  #leaveIfUnneeded(): void {
    const isNeededByHost = this.#link.outbox && !(this.#isRetired && this.#kept.size === 0);
    if (isNeededByHost || this.#running > 0) return;
    const { directory, temporaryFolder } = this.#args;
    try {
      if (temporaryFolder || this.#kept.size === 0) {
        rmSync(temporaryFolder ?? directory, { recursive: true, force: true, maxRetries: 3 });
      } else {
        this.#ledger.rewrite(this.#allFacts());
        this.#ledger.sync();
      }
    } catch (error) {
      // On a full disk, the results are safe only here. With the folder gone, nobody will come for them.
      if (/ENOSPC|EDQUOT/.test(messageOf(error))) {
        setTimeout(() => this.#leaveIfUnneeded(), RETRY_LEAVING_MS);
        return;
      }
    }
    process.exit(0);
  }
}

/** For notes whose facts are still in memory, and are written again before the keeper leaves. */
function tolerate(write: () => void): void {
  try {
    write();
  } catch {}
}
