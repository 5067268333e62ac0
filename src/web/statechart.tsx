import type { ElkPoint } from "elkjs/lib/elk-api.js";
import { useEffect, useRef } from "preact/hooks";
import type { StateValue } from "xstate";
import { type Chart, type ChartArrow, type ChartState, LABEL_LINE_HEIGHT } from "./chart-layout.js";

const CORNER_RADIUS = 7;
const SMALLEST_SCALE = 0.56;

interface Props {
  chart: Chart;
  /** The machine's state values in the order taken. The last is the active one. */
  trail: readonly StateValue[];
  label: string;
}

/** The dotted paths of the innermost states in a state value. */
export function leavesOf(value: StateValue): string[] {
  if (typeof value === "string") return [value];
  return Object.entries(value).flatMap(([name, inner = {}]) => {
    const leaves = leavesOf(inner);
    return leaves.length === 0 ? name : leaves.map((leaf) => `${name}.${leaf}`);
  });
}

const holds = (path: string, leaves: string[] = []): boolean =>
  path === "" || leaves.some((leaf) => leaf === path || leaf.startsWith(`${path}.`));

export function Statechart({ chart, trail, label }: Props) {
  const steps = trail.map(leavesOf);
  const active = steps.at(-1) ?? [];
  const markOf = ({ path }: ChartState): string =>
    holds(path, active) ? "active" : steps.some((leaves) => holds(path, leaves)) ? "visited" : "unvisited";
  // Where a state and its parent both lead to the same place, the inner transition is the one that is taken.
  const arrowsTaken = steps.slice(1).flatMap((after, index) => {
    const before = steps[index];
    const fitting = chart.arrows.filter(
      ({ from, to }) => holds(from, before) && holds(to, after) && !holds(to, before),
    );
    return fitting.filter(
      (arrow) => !fitting.some((other) => other.from !== arrow.from && holds(arrow.from, [other.from])),
    );
  });
  const taken = new Set(arrowsTaken);

  const frame = useRef<HTMLDivElement>(null);
  const lit = chart.states.find(({ path }) => path === active[0]);
  useEffect(() => {
    const { current } = frame;
    if (!current || !lit) return undefined;
    // Where the chart does not fit, the active state is kept in the middle.
    const observer = new ResizeObserver(() => {
      current.scrollLeft = ((lit.x + lit.width / 2) / chart.width) * current.scrollWidth - current.clientWidth / 2;
    });
    observer.observe(current);
    return () => observer.disconnect();
  }, [lit, chart]);

  const drawStates = (isParent: boolean) =>
    chart.states
      .filter((state) => state.isParent === isParent)
      .map((state) => <State key={state.path} state={state} mark={markOf(state)} />);
  return (
    <div class="statechart" ref={frame}>
      <svg
        viewBox={`0 0 ${chart.width} ${chart.height}`}
        style={{ minWidth: `${chart.width * SMALLEST_SCALE}px`, maxWidth: `${chart.width * 1.1}px` }}
        role="img"
        aria-label={`${label}, in ${active.join(" and ")}`}
      >
        <marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" {...TIP}>
          <path d="M0 .5 8 4 0 7.5z" />
        </marker>
        <marker id="lit-tip" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="9" markerHeight="9" {...TIP}>
          <path d="M0 0 8 4 0 8z" />
        </marker>
        {drawStates(true)}
        {[...chart.arrows.filter((arrow) => !taken.has(arrow)), ...taken].map((arrow) => (
          <Arrow key={`${arrow.from}>${arrow.to}`} arrow={arrow} isTaken={taken.has(arrow)} />
        ))}
        {drawStates(false)}
      </svg>
    </div>
  );
}

const TIP = { orient: "auto", markerUnits: "userSpaceOnUse" };

function State({ state, mark }: { state: ChartState; mark: string }) {
  const { x, y, width, height, path, name, description, isParent, isInitial, isFinal } = state;
  return (
    <g
      class={isParent ? "state parent" : "state"}
      data-path={path}
      data-mark={mark}
      data-tone={path.split(".")[0]}
      transform={`translate(${x} ${y})`}
    >
      <title>{description ?? name}</title>
      {mark === "active" && !isParent && (
        <rect class="halo" x="-4" y="-4" width={width + 8} height={height + 8} rx="13" />
      )}
      <rect class="box" width={width} height={height} rx={isParent ? 14 : 9} />
      {isFinal && <rect class="final" x="3" y="3" width={width - 6} height={height - 6} rx="6.5" />}
      {isInitial && !isParent && <circle cx="7" cy="7" r="2.5" />}
      <text x={isParent ? 16 : width / 2} y={isParent ? 20 : height / 2}>
        {name}
      </text>
    </g>
  );
}

function Arrow({ arrow: { from, to, points, label, description }, isTaken }: { arrow: ChartArrow; isTaken: boolean }) {
  return (
    <g class={isTaken ? "arrow taken" : "arrow"} data-from={from} data-to={to}>
      <title>{description}</title>
      <path d={rounded(points)} marker-end={isTaken ? "url(#lit-tip)" : "url(#tip)"} />
      {label.lines.map((line, index) => (
        <text key={line} x={label.x + label.width / 2} y={label.y + (index + 0.5) * LABEL_LINE_HEIGHT}>
          {line}
        </text>
      ))}
    </g>
  );
}

function rounded(points: ElkPoint[]): string {
  const toward = (corner: ElkPoint, { x, y }: ElkPoint): string => {
    const share = Math.min(0.5, CORNER_RADIUS / Math.hypot(x - corner.x, y - corner.y));
    return `${corner.x + (x - corner.x) * share} ${corner.y + (y - corner.y) * share}`;
  };
  const commands = points.map((point, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return `${before ? "L" : "M"}${point.x} ${point.y}`;
    return `L${toward(point, before)}Q${point.x} ${point.y} ${toward(point, after)}`;
  });
  return commands.join("");
}
