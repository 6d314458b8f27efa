// Under `onFailure: rollback`, a release is on trial from when it is let in until its `timeout` after it was applied.

import { omit } from "es-toolkit";
import { tagOf } from "../model/digest.ts";
import { HOOK_ADVICE, LateHook, type SyncError } from "../model/errors.ts";
import type { Unhealthy } from "../model/health.ts";
import { formatRef, keyOf } from "../model/identity.ts";
import { CHANGES, only } from "../model/outcome.ts";
import { shortId } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { hasChanges, hasReachedCluster, UNDER_WAY } from "./history.ts";
import type { PassResult } from "./pass-result.ts";
import type { Release, Report } from "./report.ts";
import { appliedRevision } from "./tried-settings.ts";

type Trial = NonNullable<Release["trial"]>;
export type Identity = Pick<Release, "commit" | "settings" | "output">;

/** How things stand before a revision's first write. */
export interface Admission {
  readonly isPinned: boolean;
  /** Whether the cluster has just these objects already. */
  readonly isApplied: boolean;
  readonly unhealthy: readonly Unhealthy[];
  readonly now: string;
}

/** What is seen of a release. */
export interface Evidence {
  /** Undefined between passes. */
  readonly result?: PassResult | undefined;
  readonly unhealthy: readonly Unhealthy[];
  readonly nowMs: number;
  /** Since when this process has been free to act on the sync, with no outage or suspension. */
  readonly inTouchSinceMs: number;
  readonly timeoutMs: number;
  /** Whether a Degraded member fails it before its time is up. */
  readonly isImpatient: boolean;
}

/** With more that are unwell beforehand, nothing can be blamed on a release. */
const MOST_UNWELL = 200;
const MOST_CHARS = 500;

/** A revision is let in. */
export function afterAdmission(report: Report, next: Identity, admission: Admission): Release {
  const { release: last } = report;
  const { isPinned, isApplied, unhealthy, now } = admission;
  // Until the revision that it has gone back to is Healthy again, that is still the one to go back to.
  if (isPinned) return { ...next, good: last?.good?.commit === next.commit ? last.good : undefined };
  if (last ? !isNewRelease(last, next) : isApplied) return { ...last, ...next };

  const open = last?.trial;
  const isLastGood = hasBeenHealthy(report) && (!open || newlyUnwell(open, unhealthy).length === 0);
  const good = (isLastGood ? appliedRevision(report) : undefined) ?? last?.good;
  const ill = unhealthy.filter((it) => isDegraded(it) || report.ailing?.overdue);
  // What the release before has broken is still to be undone.
  const unwell = open && !isLastGood ? open.unwell : ill.map(tagFor);
  if (!good || unwell.length > MOST_UNWELL) return next;
  const trial = { commit: next.commit, since: now, unwell };
  return { ...next, good, trial: { ...trial, isRepair: newlyUnwell(trial, unhealthy).some(isDegraded) || undefined } };
}

/** A new value in a Secret that it reads is no release: going back would not undo it. */
function isNewRelease(last: Identity, next: Identity): boolean {
  return last.output !== next.output && (last.commit !== next.commit || last.settings !== next.settings);
}

/** Of the revision that is in the cluster. */
function hasBeenHealthy({ history }: Report): boolean {
  const entry = history.find(hasReachedCluster);
  return entry?.outcome === "Synced" && entry.health === "Healthy";
}

const tagFor = ({ ref }: Unhealthy): number => tagOf(keyOf(ref));
const isDegraded = ({ health }: Unhealthy): boolean => health === "Degraded";

function newlyUnwell({ unwell }: Trial, unhealthy: readonly Unhealthy[]): Unhealthy[] {
  // Guard: ill health that was there before is not blamed on a release.
  const isNew = (it: Unhealthy): boolean => !unwell.includes(tagFor(it));
  return unhealthy.filter((it) => isNew(it) && !it.isUnknown);
}

