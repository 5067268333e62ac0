import { TroupeError, warn } from "../../../actors/basics/errors.js";
import { withTimeout } from "../../../actors/basics/with-timeout.js";
import type { Attempt, Executor, LaneSlots, LookAhead, Reporter } from "../../jobs/executor.js";
import { hostEnvironment } from "../../system/host-environment.js";
import { ownIdentity } from "../../system/processes/identity.js";
import { keeperDirectoriesOf, launchersPathOf, makeKeeperDirectory } from "./directories.js";
import { KeeperClient, type KeeperProgram, reportUnknown } from "./keeper-client.js";

const GREETING_TIMEOUT_MS = 60_000;
const MOST_UNEXPLAINED_DEATHS = 10;
const LEAVING_TIMEOUT_MS = 5000;

export interface KeeperExecutorOptions<Order> {
  /** Called for each process. */
  program(): KeeperProgram;
  stateDir: string;
  isTemporary: boolean;
  /** Called for each process. */
  createOrderWriter(): (attempt: Attempt) => Order;
}

/**
 * Runs attempts in keeper processes. New attempts always go to a keeper of this runtime's own; those of earlier
 * runtimes only see out what they have, so an upgrade never sends new orders to old code.
 */
export class KeeperExecutor<Order> implements Executor {
  readonly lookAhead: LookAhead = {
    widen: (lane) => this.#current?.post(["widen", this.#slotsOf(lane)]),
    recall: ({ token }) => this.#holders.get(token)?.keeper.post(["recall", token]),
  };
  readonly #options: KeeperExecutorOptions<Order>;
  readonly #keepers = new Set<KeeperClient<Order>>();
  readonly #holders = new Map<string, { keeper: KeeperClient<Order>; lane?: LaneSlots }>();
  readonly #earlierKeeperOf = new Map<string, KeeperClient<Order>>();
  #current: KeeperClient<Order> | undefined;
  #phase: "recovering" | "open" | "closed" = "recovering";
  #unexplainedDeaths = 0;
  #orderFor: (attempt: Attempt) => Order;
  #sentEnv = "";
  /** What the current keeper inherited from this process. */
  #identity = "";
  /** How the host stood at the first start of this go. Reading that is slow, so the others share it. */
  #reading: { env: string } | undefined;
  /** The lanes of attempts that a replaced keeper still has, by token. Their slots are not the current keeper's to fill. */
  readonly #slotsElsewhere = new Map<string, LaneSlots>();

  constructor(options: KeeperExecutorOptions<Order>) {
    this.#options = options;
    this.#orderFor = options.createOrderWriter();
  }

