import { useEffect, useRef, useState } from "preact/hooks";
import { watchMachines } from "./inspection-feed.js";
import { Problem } from "./parts.js";

export const STATELY_INSPECTOR = new URL("https://stately.ai/inspect");
const CLOSED_CHECK_MS = 1000;

/**
 * Opens Stately's hosted inspector and feeds it once it says that it is ready, until its window closes or the returned
 * function is called.
 */
function feedStately(onEnd: () => void): () => void {
  const target = open(STATELY_INSPECTOR, "xstateinspector");
  if (!target) throw new Error("The browser blocked Stately's window. Allow pop-ups for this page, and try again.");
  let stopWatching: (() => void) | undefined;
  const onMessage = ({ source, origin, data }: MessageEvent): void => {
    if (source !== target || origin !== STATELY_INSPECTOR.origin || data?.type !== "@statelyai.connected") return;
    stopWatching?.();
    stopWatching = watchMachines(location.href, {
      onEvent: (event) => target.postMessage(event, STATELY_INSPECTOR.origin),
    });
  };
  const timer = setInterval(() => target.closed && onEnd(), CLOSED_CHECK_MS);
  addEventListener("message", onMessage);
  return () => {
    clearInterval(timer);
    removeEventListener("message", onMessage);
    stopWatching?.();
  };
}

export function StatelyButton() {
  const [{ isFeeding, error }, setState] = useState<{ isFeeding?: boolean; error?: Error }>({});
  const stopFeeding = useRef<(() => void) | undefined>(undefined);
  useEffect(() => () => stopFeeding.current?.(), []);
  const stop = (): void => {
    stopFeeding.current?.();
    setState({});
  };
  const start = (): void => {
    try {
      stopFeeding.current = feedStately(stop);
      setState({ isFeeding: true });
    } catch (error) {
      setState({ error: error as Error });
    }
  };
  return (
    <div class="actions">
      <Problem error={error} />
      <button type="button" onClick={isFeeding ? stop : start}>
        {isFeeding ? "Stop sending to Stately" : "Open in Stately"}
      </button>
    </div>
  );
}
