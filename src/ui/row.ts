// What the page is told of every sync, whichever view is open.

import { compact, takeWhile, uniq } from "es-toolkit";
import type { Report } from "../state/report.ts";
import type { Board } from "../steer/board.ts";
import { deploymentOf } from "../steer/deployment.ts";
import { subjectOf } from "../steer/history.ts";
import { namedAs } from "../steer/names.ts";
import { gistOf } from "../steer/notices/notices.ts";
import { readable, readableText, type Lookup } from "../steer/readable.ts";
import { forgesIn, lastChangeOf } from "../steer/timeline.ts";
import type { SyncView } from "../steer/view.ts";
import type { SyncRow } from "./protocol.ts";

/** These keep a row small while a thousand syncs fail at once. */
const MOST = { planObjects: 8, errorChars: 160, termChars: 6000 };

const rows = new WeakMap<SyncView, SyncRow>();

/** The same view gives the same row, so that telling what changed among 1,000 costs nothing. */
export function rowOf(view: SyncView, board: Board): SyncRow {
  const row = rows.get(view) ?? newRow(view, lookupOn(board));
  rows.set(view, row);
  return row;
}

export function lookupOn(board: Board): Lookup {
  return (name) => namedAs({ name, report: board.get(name)?.report });
}

function newRow(view: SyncView, find: Lookup): SyncRow {
  const { name, report, headline } = view;
  const { revision, counts, plan, definedBy, labels = {}, dependsOn = [] } = report;
  return {
    ...deploymentOf(view),
    ...headline,
    message: readableText(gistOf(view), find),
    parent: report.parent ?? (definedBy === name ? undefined : definedBy),
    unsupported: counts.unsupported ?? 0,
    subject: subjectOf(report, revision),
    objects: counts.objects ?? 0,
    changed: lastChangeOf(report),
    forges: forgesIn(report),
    labels,
    dependsOn,
    heldBy: headline.phase === "Waiting" ? holdersIn(report) : undefined,
    plan: plan && readable({ ...plan, objects: plan.objects.slice(0, MOST.planObjects), rest: undefined }, find),
    awaitsApproval: plan !== undefined || report.heldId !== undefined,
    terms: readableText(termsOf(report), find),
  };
}

function holdersIn({ waiting }: Report): SyncRow["heldBy"] {
  const { blockers, awaited } = waiting ?? {};
  return { syncs: blockers ?? compact([awaited?.sync]), isStep: awaited?.step !== undefined };
}

/** The headline names only the first of each. */
function termsOf({ subject, suspension, errors, unhealthy, drift, held, leaving, plan, history }: Report): string {
  // In a shared repository, other commits soon follow the one that broke the sync or last changed it.
  const causes = [...history.slice(0, 1), ...takeWhile(history, ({ outcome }) => outcome === "Failed")];
  const terms = [
    subject,
    ...causes.map(({ revision }) => revision),
    suspension?.reason,
    ...unhealthy.flatMap(({ object, pod }) => [object, pod?.name]),
    ...errors.flatMap(({ reason, object, message }) => [reason, object, message.slice(0, MOST.errorChars)]),
    ...[...drift.open, ...held, ...leaving, ...(plan?.objects ?? [])].map(({ object }) => object),
  ];
  return uniq(compact(terms)).join(" ").slice(0, MOST.termChars);
}
