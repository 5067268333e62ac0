import { rmSync } from "node:fs";
import { codeOf, NO_ROOM, unless } from "../../../actors/basics/errors.js";
import type { LaneSlots } from "../../jobs/executor.js";
import { TOKEN_VARIABLE } from "../../system/processes/process-table.js";
import { HostLink, type HostListener } from "./host-link.js";
import { Ledger } from "./ledger.js";
import type { AttemptFacts, FromKeeper, KeeperArguments, ToKeeper } from "./protocol.js";
import { inStateFolder } from "./working-folder.js";

// While a lane has a backlog, reports may wait this long to share the host's wake-up and sync.
const REPORT_DELAY_MS = 15;
const RETRY_LEAVING_MS = 1000;

/** The part of a keeper that does the work. It tells the keeper what happens. */
export interface AttemptRunner<Order> {
  /** Starts the attempt once its lane has a free slot. Its start must be in the ledger before it has any effect. */
  take(token: string, order: Order, lane: LaneSlots | undefined): void;
  widen(lane: LaneSlots): void;
  /** Gives up an attempt that has not begun. Returns false if it is too late. */
  withdraw(token: string): boolean;
  stop(token: string, force: boolean): void;
  /** Whether the lane has enough waiting to stay busy for a while without hearing from the host. */
  hasBacklog(laneId: number): boolean;
  /** The attempt's notes are no longer needed. */
  release?(token: string): void;
  /** No more attempts will come, so its workers are to leave. */
  dismissWorkers?(): void;
}

/** What a runner needs of its keeper. */
export type AttemptNotes = Pick<
  Keeper<unknown>,
  "hostEnv" | "noteIntent" | "note" | "progressed" | "noteProcesses" | "forgetWorker"
>;

interface HeldAttempt {
  readonly laneId: number | undefined;
  /** From when it begins to start. */
  facts: AttemptFacts | undefined;
}

/** Runs inside a keeper process. It holds attempts until a host has stored their outcomes, and leaves when unneeded. */
export class Keeper<Order> implements HostListener<Order> {
  /** What jobs inherit. A change makes a new object. */
  hostEnv: Record<string, string> = {};
  readonly #args: KeeperArguments;
  readonly #ledger: Ledger;
  readonly #link = new HostLink<Order>(this);
  readonly #kept = new Map<string, HeldAttempt>();
  readonly #runner: AttemptRunner<Order>;
  readonly #workers = new Map<string, AttemptFacts>();
  /** Whether its attempts are stopped once it has no host. */
  #endsWithHost: boolean;
  #unfinished = 0;
  #isRetired = false;

  constructor(args: KeeperArguments, createRunner: (keeper: Keeper<Order>) => AttemptRunner<Order>) {
    this.#args = args;
    this.#endsWithHost = args.temporaryFolder !== undefined;
    this.#ledger = new Ledger(inStateFolder(args.directory));
    this.#runner = createRunner(this);
  }

  open(): Promise<void> {
    return this.#link.open(this.#args.directory);
  }

  hostArrived(): void {
    this.#isRetired = false;
    this.#link.outbox?.post(["hello", this.#allFacts()]);
  }

