import * as v from "valibot";
import type { Observer, InspectionEvent as XStateEvent } from "xstate";
import type { InspectionListener } from "./events.js";

/** A function that takes Stately's events, or the `inspect` of an inspector from `@statelyai/inspect`. */
export type Inspect = InspectionListener | Observer<XStateEvent>;

export const inspectSchema = v.custom<Inspect>(
  (value) => typeof value === "function" || typeof Reflect.get(Object(value), "next") === "function",
  "must be a function, or the `inspect` of an inspector from @statelyai/inspect",
);

/**
 * Stately's inspectors take XState's events and read the actors in them, which here are on other threads. They are
 * given stand-ins, rather than having their adapters fed directly, so that their filters and sanitizers still apply.
 */
export function listenerOf(inspect: Inspect): InspectionListener {
  if (typeof inspect === "function") return inspect;
  const refTo = (sessionId: string | undefined) => (sessionId === undefined ? undefined : { sessionId });
  const tell = (event: object): void => inspect.next?.(event as XStateEvent);

  return (event) => {
    const { type, rootId, sessionId } = event;
    if (event.type === "@xstate.actor") {
      const actorRef = {
        sessionId,
        id: event.name,
        logic: { config: JSON.parse(event.definition) },
        _parent: refTo(event.parentId),
        getSnapshot: () => event.snapshot,
      };
      tell({ type, rootId, actorRef });
    } else if (event.type === "@xstate.event") {
      tell({ type, rootId, actorRef: refTo(sessionId), sourceRef: refTo(event.sourceId), event: event.event });
    } else {
      tell({ type, rootId, actorRef: refTo(sessionId), event: event.event, snapshot: event.snapshot });
    }
  };
}
