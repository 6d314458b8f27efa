// What is drawn of a graph that may be too large to read.

import { countBy, groupBy, sortBy, uniqBy } from "es-toolkit";
import { inNameOrder } from "../../../model/deployment.ts";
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

/** Lines between boxes, each of which has the name of its first sync. */
interface Folded {
  readonly groups: ReadonlyMap<string, SyncGroup>;
  readonly edges: readonly Edge[];
}

export function pictureOf(rows: readonly SyncRow[], edges: readonly Edge[]): Picture {
  const apart = { groups: new Map(rows.map((row) => [row.id, [row] as const])), edges };
  const calm = fold(apart, ({ needsAttention }) => !needsAttention);
  if (calm.edges.length <= MOST_EDGES) return arrange(calm, 0);
  const whole = fold(calm);
  const kept = cut(whole);
  // Syncs that differed only by the lines that have gone are now alike.
  return arrange(fold({ ...whole, edges: kept }), whole.edges.length - kept.length);
}

function arrange(folded: Folded, leftOut: number): Picture {
  // Within an island the order decides the layout, which must not change with each phase.
  const inOrder = (a: Edge, b: Edge): number => inNameOrder(a.to, b.to) || inNameOrder(a.from, b.from);
  return { groups: folded.groups, islands: troubleFirst(folded).map((it) => it.toSorted(inOrder)), leftOut };
}

function troubleFirst({ groups, edges }: Folded): Edge[][] {
  const weightOf = ({ from, to }: Edge): number => Math.max(troubleOf(groups.get(from)), troubleOf(groups.get(to)));
  return islandsOf(sortBy(edges, [(edge) => -weightOf(edge)]));
}

/** Every cause of a wait, a line to each other sync in trouble, and then as many as there is room for. */
function cut(folded: Folded): Edge[] {
  const { groups, edges } = folded;
  const kept = new Set(edges.filter(({ isBlocking }) => isBlocking));
  const [reached, at] = [namesIn([...kept]), edgesAt(edges, "to", "from")];
  const unreached = [...groups].filter(([name, group]) => troubleOf(group) > 0 && !reached.has(name));
  for (const edge of unreached.flatMap(([name]) => at(name)[0] ?? [])) kept.add(edge);
  for (const edge of troubleFirst(folded).flat()) if (kept.size < MOST_EDGES) kept.add(edge);
  // The rest of a crowd takes no room, as it shares a box, which would otherwise give too low a number.
  const [drawn, keptFrom] = [namesIn([...kept]), countBy([...kept], ({ from }) => `/${from}`)];
  const crowd = edges.filter(({ from, to }) => !drawn.has(to) && (keptFrom[`/${from}`] ?? 0) >= LEAST_IN_GROUP);
  for (const edge of uniqBy(crowd, ({ to }) => to)) kept.add(edge);
  return edges.filter((edge) => kept.has(edge));
}

/** Syncing and Progressing do not count, or boxes would move at every commit. */
function troubleOf(group: SyncGroup | undefined): number {
  const row = group?.[0];
  if (!row) return 0;
  return row.needsAttention ? 2 : Number(row.phase !== "Synced" && row.phase !== "Syncing");
}

/**
 * Hundreds of apps that wait for one platform would bury the shape of the graph. So syncs with the same lines and the
 * same state share a box.
 */
function fold({ groups, edges }: Folded, mayShare: (row: SyncRow) => boolean = () => true): Folded {
  const [linked, at] = [namesIn(edges), edgesAt(edges, "from", "to")];
  const likeness = ([row]: SyncGroup): string => {
    const { id, phase, health, needsAttention } = row;
    if (!mayShare(row)) return `/${id}`;
    const lines = at(id).map(
      ({ from, to, kind, isBlocking }) => `${from === id ? `>${to}` : from} ${kind} ${isBlocking}`,
    );
    return JSON.stringify([lines.toSorted(), phase, health, needsAttention, causeOf(row)]);
  };
  const alike = groupBy(
    [...groups.values()].filter(([{ id }]) => linked.has(id)),
    likeness,
  );
  const shared = Object.values(alike).flatMap((some): SyncGroup[] => {
    const [first, ...others] = some.flat();
    return first && others.length + 1 >= LEAST_IN_GROUP ? [[first, ...others]] : some;
  });
  const hidden = new Set(shared.flatMap(([, ...others]) => others.map(({ id }) => id)));
  return {
    groups: new Map(shared.map((group) => [group[0].id, group])),
    edges: edges.filter(({ from, to }) => !hidden.has(from) && !hidden.has(to)),
  };
}

/** The reason that a box gives below its phase. */
export function causeOf({ phase, reason }: SyncRow): string | undefined {
  return phase === "Waiting" || phase === "Failed" ? reason : undefined;
}
