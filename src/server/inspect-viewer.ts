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

interface Unsent {
  announcement?: ActorAnnouncement;
  snapshot?: SnapshotReport;
}

/**
 * Sends inspection events to one socket. While the socket is behind, it keeps only what the viewer needs to end up
 * with the truth: each actor's announcement and newest snapshot. So what is kept is bounded by the number of actors.
 */
export class Viewer {
  readonly #socket: ViewerSocket;
  readonly #unsent = new Map<string, Unsent>();
  #unsentBytes = 0;

  constructor(socket: ViewerSocket) {
    this.#socket = socket;
  }

  readonly show = (event: InspectionEvent): void => {
    if (this.#unsentBytes < MAX_UNSENT_BYTES) this.#send(event);
    else if (event.type === "@xstate.actor") this.#unsent.set(event.sessionId, { announcement: event });
    else if (event.type === "@xstate.snapshot") this.#keep(event);
  };

  #keep(snapshot: SnapshotReport): void {
    const { sessionId } = snapshot;
    const announcement = this.#unsent.get(sessionId)?.announcement;
    // An actor that came and went meanwhile is left out altogether.
    if (announcement && isLastSnapshot(snapshot)) this.#unsent.delete(sessionId);
    else this.#unsent.set(sessionId, { announcement, snapshot });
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
    for (const [sessionId, { announcement, snapshot }] of this.#unsent) {
      if (this.#unsentBytes >= MAX_UNSENT_BYTES) return;
      this.#unsent.delete(sessionId);
      if (announcement) this.#send(announcement);
      if (snapshot) this.#send(snapshot);
    }
  }
}
