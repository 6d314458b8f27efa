import { Graph, layout } from "@dagrejs/dagre";

interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Size {
  readonly width: number;
  readonly height: number;
}

interface Drawing extends Size {
  /** With the top left corner of each. */
  readonly boxes: readonly (Point & Size & { readonly name: string })[];
  /** One for each edge, in their order. */
  readonly paths: readonly string[];
}

const MOST_CENTRED = 16;

export function draw(
  sizes: readonly (readonly [string, Size])[],
  edges: readonly (readonly [string, string])[],
): Drawing {
  // Centred, what a long column waits for would be far below the top of the page.
  const align = sizes.length > MOST_CENTRED ? { align: "UL" as const } : {};
  const graph = new Graph().setGraph({
    ...align,
    rankdir: "LR",
    nodesep: 12,
    edgesep: 8,
    ranksep: 52,
    marginx: 24,
    marginy: 16,
  });
  for (const [name, size] of sizes) graph.setNode(name, { ...size });
  // dagre stacks siblings from the last edge to the first.
  for (const [from, to] of edges.toReversed()) graph.setEdge(from, to, {});
  layout(graph);
  const boxOf = (name: string): Point & Size => graph.node(name);
  const { width = 0, height = 0 } = graph.graph();
  const columns = new Map<number, number>();
  for (const [name, size] of sizes) columns.set(boxOf(name).x, Math.max(columns.get(boxOf(name).x) ?? 0, size.width));
  return {
    width,
    height,
    boxes: sizes
      .map(([name, size]) => ({ name, ...size, x: boxOf(name).x - size.width / 2, y: boxOf(name).y - size.height / 2 }))
      .toSorted((a, b) => a.x - b.x || a.y - b.y),
    paths: edges.map(([from, to]) => {
      if (from === to) return loopAt(boxOf(from));
      const bends: Point[] = graph.edge(from, to).points;
      // Of the bends, every second one lies in a column of boxes, and says where the line may cross it.
      const crossings = bends.slice(1, -1).filter((_, at) => at % 2 === 1);
      const stops = crossings.map((it) => ({ ...it, width: columns.get(it.x) ?? 0, height: 0 }));
      return curveThrough(boxOf(from), stops, boxOf(to));
    }),
  };
}

/** The two lines between syncs that wait for each other would otherwise cover each other. */
const BACKWARDS_OFFSET = 14;

function curveThrough(start: Point & Size, crossings: readonly (Point & Size)[], end: Point & Size): string {
  const [half, offset] = end.x >= start.x ? [0.5, 0] : [-0.5, BACKWARDS_OFFSET];
  const stops = [...crossings, { ...end, y: end.y + offset }];
  const first = { ...start, y: start.y + offset };
  const parts = stops.map(({ x, y, width }, at) => {
    const last = stops[at - 1] ?? first;
    const middle = (last.x + half * last.width + x - half * width) / 2;
    return `C${middle},${last.y} ${middle},${y} ${x - half * width},${y}${at < crossings.length ? `H${x + half * width}` : ""}`;
  });
  return `M${first.x + half * first.width},${first.y}${parts.join("")}`;
}

function loopAt({ x, y, width }: Point & Size): string {
  return `M${x + width / 2},${y - 10}c28,0 28,20 0,20`;
}
