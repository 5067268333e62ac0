import { closeSync, constants, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { unless } from "../../../actors/basics/errors.js";
import { randomName } from "../../../actors/basics/ids.js";
import type { Outbox } from "../../../actors/basics/outbox.js";
import type { ValuesFolder } from "../calls/function-order.js";
import { PROCESS_WIDE } from "../calls/function-order.js";
import { LAST_WORDS_BYTES } from "../calls/process-death.js";
import { OutputPipe, passOn } from "../commands/output-pipe.js";
import type { Tree, TreeEnd, TreeOwner, Trees } from "../commands/trees.js";
import { openChannel } from "../keeper/protocol.js";
import { records } from "../keeper/work-file.js";
import { presentPathOf } from "../keeper/working-folder.js";
import type { FunctionAttempt, OrderQueue } from "./order-queue.js";
import type { Mark, ToWorker, WorkerProgram, WorkerSettings } from "./protocol.js";
import { namedPipeOf, SETTINGS_VARIABLE, splitOutput } from "./protocol.js";
import type { QueueFile } from "./queue-file.js";

// A start can wait this long, for the end that may be about to follow it.
const READ_DELAY_MS = 2;
// For a worker that a finished job's timer may be blocking.
const ANSWER_MS = 1000;
const MOST_PIDS = 1000;

export interface WorkerListener {
  attemptWith(token: string): FunctionAttempt | undefined;
  /** It has something new to say, here or in its work file. */
  heard(): void;
  gone(worker: WorkerProcess, end: TreeEnd): void;
}

export interface WorkerPlan {
  id: number;
  /** Marks its processes, as an attempt's token does. */
  token: string;
  program: WorkerProgram;
  cwd: string;
  hostEnv: Record<string, string>;
}

/** The launcher's end of one worker. It passes each stretch of the worker's output to the log of the job that it is from. */
export class WorkerProcess implements TreeOwner {
  readonly id: number;
  readonly token: string;
  readonly tree: Tree | undefined;
  /** Those that it has started and that have not ended. */
  readonly attempts = new Set<FunctionAttempt>();
  /** The tokens of all attempts that started processes while they shared it, and the pids that several may need. */
  readonly parents = new Set<string>();
  readonly helpers = new Set<number>();
  /** What it works on, and the file that it claims from. Undefined while it rests. */
  queue: OrderQueue | undefined;
  file: QueueFile<FunctionAttempt> | undefined;
  limits: TreeOwner["limits"] = {};
  isReady = false;
  hasWorked = false;
  isClaiming = false;
  /** Whether it gets no more jobs. */
  isClosed = false;
  isLeaving = false;
  /** What it has said that counts only once its work file has been read. */
  news: "idle" | "unfit" | undefined;
  /** Why its thread ended, and the end of all that it printed. */
  threadError: { code: string; message: string } | undefined;
  lastOutput = "";
  timer: NodeJS.Timeout | undefined;
  readonly #trees: Trees;
  readonly #listener: WorkerListener;
  readonly #values: ValuesFolder;
  readonly #markPrefix = `\x01${randomName(12)}`;
  readonly #inputs: Socket[] = [];
  readonly #aborts: Outbox<string>;
  readonly #outbox: Outbox<ToWorker>;
  readonly #pipes: OutputPipe[] = [];
  #hostEnv: Record<string, string>;
  #printer: FunctionAttempt | undefined;
  #unanswered: NodeJS.Timeout | undefined;
  #readLater: NodeJS.Timeout | undefined;

  /** Throws if it cannot be started. */
  constructor(trees: Trees, { id, token, program, cwd, hostEnv }: WorkerPlan, listener: WorkerListener) {
    this.id = id;
    this.token = token;
    this.#trees = trees;
    this.#listener = listener;
    this.#values = program.values;
    this.#hostEnv = hostEnv;
    const settings: WorkerSettings = { id, markPrefix: this.#markPrefix, values: program.values };
    const env = { [SETTINGS_VARIABLE]: JSON.stringify(settings) };
    const readFds: number[] = [];
    const openInput = <Message>(): Outbox<Message> => {
      const [readFd, fd] = trees.control.pipe();
      const socket = new Socket({ fd, readable: false, writable: true });
      readFds.push(readFd);
      this.#inputs.push(socket);
      return openChannel<never, Message>(socket, () => {});
    };
    try {
      this.#outbox = openInput();
      this.#aborts = openInput();
      this.tree = trees.start(token, { entrypoint: program.entrypoint, cwd, env }, hostEnv, this, readFds);
    } catch (error) {
      for (const socket of this.#inputs) socket.destroy();
      throw error;
    } finally {
      for (const fd of readFds) closeSync(fd);
    }
  }

  /** Whether it could give its jobs this environment. A process takes in some variables only as it starts. */
  canTake(hostEnv: Record<string, string>): boolean {
    return !Object.keys(this.#changesTo(hostEnv)).some((name) => PROCESS_WIDE.test(name));
  }

  show(file: QueueFile<FunctionAttempt>): void {
    if (file.hostEnv !== this.#hostEnv) this.#outbox.post(["env", this.#changesTo(file.hostEnv)]);
    this.#hostEnv = file.hostEnv;
    this.file = file;
    this.isClaiming = true;
    // Jobs that share workers get another soon enough anyway.
    if (this.isReady && !this.queue?.isShared) this.#unanswered = setTimeout(() => this.#giveUpOn(), ANSWER_MS);
    this.post(["work", presentPathOf(file.path), file.joinPoint, presentPathOf(this.#values.directory)]);
  }

  post(message: ToWorker): void {
    this.#outbox.postNow(message);
  }

  abort(token: string): void {
    this.#aborts.postNow(token);
  }

  /** After this, the work file has all that the worker will ever claim. */
  close(): void {
    if (!this.isClosed && this.isClaiming) this.file?.note(records.bar(this.id));
    this.isClosed = true;
  }

  /** Has it exit, as a program does at its end. What it leaves running is then treated as a command's leftovers are. */
  leave(patienceMs: number): void {
    if (this.isLeaving) return;
    this.isLeaving = true;
    this.close();
    this.post(["leave"]);
    clearTimeout(this.timer);
    const kill = (): unknown =>
      this.tree && !this.tree.exit && unless(["ESRCH"], () => process.kill(this.tree?.leader.pid as number, "SIGKILL"));
    this.timer = setTimeout(kill, this.isReady ? patienceMs : 0);
  }

  output(bytes: Buffer, pipe: OutputPipe): void {
    let hasPrinted = false;
    let isUrgent = false;
    let hasStarted = false;
    for (const part of splitOutput(bytes, this.#markPrefix)) {
      if (Array.isArray(part)) this.#hear(part);
      else this.#print(part, pipe);
      hasPrinted ||= !Array.isArray(part);
      hasStarted ||= part[0] === "job";
      isUrgent ||= Array.isArray(part) && part[0] !== "job";
    }
    if (hasStarted || this.news) clearTimeout(this.#unanswered);
    if (isUrgent) this.#listener.heard();
    if (isUrgent || !hasStarted || this.#readLater) return;
    // With more work waiting, reading on would wake the launcher for every job.
    const resume = !hasPrinted && this.queue?.hasBacklog ? pipe.pause() : undefined;
    this.#readLater = setTimeout(() => {
      this.#readLater = undefined;
      if (resume) resume();
      this.#listener.heard();
    }, READ_DELAY_MS);
  }

  gone(end: TreeEnd): void {
    clearTimeout(this.timer);
    clearTimeout(this.#unanswered);
    for (const socket of this.#inputs) socket.destroy();
    for (const pipe of this.#pipes.splice(0)) {
      pipe.drain();
      pipe.close();
    }
    this.#listener.gone(this, end);
  }

  #giveUpOn(): void {
    this.close();
    this.news = "unfit";
    this.#listener.heard();
  }

  #print(bytes: Buffer, pipe: OutputPipe): void {
    this.lastOutput = (this.lastOutput + bytes.toString("utf8", Math.max(0, bytes.length - LAST_WORDS_BYTES))).slice(
      -LAST_WORDS_BYTES,
    );
    if (this.#printer && this.#printer.state !== "over") passOn(bytes, pipe, this.#printer.log);
  }

  #hear(mark: Mark): void {
    if (mark[0] === "died") {
      this.threadError = { code: mark[1], message: mark.slice(2).join(" ") };
      return;
    }
    if (!this.isReady && this.queue) this.queue.waitingSince = this.queue.movedAt = performance.now();
    this.isReady = true;
    switch (mark[0]) {
      case "job":
        this.hasWorked = true;
        this.#printer = this.#listener.attemptWith(mark[1]);
        break;
      case "idle":
      case "unfit":
        if (this.news !== "unfit") this.news = mark[0];
        break;
      case "helper":
        this.helpers.add(Number(mark[1]));
        break;
      case "child": {
        const attempt = this.#listener.attemptWith(mark[1]);
        this.parents.add(mark[1]);
        if (attempt && mark[2]) attempt.pids = [...(attempt.pids ?? []).slice(-MOST_PIDS), Number(mark[2])];
        break;
      }
      case "pipe":
        this.#openPipe(mark[1]);
    }
  }

  /** It stays open after the job has ended, for a helper that the job started. */
  #openPipe(token: string): void {
    const attempt = this.#listener.attemptWith(token);
    const path = namedPipeOf((this.file as QueueFile<FunctionAttempt>).path, token);
    const readFd = unless(["ENOENT"], () => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
    rmSync(path, { force: true });
    this.post(["opened", token]);
    if (readFd === undefined) return;
    const pipe: OutputPipe = new OutputPipe(
      this.#trees.control,
      [readFd],
      (bytes) => attempt && attempt.state !== "over" && passOn(bytes, pipe, attempt.log),
    );
    this.#pipes.splice(0, this.#pipes.length, ...this.#pipes.filter(({ isOpen }) => isOpen), pipe);
    if (attempt) attempt.pipe = pipe;
  }

  #changesTo(hostEnv: Record<string, string>): Record<string, string | null> {
    if (hostEnv === this.#hostEnv) return {};
    const names = Object.keys({ ...this.#hostEnv, ...hostEnv }).filter((name) => hostEnv[name] !== this.#hostEnv[name]);
    return Object.fromEntries(names.map((name) => [name, hostEnv[name] ?? null]));
  }
}
