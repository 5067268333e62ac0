/** A path that ends where it began, if the graph has one. It keeps its own stack, since chains can be very long. */
export function findCycle(edges: ReadonlyMap<string, readonly string[]>): string[] | undefined {
  const marks = new Map<string, "onPath" | "clear">();
  const path: { node: string; nextEdge: number }[] = [];
  const visit = (node: string): void => {
    marks.set(node, "onPath");
    path.push({ node, nextEdge: 0 });
  };

  for (const root of edges.keys()) {
    if (!marks.has(root)) visit(root);
    for (let step = path.at(-1); step; step = path.at(-1)) {
      const target = edges.get(step.node)?.[step.nextEdge++];
      if (target === undefined) {
        marks.set(step.node, "clear");
        path.pop();
      } else if (marks.get(target) === "onPath") {
        const nodes = path.map(({ node }) => node);
        return [...nodes.slice(nodes.indexOf(target)), target];
      } else if (!marks.has(target)) {
        visit(target);
      }
    }
  }
  return undefined;
}
