import { closeSync } from "node:fs";
import type { Failure } from "../../../machines/failures.js";
import { failures } from "../../../machines/failures.js";
import type { JobOptions } from "../../../machines/job-spec.js";
import type { Exit, Invocation } from "../../system/processes/invocation.js";
import { describeLeftovers } from "../../system/processes/kill-remnants.js";
import type { ProcessRow } from "../../system/processes/process-table.js";
import { nameOf } from "../../system/processes/process-table.js";
import type { Program } from "./command-order.js";
import { explainStartError, invocationOf } from "./command-order.js";
import { FINISHING_LIMIT_MS, Leftovers } from "./leftovers.js";
import type { Watched } from "./memory-watch.js";
import { MemoryWatch } from "./memory-watch.js";
import type { NodePreload } from "./node-preload.js";
import { OutputPipe } from "./output-pipe.js";
import type { CommandTree, Leader, ProcessControl } from "./process-control.js";
import type { StopSettings } from "./stopping.js";
import { SweepTimer, TreeStop } from "./stopping.js";

/** How a tree came to its end. */
export interface TreeEnd {
  exit: Exit;
  /** Whether a stop found the entrypoint, or what was finishing its work, still running. */
  wasCutShort: boolean;
  /** Set if what was finishing its work took too long. */
  failure?: Failure;
  /** Names what it left running. */
  note?: string;
}

/** Whoever a tree runs for. */
export interface TreeOwner {
  /** For what the entrypoint leaves running. */
  readonly limits: StopSettings & Pick<JobOptions, "timeoutMs" | "memoryLimitBytes">;
  output(bytes: Buffer, pipe: OutputPipe): void;
  overMemoryLimit?(failure: Failure): void;
  /** Nothing of it is left, and its output has been passed on. */
  gone(end: TreeEnd): void;
}

/** A process that the launcher started, and all that descends from it. */
export class Tree implements CommandTree, Watched {
  readonly isWatched = true;
  readonly token: string;
  readonly leader: Leader;
  readonly output: OutputPipe;
  readonly owner: TreeOwner;
  seen: Map<number, number> | undefined = undefined;
  exit: Exit | undefined = undefined;
  stop: TreeStop | undefined = undefined;
  leftovers: Leftovers | undefined = undefined;
  /** The leftovers that we have had to end, by pid. */
  ended: Map<number, string> | undefined = undefined;
  failure: Failure | undefined = undefined;
  wasCutShort = false;

  constructor(token: string, leader: Leader, output: OutputPipe, owner: TreeOwner) {
    this.token = token;
    this.leader = leader;
    this.output = output;
    this.owner = owner;
  }

  get outputName(): string | undefined {
    return this.output.name;
  }

  get memoryLimitBytes(): number | undefined {
    return this.owner.limits.memoryLimitBytes;
  }
}

/** Starts the launcher's processes, for commands and functions alike, and sees each tree out to its last process. */
export class Trees {
  readonly control: ProcessControl;
  readonly #preload: NodePreload;
  readonly #trees = new Set<Tree>();
  readonly #ending = new Set<Tree>();
  readonly #sweeps = new SweepTimer(() => this.#sweep());
  readonly #memory: MemoryWatch<Tree>;

  /** `onGrown` is told of a tree that has new processes, so that they can be found should the launcher die. */
  constructor(control: ProcessControl, preload: NodePreload, onGrown: (tree: Tree) => void) {
    this.control = control;
    this.#preload = preload;
    const sample = (trees: Tree[]): ProcessRow[][] => {
      const before = trees.map(({ seen }) => seen);
      const members = this.membersOf(trees);
      for (const [index, tree] of trees.entries())
        if (members[index]?.some(({ pid, session }) => session !== tree.leader.pid && !before[index]?.has(pid)))
          onGrown(tree);
      return members;
    };
    this.#memory = new MemoryWatch<Tree>(sample, (tree, failure) => tree.owner.overMemoryLimit?.(failure));
  }

