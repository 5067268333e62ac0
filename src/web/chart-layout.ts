import type { ELK, ElkExtendedEdge, ElkNode, ElkPoint } from "elkjs/lib/elk-api.js";
import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from "xstate";

interface Box extends ElkPoint {
  width: number;
  height: number;
}

export interface ChartState extends Box {
  /** The names from the top down, joined by dots. */
  path: string;
  name: string;
  description?: string;
  isParent: boolean;
  isInitial: boolean;
  isFinal: boolean;
}

/** All transitions from one state to another share one arrow. */
export interface ChartArrow {
  from: string;
  to: string;
  points: ElkPoint[];
  label: Box & { lines: string[] };
  /** Its events, each with its guard. */
  description: string;
}

export interface Chart {
  width: number;
  height: number;
  states: ChartState[];
  arrows: ChartArrow[];
}

// Chart text is set in a fixed-width font, so it can be measured without a browser.
const STATE_CHARACTER_WIDTH = 8.7;
const LABEL_CHARACTER_WIDTH = 7.2;
// To fit a screen, a large chart's labels reach into the room that is left for their arrows to turn.
const LABEL_MARGINS = { smallChart: 48, largeChart: -16 };
const LARGE_CHART_STATES = 7;
export const LABEL_LINE_HEIGHT = 13;

const SPACING = {
  "elk.spacing.nodeNode": "22",
  "elk.spacing.edgeEdge": "11",
  "elk.spacing.edgeNode": "12",
  "elk.spacing.edgeLabel": "1",
  "elk.layered.spacing.nodeNodeBetweenLayers": "4",
  "elk.layered.spacing.edgeNodeBetweenLayers": "9",
  "elk.layered.spacing.edgeEdgeBetweenLayers": "5",
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
};

const WHOLE_CHART = {
  ...SPACING,
  "elk.algorithm": "layered",
  "elk.direction": "RIGHT",
  "elk.hierarchyHandling": "INCLUDE_CHILDREN",
  "elk.layered.thoroughness": "30",
  "elk.json.shapeCoords": "ROOT",
  "elk.json.edgeCoords": "ROOT",
  "elk.padding": "[top=6,left=6,bottom=6,right=6]",
};

const pathOf = (state: AnyStateNode): string => state.path.join(".");
const childrenOf = (state: AnyStateNode): AnyStateNode[] => Object.values(state.states);
const descendantsOf = (state: AnyStateNode): AnyStateNode[] =>
  childrenOf(state).flatMap((child) => [child, ...descendantsOf(child)]);

export async function layOut({ root }: AnyStateMachine, elk: ELK): Promise<Chart> {
  // Transitions of the machine itself need a box to start from.
  const isRootDrawn = linksFrom(root).length > 0 || childrenOf(root).length === 0;
  const nodes = isRootDrawn ? [root, ...descendantsOf(root)] : descendantsOf(root);
  const links = nodes.flatMap(linksFrom).filter(({ to }) => isRootDrawn || to !== root);
  const returns = returnsAmong(links, entryOf(root));
  const margin = nodes.length < LARGE_CHART_STATES ? LABEL_MARGINS.smallChart : LABEL_MARGINS.largeChart;
  const graph = await elk.layout<ElkNode>({
    id: "chart",
    layoutOptions: WHOLE_CHART,
    children: (isRootDrawn ? [root] : childrenOf(root)).map(toElkNode),
    edges: links.map((link, index) => toElkEdge(link, index, returns.has(link), margin)),
  });
  const boxes = new Map(placed(graph).map((box) => [box.id, box]));
  return {
    width: graph.width ?? 0,
    height: graph.height ?? 0,
    states: nodes.map((state) => ({
      ...boxOf(boxes.get(`#${state.id}`)),
      path: pathOf(state),
      name: state.key,
      description: state.description,
      isParent: childrenOf(state).length > 0,
      isInitial: state.parent?.initial.target.includes(state) === true,
      isFinal: state.type === "final",
    })),
    arrows: links.map((link, index) => {
      const { sections = [], labels = [] } = graph.edges?.[index] ?? {};
      const points = sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [
        startPoint,
        ...bendPoints,
        endPoint,
      ]);
      return {
        from: pathOf(link.from),
        to: pathOf(link.to),
        points: returns.has(link) ? points.reverse() : points,
        label: { ...boxOf(labels[0]), lines: eventsOf(link) },
        description: link.transitions.map(describe).join("\n"),
      };
    }),
  };
}