  async open(): Promise<void> {
    const earlier = await keeperDirectoriesOf(this.#options.stateDir);
    this.#keeper();
    await Promise.all(earlier.map((path) => this.#inherit(path)));
  }

  start(attempt: Attempt, report: Reporter): void {
    const { token, lane } = attempt;
    if (this.#unexplainedDeaths > MOST_UNEXPLAINED_DEATHS) {
      this.#unexplainedDeaths = 0;
      throw new Error(
        "the launcher process keeps dying as it starts, with no message. Check the limits on memory and processes.",
      );
    }
    this.#reading ??= this.#readHost();
    const keeper = this.#keeper();
    if (this.#reading.env !== this.#sentEnv) keeper.post(["env", JSON.parse(this.#reading.env)]);
    this.#sentEnv = this.#reading.env;
    const order = this.#orderFor(attempt);
    this.#holders.set(token, { keeper, lane });
    keeper.track(token, report);
    keeper.post(lane ? ["start", token, order, this.#slotsOf(lane)] : ["start", token, order]);
  }

  async attach({ token }: Attempt, report: Reporter): Promise<void> {
    const keeper = this.#earlierKeeperOf.get(token);
    if (!keeper) return reportUnknown(token, report);
    this.#holders.set(token, { keeper });
    await keeper.adopt(token, report);
  }

  recovered(): void {
    this.#phase = "open";
    this.#earlierKeeperOf.clear();
    for (const keeper of this.#keepers) {
      if (keeper !== this.#current) keeper.retire();
      void this.#removeIfSpent(keeper);
    }
  }

  stop({ token }: Attempt, { force }: { force: boolean }): void {
    this.#holders.get(token)?.keeper.post(["stop", token, force]);
  }

  release({ token }: Attempt): void {
    const { keeper, lane } = this.#holders.get(token) ?? {};
    this.#holders.delete(token);
    keeper?.release(token);
    if (lane && this.#slotsElsewhere.delete(token)) this.lookAhead.widen(lane);
    if (keeper?.isSpent) void this.#removeIfSpent(keeper);
  }

  async close(): Promise<void> {
    const wasOpen = this.#phase === "open";
    this.#phase = "closed";
    await Promise.all(
      [...this.#keepers].map(async (keeper) => {
        const isOurs = wasOpen || keeper === this.#current;
        await keeper.close(isOurs ? LEAVING_TIMEOUT_MS : 0);
        if (isOurs && keeper.isSpent) await keeper.remove();
      }),
    );
  }

  #keeper(): KeeperClient<Order> {
    if (this.#current?.isLive) return this.#current;
    const { program, stateDir, isTemporary } = this.#options;
    const directory = makeKeeperDirectory(launchersPathOf(stateDir));
    this.#identity = ownIdentity();
    this.#orderFor = this.#options.createOrderWriter();
    this.#current = KeeperClient.start<Order>(program(), {
      directory,
      temporaryFolder: isTemporary ? stateDir : undefined,
    });
    this.#sentEnv = "";
    this.#watch(this.#current);
    return this.#current;
  }

  async #inherit(directory: string): Promise<void> {
    const keeper = await KeeperClient.find<Order>(directory);
    this.#watch(keeper);
    const earlierAttempts = await withTimeout(keeper.earlierAttempts, GREETING_TIMEOUT_MS, () => {
      const advice = "If it is suspended, continue it; if you kill it, its jobs fail as lost.";
      throw new TroupeError("STATE_LOCKED", `The launcher process that serves ${directory} does not answer. ${advice}`);
    });
    for (const token of earlierAttempts.keys()) this.#earlierKeeperOf.set(token, keeper);
  }

  #watch(keeper: KeeperClient<Order>): void {
    this.#keepers.add(keeper);
    keeper.gone
      .then(() => {
        if (keeper === this.#current) this.#unexplainedDeaths = keeper.hasGreeted ? 0 : this.#unexplainedDeaths + 1;
        // Somebody must be there to remove a temporary folder, should the host be killed.
        if (this.#options.isTemporary && keeper.hasGreeted && this.#phase === "open") this.#keeper();
        return this.#removeIfSpent(keeper);
      })
      // The next attempt tries again.
      .catch((error) => warn(`replace the launcher`, error));
  }

  async #removeIfSpent(keeper: KeeperClient<Order>): Promise<void> {
    if (this.#phase !== "open" || !keeper.isSpent) return;
    // If this fails, the next runtime finds the folder and removes it.
    await keeper.remove().catch((error) => warn(`remove ${keeper.directory}`, error));
    this.#keepers.delete(keeper);
  }

  /** A keeper cannot change its user or raise its limits, so a host that has changed its own gets a new one. */
  #readHost(): { env: string } {
    queueMicrotask(() => {
      this.#reading = undefined;
    });
    if (this.#current?.isLive && ownIdentity() !== this.#identity) {
      this.#current.retire();
      this.#current = undefined;
      for (const [token, { lane }] of this.#holders) if (lane) this.#slotsElsewhere.set(token, lane);
    }
    return { env: JSON.stringify(hostEnvironment()) };
  }

  #slotsOf({ id, width }: LaneSlots): LaneSlots {
    let taken = 0;
    for (const lane of this.#slotsElsewhere.values()) if (lane.id === id) taken++;
    return { id, width: Math.max(0, width - taken) };
  }
}