  /**
   * Throws if the program cannot start, or returns undefined and tells the owner shortly. With `inputFds`, the program
   * gets its output once more as descriptor 3, and those from 4 on.
   */
  start(
    token: string,
    program: Program,
    hostEnv: Record<string, string>,
    owner: TreeOwner,
    inputFds?: number[],
  ): Tree | undefined {
    const ends = this.control.pipe();
    const [, outputFd] = ends;
    let tree: Tree | undefined;
    const onExit = (exit: Exit): void => {
      if (tree) {
        tree.exit = exit;
        this.#sweepSoon(tree);
      } else {
        owner.gone({
          exit,
          wasCutShort: false,
          failure: failures.notStarted(explainStartError(program, exit.startError)),
        });
      }
    };
    try {
      const invocation: Invocation = Object.assign(invocationOf(token, program, hostEnv), { outputFd });
      if (inputFds) invocation.extraFds = [outputFd, ...inputFds];
      this.#preload.addTo(invocation, outputFd);
      const leader = this.control.spawn(invocation, onExit);
      if (!leader) return undefined;
      const pipe: OutputPipe = new OutputPipe(this.control, ends, (bytes) => owner.output(bytes, pipe));
      tree = new Tree(token, leader, pipe, owner);
      this.#trees.add(tree);
      this.#memory.add(tree);
      return tree;
    } catch (error) {
      throw new Error(explainStartError(program, error));
    } finally {
      if (!tree) for (const fd of ends) closeSync(fd);
    }
  }

  stop(tree: Tree, settings: StopSettings, force: boolean): void {
    tree.stop ??= new TreeStop(settings);
    if (force) tree.stop.force();
    if (this.#trees.has(tree)) this.#sweepSoon(tree);
  }

  membersOf(trees: readonly Tree[]): ProcessRow[][] {
    return this.control.members(trees, this.#trees);
  }

  #sweepSoon(tree: Tree): void {
    this.#ending.add(tree);
    this.#sweeps.request();
  }

  #sweep(): boolean {
    const trees = [...this.#ending];
    const members = this.membersOf(trees);
    const gone = trees.map((tree, index) => !this.#sweepOne(tree, members[index] ?? []) && tree.exit);
    for (const [index, tree] of trees.entries()) if (gone[index]) this.#finish(tree, members[index] ?? []);
    return this.#ending.size > 0;
  }

  /** Returns whether any process may be left. */
  #sweepOne(tree: Tree, members: ProcessRow[]): boolean {
    if (members.length === 0) return false;
    const live = members.filter(({ isZombie }) => !isZombie);
    if (!tree.exit) {
      tree.wasCutShort ||= live.some(({ pid }) => pid === tree.leader.pid);
    } else if (!tree.wasCutShort && !tree.ended) {
      tree.leftovers ??= new Leftovers();
      const { leftovers, owner } = tree;
      const isOverdue = owner.limits.timeoutMs === undefined && leftovers.isOverdue;
      if (leftovers.deserveTime(live) && !tree.stop && !isOverdue) return true;
      if (leftovers.isFinishing && tree.stop) tree.wasCutShort = true;
      else if (leftovers.isFinishing) tree.failure = failures.unfinishedWork(FINISHING_LIMIT_MS);
      tree.stop ??= new TreeStop(owner.limits, leftovers.downstream);
      tree.ended = new Map();
    }
    for (const { pid } of tree.ended ? live : [])
      if (!tree.ended?.has(pid) && !tree.stop?.spares(pid)) tree.ended?.set(pid, nameOf(pid));
    return (tree.stop as TreeStop).sweep(tree, members, () => this.control.kill(tree, members));
  }

  #finish(tree: Tree, unkillable: ProcessRow[]): void {
    const { exit = {}, wasCutShort, failure, ended, output } = tree;
    output.closeWriteEnd();
    output.drain();
    output.close();
    this.#ending.delete(tree);
    this.#trees.delete(tree);
    const sampledPeak = this.#memory.remove(tree);
    if (exit.usage && sampledPeak > (exit.usage.peakMemoryBytes ?? 0)) exit.usage.peakMemoryBytes = sampledPeak;
    for (const { pid } of unkillable) ended?.delete(pid);
    const note = describeLeftovers(
      ended?.values(),
      unkillable.map(({ pid }) => nameOf(pid)),
    );
    tree.owner.gone({ exit, wasCutShort, failure, note });
  }
}
