import {
  type ActorAnnouncement,
  type InspectionEvent,
  isLastSnapshot,
  type SnapshotReport,
} from "../../actors/inspection/events.js";

/** How much may be on its way to a viewer before it gets only the newest states. */
const MAX_UNSENT_BYTES = 1 << 20;

export interface ViewerSocket {
  /** `sent` is called once the text has left this process, or cannot. */
  send(text: string, sent: (error?: Error) => void): void;
}

interface Owed {
  announcement?: ActorAnnouncement;
  snapshot?: SnapshotReport;
}

/**
 * Sends inspection events to one socket. While the socket is behind, it keeps only what the viewer needs to end up
 * with the truth: each actor's announcement and newest snapshot. So what is kept is bounded by the number of actors.
 */
export class Viewer {
  readonly #socket: ViewerSocket;
  readonly #owed = new Map<string, Owed>();
  #unsentBytes = 0;

  constructor(socket: ViewerSocket) {
    this.#socket = socket;
  }

  readonly show = (event: InspectionEvent): void => {
    if (this.#unsentBytes < MAX_UNSENT_BYTES) this.#send(event);
    else if (event.type === "@xstate.actor") this.#owed.set(event.sessionId, { announcement: event });
    else if (event.type === "@xstate.snapshot") this.#owe(event);
  };

  #owe(snapshot: SnapshotReport): void {
    const { sessionId } = snapshot;
    const announcement = this.#owed.get(sessionId)?.announcement;
    // An actor that came and went meanwhile is left out altogether.
    if (announcement && isLastSnapshot(snapshot)) this.#owed.delete(sessionId);
    else this.#owed.set(sessionId, { announcement, snapshot });
  }

  #send(event: InspectionEvent): void {
    const text = JSON.stringify(event);
    const { length } = text;
    this.#unsentBytes += length;
    this.#socket.send(text, (error) => {
      if (error) return;
      this.#unsentBytes -= length;
      this.#catchUp();
    });
  }

  #catchUp(): void {
    for (const [sessionId, { announcement, snapshot }] of this.#owed) {
      if (this.#unsentBytes >= MAX_UNSENT_BYTES) return;
      this.#owed.delete(sessionId);
      if (announcement) this.#send(announcement);
      if (snapshot) this.#send(snapshot);
    }
  }
}
