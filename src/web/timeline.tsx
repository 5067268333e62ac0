import { useState } from "preact/hooks";
import type { TrailStep } from "../../machines/job-trail.js";
import type { AttemptInfo } from "../jobs/job-info.js";
import { formatDate, formatDuration, formatExactTime } from "../system/quantities.js";
import { clip, formatCount } from "./format.js";
import { Card, useNow } from "./parts.js";
import { leavesOf } from "./statechart.js";

const STEPS_SHOWN_AT_FIRST = 24;

function noteOn({ cause, attempt, state }: TrailStep<AttemptInfo>): string | undefined {
  const event = cause?.type ?? "submit";
  switch (event) {
    case "submit":
      return "Submitted";
    case "admit":
      return `Attempt ${attempt?.number} admitted`;
    case "wait":
      return "Queued by its executor";
    case "start":
      return "Entrypoint started";
    case "stop":
      return "Stop requested";
    case "expire":
      return "Deadline passed";
    case "abort":
      return attempt ? "Could not go on" : "Failed in the queue";
    case "end":
      return attempt?.message?.split(/ Last lines of its log:|\n/, 1)[0];
    default:
      return typeof state === "string" ? undefined : "To be retried";
  }
}

export function Timeline({ trail, isOver }: { trail: TrailStep<AttemptInfo>[]; isOver: boolean }) {
  const now = useNow();
  const [isWhole, setIsWhole] = useState(false);
  const hidden = isWhole ? 0 : Math.max(0, trail.length - STEPS_SHOWN_AT_FIRST);
  const steps = trail.map((step, index) => {
    const [status = "", child] = (leavesOf(step.state)[0] as string).split(".");
    const until = trail[index + 1]?.at ?? (isOver ? step.at : now);
    return { step, index, status, child, ms: Math.max(0, until - step.at) };
  });
  const totalMs = steps.reduce((sum, { ms }) => sum + ms, 0);

  return (
    <Card title="Timeline" tools={<span class="muted">{formatDuration(totalMs)} in all</span>}>
      <div class="spans" aria-hidden="true">
        {steps.map(
          ({ index, status, ms }) =>
            ms > totalMs / 1000 && <i key={index} data-tone={status} style={{ flexGrow: String(ms) }} />,
        )}
      </div>
      {hidden > 0 && (
        <button type="button" class="quiet" onClick={() => setIsWhole(true)}>
          Show {formatCount(hidden)} earlier steps
        </button>
      )}
      <ol class="timeline">
        {steps.slice(hidden).map(({ step, index, status, child, ms }) => (
          <li key={index} data-tone={status}>
            <code>{child ? `${status}.${child}` : status}</code>
            <time title={formatDate(step.at)}>{formatExactTime(step.at)}</time>
            <span>{clip(noteOn(step) ?? "", 200)}</span>
            <span>{ms > 0 && formatDuration(ms)}</span>
          </li>
        ))}
      </ol>
    </Card>
  );
}
