// What has happened to a sync beside its revisions. It is only for people, and has its own bound, so that no amount of
// it can take a revision out of the history.

import { isEqual, partition } from "es-toolkit";
import { passingPinOf, type Controls } from "../applyset/marks.ts";
import { formatRef } from "../model/identity.ts";
import type { Outcome } from "../model/outcome.ts";
import type { Commit } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { countChanges, pinKindOf, sumOfCounts } from "./history.ts";
import type { JournalEntry, Report } from "./report.ts";

const MOST = { entries: 40, ofKind: 10, objects: 3, nameChars: 200, whyChars: 600 };

/** Held prunes that an approval has ended. */
export interface ApprovedPrunes {
  readonly id: string;
  readonly outcomes: readonly Outcome[];
}

/** What a pass has done. */
interface Work {
  readonly commit: Commit | undefined;
  readonly outcomes: readonly Outcome[];
  readonly approved?: ApprovedPrunes | undefined;
}

/** It is of the revision that the sync is at, unless it names another. */
export function withEntry(report: Report, entry: JournalEntry): Report {
  const all = [{ revision: report.attemptedRevision, ...entry }, ...(report.journal ?? [])];
  const outdated = new Set(all.filter(({ kind }) => kind === entry.kind).slice(MOST.ofKind));
  return { ...report, journal: all.filter((it) => !outdated.has(it)).slice(0, MOST.entries) };
}

/** An approval that another gate holds up is read by each pass, and listed once. */
export function withApproval(
  report: Report,
  entry: Pick<JournalEntry, "of" | "id" | "revision">,
  time: string,
): Report {
  const since = report.history[0]?.time ?? "";
  const isListed = report.journal?.some((it) => it.id === entry.id && it.time >= since);
  return isListed ? report : withEntry(report, { ...entry, kind: "approval", time });
}

/** Whose doing each outcome is. Repairs are listed as such, and decisions look for adoptions in the history. */
export function byCause(
  report: Report,
  { commit, outcomes, approved }: Work,
  { resync }: Controls,
): { readonly ofRevision: Outcome[]; readonly ofResync: Outcome[] | undefined } {
  const ofApproval = new Set(approved?.outcomes);
  const isResync = resync !== undefined && resync !== report.lastResync;
  const isAsItWas =
    commit?.id === report.revision &&
    report.attemptedSettings === report.revisionSettings &&
    report.history[0]?.outcome === "Synced";
  const [aside, ofRevision] = partition(
    outcomes.filter((it) => !ofApproval.has(it)),
    ({ action }) => action === "repaired" || (isResync && isAsItWas && action !== "adopted"),
  );
  return { ofRevision, ofResync: isResync ? aside : undefined };
}

/** Lists the approval and the resync that the pass has answered. `before` is from before the pass ended. */
export function withRequests(before: Report, after: Report, result: Work, controls: Controls, time: string): Report {
  const approved = result.approved ? withApprovedPrunes(after, result.approved, time) : after;
  const { ofResync } = byCause(before, result, controls);
  return ofResync ? withEntry(approved, { kind: "resync", time, changes: countChanges(ofResync) }) : approved;
}

/** A delete hook that fails has a later pass go on under the same approval. */
function withApprovedPrunes(report: Report, { id, outcomes }: ApprovedPrunes, time: string): Report {
  const earlier = report.journal?.find((it) => it.id === id);
  if (earlier && outcomes.length === 0) return report;
  const names = outcomes.slice(0, MOST.objects).map(({ ref }) => printable(formatRef(ref), MOST.nameChars));
  const objects = [...(earlier?.objects ?? []), ...names].slice(0, MOST.objects);
  const changes = sumOfCounts(countChanges(outcomes), earlier?.changes ?? {});
  const journal = report.journal?.filter((it) => it !== earlier);
  return withEntry({ ...report, journal }, { kind: "approval", of: "prunes", id, time, changes, objects });
}

/** Lists a suspension or a pin that has begun or ended. A pin that has moved the sync is in the history already. */
export function withSteering(before: Report, after: Report, controls: Controls, time: string): Report {
  const [{ suspension, pin, history }, kind] = [after, pinKindOf(controls)];
  const entries: JournalEntry[] = [];
  if (before.suspension && !suspension) entries.push({ kind: "resume", time, revision: before.attemptedRevision });
  if (suspension && !isEqual(termsOf(before), termsOf(after)))
    entries.push({ kind: "suspension", time, why: suspension.reason, until: suspension.until });
  if (pin === undefined && before.pin !== undefined) entries.push({ kind: "unpin", time, revision: before.pin });
  const isInHistory = history[0]?.kind === kind && history[0]?.time === time;
  if (kind && pin !== before.pin && !isInHistory) entries.push({ kind, time, revision: pin, why: failureIn(controls) });
  return entries.reduce(withEntry, after);
}

function termsOf({ suspension }: Report): unknown {
  return suspension && [suspension.reason, suspension.until];
}

/** Why the agent has rolled back, if the pin is its own. */
export function failureIn(controls: Controls): string | undefined {
  const { failure } = passingPinOf(controls) ?? {};
  return failure && printable(failure, MOST.whyChars);
}