interface Link {
  from: AnyStateNode;
  to: AnyStateNode;
  transitions: AnyTransitionDefinition[];
}

function linksFrom(from: AnyStateNode): Link[] {
  const transitions = [...[...from.transitions.values()].flat(), ...(from.always ?? [])];
  const targetsOf = ({ target = [] }: AnyTransitionDefinition): AnyStateNode[] => target.map(entryOf);
  return [...new Set(transitions.flatMap(targetsOf))].map((to) => ({
    from,
    to,
    transitions: transitions.filter((transition) => targetsOf(transition).includes(to)),
  }));
}

/** Where entering a state leads. Arrows go all the way there, so that the path taken is unbroken. */
function entryOf(state: AnyStateNode): AnyStateNode {
  const [initial] = state.type === "compound" ? state.initial.target : [];
  return initial ? entryOf(initial) : state;
}

/** The links that lead back. With these turned round, the chart reads from its initial state onwards. */
function returnsAmong(links: Link[], initial: AnyStateNode): Set<Link> {
  const returns = new Set<Link>();
  const seen = new Set<AnyStateNode>();
  const visit = (state: AnyStateNode, way: AnyStateNode[]): void => {
    seen.add(state);
    for (const link of links.filter(({ from }) => from === state)) {
      if (way.includes(link.to)) returns.add(link);
      else if (!seen.has(link.to)) visit(link.to, [...way, state]);
    }
  };
  visit(initial, []);
  return returns;
}

function eventName({ eventType }: AnyTransitionDefinition): string {
  const [, kind, detail] = /^xstate\.(after|done|error)\.([^.]*)/.exec(eventType) ?? [];
  return kind === "after" ? `after(${detail})` : (kind ?? (eventType || "always"));
}

const eventsOf = ({ transitions }: Link): string[] => [...new Set(transitions.map(eventName))];

function describe(transition: AnyTransitionDefinition): string {
  const { guard } = transition;
  const name = typeof guard === "object" ? guard.type : typeof guard === "function" ? guard.name : guard;
  return name ? `${eventName(transition)} [${name}]` : eventName(transition);
}

function toElkNode(state: AnyStateNode): ElkNode {
  const id = `#${state.id}`;
  const width = state.key.length * STATE_CHARACTER_WIDTH + 18;
  const children = childrenOf(state).map(toElkNode);
  if (children.length === 0) return { id, width, height: 44 };
  return { id, children, layoutOptions: { ...SPACING, "elk.padding": "[top=38,left=20,bottom=12,right=8]" } };
}

function toElkEdge(link: Link, index: number, isReturn: boolean, margin: number): ElkExtendedEdge {
  const lines = eventsOf(link);
  const width = Math.max(...lines.map(({ length }) => length)) * LABEL_CHARACTER_WIDTH + margin;
  const label = { text: lines.join(), width, height: lines.length * LABEL_LINE_HEIGHT };
  const [source, target] = isReturn ? [link.to, link.from] : [link.from, link.to];
  return {
    id: String(index),
    sources: [`#${source.id}`],
    targets: [`#${target.id}`],
    labels: [{ ...label, layoutOptions: { "elk.edgeLabels.inline": "true" } }],
  };
}

const placed = (node: ElkNode): ElkNode[] => (node.children ?? []).flatMap((child) => [child, ...placed(child)]);
const boxOf = ({ x = 0, y = 0, width = 0, height = 0 }: Partial<Box> = {}): Box => ({ x, y, width, height });
