import { countBy, pick, sortBy } from "es-toolkit";
import type { Controls } from "../applyset/marks.ts";
import { digest } from "../model/digest.ts";
import { FailedHook, OwnedBySync, type SyncError } from "../model/errors.ts";
import { heldIdOf, isForgotten } from "../model/hold.ts";
import { formatRef } from "../model/identity.ts";
import type { Rendered, Skipped, WithheldManifests } from "../model/manifest.ts";
import { CHANGES, only, type Outcome, type OutcomeOf } from "../model/outcome.ts";
import type { Commit } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { countChanges, kindOf, remember, UNDER_WAY, withEarlierChanges } from "./history.ts";
import { byCause, failureIn, type ApprovedPrunes } from "./journal.ts";
import { restWith } from "./long-lists.ts";
import type { PassedGate } from "./promotion.ts";
import { isSynced, REMOVAL, type DriftEntry, type Progress, type Report } from "./report.ts";
import { someCharts, someKeys } from "./revision-summary.ts";
import type { Pause } from "./wait.ts";

export interface PassResult {
  /** The commit that was tried, if the ref could be resolved. */
  readonly commit: Commit | undefined;
  /** What it rendered to, if that is now enforced. */
  readonly rendered?: Rendered;
  /** The charts that it rendered, also if it failed after that. */
  readonly charts?: Rendered["charts"];
  /** See `TriedSettings`. */
  readonly changedSettings?: readonly string[] | undefined;
  /** The windows and gates that a pin or a person has let it past. */
  readonly passedOver?: PassedGate[] | undefined;
  /** What stopped the whole pass. Without one, `outcomes` covers every object. */
  readonly failure: SyncError | undefined;
  /** Failures that belong to no one object. */
  readonly problems: readonly SyncError[];
  readonly outcomes: readonly Outcome[];
  readonly skipped: readonly Skipped[];
  readonly objects: number;
  readonly pause?: Pause | undefined;
  /** A newer commit waits to be let in, and this pass went on with the rollout of the one before. */
  readonly newer?: Pause | undefined;
  /** The prune has been put off, so `outcomes` says nothing of what has left Git. */
  readonly isUnpruned?: boolean;
  /** The other syncs on whose word some stale member stays. */
  readonly claimants?: readonly string[];
  readonly approved?: ApprovedPrunes | undefined;
}

export const NO_WORK = { commit: undefined, failure: undefined, problems: [], outcomes: [], skipped: [], objects: 0 };

export const MOST_REPAIRS = 20;
const MOST = { errors: 40, held: 100, notes: 20, fields: 8, messageChars: 800, nameChars: 200 };

/** Whether a sync that was Synced has only found itself as it was. */
export function hasDoneNothing(result: PassResult, before: Progress): boolean {
  const { commit, pause, outcomes } = result;
  const isAsItWas = commit?.id === before.revision && outcomes.every(({ action }) => action === "unchanged");
  return isSynced(before) && isAsItWas && !pause && errorsOf(result).length === 0;
}

export function errorsOf({ failure, problems, outcomes, pause }: PassResult): Report["errors"] {
  const general = [...(failure ? [failure] : []), ...problems].map(entryOf);
  const failed = only(outcomes, "failed").map(({ ref, error }) => ({
    ...entryOf(error),
    object: clip(formatRef(ref)),
    ...(error instanceof OwnedBySync && { owner: error.owner }),
  }));
  return [...general, ...sortBy(failed, ["object"]), ...(pause?.when === "during" ? stalled(pause) : [])];
}

function entryOf(error: SyncError): Report["errors"][number] {
  return { reason: error.reason, message: error.message, ...(error instanceof FailedHook && { hook: error.hook }) };
}

function stalled({ waiting: { overdue, message } }: Pause): Report["errors"] {
  const advice = "The rollout goes on as soon as that is so, or with a commit that fixes it.";
  return overdue ? [{ reason: "RolloutStalled", message: `Stalled. ${message} ${advice}` }] : [];
}

export function whileApplying(report: Report, commit: Commit): Report {
  const waiting = report.activity === "waiting" ? undefined : report.waiting;
  const isApplied = commit.id === report.revision && report.attemptedSettings === report.revisionSettings;
  const health = isApplied || report.health === "Degraded" ? report.health : "Progressing";
  return {
    ...report,
    health,
    activity: "syncing",
    attemptedRevision: commit.id,
    subject: clip(commit.subject),
    waiting,
  };
}

