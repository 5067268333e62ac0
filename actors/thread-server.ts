import type { MessagePort } from "node:worker_threads";
import { expose, wrap } from "comlink";
import { Outbox } from "./outbox.js";
import { endpointOf, type HostApi, type ThreadApi } from "./thread-protocol.js";

/** The actors that one thread hosts. */
export interface ActorGroup<Inbound> {
  receive(message: Inbound): void;
  keys(): number[];
}

/** The worker's end of a `Thread`. */
export function serveThread<Inbound, Outbound>(
  port: MessagePort,
  createGroup: (post: (message: Outbound) => void) => ActorGroup<Inbound>,
): void {
  const endpoint = endpointOf(port);
  const host = wrap<HostApi<Outbound>>(endpoint);
  const outbox = new Outbox<Outbound>((messages) => void host(messages));
  const group = createGroup((message) => outbox.post(message));

  const api: ThreadApi<Inbound, Outbound> = {
    deliver(messages) {
      for (const message of messages) group.receive(message);
      return outbox.take();
    },
    ping() {
      // An actor's last words must arrive before an answer that leaves it out.
      outbox.flush();
      return group.keys();
    },
  };
  expose(api, endpoint);
}
