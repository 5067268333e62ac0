import { TroupeError, warn } from "../../../actors/basics/errors.js";
import { withTimeout } from "../../../actors/basics/with-timeout.js";
import type { Attempt, Executor, ExecutorContext, LookAhead, Reporter } from "../../jobs/executor.js";
import { hostEnvironment } from "../../system/host-environment.js";
import { keeperDirectoriesIn, makeKeeperDirectory } from "./directories.js";
import { KeeperClient, type KeeperProgram, reportUnknown } from "./keeper-client.js";

const GREETING_TIMEOUT_MS = 60_000;
const LEAVING_TIMEOUT_MS = 5000;

export interface KeeperExecutorOptions<Order> {
  /** What messages call the process, such as "launcher". */
  role: string;
  /** Called for each process. */
  program(): KeeperProgram;
  /** Keep a process running from `open` on, rather than from the first attempt. */
  isEager: boolean;
  temporaryFolder: string | undefined;
  orderFor(attempt: Attempt): Order;
}

/**
 * Runs attempts in keeper processes. New attempts always go to a keeper of this runtime's own; those of earlier
 * runtimes only see out what they have, so an upgrade never sends new orders to old code.
 */
export class KeeperExecutor<Order> implements Executor {
  readonly lookAhead: LookAhead = {
    widen: ({ id, width }) => this.#current?.post(["widen", { id, width }]),
    recall: ({ token }) => this.#keeperOf.get(token)?.post(["recall", token]),
  };
  readonly #options: KeeperExecutorOptions<Order>;
  readonly #keepers = new Set<KeeperClient<Order>>();
  readonly #keeperOf = new Map<string, KeeperClient<Order>>();
  readonly #earlierKeeperOf = new Map<string, KeeperClient<Order>>();
  #directory = "";
  #current: KeeperClient<Order> | undefined;
  #phase: "recovering" | "open" | "closed" = "recovering";
  #sentEnv = "";
  #isEnvFresh = false;

  constructor(options: KeeperExecutorOptions<Order>) {
    this.#options = options;
  }

  async open({ directory }: ExecutorContext): Promise<void> {
    this.#directory = directory;
    const earlier = await keeperDirectoriesIn(directory);
    if (this.#options.isEager) this.#keeper();
    await Promise.all(earlier.map((path) => this.#inherit(path)));
  }

  start(attempt: Attempt, report: Reporter): void {
    const { token, lane } = attempt;
    const order = this.#options.orderFor(attempt);
    const keeper = this.#keeper();
    this.#sendEnv(keeper);
    this.#keeperOf.set(token, keeper);
    keeper.track(token, report);
    keeper.post(lane ? ["start", token, order, { id: lane.id, width: lane.width }] : ["start", token, order]);
  }

  /** Whether one of its keepers, or of an earlier runtime's, has the attempt. */
  has(token: string): boolean {
    return this.#keeperOf.has(token) || this.#earlierKeeperOf.has(token);
  }

  async attach({ token }: Attempt, report: Reporter): Promise<void> {
    const keeper = this.#earlierKeeperOf.get(token);
    if (!keeper) return reportUnknown(token, report);
    this.#keeperOf.set(token, keeper);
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
    this.#keeperOf.get(token)?.post(["stop", token, force]);
  }

  release({ token }: Attempt): void {
    const keeper = this.#keeperOf.get(token);
    this.#keeperOf.delete(token);
    keeper?.release(token);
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
    const { role, program, temporaryFolder } = this.#options;
    const directory = makeKeeperDirectory(this.#directory);
    this.#current = KeeperClient.start<Order>(role, program(), { directory, temporaryFolder });
    this.#sentEnv = "";
    this.#isEnvFresh = false;
    this.#watch(this.#current);
    return this.#current;
  }

  async #inherit(directory: string): Promise<void> {
    const { role } = this.#options;
    const keeper = await KeeperClient.find<Order>(role, directory);
    this.#watch(keeper);
    const earlierAttempts = await withTimeout(keeper.earlierAttempts, GREETING_TIMEOUT_MS, () => {
      const advice = "If it is suspended, continue it; if you kill it, its jobs fail as lost.";
      throw new TroupeError("STATE_LOCKED", `The ${role} process that serves ${directory} does not answer. ${advice}`);
    });
    for (const token of earlierAttempts.keys()) this.#earlierKeeperOf.set(token, keeper);
  }

  #watch(keeper: KeeperClient<Order>): void {
    this.#keepers.add(keeper);
    keeper.gone
      .then(() => {
        // Somebody must be there to remove a temporary folder, should the host be killed.
        const { isEager, temporaryFolder } = this.#options;
        if (isEager && temporaryFolder && keeper.hasGreeted && this.#phase === "open") this.#keeper();
        return this.#removeIfSpent(keeper);
      })
      // The next attempt tries again.
      .catch((error) => warn(`replace the ${this.#options.role}`, error));
  }

  async #removeIfSpent(keeper: KeeperClient<Order>): Promise<void> {
    if (this.#phase !== "open" || !keeper.isSpent) return;
    // If this fails, the next runtime finds the folder and removes it.
    await keeper.remove().catch((error) => warn(`remove ${keeper.directory}`, error));
    this.#keepers.delete(keeper);
  }

  /** Reading `process.env` is slow, so attempts that start in one go share a reading. */
  #sendEnv(keeper: KeeperClient<Order>): void {
    if (this.#isEnvFresh) return;
    this.#isEnvFresh = true;
    queueMicrotask(() => {
      this.#isEnvFresh = false;
    });
    const env = JSON.stringify(hostEnvironment());
    if (env !== this.#sentEnv) keeper.post(["env", JSON.parse(env)]);
    this.#sentEnv = env;
  }
}
