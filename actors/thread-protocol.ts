import type { MessagePort, Worker } from "node:worker_threads";
import { type Endpoint, transfer } from "comlink";
import type { StateValue } from "xstate";
import type { InspectionEvent } from "./inspection-events.js";

/** What every thread exposes through comlink. */
export interface ThreadApi<Inbound, Outbound> {
  /** Handles a batch. The reply carries whatever the thread has to say by then, which saves a message. */
  deliver(messages: Inbound[]): Promise<Outbound[]>;
  /** Answers for each actor that the thread hosts. */
  ping(): number[];
  stateOf(key: number): StateValue | undefined;
  /** Turns the thread's tap on, for reports that carry this number, or off with 0. */
  inspect(round: number): void;
}

/** What the host exposes to each thread. */
export interface HostApi<Outbound> {
  receive(messages: Outbound[]): void;
  report(round: number, events: InspectionEvent[]): void;
}

/** Finds the buffers in a batch that may be moved rather than copied. */
export type Transferables<Message> = (messages: Message[]) => ArrayBuffer[];

export function movable<Message>(messages: Message[], transferablesOf: Transferables<Message> | undefined): Message[] {
  const buffers = transferablesOf?.(messages);
  return buffers?.length ? transfer(messages, buffers) : messages;
}

/** Presents a Node.js port the way comlink expects. Its listeners stay for the port's life. */
export function endpointOf(port: MessagePort | Worker): Endpoint {
  return {
    postMessage: (message, buffers) => port.postMessage(message, buffers as ArrayBuffer[]),
    addEventListener: (_type: string, listener: unknown) => {
      port.on("message", (data) => (listener as (event: { data: unknown }) => void)({ data }));
    },
    removeEventListener: () => {},
  };
}
