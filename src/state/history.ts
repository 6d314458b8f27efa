import { countBy, isEqual, mergeWith } from "es-toolkit";
import { isAutoRollback, isRollback, pinnedSettings, type Controls } from "../applyset/marks.ts";
import { CHANGES, only, type Outcome } from "../model/outcome.ts";
import type { Revision } from "../model/revision.ts";
import { CHART_PART, commitOf, isChartRepo, partsOf } from "../model/source-id.ts";
import type { PinKind, Progress, Report, RevisionKind } from "./report.ts";

type History = Report["history"];
type Entry = History[number];
type Identity = { readonly revision: string | undefined; readonly settings?: string | undefined };

/** The outcome of a commit whose rollout is waiting. The next entry takes its place. */
export const UNDER_WAY = "Syncing";
export const SUPERSEDED = "Superseded";
const MOST_ENTRIES = 20;

function isSame(one: Identity, other: Identity): boolean {
  return one.revision === other.revision && one.settings === other.settings;
}

export function hasChanges({ changes }: Pick<History[number], "changes">): boolean {
  return Object.keys(changes).length > 0;
}

/** The first entry of which this holds is that of the revision in the cluster. */
export function hasReachedCluster(entry: Pick<Entry, "outcome" | "changes">): boolean {
  return entry.outcome === "Synced" || hasChanges(entry);
}

export function countChanges(outcomes: readonly Outcome[]): Report["counts"] {
  return countBy(only(outcomes, ...CHANGES), ({ action }) => action);
}

export function sumOfCounts(one: Report["counts"], other: Report["counts"]): Report["counts"] {
  return mergeWith({ ...one }, other, (own: number | undefined, more: number) => (own ?? 0) + more);
}

/** Adds what the earlier passes of the same rollout changed. */
export function withEarlierChanges([last]: History, entry: Identity, changes: Report["counts"]): Report["counts"] {
  const earlier = last?.outcome === UNDER_WAY && isSame(last, entry) ? last.changes : {};
  return sumOfCounts(changes, earlier);
}

export function pinKindOf(controls: Controls): PinKind | undefined {
  if (controls.pin === undefined) return undefined;
  return isAutoRollback(controls) ? "autoRollback" : isRollback(controls) ? "rollback" : "pin";
}

/** What sets a revision apart from the one before it. */
export function kindOfChange(
  before: Pick<Entry, "revision" | "settings" | "charts"> | undefined,
  entry: Entry,
  repo: string,
): RevisionKind {
  const commitsIn = (id: string): unknown[] => [
    isChartRepo(repo) || commitOf(id),
    [...partsOf(id)].filter(([name]) => name.split(".").at(-1) !== CHART_PART),
  ];
  if (!before) return isChartRepo(repo) ? "chart" : "commit";
  if (!isEqual(commitsIn(before.revision), commitsIn(entry.revision))) return "commit";
  const hasOtherCharts = before.charts && entry.charts && !isEqual(before.charts, entry.charts);
  if (before.revision !== entry.revision || hasOtherCharts) return "chart";
  return before.settings === entry.settings ? "reapply" : "settings";
}

/** What has brought the revision that a pass has ended with. */
export function kindOf(report: Report, entry: Entry, controls: Controls): RevisionKind {
  const [last] = report.history;
  // Commits that touched nothing of this sync have no entry, and have moved it all the same.
  const before = last?.outcome === "Synced" ? { ...last, revision: report.revision ?? last.revision } : last;
  const change = kindOfChange(before, entry, report.source.repo);
  if (change === "reapply") return change;
  const isOfPin = before?.revision !== entry.revision || pinnedSettings(controls) !== undefined;
  const pin = pinKindOf(controls);
  if (pin) return isOfPin ? pin : change;
  return report.promoteFrom || entry.passedOver ? "promotion" : change;
}

/** Retries of a commit add nothing, and neither does a commit that touched nothing of this sync. */
export function remember({ history, isEntryDue }: Progress, entry: History[number]): History {
  const [last, ...older] = history;
  if (last?.outcome === UNDER_WAY) {
    if (!isSame(last, entry)) return bounded([entry, { ...last, outcome: SUPERSEDED }, ...older]);
    const time = entry.outcome === UNDER_WAY ? last.time : entry.time;
    const { kind, why, held = entry.held } = last;
    return [{ ...entry, time, kind, why, held, passedOver: entry.passedOver ?? last.passedOver }, ...older];
  }
  const changedNothing = !isEntryDue && !hasChanges(entry) && (!entry.held || entry.kind === "reapply");
  const isRepeat =
    last?.outcome === entry.outcome &&
    changedNothing &&
    !entry.passedOver &&
    last.settings === entry.settings &&
    (last.revision === entry.revision || entry.outcome === "Synced");
  return isRepeat ? history : bounded([entry, ...history]);
}

/** Decisions go by the newest entry of which one of these holds. */
const TELLING: readonly ((entry: Entry) => unknown)[] = [
  () => true,
  hasReachedCluster,
  ({ outcome }) => outcome === "Synced",
  ({ outcome, health }) => outcome === "Synced" && health === "Healthy",
  ({ changes }) => changes.adopted,
];

/** Only a new revision takes the place of an old one. Applying one again and again takes that of its own repeats. */
function bounded(history: History): History {
  if (history.length <= MOST_ENTRIES) return history;
  const isRepeat = (it: Entry | undefined): boolean => it?.kind === "reapply";
  const spare = history.findLastIndex((entry, at) => {
    const start = history.slice(0, at).findLastIndex((it) => !isRepeat(it)) + 1;
    return isRepeat(entry) && TELLING.every((holds) => !holds(entry) || history.slice(start, at).some(holds));
  });
  if (spare !== -1) return bounded(history.toSpliced(spare, 1));
  return isRepeat(history[0]) ? history : history.slice(0, MOST_ENTRIES);
}

/** Whether the revision was once applied in whole, and the sync has since gained no member but by creating it. */
export function isSafeReturn({ history, attemptedSettings }: Progress, { commit, settings }: Revision): boolean {
  const at = history.findIndex(
    (it) => it.outcome === "Synced" && it.revision === commit && (it.settings ?? attemptedSettings) === settings,
  );
  if (settings === undefined || at === -1) return false;
  // Guard: what a bad release adopted is held when a rollback takes the setting back.
  return history.slice(0, at).every(({ changes }) => !changes.adopted);
}
