import type { MessagePort, Worker } from "node:worker_threads";
import { type Endpoint, expose, type Remote, transfer, wrap } from "comlink";
import type { StateValue } from "xstate";
import type { InspectionEvent } from "../inspection/events.js";

/** What every thread exposes through comlink. */
export interface ThreadApi<Inbound, Outbound> {
  /** Handles a batch. The reply carries whatever the thread has to say by then, which saves a message. */
  deliver(messages: Inbound[]): Outbound[] | Promise<Outbound[]>;
  /** Answers for each actor that the thread hosts. */
  ping(): number[];
  stateOf(key: number): StateValue | undefined;
  /** Turns the thread's observer on, for reports that carry this number, or off with 0. */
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

type Listener = (event: { data: unknown }) => void;

export interface Connection<Api> {
  /** It must be kept: comlink closes the other side once its proxies have been collected. */
  remote: Remote<Api>;
  /** Comlink holds on to an endpoint for as long as its proxies live, so one that leads back to them is never freed. */
  disconnect(): void;
}

/** Exposes `local` on a Node.js port and wraps what the other side exposes. Each listener gets only its own messages. */
export function connect<Api>(port: MessagePort | Worker, local: object): Connection<Api> {
  let listeners: { request?: Listener; reply?: Listener } = {};
  const endpointFor = (kind: keyof typeof listeners): Endpoint => ({
    postMessage: (message, buffers) => port.postMessage(message, buffers as ArrayBuffer[]),
    addEventListener: (_type: string, listener: unknown) => {
      listeners[kind] = listener as Listener;
    },
    removeEventListener: () => {},
  });
  // Users' code can reach `parentPort`, and may send anything.
  port.on("message", (data) => (data?.path ? listeners.request : listeners.reply)?.({ data }));
  expose(local, endpointFor("request"));
  const disconnect = (): void => {
    port.removeAllListeners();
    listeners = {};
  };
  return { remote: wrap(endpointFor("reply")), disconnect };
}
