import type { Socket } from "node:net";
import { Outbox } from "../../../actors/basics/outbox.js";
import type { Outcome } from "../../../machines/outcome.js";
import type { LaneSlots } from "../../jobs/executor.js";

// A keeper is a process that runs attempts for a host and can outlive it. The launcher is one.
// A newer host talks to the keepers of an older one, so messages may gain fields but must keep their meaning.

export const SOCKET_FILE = "socket";
/** The descriptor on which a keeper meets the host that started it. */
export const FIRST_HOST_FD = 3;

export interface KeeperArguments {
  /** The keeper's own folder, for its socket and ledger. */
  directory: string;
  /** A temporary state folder. Once the host has gone, the keeper stops its attempts and removes this. */
  temporaryFolder?: string;
}

/** What a keeper knows of an attempt that it has begun to start. */
export interface AttemptFacts {
  token: string;
  startedAt?: number;
  leader?: { pid: number; birth: number };
  /** The worker process that took it, or that these facts are about. */
  workerId?: number;
  /** The name of its output pipe, and the births by pid of its processes, to find them by if the keeper dies. */
  outputName?: string;
  seen?: [pid: number, birth: number][];
  /** As JSON text. */
  progress?: string;
  outcome?: Outcome;
}

export type ToKeeper<Order> =
  /** From a later host, which takes over from any earlier one. */
  | [kind: "attach"]
  | [kind: "env", variables: Record<string, string>]
  | [kind: "start", token: string, order: Order, lane?: LaneSlots]
  | [kind: "widen", lane: LaneSlots]
  | [kind: "recall", token: string]
  | [kind: "stop", token: string, force: boolean]
  | [kind: "release", token: string]
  /** No more work will come, so give back what has not begun, and leave once every attempt is released. */
  | [kind: "retire"];

export type FromKeeper =
  | [kind: "hello", attempts: AttemptFacts[]]
  | [kind: "started", token: string, at: number]
  | [kind: "progressed", token: string, json: string]
  /** With `startedAt`, it stands for the start too. */
  | [kind: "ended", token: string, outcome: Outcome, startedAt?: number]
  | [kind: "withdrawn", token: string];

/** Speaks batches of messages over a socket, one line of JSON each. */
export function openChannel<Inbound, Outbound>(
  socket: Socket,
  onMessage: (message: Inbound) => void,
): Outbox<Outbound> {
  // A broken socket also closes, and both ends act on that.
  socket.on("error", () => {});
  // Not readline, which from Node.js 24 on also splits at U+2028 inside a string.
  let unended = "";
  socket.setEncoding("utf8").on("data", (text: string) => {
    const lines = text.split("\n");
    lines[0] = unended + lines[0];
    unended = lines.pop() as string;
    for (const line of lines) {
      for (const message of parseWhole<Inbound[]>(line) ?? []) if (!socket.destroyed) onMessage(message);
    }
  });
  return new Outbox((messages) => socket.writable && socket.write(`${JSON.stringify(messages)}\n`));
}

/** Undefined for a line that its writer's death, or a full disk, cut short. */
export function parseWhole<Value>(line: string): Value | undefined {
  try {
    return JSON.parse(line) as Value;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
