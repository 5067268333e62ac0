import type { MessagePort, Worker } from "node:worker_threads";
import type { Endpoint } from "comlink";

/** What every thread exposes through comlink. */
export interface ThreadApi<Inbound, Outbound> {
  /** Handles a batch. The reply carries whatever the thread has to say by then, which saves a message. */
  deliver(messages: Inbound[]): Outbound[];
  /** Answers for each actor that the thread hosts. */
  ping(): number[];
}

/** What the host exposes to each thread. */
export type HostApi<Outbound> = (messages: Outbound[]) => void;

/** Presents a Node.js port the way comlink expects. Its listeners stay for the port's life. */
export function endpointOf(port: MessagePort | Worker): Endpoint {
  return {
    postMessage: (message) => port.postMessage(message),
    addEventListener: (_type: string, listener: unknown) => {
      port.on("message", (data) => (listener as (event: { data: unknown }) => void)({ data }));
    },
    removeEventListener: () => {},
  };
}
