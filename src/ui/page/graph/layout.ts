import { Graph, layout } from "@dagrejs/dagre";
import { groupBy, union } from "es-toolkit";
import type { SyncRow } from "../../protocol.ts";

export const BOX = { width: 216, height: 54 };

/** `to` waits for `from`. */
export interface Edge {
  readonly from: string;
  readonly to: string;
}

interface Point {
  readonly x: number;
  readonly y: number;
}

interface Drawing {
  readonly width: number;
  readonly height: number;
  /** The top left corner of each box. */
  readonly boxes: readonly (Point & { readonly name: string })[];
  readonly curves: readonly (Edge & { readonly path: string })[];
}

export function namesIn(edges: readonly Edge[]): Set<string> {
  return new Set(edges.flatMap(({ from, to }) => [from, to]));
}

export function draw(edges: readonly Edge[]): Drawing {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 14, edgesep: 8, ranksep: 72, marginx: 24, marginy: 24 });
  for (const name of namesIn(edges)) graph.setNode(name, { ...BOX });
  for (const { from, to } of edges) graph.setEdge(from, to, {});
  layout(graph);
  const centre = (name: string): Point => graph.node(name);
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    boxes: [...namesIn(edges)]
      .map((name) => ({ name, x: centre(name).x - BOX.width / 2, y: centre(name).y - BOX.height / 2 }))
      .toSorted((a, b) => a.x - b.x || a.y - b.y),
    curves: edges.map(({ from, to }) => {
      const bends: Point[] = graph.edge(from, to).points;
      // Of the bends, every second one lies in a column of boxes, and says where the line may cross it.
      const crossings = bends.slice(1, -1).filter((_, at) => at % 2 === 1);
      return { from, to, path: curveThrough(centre(from), crossings, centre(to)) };
    }),
  };
}

function curveThrough(start: Point, crossings: readonly Point[], end: Point): string {
  const half = ((end.x >= start.x ? 1 : -1) * BOX.width) / 2;
  const stops = [...crossings, end];
  const parts = stops.map(({ x, y }, at) => {
    const last = stops[at - 1] ?? start;
    const middle = (last.x + x) / 2;
    return `C${middle},${last.y} ${middle},${y} ${x - half},${y}${at < crossings.length ? `H${x + half}` : ""}`;
  });
  return `M${start.x + half},${start.y}${parts.join("")}`;
}

/** The edges on any path that leads to or from one of `names`. */
export function around(edges: readonly Edge[], names: readonly string[]): Edge[] {
  const reach = (near: keyof Edge, far: keyof Edge): Edge[] => {
    const byNear = groupBy(edges, (edge) => `/${edge[near]}`);
    const seen = new Set(names);
    for (const name of seen) for (const edge of byNear[`/${name}`] ?? []) seen.add(edge[far]);
    return edges.filter((edge) => seen.has(edge[near]));
  };
  return union(reach("from", "to"), reach("to", "from"));
}

const LEAST_IN_GROUP = 7;

/** What one box stands for. */
export type SyncGroup = readonly [SyncRow, ...SyncRow[]];

/**
 * Hundreds of apps that wait for one platform would bury the shape of the graph. So syncs that are alike, that need no
 * attention and that nothing waits for share a box, under the name of the first.
 */
export function fold(rows: readonly SyncRow[]): Map<string, SyncGroup> {
  const awaited = new Set(rows.flatMap(({ dependsOn, promoteFrom }) => [...dependsOn, ...promoteFrom]));
  const likeness = ({ id, needsAttention, dependsOn, promoteFrom, phase, health }: SyncRow): string =>
    JSON.stringify(
      needsAttention || awaited.has(id) ? id : [dependsOn.toSorted(), promoteFrom.toSorted(), phase, health],
    );
  const groups = Object.values(groupBy(rows, likeness)).flatMap(([first, ...others]): SyncGroup[] => {
    if (!first) return [];
    return others.length + 1 >= LEAST_IN_GROUP ? [[first, ...others]] : [first, ...others].map((row) => [row]);
  });
  return new Map(groups.map((group) => [group[0].id, group]));
}
