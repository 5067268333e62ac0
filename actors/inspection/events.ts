import type { AnyEventObject, Snapshot, StateValue } from "xstate";

/** The version of `@statelyai/inspect` whose protocol these events follow. */
export const PROTOCOL_VERSION = "0.7.2";

export type InspectedSnapshot = Snapshot<unknown> & { value?: StateValue; context?: unknown };

interface Envelope {
  /** The actor that this is about. No two in a process share one, whatever their threads. */
  sessionId: string;
  rootId: string;
  /** Epoch milliseconds. */
  createdAt: string;
  /** Counts up, in the order of delivery. */
  id: string;
  _version: string;
}

export interface ActorAnnouncement extends Envelope {
  type: "@xstate.actor";
  name: string;
  parentId: string | undefined;
  /** The machine's configuration, as JSON. */
  definition: string;
  snapshot: InspectedSnapshot;
}

export interface EventReport extends Envelope {
  type: "@xstate.event";
  sourceId: string | undefined;
  event: AnyEventObject;
}

export interface SnapshotReport extends Envelope {
  type: "@xstate.snapshot";
  event: AnyEventObject;
  snapshot: InspectedSnapshot;
}

/** An event of Stately's inspection protocol. It is plain JSON. */
export type InspectionEvent = ActorAnnouncement | EventReport | SnapshotReport;

export type InspectionListener = (event: InspectionEvent) => void;

/** An actor's last event: the protocol has none for removal. */
export function isLastSnapshot(event: InspectionEvent): boolean {
  return event.type === "@xstate.snapshot" && event.snapshot.status !== "active";
}