/** The very same release if nothing is new. One that has passed has no trial, and one that has not has a `failure`. */
export function judged(report: Report, evidence: Evidence): Release | undefined {
  const { release } = report;
  if (!release?.trial || release.failure !== undefined) return release;
  const { trial } = release;
  const { result, nowMs, timeoutMs } = evidence;
  const rollout = rolloutOf(result ? result.pause?.waiting : report.waiting);
  const isLate = rollout !== "underWay" && trial.until !== undefined && nowMs >= Date.parse(trial.until);
  if (isLate && trial.isUp) return passed(release);

  // Guard: time in an outage counts against no release.
  const hasHadTime = nowMs - evidence.inTouchSinceMs >= timeoutMs;
  const isTimeUp = hasHadTime && (isLate || rollout === "stalled");
  const isImpatient = evidence.isImpatient && !trial.isRepair;
  const unwell = newlyUnwell(trial, evidence.unhealthy);
  // What a pass has changed before it was cut off is on no record.
  const wasCutOff = evidence.inTouchSinceMs > Date.parse(trial.since);
  const refusals = result && (wasCutOff || hasChanged(report, trial.since, result)) ? refusalsIn(result) : [];
  const why =
    (result && failedHookIn(result, hasHadTime))?.message.replace(HOOK_ADVICE, "") ??
    refusals.find(({ retry }) => isTimeUp || !retry)?.message ??
    unwell.filter((it) => isTimeUp || (isImpatient && isDegraded(it))).map(describe)[0];
  if (why !== undefined) return failed(release, trial, why);
  if (result && isLate && hasHadTime) return passed(release);

  const end = trial.until ?? (result?.rendered && new Date(nowMs + timeoutMs).toISOString());
  const until = rollout === "underWay" ? undefined : end;
  const isSound = rollout !== "stalled" && unwell.length === 0 && (result ? refusals : report.errors).length === 0;
  const isUp = (until !== undefined && (trial.isUp ?? isSound)) || undefined;
  return until === trial.until && isUp === trial.isUp ? release : { ...release, trial: { ...trial, until, isUp } };
}

function rolloutOf(waiting: Report["waiting"]): "underWay" | "stalled" | "other" {
  if (waiting?.reason === "WaitingForHealth") return waiting.overdue ? "stalled" : "underWay";
  return waiting?.reason === "WaitingForHook" && !waiting.overdue ? "underWay" : "other";
}

function passed(release: Release): Release {
  return omit(release, ["trial", "good"]);
}

function failed(release: Release, { commit }: Trial, why: string): Release {
  const sentence = printable(why.trim(), MOST_CHARS).replace(/[^.!?…]$/, "$&.");
  const subject = `${shortId(commit)}${commit === release.good?.commit ? " with its new settings" : ""}`;
  return { ...release, failure: `${subject} failed, and is taken back. ${sentence}` };
}

function describe({ ref, health, why }: Unhealthy): string {
  return `${formatRef(ref)} is ${health}: ${why}`;
}

function failedHookIn({ failure, problems }: PassResult, hasHadTime: boolean): SyncError | undefined {
  return [...(failure ? [failure] : []), ...problems].find((it) =>
    it instanceof LateHook ? hasHadTime : it.reason === "HookFailed" && !it.retry,
  );
}

/** What lies outside the release, such as a missing right or kind, is retried and fails no trial. */
function refusalsIn({ outcomes }: PassResult): SyncError[] {
  const errors = only(outcomes, "failed").map(({ error }) => error);
  return errors.filter(({ reason }) => reason === "ObjectRefused" || reason === "ImmutableField");
}

function hasChanged({ history }: Report, since: string, { outcomes }: PassResult): boolean {
  const earlier = history.some((it) => it.time >= since && hasChanges(it));
  return earlier || only(outcomes, ...CHANGES).some(({ action }) => action !== "repaired");
}

/** When the passing of time alone may end the trial. */
export function trialEndMs({ release }: Pick<Report, "release">, inTouchSinceMs: number, timeoutMs: number): number {
  const { trial, failure } = release ?? {};
  if (!trial?.until || failure !== undefined) return Infinity;
  return Math.max(Date.parse(trial.until), trial.isUp ? 0 : inTouchSinceMs + timeoutMs);
}

/** So that no rollback goes to a release that has failed, although it may have been Healthy for a moment. */
export function withFailedRelease(report: Report): Report {
  const { failure, trial } = report.release ?? {};
  if (failure === undefined || !trial) return report;
  const history = report.history.map((it) =>
    it.time >= trial.since && (it.outcome === "Synced" || it.outcome === UNDER_WAY)
      ? { ...it, outcome: "Failed", health: it.health && report.health }
      : it,
  );
  // The rollback has a whole `timeout` of its own.
  return { ...report, history, ailing: undefined, errors: [], counts: { ...report.counts, failed: 0 } };
}
