import { useLayoutEffect, useState } from "preact/hooks";
import { watchMachines } from "./inspection-feed.js";
import { Problem, useAction } from "./parts.js";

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
  const [stopFeeding, setStopFeeding] = useState<() => void>();
  const { run, error } = useAction();
  useLayoutEffect(() => stopFeeding, [stopFeeding]);
  const stop = (): void => setStopFeeding(undefined);
  const start = async (): Promise<void> => {
    const stopper = feedStately(stop);
    setStopFeeding(() => stopper);
  };
  return (
    <div class="actions">
      <Problem error={error} />
      <button type="button" onClick={stopFeeding ? stop : () => run(start)}>
        {stopFeeding ? "Stop sending to Stately" : "Open in Stately"}
      </button>
    </div>
  );
}