  hostLeft(isReplaced: boolean): void {
    // From the back, so that a later attempt cannot start in place of an earlier one just taken back.
    for (const [token, kept] of [...this.#kept].reverse()) {
      if (this.#withdraw(token)) continue;
      kept.facts ??= { token };
      if (this.#endsWithHost) this.#runner.stop(token, false);
    }
    if (!isReplaced) this.#leaveIfUnneeded();
  }

  receive(message: ToKeeper<Order>): void {
    switch (message[0]) {
      case "env":
        this.hostEnv = message[1];
        break;
      case "start": {
        const [, token, order, lane] = message;
        this.#kept.set(token, { laneId: lane?.id, facts: undefined });
        this.#unfinished++;
        this.#runner.take(token, order, lane);
        break;
      }
      case "widen":
        this.#runner.widen(message[1]);
        break;
      case "recall":
        this.#withdraw(message[1]);
        break;
      case "stop":
        if (!this.#withdraw(message[1])) this.#runner.stop(message[1], message[2]);
        break;
      case "release":
        if (this.#kept.get(message[1])?.facts?.outcome) this.#forget(message[1]);
        if (this.#ledger.isBloated(this.#kept.size))
          ifPossible(() => this.#ledger.rewrite([...this.#allFacts(), ...this.#workers.values()]));
        this.#leaveIfUnneeded();
        break;
      case "retire":
        this.#isRetired = true;
        for (const token of [...this.#kept.keys()].reverse()) this.#withdraw(token);
        this.#leaveIfUnneeded();
    }
  }

  /** Throws if it cannot be written down: an attempt with no line is taken never to have started, and is run again. */
  noteIntent(token: string): void {
    const facts = { token };
    (this.#kept.get(token) as HeldAttempt).facts = facts;
    this.#ledger.write(facts);
  }

  /** Writes down a start, an end or both, and tells the host. `isWritten` is for one that a part of the ledger already has. */
  note(facts: AttemptFacts, isWritten = false): void {
    const { token, startedAt, outcome } = facts;
    const { outbox } = this.#link;
    const kept = this.#kept.get(token) as HeldAttempt;
    kept.facts = kept.facts ? Object.assign(kept.facts, facts) : facts;
    // With no host to store it, this is the only copy of the result.
    const mustSync = outcome !== undefined && !outbox && !this.#args.temporaryFolder;
    if (mustSync || !isWritten) ifPossible(() => this.#ledger.write(facts));
    if (mustSync) ifPossible(() => this.#ledger.sync());

    const report: FromKeeper = !outcome
      ? ["started", token, startedAt as number]
      : startedAt
        ? ["ended", token, outcome, startedAt]
        : ["ended", token, outcome];
    if (kept.laneId !== undefined && this.#runner.hasBacklog(kept.laneId)) outbox?.postWithin(REPORT_DELAY_MS, report);
    else outbox?.post(report);
    if (!outcome) return;
    this.#unfinished--;
    this.#leaveIfUnneeded();
  }

  progressed(token: string, json: string): void {
    const facts = this.#kept.get(token)?.facts;
    if (facts) facts.progress = json;
    this.#link.outbox?.post(["progressed", token, json]);
  }

  /** Writes down how to find the processes of an attempt, or of a worker, which has a token of its own. */
  noteProcesses(facts: AttemptFacts): void {
    const known = this.#kept.get(facts.token)?.facts ?? this.#workers.get(facts.token);
    if (known) Object.assign(known, facts);
    else this.#workers.set(facts.token, facts);
    ifPossible(() => this.#ledger.write(facts));
  }

  forgetWorker(token: string): void {
    this.#workers.delete(token);
    ifPossible(() => this.#ledger.write({ token, outcome: {} }));
    this.#leaveIfUnneeded();
  }

  /** A stop signal has reached this process from outside. */
  signalled(): void {
    // Inside another runtime's job, it is that job's stop. Anywhere else it was meant for the host, and changes nothing.
    this.#endsWithHost ||= TOKEN_VARIABLE in process.env;
    if (this.#endsWithHost && !this.#link.outbox) this.hostLeft(false);
  }

  #withdraw(token: string): boolean {
    const isWithdrawn = this.#runner.withdraw(token);
    if (isWithdrawn) this.#giveBack(token);
    return isWithdrawn;
  }

  #giveBack(token: string): void {
    this.#forget(token);
    this.#unfinished--;
    this.#link.outbox?.post(["withdrawn", token]);
  }

  #forget(token: string): void {
    this.#kept.delete(token);
    this.#runner.release?.(token);
  }

  #allFacts(): AttemptFacts[] {
    return [...this.#kept.values()].flatMap((kept) => kept.facts ?? []);
  }

  #leaveIfUnneeded(): void {
    const isNeededByHost = this.#link.outbox && !(this.#isRetired && this.#kept.size === 0);
    if (isNeededByHost || this.#unfinished > 0) return;
    this.#runner.dismissWorkers?.();
    if (this.#workers.size > 0) return;
    // A host that is still there has moved on to another keeper, and goes on using its folder.
    const temporaryFolder = this.#link.outbox ? undefined : this.#args.temporaryFolder;
    try {
      if (temporaryFolder || this.#kept.size === 0) {
        rmSync(temporaryFolder ?? inStateFolder(this.#args.directory), { recursive: true, force: true, maxRetries: 3 });
      } else {
        this.#ledger.rewrite(this.#allFacts());
        this.#ledger.sync();
      }
    } catch (error) {
      // On a full disk, the results are safe only here. With the folder gone, nobody will come for them.
      if (NO_ROOM.some((code) => code === codeOf(error))) {
        setTimeout(() => this.#leaveIfUnneeded(), RETRY_LEAVING_MS);
        return;
      }
    }
    process.exit(0);
  }
}

/** For notes whose facts are still in memory, and are written again before the keeper leaves. */
const ifPossible = (write: () => void): void => unless([...NO_ROOM, "ENOENT", "EIO", "EROFS"], write);
