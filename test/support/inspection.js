import { expect } from "vitest";

/** Gathers inspection events, and shows them the way a viewer would: by actor. */
export function createViewer() {
  const events = [];
  const actors = () =>
    events
      .filter(({ type }) => type === "@xstate.actor")
      .map((announcement) => {
        const own = events.filter(({ sessionId }) => sessionId === announcement.sessionId);
        return { ...announcement, events: own, snapshot: own.findLast(({ snapshot }) => snapshot).snapshot };
      });
  const named = (name) => actors().findLast((actor) => actor.name === name);
  return {
    events,
    actors,
    named,
    listen: (event) => void events.push(event),
    until: (name, snapshot) => expect.poll(() => named(name)?.snapshot).toMatchObject(snapshot),
  };
}
