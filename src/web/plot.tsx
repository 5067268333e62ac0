import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { History, HistoryPoint } from "../server/history.js";
import { formatTime } from "../system/quantities.js";
import { formatAmount } from "./format.js";
import { Card } from "./parts.js";

export interface Series {
  name: string;
  tone: string;
  valueAt(point: HistoryPoint): number;
  textAt(point: HistoryPoint): string;
}

interface Props {
  title: string;
  history: History | undefined;
  series: Series[];
  isPercent?: boolean;
  tools?: ComponentChildren;
}

/** The least of 2, 4, 6, 10, 20, 40... that is no less than the value. Each has a whole half, for the middle line. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return power * ([2, 4, 6].find((step) => step * power >= value) ?? 10);
}

export function Plot({ title, history, series, isPercent, tools }: Props) {
  const [pointerX, setPointerX] = useState<number>();
  const { from = 0, to = 1, points = [] } = history ?? {};
  const top = isPercent ? 100 : roundUp(Math.max(0, ...series.flatMap(({ valueAt }) => points.map(valueAt))));
  const xOf = ({ at }: HistoryPoint): number => (100 * (at - from)) / (to - from);
  const pointed = pointerX === undefined ? undefined : points.find((point) => xOf(point) >= pointerX);
  const quoted = pointed ?? points.at(-1);

  const draw = ({ name, tone, valueAt }: Series, index: number) => {
    const [first, last] = [points[0], points.at(-1)];
    if (!first || !last || (index > 0 && !points.some(valueAt))) return null;
    const yOf = (point: HistoryPoint): number => 100 - Math.min(100, (100 * valueAt(point)) / top);
    const line = points.map((point) => `${xOf(point).toFixed(2)},${yOf(point).toFixed(2)}`).join(" ");
    return (
      <g key={name} data-tone={tone}>
        <polygon points={`${xOf(first)},100 ${line} ${xOf(last)},100`} />
        <polyline points={line} />
      </g>
    );
  };

  return (
    <Card title={title} tools={pointed ? <time class="muted">{formatTime(pointed.at)}</time> : tools}>
      <div class="plot">
        <div class="scale" aria-hidden="true">
          {[top, top / 2, 0].map((value) => (
            <span key={value}>{isPercent ? `${value}%` : formatAmount(value)}</span>
          ))}
        </div>
        <svg
          viewBox="0 0 100 100"
          preserveAspectRatio="none"
          role="img"
          aria-label={`${title}, from ${formatTime(from)} to ${formatTime(to)}`}
          onPointerMove={({ clientX, currentTarget }) => {
            const { left, width } = currentTarget.getBoundingClientRect();
            setPointerX((100 * (clientX - left)) / width);
          }}
          onPointerLeave={() => setPointerX(undefined)}
        >
          <path class="grid" d="M0 0h100M0 50h100M0 100h100" />
          {series.map(draw).reverse()}
          {pointed && <path class="cursor" d={`M${xOf(pointed)} 0v100`} />}
        </svg>
        <div class="times" aria-hidden="true">
          <span>{history && formatTime(from)}</span>
          <span>{history && formatTime(to)}</span>
        </div>
      </div>
      <ul class="legend">
        {series.map(({ name, tone, textAt }) => (
          <li key={name} data-tone={tone}>
            {name} <b>{quoted ? textAt(quoted) : "–"}</b>
          </li>
        ))}
      </ul>
    </Card>
  );
}
