import { throwLater } from "../basics/errors.js";
import {
  type ActorAnnouncement,
  type InspectionEvent,
  type InspectionListener,
  isLastSnapshot,
  type SnapshotReport,
} from "./events.js";
import { MachineObserver } from "./machine-observer.js";

/** Turns a thread's observer on, for reports that carry this round's number, or off with 0. */
type Switch = (round: number) => void;

interface LiveActor {
  threadId: number;
  announcement: ActorAnnouncement;
  latest: SnapshotReport | undefined;
}

/** Merges the inspection events of all threads. The observers are on only while somebody listens. */
export class Inspection {
  /** For the actors on this thread. */
  readonly observer = new MachineObserver(0);
  readonly #listeners = new Set<InspectionListener>();
  readonly #switches = new Map<number, Switch>();
  /** In order of announcement, so parents come first. */
  readonly #live = new Map<string, LiveActor>();
  #rounds = 0;
  #round = 0;
  #lastId = 0;

  /** The listener hears of each live actor and its current state, and then of everything that happens. */
  subscribe(listener: InspectionListener): () => void {
    // A listener's exception is uncaught, as with any emitter, but does not break off the runtime's own work.
    const guarded: InspectionListener = (event) => {
      try {
        listener(event);
      } catch (error) {
        throwLater(error);
      }
    };
    for (const { announcement, latest } of this.#live.values()) {
      guarded(latest ? { ...announcement, snapshot: latest.snapshot } : announcement);
      if (latest) guarded(latest);
    }
    if (this.#listeners.add(guarded).size === 1) this.#turn(++this.#rounds);
    return () => {
      if (this.#listeners.delete(guarded) && this.#listeners.size === 0) this.#turn(0);
    };
  }

  addThread(threadId: number, turn: Switch): void {
    this.#switches.set(threadId, turn);
    if (this.#round) turn(this.#round);
  }

  /** Reports of an earlier round may still be on their way, and tell of actors whose end nobody will report. */
  report(threadId: number, round: number, events: InspectionEvent[]): void {
    for (const event of events) if (round === this.#round) this.#publish(threadId, event);
  }

  /** Gives the thread's actors the last snapshot that they could not send. */
  removeThread(threadId: number): void {
    this.#switches.delete(threadId);
    this.#endAll((actor) => actor.threadId === threadId, "troupe.threadEnded");
  }

  close(): void {
    this.#endAll(() => true, "xstate.stop");
    this.#listeners.clear();
    this.#turn(0);
  }

  #turn(round: number): void {
    this.#round = round;
    this.#live.clear();
    for (const turn of this.#switches.values()) turn(round);
    this.observer.turn(round ? (event) => this.report(0, round, [event]) : undefined);
  }

  #publish(threadId: number, event: InspectionEvent): void {
    const actor = this.#live.get(event.sessionId);
    if (event.type === "@xstate.actor")
      this.#live.set(event.sessionId, { threadId, announcement: event, latest: undefined });
    else if (!actor) return;
    else if (isLastSnapshot(event)) this.#live.delete(event.sessionId);
    else if (event.type === "@xstate.snapshot") actor.latest = event;

    event.id = String(++this.#lastId);
    for (const listener of [...this.#listeners]) listener(event);
    // XState leaves the children of a machine that threw as they are.
    if (event.type === "@xstate.snapshot" && event.snapshot.status === "error")
      this.#endAll(({ announcement }) => announcement.parentId === event.sessionId, "xstate.stop");
  }

  #endAll(isEnded: (actor: LiveActor) => boolean, cause: string): void {
    for (const { threadId, announcement, latest } of [...this.#live.values()].filter(isEnded).reverse()) {
      const { sessionId, rootId, id, _version, snapshot } = latest ?? announcement;
      this.#publish(threadId, {
        type: "@xstate.snapshot",
        sessionId,
        rootId,
        createdAt: String(Date.now()),
        id,
        _version,
        event: { type: cause },
        snapshot: { ...snapshot, status: "stopped", output: undefined, error: undefined },
      });
    }
  }
}
