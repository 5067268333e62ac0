import { type MessagePort, threadId } from "node:worker_threads";
import type { StateValue } from "xstate";
import { Outbox } from "../basics/outbox.js";
import type { InspectionEvent } from "../inspection/events.js";
import { MachineObserver } from "../inspection/machine-observer.js";
import { connect, type HostApi, movable, type ThreadApi, type Transferables } from "./protocol.js";

/** The actors that one thread hosts. */
export interface ActorGroup<Inbound> {
  receive(message: Inbound): void;
  keys(): number[];
  /** Whether promises are pending whose results, if they come at once, can go with the reply to a batch. */
  readonly owesAnswers?: boolean;
  stateOf?(key: number): StateValue | undefined;
}

/** What a thread offers its actors. */
export interface ThreadPort<Outbound> {
  readonly observer: MachineObserver;
  post(message: Outbound): void;
  /** Sends what has been posted now, rather than at the end of this turn of the event loop. */
  flush(): void;
}

/** The worker's end of a `Thread`. */
export function serveThread<Inbound, Outbound>(
  port: MessagePort,
  createGroup: (port: ThreadPort<Outbound>) => ActorGroup<Inbound>,
  transferablesOf?: Transferables<Outbound>,
): void {
  const observer = new MachineObserver(threadId);
  let round = 0;
  // Reports go first, so that whoever hears of a result has been shown the steps to it.
  const reports = new Outbox<InspectionEvent>((events) => void report(round, events));
  const outbox = new Outbox<Outbound>((messages) => {
    reports.flush();
    void (receive as HostApi<Outbound>["receive"])(movable(messages, transferablesOf));
  });
  const group = createGroup({ observer, post: (message) => outbox.post(message), flush: outbox.flush });

  const reply = (): Outbound[] => {
    reports.flush();
    return movable(outbox.release(), transferablesOf);
  };
  const replyAfterMicrotasks = async (): Promise<Outbound[]> => {
    await null;
    // A tick that a microtask asks for comes after all microtasks.
    if (group.owesAnswers) await new Promise((resolve) => process.nextTick(resolve));
    return reply();
  };

  const api: ThreadApi<Inbound, Outbound> = {
    deliver(messages) {
      outbox.hold();
      for (const message of messages) group.receive(message);
      return group.owesAnswers ? replyAfterMicrotasks() : reply();
    },
    ping() {
      // An actor's last words must arrive before an answer that leaves it out.
      outbox.flush();
      return group.keys();
    },
    stateOf: (key) => group.stateOf?.(key),
    inspect(newRound) {
      reports.take();
      round = newRound;
      observer.turn(round ? (event) => reports.post(event) : undefined);
    },
  };
  const { receive, report } = connect<HostApi<Outbound>>(port, api).remote;
}
