import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import type { AttemptListener, Starter } from "../keeper/one-by-one.js";
import { SweepTimer, TimeLimit, TreeStop } from "../keeper/stopping.js";
import { type CommandOrder, explainStartError, spawnCommand } from "./command-order.js";
import { CommandOutput } from "./command-output.js";
import { MemoryWatch, type Watched } from "./memory-watch.js";
import type { CommandTree, Exit, Leader, ProcessControl } from "./process-control.js";

// For a `tee` that a script started, and that has its last lines still to pass on.
const LINGER_MS = 200;

interface Command extends CommandTree, Watched {
  readonly order: CommandOrder;
  readonly output: CommandOutput;
  readonly timeLimit: TimeLimit;
  /** Why we are ending it: a stop, or a limit that it passed. */
  cause?: Outcome;
  stop?: TreeStop;
  /** Whether the entrypoint was still running when we first acted on `cause`. */
  wasCutShort: boolean;
  exit?: Exit & { at: number };
}

/** Starts commands, keeps their limits, and reports each as ended only once its whole tree is gone. */
export class Commands implements Starter<CommandOrder> {
  readonly #keeper: AttemptListener;
  readonly #control: ProcessControl;
  readonly #commands = new Map<string, Command>();
  readonly #ending = new Set<Command>();
  readonly #memory = new MemoryWatch<Command>(
    (commands) => this.#membersOf(commands),
    (command, failure) => this.#end(command, { failure }, true),
  );
  readonly #sweeps = new SweepTimer(() => this.#sweep());

  constructor(keeper: AttemptListener, control: ProcessControl) {
    this.#keeper = keeper;
    this.#control = control;
  }

  start(token: string, order: CommandOrder, hostEnv: Record<string, string>): void {
    const startedAt = Date.now();
    const { timeoutMs, memoryLimitBytes } = order;
    const output = new CommandOutput(this.#control, order);
    const onExit = (exit: Exit): void => this.#exited(token, order, exit);
    let leader: Leader | undefined;
    try {
      leader = spawnCommand(this.#control, token, order, hostEnv, onExit, output.writeFd);
    } finally {
      if (!leader) output.close();
    }
    if (!leader) return;

    const command: Command = {
      token,
      leader,
      isWatched: true,
      output,
      order,
      timeLimit: new TimeLimit(startedAt, timeoutMs, () => this.stop(token, false)),
      memoryLimitBytes,
      wasCutShort: false,
    };
    this.#commands.set(token, command);
    this.#memory.add(command);
    this.#keeper.started(token, startedAt, leader);
  }

  stop(token: string, force: boolean): void {
    const command = this.#commands.get(token);
    if (command) this.#end(command, command.timeLimit.cause, force);
  }

  #end(command: Command, cause: Outcome, force: boolean): void {
    command.cause ??= cause;
    command.stop ??= new TreeStop(command.order);
    if (force) command.stop.force();
    this.#ending.add(command);
    this.#sweeps.request();
  }

  #exited(token: string, order: CommandOrder, exit: Exit): void {
    const command = this.#commands.get(token);
    if (!command) {
      const failure = failures.notStarted(explainStartError(order, exit.startError));
      this.#keeper.ended(token, { endedAt: Date.now(), failure });
      return;
    }
    command.exit = { ...exit, at: performance.now() };
    this.#ending.add(command);
    this.#sweeps.request();
  }

  #sweep(): boolean {
    const commands = [...this.#ending];
    const members = this.#membersOf(commands);
    const gone = commands.filter(
      (command, index) => !this.#sweepOne(command, members[index] ?? []) && command.exit && isLogged(command),
    );
    for (const command of gone) this.#finish(command);
    return this.#ending.size > 0;
  }

  /** Returns whether any process may be left. */
  #sweepOne(command: Command, members: ProcessRow[]): boolean {
    const { exit, stop, leader } = command;
    const kill = (): boolean => this.#control.kill(command, members);
    command.wasCutShort ||= !exit && members.some((row) => row.pid === leader.pid && !row.isZombie);
    if (stop) return stop.sweep(command, members, kill);
    return members.length > 0 && (performance.now() < (exit?.at ?? 0) + LINGER_MS || kill());
  }

  #finish(command: Command): void {
    const { token, cause, wasCutShort, exit: { exitCode, signal, usage } = {} } = command;
    command.timeLimit.cancel();
    command.output.close();
    this.#ending.delete(command);
    this.#commands.delete(token);
    const sampledPeak = this.#memory.remove(command);
    if (usage && sampledPeak > (usage.peakMemoryBytes ?? 0)) usage.peakMemoryBytes = sampledPeak;

    this.#keeper.ended(token, { endedAt: Date.now(), exitCode, signal, usage, ...(wasCutShort && cause) });
  }

  #membersOf(commands: readonly Command[]): ProcessRow[][] {
    return this.#control.members(commands, this.#commands.values());
  }
}

/** On a full disk, a command's end waits for its last output, unless somebody wants it ended. */
const isLogged = ({ output, cause }: Command): boolean => output.drain() || cause !== undefined;