export function afterPass(report: Report, result: PassResult, controls: Controls, now: string): Report {
  const { commit, failure, pause } = result;
  const errors = errorsOf(result);
  const isWhole = errors.length === 0 && !pause && !result.isUnpruned;
  const isUnderWay = errors.length === 0 && !isWhole;
  const { attemptedSettings, revisionSettings } = report;
  const settings = report.history.some((it) => it.settings) ? attemptedSettings : undefined;
  const changesIn = (outcomes: readonly Outcome[]): Report["counts"] =>
    withEarlierChanges(report.history, { revision: commit?.id, settings }, countChanges(outcomes));
  const changes = changesIn(result.outcomes);
  const isNew = commit?.id !== report.revision || attemptedSettings !== revisionSettings;
  const isEventful = Object.keys(changes).length > 0 || isNew || report.errors.length > 0;
  const charts = result.charts?.length ? someCharts(result.charts) : undefined;
  const lastWork = isEventful
    ? { ...changes, unchanged: only(result.outcomes, "unchanged").length }
    : pick(report.counts, [...CHANGES, "unchanged"]);
  const unjudged = result.isUnpruned ? { ...report.counts, objects: result.objects } : report.counts;
  const judged = failure || result.isUnpruned ? { counts: unjudged } : judgement(report, result, lastWork);
  const clipped = errors.map((error) => ({ ...error, message: printable(error.message, MOST.messageChars) }));
  const entry = commit && {
    revision: commit.id,
    subject: clip(commit.subject),
    time: now,
    outcome: isWhole ? "Synced" : isUnderWay ? UNDER_WAY : "Failed",
    changes: changesIn(byCause(report, result, controls).ofRevision),
    held: newlyHeld(report, result),
    settings,
    changedSettings: result.changedSettings && someKeys(result.changedSettings),
    charts,
    passedOver: result.passedOver,
  };
  const kind = entry && kindOf(report, entry, controls);
  return {
    ...report,
    ...judged,
    activity: isUnderWay ? "syncing" : "idle",
    attemptedRevision: commit?.id ?? report.attemptedRevision,
    subject: commit ? clip(commit.subject) : report.subject,
    waiting: pause?.waiting,
    revision: isWhole ? commit?.id : report.revision,
    ...(isWhole && { revisionSettings: attemptedSettings, charts }),
    counts: positive({ ...judged.counts, failed: errors.length }),
    times: isWhole && isEventful ? { ...report.times, applied: now } : report.times,
    errors: clipped.slice(0, MOST.errors),
    rest: restWith({ ...report, ...judged }, { failed: clipped.slice(MOST.errors) }),
    isEntryDue: commit ? undefined : report.isEntryDue,
    history: entry
      ? remember(report, { ...entry, kind, why: kind === "autoRollback" ? failureIn(controls) : undefined })
      : report.history,
  };
}

/** Past the bound of the list, only the numbers can be compared. */
function newlyHeld({ held: before, counts }: Report, { outcomes }: PassResult): number | undefined {
  const [held, known] = [only(outcomes, "held"), new Set(before.map(({ object }) => object))];
  const amount = held.filter((it) => !known.has(noteOf(it).object)).length - ((counts.held ?? 0) - before.length);
  return amount > 0 ? amount : undefined;
}

/** Lists what is left of an orphan's members, and makes its holds ones that can be approved. */
export function afterRemoval(report: Report, outcomes: readonly Outcome[], now: string): Report {
  const judged = judgement(report, { outcomes, skipped: [], objects: 0 }, {});
  const waiting = { reason: "Orphaned", message: "", since: now, ...report.waiting, id: REMOVAL } as const;
  return { ...report, ...judged, counts: positive(judged.counts), waiting, errors: [], unhealthy: [] };
}

export function objected(report: Report, objections: readonly SyncError[]): Report {
  if (objections.length === 0) return report;
  const added = objections.map(({ reason, message }) => ({ reason, message: printable(message, MOST.messageChars) }));
  const failed = (report.counts.failed ?? 0) + added.length;
  return { ...report, errors: [...report.errors, ...added], counts: { ...report.counts, failed } };
}

