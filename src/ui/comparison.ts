// Compares two revisions of a sync: by its history alone, and object by object where its settings can be had.

import { uniq, uniqBy } from "es-toolkit";
import type { SyncDiff } from "../diff/result.ts";
import { messageOf, UsageError } from "../model/errors.ts";
import { CURRENT_SETTINGS, describeKeys, formatCharts, isSameRevision, type Revision } from "../model/revision.ts";
import { printable } from "../model/text.ts";
import { someCharts } from "../state/revision-summary.ts";
import { revisionOf } from "../state/tried-settings.ts";
import { expandCommit } from "../steer/history.ts";
import { timelineOf, urlsBetween, type TimelineEntry } from "../steer/timeline.ts";
import type { SyncView } from "../steer/view.ts";
import type { SettingsFinder } from "./settings-finder.ts";

export interface Comparison {
  readonly from: Revision;
  readonly to: Revision;
  /** The revisions of the history after the older of the two, up to the newer. Newest first. */
  readonly between: readonly TimelineEntry[];
  /** Set if `to` is the older. */
  readonly isBackwards: boolean;
  /** What differs in settings and charts, in words. */
  readonly facts: readonly string[];
  /** Where the forges list all commits between the two. */
  readonly urls: readonly string[];
  /** Undefined if the objects could not be compared, and `obstacle` then says why. */
  readonly diff: SyncDiff | undefined;
  readonly obstacle: string | undefined;
}

/** Each is `COMMIT`, `COMMIT/SETTINGS` or an id of settings. Without `to`, it is the revision in the cluster. */
export interface Ends {
  readonly from: string;
  readonly to?: string | undefined;
}

export async function compareRevisions(
  finder: SettingsFinder,
  view: SyncView,
  ends: Ends,
  signal: AbortSignal,
): Promise<Comparison> {
  const entries = timelineOf(view).filter(({ isRevision }) => isRevision);
  const [from, to] = [revisionNamed(ends.from, view, entries), revisionNamed(ends.to, view, entries)];
  // A rollback lists a revision once more, and brings nothing of what came in between.
  const firsts = uniqBy(
    withApplied(entries, view).toReversed(),
    ({ revision, settings }) => `${revision}/${settings}`,
  ).toReversed();
  const indexOf = (wanted: Revision): number =>
    firsts.findIndex((it) => isSameRevision(revisionOf(it, view.report), wanted));
  const [fromAt, toAt] = [indexOf(from), indexOf(to)];
  const [newerAt, olderAt] = [Math.min(fromAt, toAt), Math.max(fromAt, toAt)];
  const between = newerAt === -1 ? [] : firsts.slice(newerAt, olderAt).filter((it) => entries.includes(it));
  const isBackwards = newerAt !== -1 && fromAt < toAt;
  const [first, second] = [from, to].map((it) => firsts[indexOf(it)] ?? { revision: it.commit, isLinked: true });
  const urls =
    first && second ? urlsBetween(isBackwards ? second : first, isBackwards ? first : second, view.report) : [];
  const known = { from, to, between, isBackwards, urls };

  const withoutObjects = (obstacle: string): Comparison => {
    const keys = uniq(between.flatMap(({ changedSettings = [] }) => changedSettings));
    const settings = from.settings === to.settings ? [] : [`Settings changed on the way: ${describeKeys(keys)}`];
    const facts = [...settings, ...chartsFact(firsts[fromAt]?.charts, firsts[toAt]?.charts)];
    return { ...known, facts, diff: undefined, obstacle: printable(obstacle, 2000) };
  };
  try {
    const found = await finder.find(view);
    if (!found) return withoutObjects(`The settings of ${view.name} were not found. Pass its --config or --repo.`);
    const { diffRevisions } = await import("../diff/revisions.ts");
    const { changedSettings, charts, ...diff } = await found.using((place) =>
      diffRevisions(place, found.sync, { from, to, isSealed: found.isSealed }, signal),
    );
    const settings = changedSettings.length > 0 ? [`Settings changed: ${describeKeys(changedSettings)}`] : [];
    const facts = [...settings, ...chartsFact(...charts.map((it) => it && someCharts(it)))];
    return { ...known, facts, diff, obstacle: undefined };
  } catch (error) {
    signal.throwIfAborted();
    return withoutObjects(messageOf(error));
  }
}

/** The commit that a status shows has no entry if it touched nothing of the sync. It follows the last that was applied. */
function withApplied(entries: TimelineEntry[], { report }: SyncView): TimelineEntry[] {
  const at = entries.findIndex(({ outcome }) => outcome === "Synced");
  const [last, { revision }] = [entries[at], report];
  if (!last || revision === undefined || entries.some((it) => it.revision === revision)) return entries;
  return entries.toSpliced(at, 0, { ...last, revision });
}

function chartsFact(...charts: TimelineEntry["charts"][]): string[] {
  const [was, is] = charts.map((it) => formatCharts(it));
  return was && is && was !== is ? [`Chart: from ${was} to ${is}`] : [];
}

/** A commit goes with the settings that it last had. One that the history lacks goes with the present ones. */
function revisionNamed(text: string | undefined, view: SyncView, entries: readonly TimelineEntry[]): Revision {
  const { name, report } = view;
  const revisions = entries.map((it) => revisionOf(it, report));
  if (text === undefined) {
    const current = revisions[entries.findIndex(({ isCurrent }) => isCurrent)];
    if (current) return current;
    throw new UsageError(`${name} has applied nothing yet. Name both revisions.`);
  }
  const ofSettings = revisions.find(({ settings }) => settings === text);
  if (ofSettings) return ofSettings;
  const [, id = text, settings] = /^(.+)\/([^/]+)$/.exec(text) ?? [];
  const commit = expandCommit(view, id);
  if (settings === undefined)
    return revisions.find((it) => it.commit === commit) ?? { commit, settings: report.attemptedSettings };
  if (settings === CURRENT_SETTINGS) return { commit };
  if (revisions.some((it) => it.settings === settings)) return { commit, settings };
  throw new UsageError(`"${settings}" is no id of settings in the history of ${name}, nor "${CURRENT_SETTINGS}".`);
}
