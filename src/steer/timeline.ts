// A sync's revisions, its journal and its repairs as one list, in the words that the page and the commands share.

import { sortBy, uniq, uniqBy } from "es-toolkit";
import { compareUrls, linkedParts, type Forges } from "../model/forge.ts";
import { describeKeys, formatCharts } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { count, listSome } from "../model/text.ts";
import { forgeOf } from "../source/git/forge.ts";
import { hasReachedCluster, kindOfChange } from "../state/history.ts";
import { MOST_REPAIRS } from "../state/pass-result.ts";
import type { JournalEntry, JournalKind, Report, RevisionKind } from "../state/report.ts";
import { describeDrift } from "../status/headline.ts";
import type { HistoryEntry } from "./history.ts";
import type { SyncView } from "./view.ts";

export type EntryKind = RevisionKind | JournalKind | "repair";

/** One that is no revision has the `revision` that the sync was at, and words for what happened as its `subject`. */
export interface TimelineEntry extends Omit<HistoryEntry, "kind" | "why">, Pick<JournalEntry, "until"> {
  readonly kind: EntryKind;
  /** The kind, for people. */
  readonly label: string;
  /** What has changed. It is the `subject`, unless the commit has stayed the same. */
  readonly title: string;
  readonly isRevision: boolean;
  /** What is in the cluster, in whole or in part. */
  readonly isCurrent?: boolean | undefined;
  /** Of the current one, whose `health` stays Healthy once it has been. */
  readonly healthNow?: SyncView["health"];
  readonly notes: readonly string[];
  /** The commit's page on its forge. */
  readonly url?: string | undefined;
  /** Unset if the sync has since moved to another repository. */
  readonly isLinked: boolean;
}

const LABELS: Readonly<Record<EntryKind, string>> = {
  commit: "Commit",
  settings: "Settings",
  chart: "Chart",
  reapply: "Reapply",
  promotion: "Promotion",
  pin: "Pin",
  rollback: "Rollback",
  autoRollback: "Auto-rollback",
  unpin: "Unpin",
  approval: "Approval",
  resync: "Resync",
  repair: "Repair",
  suspension: "Suspension",
  resume: "Resume",
  move: "Move",
};

type Unlinked = Omit<TimelineEntry, "label" | "title" | "url" | "isLinked">;
type End = Pick<TimelineEntry, "revision" | "isLinked">;
type Repair = Report["drift"]["repaired"][number];

/** Newest first. */
export function timelineOf({ report, health }: Pick<SyncView, "report" | "health">): TimelineEntry[] {
  const { history, journal = [] } = report;
  const current = currentEntry(report);
  const revisions = history.map((it, at) => ({
    ...ofRevision(it, history[at + 1], report),
    ...(it === current && { isCurrent: true, healthNow: health }),
  }));
  const others = [...revisions, ...journal.flatMap((it) => ofJournal(it))];
  // Of what one pass has done, the request comes first, then its repairs, and the revision last.
  const all = [...revisions, ...ofRepairs(report, others), ...others.slice(revisions.length)];
  const forges = forgesIn(report);
  const movedAt = history.find(({ changedSettings }) => changedSettings?.some(namesRepository))?.time ?? "";
  return sortBy(all, [({ time }) => -Date.parse(time)]).map((it) => {
    const isLinked = it.time >= movedAt;
    const url = isLinked ? linkedParts(it.revision, forges)[0]?.url : undefined;
    return { ...it, label: LABELS[it.kind] ?? it.kind, title: titleOf(it), url, isLinked };
  });
}

/** An agent that is older than links has saved none, and no kinds either. */
export function forgesIn({ forges, source, history }: Report): Forges | undefined {
  const own = (forges ?? history[0]?.kind) ? undefined : forgeOf(source.repo);
  return own ? { "": own } : forges;
}

/** Where the forges list the commits between two entries. */
export function urlsBetween(older: End, newer: End, report: Report): string[] {
  return older.isLinked && newer.isLinked ? compareUrls(older.revision, newer.revision, forgesIn(report)) : [];
}

/** When something last happened to the sync. A commit that touches nothing of it moves only its `revision`. */
export function lastChangeOf({ history, journal, drift, times }: Report): string {
  const newest = [history[0], journal?.[0], drift.repaired[0]].flatMap((it) => it?.time ?? []);
  return newest.toSorted().at(-1) ?? times.changed;
}

