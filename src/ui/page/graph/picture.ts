// What is drawn of a graph that may be too large to read.

import { groupBy, sortBy } from "es-toolkit";
import type { SyncRow } from "../../protocol.ts";
import { edgesAt, islandsOf, namesIn, type Edge } from "./edges.ts";

/** What one box stands for. */
export type SyncGroup = readonly [SyncRow, ...SyncRow[]];

export interface Picture {
  /** By the name of the first. A step has none, and neither has a sync that does not exist. */
  readonly groups: ReadonlyMap<string, SyncGroup>;
  /** Those with trouble first. */
  readonly islands: readonly Edge[][];
  /** How many lines are not drawn. None of them is the cause of a wait, or the only way to a sync in trouble. */
  readonly leftOut: number;
}

/** More than this can be neither read nor laid out quickly. */
const MOST_EDGES = 300;
const LEAST_IN_GROUP = 7;

export function pictureOf(rows: readonly SyncRow[], all: readonly Edge[]): Picture {
  const calm = fold(rows, all, ({ needsAttention }) => !needsAttention);
  const { groups, edges } = calm.edges.length > MOST_EDGES ? fold(rows, all, () => true) : calm;
  const troubleAt = (name: string): number => troubleOf(groups.get(name)?.[0]);
  const weightOf = ({ from, to }: Edge): number => Math.max(troubleAt(from), troubleAt(to));
  const ranked = islandsOf(sortBy(edges, [(edge) => -weightOf(edge)])).flat();

  const drawn = new Set(edges.filter(({ isBlocking }) => isBlocking));
  const [reached, at] = [namesIn([...drawn]), edgesAt(edges, "to", "from")];
  const unreached = [...groups.keys()].filter((name) => troubleAt(name) > 0 && !reached.has(name));
  for (const edge of unreached.flatMap((name) => at(name)[0] ?? [])) drawn.add(edge);
  for (const edge of ranked) if (drawn.size < MOST_EDGES) drawn.add(edge);

  // Within an island the order decides the layout, which must not change with each phase.
  const islands = islandsOf(ranked.filter((it) => drawn.has(it))).map((it) => sortBy(it, ["to", "from"]));
  return { groups, islands, leftOut: edges.length - drawn.size };
}

/** Syncing and Progressing do not count, or boxes would move at every commit. */
function troubleOf(row: SyncRow | undefined): number {
  if (!row) return 0;
  return row.needsAttention ? 2 : Number(row.phase !== "Synced" && row.phase !== "Syncing");
}

/**
 * Hundreds of apps that wait for one platform would bury the shape of the graph. So syncs with the same lines and the
 * same state share a box.
 */
function fold(
  rows: readonly SyncRow[],
  all: readonly Edge[],
  mayShare: (row: SyncRow) => boolean,
): { groups: Map<string, SyncGroup>; edges: Edge[] } {
  const [linked, at] = [namesIn(all), edgesAt(all, "from", "to")];
  const likeness = (row: SyncRow): string => {
    const { id, phase, health, needsAttention } = row;
    if (!mayShare(row)) return `/${id}`;
    const lines = at(id).map(
      ({ from, to, kind, isBlocking }) => `${from === id ? `>${to}` : from} ${kind} ${isBlocking}`,
    );
    return JSON.stringify([lines.toSorted(), phase, health, needsAttention, causeOf(row)]);
  };
  const alike = groupBy(
    rows.filter(({ id }) => linked.has(id)),
    likeness,
  );
  const groups = Object.values(alike).flatMap(([first, ...others]): SyncGroup[] => {
    if (!first) return [];
    return others.length + 1 >= LEAST_IN_GROUP ? [[first, ...others]] : [first, ...others].map((row) => [row]);
  });
  const hidden = new Set(groups.flatMap(([, ...others]) => others.map(({ id }) => id)));
  return {
    groups: new Map(groups.map((group) => [group[0].id, group])),
    edges: all.filter(({ from, to }) => !hidden.has(from) && !hidden.has(to)),
  };
}

/** The reason that a box gives below its phase. */
export function causeOf({ phase, reason }: SyncRow): string | undefined {
  return phase === "Waiting" || phase === "Failed" ? reason : undefined;
}
