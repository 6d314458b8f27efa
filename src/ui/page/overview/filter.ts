import { xor } from "es-toolkit";
import { lastPartOf } from "../../../model/app-revisions.ts";
import { branches, urgentFirst, type Branch, type Kinship } from "../../../model/branches.ts";
import { healthOf } from "../../../model/deployment.ts";
import { formatCharts } from "../../../model/revision.ts";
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

/** A parameter of the address that holds a list. */
export function listIn(param: string | undefined): string[] {
  return param?.split(",") ?? [];
}

/** The parameter with the item put in, or taken out. */
export function toggled(param: string | undefined, item: string): string {
  return xor(listIn(param), [item]).join();
}

export function filtered(rows: readonly SyncRow[], params: Params): SyncRow[] {
  const { q, phase, health, attention, approval, needs, cluster } = params;
  const [labels, only] = [listIn(params.labels), new Set(listIn(params.only))];
  return rows.filter(
    (row) =>
      (only.size === 0 || only.has(row.id)) &&
      (!cluster || row.cluster === cluster) &&
      (!phase || row.phase === phase) &&
      (!health || row.health === health) &&
      (!attention || row.needsAttention) &&
      (!approval || row.awaitsApproval) &&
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

const searchTexts = new WeakMap<SyncRow, string>();

/** All that any view shows of it, and what its page would tell of its trouble. */
function searchable(row: SyncRow): string[] {
  const text = searchTexts.get(row) ?? wordsOf(row).filter(Boolean).join(" ");
  searchTexts.set(row, text);
  return [text];
}

function wordsOf(row: SyncRow): (string | false | undefined)[] {
  const { source, plan, step } = row;
  return [
    [row.id, row.object, row.cluster, source.repo, source.ref, source.path, ...labelsOf(row)],
    [`${lastPartOf(source.repo)}/${source.path}`, step && `step ${step.index} ${step.of}`],
    [row.phase, healthOf(row), row.reason, row.message, row.terms],
    [row.revision, row.subject, formatCharts(row.charts), row.trying && `tried ${row.trying}`],
    [row.waiting?.revision, plan?.commit?.id, plan?.commit?.subject, ...(plan?.changedSettings ?? [])],
    [row.pin && "pinned", row.unsupported > 0 && "not honoured", row.awaitsApproval && "awaits approval"],
  ].flat();
}
