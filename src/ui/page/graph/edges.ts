// Who waits for whom, by the settings and by what each agent reports.

import { groupBy, union, uniq } from "es-toolkit";
import type { SyncRow } from "../../protocol.ts";

/** `to` comes after `from`. Each is a sync or a step. */
export interface Edge {
  readonly from: string;
  readonly to: string;
  readonly kind: "dependency" | "promotion" | "step";
  /** Whether the agent gives it as the cause of a wait. */
  readonly isBlocking: boolean;
}

type Step = NonNullable<SyncRow["step"]>;

/** No sync's name has a space. */
function nameOfStep({ of, index }: Step): string {
  return `${index} ${of}`;
}

export function stepNamed(name: string): Step | undefined {
  const [, index, of] = /^(-?\d+) (.*)$/s.exec(name) ?? [];
  return of === undefined ? undefined : { of, index: Number(index) };
}

/** A step is a node between its members and those of the step before, so that 100 after 100 take 200 lines. */
export function edgesOf(rows: readonly SyncRow[]): Edge[] {
  const edges = new Map<string, Edge>();
  const add = (from: string, to: string, kind: Edge["kind"], isBlocking = false): void => {
    edges.set(`${from}\n${to}`, { from, to, kind: edges.get(`${from}\n${to}`)?.kind ?? kind, isBlocking });
  };
  const exits = exitsOf(rows);
  for (const { id, promoteFrom, dependsOn, step } of rows) {
    for (const from of promoteFrom) add(from, id, "promotion");
    for (const from of dependsOn) add(from, id, "dependency");
    if (step) add(nameOfStep(step), id, "step");
  }
  for (const [id, next] of exits) add(id, nameOfStep(next), "step");
  for (const { id, step, heldBy } of rows) {
    const turn = heldBy?.isStep ? step : undefined;
    if (turn) add(nameOfStep(turn), id, "step", true);
    for (const from of heldBy?.syncs ?? []) {
      const exit = exits.get(from);
      if (turn && exit && exit.index <= turn.index) add(from, nameOfStep(exit), "step", true);
      else add(from, id, turn ? "step" : "dependency", true);
    }
  }
  return [...edges.values()];
}

/** For each member of a rollout, the step that follows its own. */
function exitsOf(rows: readonly SyncRow[]): Map<string, Step> {
  const members = rows.flatMap(({ id, step }) => (step ? { id, ...step } : []));
  const exits = Object.values(groupBy(members, ({ of }) => `/${of}`)).flatMap((rollout) => {
    const indexes = uniq(rollout.map(({ index }) => index)).toSorted((a, b) => a - b);
    return rollout.flatMap(({ id, of, index }) => {
      const next = indexes.find((it) => it > index);
      return next === undefined ? [] : [[id, { of, index: next }] as const];
    });
  });
  return new Map(exits);
}

export function namesIn(edges: readonly Edge[]): Set<string> {
  return new Set(edges.flatMap(({ from, to }) => [from, to]));
}

/** Gives the edges that have a name at one of these ends. */
export function edgesAt(edges: readonly Edge[], ...ends: ("from" | "to")[]): (name: string) => Edge[] {
  const indexes = ends.map((end) => groupBy(edges, (edge) => `/${edge[end]}`));
  return (name) => indexes.flatMap((index) => index[`/${name}`] ?? []);
}

/** The edges on any path that leads to or from one of `names`. */
export function around(edges: readonly Edge[], names: readonly string[]): Edge[] {
  const reach = (near: "from" | "to", far: "from" | "to"): Edge[] => {
    const [at, seen] = [edgesAt(edges, near), new Set(names)];
    for (const name of seen) for (const edge of at(name)) seen.add(edge[far]);
    return edges.filter((edge) => seen.has(edge[near]));
  };
  return union(reach("from", "to"), reach("to", "from"));
}

/** The parts that no edge joins, in the order of their first edges. */
export function islandsOf(edges: readonly Edge[]): Edge[][] {
  const at = edgesAt(edges, "from", "to");
  const islandOf = new Map<string, number>();
  for (const [index, { from: first }] of edges.entries()) {
    const names = new Set(islandOf.has(first) ? [] : [first]);
    for (const name of names) {
      islandOf.set(name, index);
      for (const { from, to } of at(name)) names.add(from).add(to);
    }
  }
  return Object.values(groupBy(edges, ({ from }) => islandOf.get(from) ?? 0));
}
