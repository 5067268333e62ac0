import { dirname, join } from "node:path";
import type { MessagePort } from "node:worker_threads";
import type { Outcome } from "../../../machines/outcome.js";
import type { ValuesFolder } from "../calls/function-order.js";
import type { JoinPoint } from "../keeper/work-file.js";

// A worker is a process of the launcher's that runs functions, on a piscina thread. It takes orders from a work file
// and writes their outcomes there. The launcher's messages come through pipes. The worker answers with marks in
// the pipe that takes its output, so that the launcher knows just where one job's output ends and the next one's begins.

/** The same pipe as its stdout, which a function may close. */
export const MARKS_FD = 3;
/** Read by the thread that runs functions. */
export const MESSAGES_FD = 4;
/** Carries the tokens of jobs to abort. The main thread reads it, since the other may never yield. */
export const ABORTS_FD = 5;

/** Holds the worker's `WorkerSettings`. Anyone could read them in its arguments. */
export const SETTINGS_VARIABLE = "TROUPE_WORKER";

export interface WorkerSettings {
  id: number;
  /** Begins each mark. It is random, so that no output passes for one. */
  markPrefix: string;
  values: ValuesFolder;
}

export type ToWorker =
  | [kind: "env", changes: Record<string, string | null>]
  /** Claim from this work file until nothing is left in it. */
  | [kind: "work", path: string, point: JoinPoint, valuesDirectory: string]
  /** The launcher has opened this job's named pipe. */
  | [kind: "opened", token: string]
  | [kind: "leave"];

export type Mark =
  /** The output that follows is this job's. */
  | [kind: "job", token: string]
  /** The work file has news. */
  | [kind: "noted"]
  /** It has nothing left to claim, and waits to be shown more. */
  | [kind: "idle"]
  /** It must get no more jobs: its code is old, or something has gone wrong in it. */
  | [kind: "unfit"]
  /** A job that shares the worker has made a named pipe for its processes, or started one. */
  | [kind: "pipe", token: string]
  | [kind: "child", token: string, pid?: string]
  /** Other jobs may need this process. */
  | [kind: "helper", pid: string]
  /** Its thread has ended, with this error code and message. */
  | [kind: "died", code: string, ...words: string[]];

export const MARK_END = "\x01";
/** Short enough for any system to write a mark in one piece. */
const LONGEST_MARK = 160;

export const encodeMark = (prefix: string, mark: Mark): string =>
  prefix + mark.join(" ").slice(0, LONGEST_MARK) + MARK_END;

/** Parts a worker's output into marks and stretches of what was printed. A job that printed nothing may be left out. */
export function splitOutput(bytes: Buffer, prefix: string): (Mark | Buffer)[] {
  const parts: (Mark | Buffer)[] = [];
  // One character for each byte, so that the offsets agree.
  const text = bytes.includes(prefix, 0, "latin1") ? bytes.toString("latin1") : "";
  const jobMark = `${prefix}job `;
  let from = 0;
  for (let at = text.indexOf(prefix); at !== -1; at = text.indexOf(prefix, from)) {
    const end = text.indexOf(MARK_END, at + 1);
    if (end === -1) break;
    if (at > from) parts.push(bytes.subarray(from, at));
    from = end + 1;
    if (text.startsWith(jobMark, at) && text.startsWith(jobMark, from)) continue;
    parts.push(bytes.toString("utf8", at + prefix.length, end).split(" ") as Mark);
  }
  return from < bytes.length ? [...parts, bytes.subarray(from)] : parts;
}

/** What a "return" record holds. With `mustLeave`, the worker is not to be used again, whatever it has left running. */
export interface Returned {
  outcome: Outcome;
  mustLeave: boolean;
}

export const namedPipeOf = (workFilePath: string, token: string): string =>
  join(dirname(workFilePath), `${token}.pipe`);

/** What the worker's main thread hands to the thread that runs functions. */
export interface ThreadTask extends WorkerSettings {
  /** Carries the tokens of jobs to abort. */
  port: MessagePort;
  /** Counts them, so that a function which never yields can still find its own. */
  posted: Int32Array;
}

/** How the launcher starts the processes that run functions. */
export interface WorkerProgram {
  entrypoint: string[];
  values: ValuesFolder;
}
