import { appendFile, open, stat, truncate } from "node:fs/promises";
import { messageOf, NO_ROOM, orIf } from "../../actors/basics/errors.js";
import { appendHeldOutput, CappedLog } from "../store/logs/log-cap.js";
import { PRIVATE_FILE } from "../system/durable-files.js";
import { rest, spreadBackoffMs } from "../system/retry.js";
import type { ClusterAdapter, Task } from "./adapter.js";

const FINAL_TRIES = 4;
const HEAD_BYTES = 4096;
const SEARCH_BYTES = 32 * 1024 * 1024;
const NEWLINE = 0x0a;
const GAP_NOTE = Buffer.from("\n[troupe] The cluster rotated this log, and lines may be missing here.\n");

/** Copies a task's output into the job's log, so that it is read like any other and outlives the engine's copy. */
export class LogCopy {
  readonly #adapter: ClusterAdapter;
  readonly #task: Task;
  readonly #remarks = new Set<string>();
  #offset: number | undefined;
  #capped: CappedLog | undefined;
  #following: { stopper: AbortController; done: Promise<void> } | undefined;

  constructor(adapter: ClusterAdapter, task: Task) {
    this.#adapter = adapter;
    this.#task = task;
  }

  /** Starts copying, unless that is going on. A failure is made up for by the next call, or reported by `finish`. */
  follow(): void {
    if (this.#following) return;
    const stopper = new AbortController();
    const over = (): void => {
      this.#following = undefined;
    };
    this.#following = { stopper, done: this.#copy(true, stopper.signal).then(over, over) };
  }

  /** Adds a line of ours to the log, but only after the job's output, since `offset` is counted in the copy. */
  remark(problem: string, error: unknown): void {
    this.#remarks.add(`\n[troupe] ${problem}: ${messageOf(error)}\n`);
  }

  async close(): Promise<void> {
    await this.#stopFollowing();
    this.#capped?.close();
    this.#capped = undefined;
  }

  /** Copies the rest. A log that cannot be had must not hold back the job's result for good. */
  async finish(retryMs: number, signal: AbortSignal): Promise<void> {
    await this.#stopFollowing();
    for (let tries = 1; tries <= FINAL_TRIES && !signal.aborted; tries++) {
      try {
        await this.#copy(false, signal);
        break;
      } catch (error) {
        if (tries === FINAL_TRIES) this.remark("The end of this log could not be fetched", error);
        else await rest(spreadBackoffMs(retryMs, tries), { signal });
      }
    }
    const remarks = Buffer.from([...this.#remarks].join(""));
    this.#remarks.clear();
    if (remarks.length > 0) await this.#append(remarks).catch(orIf(undefined, ...NO_ROOM));
    await this.close();
    if (this.#task.attempt.maxLogBytes !== undefined && !signal.aborted) appendHeldOutput(this.#task.attempt.logPath);
  }

  async #stopFollowing(): Promise<void> {
    this.#following?.stopper.abort();
    await this.#following?.done;
  }

  async #copy(follow: boolean, signal: AbortSignal): Promise<void> {
    if (!this.#adapter.readLog) return;
    this.#offset ??= await this.#findOffset();
    for await (const chunk of this.#adapter.readLog(this.#task, { offset: this.#offset, follow, signal })) {
      await this.#append(chunk).catch((error) => {
        // Part of it may have been written.
        this.#offset = undefined;
        throw error;
      });
      this.#offset += chunk.length;
    }
  }

  /** How far an earlier runtime got. A capped copy does not tell, so that one is made afresh. */
  async #findOffset(): Promise<number> {
    const { logPath, logStart, maxLogBytes } = this.#task.attempt;
    const copied = Math.max(0, ((await stat(logPath).catch(orIf(undefined, "ENOENT")))?.size ?? 0) - logStart);
    if (maxLogBytes === undefined || copied === 0) return copied;
    await truncate(logPath, logStart);
    return 0;
  }

  async #append(chunk: Uint8Array): Promise<void> {
    const { logPath, maxLogBytes } = this.#task.attempt;
    if (maxLogBytes === undefined) return appendFile(logPath, chunk, { mode: PRIVATE_FILE });
    this.#capped ??= new CappedLog(logPath, maxLogBytes);
    this.#capped.write(chunk);
  }
}

/**
 * For `readLog` on an engine that serves a log only from its beginning: leaves out what has been copied. The engine may
 * have rotated the beginning away, so what it serves is located in our copy rather than counted from zero.
 */
export async function* skipCopied(
  task: Task,
  offset: number,
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  const { maxLogBytes = Number.POSITIVE_INFINITY } = task.attempt;
  const headBytes = Math.min(offset, HEAD_BYTES, Math.floor(maxLogBytes / 2));
  let toSkip = offset === 0 ? 0 : undefined;
  for await (const chunk of chunks) {
    if (chunk.length === 0) continue;
    toSkip ??= await overlapOf(task, offset, chunk.subarray(0, headBytes));
    if (toSkip === undefined) {
      toSkip = 0;
      yield GAP_NOTE;
    }
    if (chunk.length > toSkip) yield chunk.subarray(toSkip);
    toSkip = Math.max(0, toSkip - chunk.length);
  }
}

/** How many bytes of our copy come from `head` on. */
async function overlapOf({ attempt }: Task, offset: number, head: Uint8Array): Promise<number | undefined> {
  const file = await open(attempt.logPath, "r");
  const read = async (from: number, length: number): Promise<Buffer> =>
    (await file.read(Buffer.alloc(length), 0, length, attempt.logStart + from)).buffer;
  try {
    if ((await read(0, head.length)).equals(head)) return offset;
    const length = Math.min(offset, SEARCH_BYTES);
    const recent = await read(offset - length, length);
    const at = recent.lastIndexOf(head);
    return at < 0 ? sharedLines(recent, head) : length - at;
  } finally {
    await file.close();
  }
}

/** For a head that runs past the end of our copy: the length of the lines that end the one and begin the other. */
function sharedLines(copy: Buffer, head: Uint8Array): number | undefined {
  for (let length = Math.min(copy.length, head.length); length > 1; length--) {
    const from = copy.length - length;
    if (copy[from - 1] === NEWLINE && copy.subarray(from).equals(head.subarray(0, length))) return length;
  }
  return undefined;
}