/** What was applied before a move is in another cluster. */
function currentEntry({ history, journal }: Report): HistoryEntry | undefined {
  const entry = history.find(hasReachedCluster);
  const movedAt = journal?.find(({ kind }) => kind === "move")?.time ?? "";
  return entry && entry.time >= movedAt ? entry : undefined;
}

function titleOf({ kind, subject, isRevision, changedSettings, charts }: Unlinked): string {
  if (kind === "settings" && changedSettings?.length) return describeKeys(changedSettings);
  if (kind === "chart" && charts) return formatCharts(charts);
  return isRevision && ["pin", "rollback", "autoRollback"].includes(kind) ? `to “${subject}”` : subject;
}

function namesRepository(key: string): boolean {
  return /^(repo|sources|helm\.valuesRepos\..+\.repo)$/.test(key);
}

function ofRevision({ why, ...entry }: HistoryEntry, before: HistoryEntry | undefined, report: Report): Unlinked {
  const kind = entry.kind ?? kindOfChange(before, entry, report.source.repo);
  const [was, is] = [before, entry].map((it) => formatCharts(it?.charts));
  const notes = [
    why,
    was && is && was !== is && `From ${was} to ${is}.`,
    entry.held && `Holds back ${count(entry.held, "prune")}.`,
  ];
  return {
    ...entry,
    kind,
    isRevision: true,
    notes: notes.filter((it) => typeof it === "string" && it !== "").map(String),
  };
}

function ofJournal(entry: JournalEntry): Unlinked[] {
  const { kind, time, revision = "", changes = {}, why, until } = entry;
  const [outcome, subject] = wordsFor(entry) ?? [];
  if (outcome === undefined || subject === undefined) return [];
  return [{ kind, time, revision, outcome, subject, changes, until, isRevision: false, notes: why ? [why] : [] }];
}

/** Undefined for a kind that only a newer version knows. */
function wordsFor(entry: JournalEntry): [outcome: string, subject: string] | undefined {
  const { kind, revision, from, to } = entry;
  switch (kind) {
    case "approval":
      return ["Approved", `Approved ${whatWasApproved(entry)}`];
    case "resync":
      return ["Resynced", "Fetched, rendered and applied afresh"];
    case "pin":
      return ["Pinned", `Pinned to ${shortId(revision)}`];
    case "rollback":
    case "autoRollback":
      return ["Pinned", `Pinned to ${shortId(revision)}, as a rollback`];
    case "unpin":
      return ["Unpinned", `The pin at ${shortId(revision)} ended`];
    case "suspension":
      return ["Suspended", "Writes to members stopped"];
    case "resume":
      return ["Resumed", "Writes to members began again"];
    case "move":
      return ["Moved", from === to ? `Another cluster came to answer as ${to}` : `From the cluster ${from} to ${to}`];
    default:
      return undefined;
  }
}

function whatWasApproved({ of, id, objects = [], changes = {} }: JournalEntry): string {
  if (of === "plan") return `the plan ${id}`;
  if (of === "manifests") return "the manifests beside its chart";
  const unlisted = (changes.pruned ?? 0) + (changes.released ?? 0) - objects.length;
  const named = `${objects.join(", ")}${unlisted > 0 ? ` and ${unlisted} more` : ""}`;
  return named ? `the held prunes of ${named}` : `the held prunes ${id}`;
}

/** Repairs with nothing else between them make one entry. */
function ofRepairs({ drift: { repaired }, attemptedRevision }: Report, others: readonly Unlinked[]): Unlinked[] {
  const earlier = sortBy(others, [({ time }) => -Date.parse(time)]);
  const before = ({ time }: Repair): Unlinked | undefined => earlier.find((it) => it.time <= time);
  return uniqBy(repaired, before).map((newest) => {
    const run = repaired.filter((it) => before(it) === before(newest));
    const objects = uniq(run.map(({ object }) => object));
    const isCut = repaired.length >= MOST_REPAIRS && run.at(-1) === repaired.at(-1);
    return {
      kind: "repair",
      time: newest.time,
      revision:
        earlier.find((it) => it.isRevision && it.time <= newest.time && hasReachedCluster(it))?.revision ??
        attemptedRevision ??
        "",
      outcome: "Repaired",
      subject: objects.length === 1 ? describeDrift(newest) : `${listSome(objects, 3)} had drifted`,
      changes: { repaired: run.length },
      isRevision: false,
      notes: isCut ? [`Only the last ${MOST_REPAIRS} repairs are kept.`] : [],
    };
  });
}
