import type { MessagePort } from "node:worker_threads";
import type { Outcome } from "../../../machines/outcome.js";
import type { AttemptFacts } from "../keeper/protocol.js";
import type { BoardData } from "./board.js";
import type { ValuesFolder } from "./function-order.js";

/** The piscina task that a pool thread works on for as long as it lives. One task for each job would cost too much. */
export interface Shift {
  id: number;
  port: MessagePort;
  values: ValuesFolder;
  /** Set by the runner once the thread must claim nothing more. */
  closed: Int32Array;
  /** Set by whichever thread writes a note, and cleared by the runner before it reads them. */
  unread: Int32Array;
}

export type ToThread =
  | [kind: "env", variables: Record<string, string>]
  | [kind: "work", boards: BoardData[]]
  | [kind: "abort", token: string];

export type FromThread =
  | [kind: "ready"]
  /** There are notes to read. */
  | [kind: "noted"]
  /** It has nothing left to claim, after this many "work" messages. */
  | [kind: "hungry", showings: number]
  | [kind: "progressed", token: string, json: string]
  /** Notes that could not be written. */
  | [kind: "facts", facts: AttemptFacts[]]
  /** The function is done, and the runner must see that nothing of it is left before that counts. */
  | [kind: "returned", token: string, outcome: Outcome, isBroken: boolean]
  /** Something that an earlier job left behind threw, so the thread is not to be trusted. */
  | [kind: "spoiled"];
