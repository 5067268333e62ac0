import { readFileSync } from "node:fs";
import { jobMachine } from "troupe/machines";
import { expect, test } from "vitest";
import { toDirectedGraph } from "xstate/graph";

const PAGE = new URL("../../docs/architecture.md", import.meta.url);
const nameOf = (node) => node.path.join("_");

function* statesIn(graph, indent) {
  if (graph.children.length > 0) yield `${indent}[*] --> ${nameOf(graph.stateNode.initial.target[0])}`;
  for (const child of graph.children) {
    if (child.children.length > 0)
      yield* [`${indent}state ${nameOf(child.stateNode)} {`, ...statesIn(child, `${indent}  `), `${indent}}`];
    else if (child.stateNode.path.length > 1)
      yield `${indent}state "${child.stateNode.key}" as ${nameOf(child.stateNode)}`;
  }
}

function* arrowsIn(graph) {
  const labels = new Map();
  for (const { source, target, transition } of graph.edges.filter((edge) => edge.source !== edge.target)) {
    const arrow = `${nameOf(source)} --> ${nameOf(target)}`;
    labels.set(arrow, [
      ...(labels.get(arrow) ?? []),
      transition.eventType + (transition.guard ? ` [${transition.guard}]` : ""),
    ]);
  }
  for (const [arrow, events] of labels) yield `  ${arrow}: ${events.join(", ")}`;
  for (const child of graph.children) yield* arrowsIn(child);
}

// `npm test -- lifecycle-diagram --update` redraws it.
test("the architecture page shows the job machine as it is", async () => {
  const graph = toDirectedGraph(jobMachine);
  const diagram = ["```mermaid", "stateDiagram-v2", ...statesIn(graph, "  "), ...arrowsIn(graph), "```"].join("\n");
  const page = readFileSync(PAGE, "utf8");
  expect(page).toContain("```mermaid");
  await expect(page.replace(/```mermaid\n.*?```/s, diagram)).toMatchFileSnapshot(PAGE.pathname);
});
