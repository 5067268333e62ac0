import { messageOf } from "../../../actors/basics/errors.js";
import type { Failure } from "../../../machines/failures.js";
import { failures } from "../../../machines/failures.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { LaneSlots } from "../../jobs/executor.js";
import type { AttemptNotes, AttemptRunner } from "../keeper/keeper.js";
import { LaneQueues } from "../keeper/lane-queues.js";
import type { CommandOrder } from "./command-order.js";
import { LogWriter } from "./log-writer.js";
import type { OutputPipe } from "./output-pipe.js";
import { passOn } from "./output-pipe.js";
import { TimeLimit } from "./stopping.js";
import type { Tree, TreeEnd, TreeOwner, Trees } from "./trees.js";

/** One attempt at a command. It keeps the command's limits, and reports the end once its whole tree is gone. */
class Command implements TreeOwner {
  readonly limits: CommandOrder;
  readonly #trees: Trees;
  readonly #log: LogWriter;
  readonly #onEnd: (outcome: Outcome) => void;
  #tree: Tree | undefined;
  #timeLimit: TimeLimit | undefined;
  /** Why we are ending it: a stop, or a limit that it passed. */
  #cause: Outcome | undefined;
  #end: TreeEnd | undefined;

  constructor(trees: Trees, order: CommandOrder, onEnd: (outcome: Outcome) => void) {
    this.limits = order;
    this.#trees = trees;
    this.#log = new LogWriter(order);
    this.#onEnd = onEnd;
  }

  start(token: string, hostEnv: Record<string, string>, startedAt: number): Tree | undefined {
    this.#tree = this.#trees.start(token, this.limits, hostEnv, this);
    this.#timeLimit = new TimeLimit(startedAt, this.limits.timeoutMs, () => this.stop(false));
    return this.#tree;
  }

  stop(force: boolean, cause = this.#timeLimit?.cause): void {
    this.#cause ??= cause;
    if (this.#end) this.#finish(true);
    else if (this.#tree) this.#trees.stop(this.#tree, this.limits, force);
  }

  output(bytes: Buffer, pipe: OutputPipe): void {
    passOn(bytes, pipe, this.#log);
  }

  overMemoryLimit(failure: Failure): void {
    this.stop(true, { failure });
  }

  gone(end: TreeEnd): void {
    this.#end = end;
    if (end.note) this.#log.remark(end.note);
    // On a full disk, a command's end waits for its last output, unless somebody wants it ended.
    if (this.#cause) this.#finish(this.#log.isWaitingForRoom);
    else this.#log.whenWritten(() => this.#finish(false));
  }

  #finish(isOutputCutShort: boolean): void {
    if (!this.#end) return;
    const { exit, wasCutShort, failure, note } = this.#end;
    this.#end = undefined;
    this.#timeLimit?.cancel();
    const lostOutput = this.#log.close();
    const { exitCode, signal, usage } = exit;
    const why =
      wasCutShort || isOutputCutShort ? this.#cause : { failure: failure ?? (exitCode === 0 ? lostOutput : undefined) };
    this.#onEnd({ endedAt: Date.now(), exitCode, signal, usage, note, ...why });
  }
}

/** Runs the launcher's commands, each as a slot of its lane comes free. */
export class Commands implements AttemptRunner<CommandOrder> {
  readonly #keeper: AttemptNotes;
  readonly #trees: Trees;
  readonly #taken = new Map<string, { command: Command; lane: LaneSlots | undefined }>();
  readonly #lanes = new LaneQueues<string>((token) => this.#start(token));

  constructor(keeper: AttemptNotes, trees: Trees) {
    this.#keeper = keeper;
    this.#trees = trees;
  }

  take(token: string, order: CommandOrder, lane: LaneSlots | undefined): void {
    this.#taken.set(token, { command: new Command(this.#trees, order, (outcome) => this.#end(token, outcome)), lane });
    if (lane) this.#lanes.add(lane, token);
    else this.#start(token);
  }

  widen(lane: LaneSlots): void {
    this.#lanes.resize(lane);
  }

  withdraw(token: string): boolean {
    const lane = this.#taken.get(token)?.lane;
    return lane !== undefined && this.#lanes.withdraw(lane.id, token) && this.#taken.delete(token);
  }

  stop(token: string, force: boolean): void {
    this.#taken.get(token)?.command.stop(force);
  }

  hasBacklog(laneId: number): boolean {
    return this.#lanes.hasBacklog(laneId);
  }

  #start(token: string): void {
    try {
      this.#keeper.noteIntent(token);
      const startedAt = Date.now();
      const tree = this.#taken.get(token)?.command.start(token, this.#keeper.hostEnv, startedAt);
      if (tree) this.#keeper.note({ token, startedAt, leader: tree.leader, outputName: tree.outputName });
    } catch (error) {
      this.#end(token, { endedAt: Date.now(), failure: failures.notStarted(messageOf(error)) });
    }
  }

  #end(token: string, outcome: Outcome): void {
    const lane = this.#taken.get(token)?.lane;
    this.#taken.delete(token);
    this.#keeper.note({ token, outcome });
    if (lane) this.#lanes.vacate(lane.id);
  }
}
