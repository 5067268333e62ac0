import { Alarm } from "../../../actors/basics/timers.js";
import { type Failure, failures } from "../../../machines/failures.js";
import { DEFAULT_STOP_GRACE_MS, DEFAULT_STOP_SIGNAL } from "../../../machines/job-spec.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import { signalMembers } from "../../system/processes/process-tree.js";
import type { Starter, Witness } from "../keeper/one-by-one.js";
import { type CommandOrder, explainStartError, spawnCommand } from "./command-order.js";
import { CommandOutput } from "./command-output.js";
import { MemoryWatch, type Watched } from "./memory-watch.js";
import type { CommandTree, Exit, Leader, ProcessControl } from "./process-control.js";

const RESWEEP_MS = 10;
// For a `tee` that a script started, and that has its last lines still to pass on.
const LINGER_MS = 200;

interface Command extends CommandTree, Watched {
  readonly order: CommandOrder;
  readonly startedAt: number;
  readonly output: CommandOutput;
  /** What the next sweep does to the processes that are left. */
  treatment?: "signal" | "linger" | "wait" | "kill";
  /** Why we are ending it: a stop, or a limit that it passed. */
  cause?: "stop" | Failure;
  /** Whether the entrypoint was still running when we first acted on `cause`. */
  wasCutShort: boolean;
  exit?: Exit;
  alarm?: Alarm;
}

/** Starts commands, keeps their limits, and reports each as ended only once its whole tree is gone. */
export class Commands implements Starter<CommandOrder> {
  readonly #keeper: Witness;
  readonly #control: ProcessControl;
  readonly #commands = new Map<string, Command>();
  readonly #ending = new Set<Command>();
  readonly #memory = new MemoryWatch<Command>(
    (commands) => this.#membersOf(commands),
    (command, failure) => this.#end(command, failure, true),
  );
  #sweepSoon: NodeJS.Immediate | undefined;
  #sweepLater: NodeJS.Timeout | undefined;

  constructor(keeper: Witness, control: ProcessControl) {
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
      startedAt,
      memoryLimitBytes,
      wasCutShort: false,
    };
    if (timeoutMs !== undefined) command.alarm = new Alarm(startedAt + timeoutMs, () => this.stop(token, false));
    this.#commands.set(token, command);
    this.#memory.add(command);
    this.#keeper.started(token, startedAt, leader);
  }

  stop(token: string, force: boolean): void {
    const command = this.#commands.get(token);
    if (!command) return;
    // The supervisor's clock and ours ring together, and the cause must not depend on which is heard first.
    const { timeoutMs = Number.POSITIVE_INFINITY } = command.order;
    this.#end(command, Date.now() >= command.startedAt + timeoutMs ? failures.timedOut(timeoutMs) : "stop", force);
  }

  #end(command: Command, cause: "stop" | Failure, force: boolean): void {
    command.cause ??= cause;
    this.#treat(command, force ? "kill" : (command.treatment ?? "signal"));
  }

  #exited(token: string, order: CommandOrder, exit: Exit): void {
    const command = this.#commands.get(token);
    if (!command) {
      const failure = failures.notStarted(explainStartError(order, exit.startError));
      this.#keeper.ended(token, { endedAt: Date.now(), failure });
      return;
    }
    command.exit = exit;
    // During a stop, children keep the rest of their grace period.
    this.#treat(command, command.treatment === "signal" ? "linger" : (command.treatment ?? "linger"));
  }

  #treat(command: Command, treatment: Command["treatment"]): void {
    command.treatment = treatment;
    this.#ending.add(command);
    this.#sweepSoon ??= setImmediate(this.#sweep);
  }

  readonly #sweep = (): void => {
    clearImmediate(this.#sweepSoon);
    clearTimeout(this.#sweepLater);
    this.#sweepSoon = undefined;
    const began = performance.now();
    const commands = [...this.#ending];
    const members = this.#membersOf(commands);
    const gone = commands.filter(
      (command, index) => !this.#applyTreatment(command, members[index] ?? []) && command.exit && isLogged(command),
    );
    // A sweep over many trees takes a while, and must leave time for everything else.
    const pauseMs = Math.max(RESWEEP_MS, 2 * (performance.now() - began));
    for (const command of gone) this.#finish(command);
    if (this.#ending.size > 0) this.#sweepLater = setTimeout(this.#sweep, pauseMs);
  };

  /** Returns whether any process may be left. */
  #applyTreatment(command: Command, members: ProcessRow[]): boolean {
    if (members.length === 0) return false;
    if (command.treatment === "wait") return true;
    command.wasCutShort ||= !command.exit && members.some((row) => row.pid === command.leader.pid && !row.isZombie);
    if (command.treatment === "kill") return this.#control.kill(command, members);

    const { stopSignal = DEFAULT_STOP_SIGNAL, stopGraceMs = DEFAULT_STOP_GRACE_MS } = command.order;
    const graceMs = command.treatment === "signal" ? stopGraceMs : LINGER_MS;
    if (command.treatment === "signal") {
      signalMembers(command, members, stopSignal);
      // A suspended process cannot handle the signal until it is continued.
      signalMembers(command, members, "SIGCONT");
    }
    command.treatment = "wait";
    command.alarm?.cancel();
    command.alarm = new Alarm(Date.now() + graceMs, () => this.#treat(command, "kill"));
    return true;
  }

  #finish(command: Command): void {
    const { token, cause, wasCutShort, exit: { exitCode, signal, usage } = {} } = command;
    command.alarm?.cancel();
    command.output.close();
    this.#ending.delete(command);
    this.#commands.delete(token);
    const sampledPeak = this.#memory.remove(command);
    if (usage && sampledPeak > (usage.peakMemoryBytes ?? 0)) usage.peakMemoryBytes = sampledPeak;

    const why = !wasCutShort ? undefined : cause === "stop" ? { interrupted: true } : { failure: cause };
    this.#keeper.ended(token, { endedAt: Date.now(), exitCode, signal, usage, ...why });
  }

  #membersOf(commands: readonly Command[]): ProcessRow[][] {
    return this.#control.members(commands, this.#commands.values());
  }
}

/** On a full disk, a command's end waits for its last output, unless somebody wants it ended. */
const isLogged = ({ output, cause }: Command): boolean => output.drain() || cause !== undefined;
