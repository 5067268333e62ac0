import { createServer, Socket } from "node:net";
import { join } from "node:path";
import type { Outbox } from "../../../actors/basics/outbox.js";
import { closeInheritedDescriptors } from "../../system/processes/inherited-descriptors.js";
import { listenAt } from "../../system/sockets.js";
import { FIRST_HOST_FD, type FromKeeper, openChannel, SOCKET_FILE, type ToKeeper } from "./protocol.js";

export interface HostListener<Order> {
  hostArrived(): void;
  receive(message: ToKeeper<Order>): void;
  hostLeft(isReplaced: boolean): void;
}

/** A keeper's connection to its host: first the one that started it, then any that attaches later. */
export class HostLink<Order> {
  readonly #listener: HostListener<Order>;
  #host: { socket: Socket; outbox: Outbox<FromKeeper>; number: number } | undefined;
  #connections = 0;

  constructor(listener: HostListener<Order>) {
    this.#listener = listener;
  }

  /** Undefined while there is no host. */
  get outbox(): Outbox<FromKeeper> | undefined {
    return this.#host?.outbox;
  }

  /** Listens before it greets, so that a later host can reach any keeper that was ever given work. */
  async open(directory: string): Promise<void> {
    closeInheritedDescriptors(FIRST_HOST_FD);
    await listenAt(
      createServer((socket) => this.#accept(socket, ++this.#connections)),
      join(directory, SOCKET_FILE),
    );
    this.#accept(new Socket({ fd: FIRST_HOST_FD }), 0)();
  }

  /** Returns the function that makes this socket the host's. */
  #accept(socket: Socket, number: number): () => void {
    const outbox = openChannel<ToKeeper<Order>, FromKeeper>(socket, (message) => {
      if (message[0] === "attach") becomeHost();
      else if (this.#host?.socket === socket) this.#listener.receive(message);
    });
    const becomeHost = (): void => {
      // Hosts connect in the order in which they own the folder. One that was cut off for a dead one would take this
      // keeper for dead, and kill its jobs.
      if (this.#host && this.#host.number > number) return void socket.destroy();
      // Orders still unread from a dead host are dropped, or the greeting would not be the whole truth.
      if (this.#host) this.#drop(true);
      this.#host = { socket, outbox, number };
      this.#listener.hostArrived();
    };
    socket.once("close", () => {
      if (this.#host?.socket === socket) this.#drop(false);
    });
    return becomeHost;
  }

  #drop(isReplaced: boolean): void {
    this.#host?.socket.destroy();
    this.#host = undefined;
    this.#listener.hostLeft(isReplaced);
  }
}
