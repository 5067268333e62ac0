import type { InspectionEvent } from "../../actors/inspection-events.js";

const RECONNECT_MS = 1000;
export const STATELY_INSPECTOR = new URL("https://stately.ai/inspect");

interface Viewer {
  /** Each connection begins with a replay of the live machines. */
  onOpen?(): void;
  onEvent(event: InspectionEvent): void;
}

/** Passes on the runtime's inspection events, reconnecting as needed, until the returned function is called. */
export function watchMachines({ onOpen, onEvent }: Viewer): () => void {
  const address = new URL("v1/inspect", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  let socket: WebSocket;
  let timer: number | undefined;
  const connect = (): void => {
    socket = new WebSocket(address);
    socket.onopen = () => onOpen?.();
    socket.onmessage = ({ data }) => onEvent(JSON.parse(data));
    socket.onclose = () => {
      timer = window.setTimeout(connect, RECONNECT_MS);
    };
  };
  connect();
  return () => {
    clearTimeout(timer);
    socket.onclose = null;
    socket.close();
  };
}

/**
 * Opens Stately's hosted inspector and feeds it once it says that it is ready, until its window closes or the returned
 * function is called.
 */
export function feedStately(onEnd: () => void): () => void {
  const target = open(STATELY_INSPECTOR, "xstateinspector");
  if (!target) throw new Error("The browser blocked Stately's window. Allow pop-ups for this page, and try again.");
  let stopWatching: (() => void) | undefined;
  const onMessage = ({ source, origin, data }: MessageEvent): void => {
    if (source !== target || origin !== STATELY_INSPECTOR.origin || data?.type !== "@statelyai.connected") return;
    stopWatching?.();
    stopWatching = watchMachines({ onEvent: (event) => target.postMessage(event, STATELY_INSPECTOR.origin) });
  };
  const timer = setInterval(() => target.closed && onEnd(), RECONNECT_MS);
  addEventListener("message", onMessage);
  return () => {
    clearInterval(timer);
    removeEventListener("message", onMessage);
    stopWatching?.();
  };
}
