import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isFinal } from "../../machines/statuses.js";
import type { JobInfo } from "../jobs/job-info.js";
import type { LogWindow } from "../server/log-window.js";
import { formatSize } from "../system/quantities.js";
import { AnsiText } from "./ansi-text.js";
import { jobPath, withQuery } from "./api.js";
import { Card, Problem, Select } from "./parts.js";
import { usePolled } from "./use-polled.js";

const BOTTOM_MARGIN_PX = 8;

/** With neither, the window follows the log's end. */
interface Place {
  from?: number;
  to?: number;
}

/** Shows one window of the log at a time, so its size does not matter. */
export function LogView({ job }: { job: JobInfo }) {
  const [attempt, setAttempt] = useState("");
  const [place, setPlace] = useState<Place>({});
  const isOver = isFinal(job.status);
  const wanted = withQuery(`${jobPath(job.id)}/log-window`, { attempt, ...place });
  const { data, path, error } = usePolled<LogWindow>(wanted, isOver ? 10_000 : 250);
  const { start = 0, end = 0, size = 0, text = "" } = data ?? {};
  const isFollowing = place.from === undefined && place.to === undefined;

  const screen = useRef<HTMLPreElement>(null);
  const scrollOnArrival = useRef<"top" | "bottom" | undefined>(undefined);
  const go = (next: Place): void => {
    scrollOnArrival.current = next.from === undefined ? "bottom" : "top";
    setPlace(next);
  };
  useLayoutEffect(() => {
    const { current } = screen;
    if (!current || path !== wanted) return;
    if (scrollOnArrival.current === "top") current.scrollTop = 0;
    else if (scrollOnArrival.current === "bottom" || isFollowing) current.scrollTop = current.scrollHeight;
    scrollOnArrival.current = undefined;
  }, [text, path, wanted, place, isFollowing]);

  // Scrolling up holds the window still, and scrolling to the log's end lets it go.
  const onScroll = (): void => {
    const { scrollTop, scrollHeight, clientHeight } = screen.current as HTMLPreElement;
    const isAtBottom = scrollHeight - scrollTop - clientHeight < BOTTOM_MARGIN_PX;
    if (path !== wanted) return;
    if (isFollowing && !isAtBottom) setPlace({ from: start });
    else if (!isFollowing && isAtBottom && end === size) setPlace({});
  };

  const attempts = job.attempts.map(({ number }) => [String(number), `Attempt ${number}`] as const);
  const pickAttempt = (number: string): void => {
    setAttempt(number);
    go({});
  };
  const step = (label: string, isPossible: boolean, next: Place) => (
    <button type="button" disabled={!isPossible} onClick={() => go(next)}>
      {label}
    </button>
  );
  const tools = (
    <>
      <span class="muted">{end - start < size ? `${formatSize(end)} of ${formatSize(size)}` : formatSize(size)}</span>
      {attempts.length > 1 && (
        <Select label="Attempt" options={[["", "All attempts"], ...attempts]} value={attempt} onChange={pickAttempt} />
      )}
      {(end - start < size || (!isFollowing && !isOver)) && (
        <fieldset class="choice" aria-label="Move through the log">
          {step("Start", start > 0, { from: 0 })}
          {step("Earlier", start > 0, { to: start })}
          {step("Later", end < size, { from: end })}
          {step(isOver ? "End" : "Follow", !isFollowing, {})}
        </fieldset>
      )}
      <a href={withQuery(`${jobPath(job.id)}/logs`, { attempt })} download={`${job.id}.log`}>
        Download
      </a>
    </>
  );

  return (
    <Card title="Log" tools={tools}>
      <Problem error={error} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so keys must reach it. */}
      <pre class="terminal log" ref={screen} tabIndex={0} onScroll={onScroll}>
        <AnsiText text={text} />
        {data && size === 0 && <span class="dim">{isOver ? "The job printed nothing." : "No output yet."}</span>}
      </pre>
    </Card>
  );
}
