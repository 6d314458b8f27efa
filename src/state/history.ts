import { mergeWith } from "es-toolkit";
import type { Revision } from "../model/revision.ts";
import type { Progress, Report } from "./report.ts";

type History = Report["history"];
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
export function hasReachedCluster(entry: History[number]): boolean {
  return entry.outcome === "Synced" || hasChanges(entry);
}

/** Adds what the earlier passes of the same rollout changed. */
export function withEarlierChanges([last]: History, entry: Identity, changes: Report["counts"]): Report["counts"] {
  const earlier = last?.outcome === UNDER_WAY && isSame(last, entry) ? last.changes : {};
  return mergeWith({ ...changes }, earlier, (one: number | undefined, other: number) => (one ?? 0) + other);
}

/** Retries of a commit add nothing, and neither does a commit that touched nothing of this sync. */
export function remember({ history, isEntryDue }: Progress, entry: History[number]): History {
  const [last, ...older] = history;
  if (last?.outcome === UNDER_WAY) {
    if (!isSame(last, entry)) return [entry, { ...last, outcome: SUPERSEDED }, ...older].slice(0, MOST_ENTRIES);
    const time = entry.outcome === UNDER_WAY ? last.time : entry.time;
    return [{ ...entry, time, passedOver: entry.passedOver ?? last.passedOver }, ...older];
  }
  const changedNothing = !isEntryDue && !hasChanges(entry);
  const isRepeat =
    last?.outcome === entry.outcome &&
    changedNothing &&
    !entry.passedOver &&
    last.settings === entry.settings &&
    (last.revision === entry.revision || entry.outcome === "Synced");
  return isRepeat ? history : [entry, ...history].slice(0, MOST_ENTRIES);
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
