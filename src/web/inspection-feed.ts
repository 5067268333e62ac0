import type { InspectionEvent } from "../../actors/inspection/events.js";
import { backoffMs } from "../../machines/backoff.js";

const FIRST_RECONNECT_MS = 250;
const LONGEST_RECONNECT_MS = 2000;

interface FeedListener {
  /** Each connection begins with a replay of the live machines. */
  onOpen?(): void;
  onEvent(event: InspectionEvent): void;
}

/** Passes on the runtime's inspection events, reconnecting as needed, until the returned function is called. */
export function watchMachines(page: URL | string, { onOpen, onEvent }: FeedListener): () => void {
  const address = new URL("v1/inspect", page);
  address.protocol = address.protocol.replace("http", "ws");
  let socket: WebSocket;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let failures = 0;
  const connect = (): void => {
    socket = new WebSocket(address);
    socket.onopen = () => {
      failures = 0;
      onOpen?.();
    };
    socket.onmessage = ({ data }) => onEvent(JSON.parse(data));
    socket.onclose = () => {
      timer = setTimeout(connect, backoffMs(FIRST_RECONNECT_MS, failures++, LONGEST_RECONNECT_MS));
    };
  };
  connect();
  return () => {
    clearTimeout(timer);
    socket.onclose = null;
    socket.close();
  };
}
