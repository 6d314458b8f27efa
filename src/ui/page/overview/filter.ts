import { branches, urgentFirst, type Branch, type Kinship } from "../../../model/branches.ts";
import type { SyncRow } from "../../protocol.ts";
import { matchesWords } from "../parts/controls.tsx";
import type { Params } from "../route.ts";

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

const ORDERS: Readonly<Record<string, (a: SyncRow, b: SyncRow) => number>> = {
  name: () => 0,
  changed: (a, b) => Date.parse(b.changed) - Date.parse(a.changed),
};

export function labelsOf({ labels }: SyncRow): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

export function awaitedBy({ dependsOn, promoteFrom }: SyncRow): string[] {
  return [...new Set([...dependsOn, ...promoteFrom])];
}

export function chosenLabels({ labels }: Params): string[] {
  return labels?.split(",") ?? [];
}

export function filtered(rows: readonly SyncRow[], params: Params): SyncRow[] {
  const { q, phase, health, attention, needs, cluster } = params;
  const labels = chosenLabels(params);
  return rows.filter(
    (row) =>
      (!cluster || row.cluster === cluster) &&
      (!phase || row.phase === phase) &&
      (!health || row.health === health) &&
      (!attention || row.needsAttention) &&
      (!needs || needs.split(",").every((name) => awaitedBy(row).includes(name))) &&
      labels.every((label) => labelsOf(row).includes(label)) &&
      (!q || matchesWords(q, searchable(row))),
  );
}

export function sorted(rows: readonly SyncRow[], { sort = "" }: Params): SyncRow[] {
  const order = ORDERS[sort] ?? ((a, b) => urgencyOf(b) - urgencyOf(a));
  return rows.toSorted((a, b) => order(a, b) || byName(a.object ?? a.id, b.object ?? b.id));
}

const KINSHIP: Kinship<SyncRow> = { nameOf: ({ id }) => id, parentOf: ({ parent }) => parent };

/** Each sync followed by those that its objects declare, unless the last changes are to come first. */
export function nested(rows: readonly SyncRow[], { sort }: Params): Branch<SyncRow>[] {
  if (sort === "changed") return rows.map((item) => ({ item, depth: 0, lead: "" }));
  return branches(sort ? rows : urgentFirst(rows, KINSHIP, (it) => urgencyOf(it) > 0), KINSHIP);
}

/** Syncing and Progressing do not count, or rows would jump under the pointer at every commit. */
function urgencyOf({ needsAttention, phase, health }: SyncRow): number {
  if (needsAttention) return phase === "Failed" || phase === "AgentDead" ? 3 : 2;
  return health === "Degraded" || (phase !== "Synced" && phase !== "Syncing") ? 1 : 0;
}

function searchable(row: SyncRow): (string | undefined)[] {
  const { repo, ref, path } = row.source;
  return [row.id, row.object, row.cluster, repo, ref, path, row.revision, row.subject, row.reason, ...labelsOf(row)];
}
