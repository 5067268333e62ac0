import { type ChildProcess, spawn } from "node:child_process";
import { rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { deferred } from "../../../actors/basics/deferred.js";
import { messageOf } from "../../../actors/basics/errors.js";
import type { Outbox } from "../../../actors/basics/outbox.js";
import { withTimeout } from "../../../actors/basics/with-timeout.js";
import { failures } from "../../../machines/failures.js";
import type { Reporter } from "../../jobs/executor.js";
import { isFromThisBoot } from "../../jobs/tokens.js";
import type { Remnants } from "../../system/processes/kill-remnants.js";
import { collectOrphans, describeSpared, killRemnants, listNames } from "../../system/processes/kill-remnants.js";
import { connectTo } from "../../system/sockets.js";
import { isCopy } from "./directories.js";
import { readLedger } from "./ledger.js";
import {
  type AttemptFacts,
  FIRST_HOST_FD,
  type FromKeeper,
  type KeeperArguments,
  openChannel,
  SOCKET_FILE,
  type ToKeeper,
} from "./protocol.js";

const RELEASE_DELAY_MS = 200;
const STDERR_KEPT = 2000;

export interface KeeperProgram {
  entry: string;
  execArgv: string[];
  env: NodeJS.ProcessEnv;
  /** Passed on with the keeper's arguments. */
  settings?: object;
}

/** The host's end of one keeper process, live or dead. */
export class KeeperClient<Order> {
  /** What an earlier host left with this keeper, by token. Resolves once the keeper has greeted or proved dead. */
  readonly earlierAttempts: Promise<Map<string, AttemptFacts>>;
  /** Resolves once the process has gone and each of its attempts has been reported on. */
  readonly gone: Promise<void>;
  readonly directory: string;
  readonly #reporters = new Map<string, Reporter>();
  readonly #greeting = deferred<Map<string, AttemptFacts>>();
  readonly #socket: Socket | undefined;
  readonly #child: ChildProcess | undefined;
  readonly #outbox: Outbox<ToKeeper<Order>> | undefined;
  // A keeper that has not greeted may not be findable by a later host, so it is given nothing yet.
  #unsent: ToKeeper<Order>[] | undefined = [];
  #state: "live" | "dead" | "cleared" | "letGo" = "live";
  #stderr = "";
  /** What was found of each attempt after the keeper died. */
  #remnants = new Map<string, Remnants>();
  #inherited = new Map<string, AttemptFacts>();

  static start<Order>(program: KeeperProgram, args: KeeperArguments): KeeperClient<Order> {
    const words = [
      process.execPath,
      ...program.execArgv,
      program.entry,
      JSON.stringify({ ...program.settings, ...args }),
    ];
    // Through a shell that leaves at once, so that whoever ends the host's process tree does not find it there. The
    // first process of a container cannot be left, and would never collect an orphan.
    const [file = "", ...argv] = process.pid === 1 ? words : ["/bin/sh", "-c", '"$@" &', "troupe", ...words];
    // Not execa, which takes longer to import than all the rest of the runtime takes to open.
    const child = spawn(file, argv, {
      cwd: "/",
      env: program.env,
      detached: true,
      stdio: ["ignore", "ignore", "pipe", "pipe"],
    });
    return new KeeperClient(args.directory, child.stdio?.[FIRST_HOST_FD] as Socket | undefined, child);
  }

  static async find<Order>(directory: string): Promise<KeeperClient<Order>> {
    const socket = await connectTo(join(directory, SOCKET_FILE));
    const client = new KeeperClient<Order>(directory, socket, undefined);
    client.#outbox?.post(["attach"]);
    return client;
  }

  private constructor(directory: string, socket: Socket | undefined, child: ChildProcess | undefined) {
    this.directory = directory;
    this.#socket = socket?.unref();
    this.#child = child;
    this.#outbox = socket && openChannel(socket, (message: FromKeeper) => this.#receive(message));
    this.earlierAttempts = this.#greeting.promise;

    child?.unref();
    const keepError = (text: unknown): void => {
      this.#stderr = (this.#stderr + messageOf(text)).slice(-STDERR_KEPT);
    };
    child?.on("error", keepError);
    (child?.stderr as Socket | null)?.unref().on("data", keepError);
    const closed = new Promise((resolve) => (socket ? socket.once("close", resolve) : setImmediate(resolve)));
    // One that never greeted has said why, by the time that its stderr closes.
    const explained = child && new Promise((resolve) => child.once("close", resolve).once("error", resolve));
    this.gone = closed.then(() => this.hasGreeted || explained).then(() => this.#settle());
  }

  get isLive(): boolean {
    return this.#state === "live";
  }

  get hasGreeted(): boolean {
    return this.#unsent === undefined;
  }

  post(message: ToKeeper<Order>): void {
    if (this.#unsent) this.#unsent.push(message);
    else this.#outbox?.post(message);
  }

  track(token: string, report: Reporter): void {
    this.#reporters.set(token, report);
  }

  /** Takes up an inherited attempt. Resolves once all that is known of it has been reported. */
  async adopt(token: string, report: Reporter): Promise<void> {
    this.track(token, report);
    const facts = (await this.earlierAttempts).get(token);
    if (this.isLive) reportFacts(report, facts);
    else await this.gone.then(() => this.#reportFate(token, report, facts));
  }

  release(token: string): void {
    this.#reporters.delete(token);
    this.#outbox?.postWithin(RELEASE_DELAY_MS, ["release", token]);
  }

  /** Ends and forgets the inherited attempts that nobody adopted, and has the keeper leave after the others. */
  retire(): void {
    for (const { token, outcome } of this.#inherited.values()) {
      if (!this.#reporters.has(token)) this.post(outcome ? ["release", token] : ["stop", token, true]);
    }
    this.#inherited = new Map();
    this.post(["retire"]);
  }

  /** Whether its folder holds nothing that a runtime still needs. */
  get isSpent(): boolean {
    return this.#state === "cleared" && this.#reporters.size === 0;
  }

  remove(): Promise<void> {
    return rm(this.directory, { recursive: true, force: true });
  }

  /** Lets go. A keeper with nothing to keep is seen out, for up to `patienceMs`. */
  async close(patienceMs: number): Promise<void> {
    this.#outbox?.flush();
    const willLeave = this.#reporters.size === 0;
    this.#socket?.end();
    if (willLeave) await withTimeout(this.gone, patienceMs, () => {});
    if (this.isLive) this.#state = "letGo";
    this.#socket?.destroySoon();
    this.#child?.stderr?.destroy();
  }

  #receive(message: FromKeeper): void {
    if (message[0] === "hello") {
      const unsent = this.#unsent ?? [];
      this.#unsent = undefined;
      for (const waiting of unsent) this.post(waiting);
      this.#inherited = new Map(message[1].map((facts) => [facts.token, facts]));
      this.#greeting.resolve(this.#inherited);
      return;
    }
    const report = this.#reporters.get(message[1]);
    if (message[0] === "ended" && message[3]) report?.started(message[3]);
    if (message[0] === "started") report?.started(message[2]);
    else if (message[0] === "progressed") report?.progressed(message[2]);
    else if (message[0] === "withdrawn") report?.withdrawn();
    else if (report) report.ended(message[2]);
    else this.#endUnclaimed(message[1], message[2]);
  }

  /** An inherited attempt can end between the greeting and its adoption. */
  #endUnclaimed(token: string, outcome: AttemptFacts["outcome"]): void {
    const facts = this.#inherited.get(token);
    if (facts) facts.outcome = outcome;
    else this.release(token);
  }

  /** The keeper has gone: its ledger tells what became of each attempt. */
  async #settle(): Promise<void> {
    if (this.#state === "letGo") return;
    this.#state = "dead";
    this.#child?.stderr?.destroy();
    try {
      const ledger = await this.#clearUp();
      for (const [token, report] of this.#reporters) this.#reportFate(token, report, ledger.get(token));
      for (const [token, facts] of this.#inherited) Object.assign(facts, ledger.get(token));
      this.#greeting.resolve(ledger);
    } catch (error) {
      const failure = failures.lost(`its launcher died, and clearing up after it failed: ${messageOf(error)}`);
      for (const report of this.#reporters.values()) report.ended({ failure });
      if (!this.#child) this.#greeting.reject(error);
    }
    this.#state = "cleared";
  }

  /** Kills what the keeper left running, and resolves to its ledger as that stands afterwards. */
  async #clearUp(): Promise<Map<string, AttemptFacts>> {
    const ledger = await readLedger(this.directory);
    const unfinished = [...ledger.values()].filter(({ token, outcome }) => !outcome && isFromThisBoot(token));
    if (unfinished.length === 0 || (!this.#child && isCopy(this.directory))) return ledger;
    this.#remnants = await killRemnants(
      unfinished.map((facts) => ({ ...facts, seen: new Map(facts.seen), isWatched: false })),
    );
    if (process.pid === 1)
      await collectOrphans([...this.#remnants.values()].flatMap(({ killed }) => [...killed.keys()]));
    // A worker may have begun another job before it was killed.
    const final = await readLedger(this.directory);
    const workers = new Map(
      unfinished.filter(({ startedAt }) => !startedAt).map(({ workerId, token }) => [workerId, token]),
    );
    for (const { token, workerId, startedAt } of final.values()) {
      const remnants = workerId && startedAt && this.#remnants.get(workers.get(workerId) as string);
      if (remnants) this.#remnants.set(token, remnants);
    }
    return final;
  }

  #reportFate(token: string, report: Reporter, facts: AttemptFacts | undefined): void {
    reportFacts(report, facts);
    if (this.#child && !this.hasGreeted) {
      const why = this.#stderr.trim();
      // One that died without a word was killed from outside, which says nothing about the next one.
      if (why) report.ended({ failure: failures.notStarted(`the launcher process did not start: ${why}`) });
      else report.withdrawn();
    } else if (facts && isFromThisBoot(token)) {
      const { killed, spared = [] } = this.#remnants.get(token) ?? {};
      const found = killed?.size
        ? `These were found of it and killed: ${listNames(killed.values())}.`
        : "No process of it was found.";
      report.ended({ failure: failures.lost(`its launcher process died. ${found}${describeSpared(spared)}`) });
    } else {
      reportUnknown(token, report);
    }
  }
}

function reportFacts(report: Reporter, facts: AttemptFacts | undefined): void {
  if (facts?.startedAt !== undefined) report.started(facts.startedAt);
  if (facts?.progress !== undefined) report.progressed(facts.progress);
  if (facts?.outcome) report.ended(facts.outcome);
}

/** For an attempt with no known outcome that no keeper of this boot has begun. */
export function reportUnknown(token: string, report: Reporter): void {
  if (isFromThisBoot(token)) report.withdrawn();
  else report.ended({ failure: failures.lost("the machine restarted before its result was written down.") });
}