function judgement(
  report: Report,
  { outcomes, skipped, objects, rendered }: Pick<PassResult, "outcomes" | "skipped" | "objects" | "rendered">,
  lastWork: Report["counts"],
): Pick<Report, "heldId" | "withheld" | "held" | "leaving" | "retained" | "skipped" | "rest" | "counts"> {
  const [held, leaving, retained] = [only(outcomes, "held"), only(outcomes, "leaving"), only(outcomes, "retained")];
  const withheld = rendered?.withheld && listedWithheld(rendered.withheld);
  const holds = rarestFirst(held).map((it) => ({
    ...noteOf(it),
    approvable: it.approvable,
    isForgotten: isForgotten(it.hold) || undefined,
  }));
  const leavers = sortBy(
    leaving.map((it) => ({ ...noteOf(it), stuck: it.stuck })),
    [({ stuck }) => Number(!stuck), "object"],
  );
  const kept = byName(retained.map(noteOf));
  const files = skipped.map(({ file, why }) => ({ file: clip(file), why: clip(why) }));
  return {
    heldId: heldIdOf(held) ?? withheld?.id,
    withheld: withheld && { ...withheld, objects: withheld.objects.slice(0, MOST.notes) },
    held: byName(holds.slice(0, MOST.held)),
    leaving: leavers.slice(0, MOST.notes),
    retained: kept.slice(0, MOST.notes),
    skipped: files.slice(0, MOST.notes),
    rest: restWith(report, {
      withheld: withheld?.objects.slice(MOST.notes) ?? [],
      held: holds.slice(MOST.held),
      leaving: leavers.slice(MOST.notes),
      retained: kept.slice(MOST.notes),
      skipped: files.slice(MOST.notes),
    }),
    counts: {
      objects,
      ...lastWork,
      held: held.length,
      leaving: leaving.length,
      retained: retained.length,
      skipped: skipped.length,
      withheld: rendered?.withheld?.objects.length ?? 0,
    },
  };
}

function listedWithheld({ objects, problem }: WithheldManifests): Report["withheld"] {
  if (problem !== undefined) return { objects: [], problem: printable(problem, MOST.messageChars) };
  return { id: `m${digest(objects.join()).toString("hex", 0, 6)}`, objects: objects.map(clip) };
}

/** `standing` is all that is now left as it is; `fresh` is what has happened since the last call. */
export function afterDrift(
  report: Report,
  standing: readonly Outcome[],
  fresh: readonly Outcome[],
  now: string,
): Report {
  const [drifted, ignored] = [only(standing, "drifted"), only(standing, "ignored")];
  const open = byName(drifted.map((it) => ({ ...driftEntry(it), fighting: it.fighting })));
  const unapplied = byName(ignored.map(noteOf));
  const repaired = only(fresh, "repaired")
    .slice(-MOST_REPAIRS)
    .toReversed()
    .map((it) => ({ ...driftEntry(it), time: now }));
  return {
    ...report,
    counts: positive({ ...report.counts, drifted: drifted.length, ignored: ignored.length }),
    ignored: unapplied.slice(0, MOST.notes),
    rest: restWith(report, { ignored: unapplied.slice(MOST.notes), drifted: open.slice(MOST.notes) }),
    drift: {
      open: open.slice(0, MOST.notes),
      repaired: [...repaired, ...report.drift.repaired].slice(0, MOST_REPAIRS),
    },
  };
}

export function driftEntry({ ref, drift }: OutcomeOf<"repaired" | "drifted">): DriftEntry {
  const some = (texts: readonly string[]): string[] => texts.slice(0, MOST.fields).map((text) => printable(text, 100));
  return {
    object: clip(formatRef(ref)),
    change: drift.change,
    fields: some(drift.fields),
    managers: some(drift.managers),
  };
}

function byName<T extends { object: string }>(entries: readonly T[]): T[] {
  return sortBy(entries, ["object"]);
}

/** Few read past the first, and one volume must not be lost among hundreds of ConfigMaps. */
function rarestFirst(held: readonly OutcomeOf<"held">[]): OutcomeOf<"held">[] {
  const ofKind = countBy(held, ({ ref }) => ref.kind);
  return sortBy(held, [({ ref }) => ofKind[ref.kind], ({ ref }) => formatRef(ref)]);
}

function noteOf({ ref, reason }: OutcomeOf<"held" | "leaving" | "retained" | "ignored">): {
  object: string;
  reason: string;
} {
  return { object: clip(formatRef(ref)), reason: clip(reason) };
}

function clip(text: string): string {
  return printable(text, MOST.nameChars);
}

function positive(counts: Report["counts"]): Report["counts"] {
  return Object.fromEntries(Object.entries(counts).filter(([, amount]) => amount > 0));
}
