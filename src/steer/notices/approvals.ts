// Notices on what waits for a person's approval.

import { compact, countBy, omit, sortBy, sum } from "es-toolkit";
import { phrase, type Phrase } from "../../model/phrase.ts";
import { describeKeys, formatCharts } from "../../model/revision.ts";
import { shortId } from "../../model/source.ts";
import { count, formatCounts } from "../../model/text.ts";
import { approvesManifests, isBeingRemoved, type PlanSummary, type Report } from "../../state/report.ts";
import type { SyncView } from "../view.ts";
import { delayOf } from "./delay.ts";
import { noteItem } from "./findings.ts";
import { listOf, sizeOf, step, type Item, type Notice, type Situation } from "./notice.ts";

export function planNotice(view: Situation): Notice | undefined {
  const { name, controls, report } = view;
  const { plan, waiting } = report;
  if (!plan) return undefined;
  const isApproved = controls.planApproval === plan.id;
  const changes = omit(plan.counts, ["unchanged"]);
  const total = sum(Object.values(changes));
  const tally = total > 0 ? `Planned: ${formatCounts(changes)}.` : "None of it could be planned.";
  const since = waiting?.reason === "ApprovalNeeded" && !isApproved && waiting.since;
  return {
    topic: "plan",
    tone: isApproved ? "calm" : "warn",
    title: `${shortId(plan.commit?.id)} ${isApproved ? "is approved, and not applied yet" : "waits for approval"}`,
    paragraphs: compact([
      plan.commit?.subject && [plan.commit.subject],
      plan.charts && [`Chart ${formatCharts(plan.charts)}`],
      plan.changedSettings && [`Settings changed: ${describeKeys(plan.changedSettings)}`],
      phrase`${tally}${since && phrase` The wait began ${{ time: since }}.`}`,
      isApproved && carriedOut("It is planned anew and, if that comes to the same, applied", view),
    ]),
    list: listOf(planItems(plan), total + plan.errors.length),
    steps: isApproved ? [] : [step("approve", [name, "--id", plan.id], "apply the plan")],
  };
}

/** An object that is yet to be created has nothing to link to. */
function planItems({ errors, objects }: PlanSummary): Item[] {
  return [
    ...errors.map((error) => ({ action: "error", text: [error] })),
    ...objects.map(({ object, action, reason }) => ({
      action,
      text: phrase`${action === "create" ? object : { object }}${reason && `: ${reason}`}`,
    })),
  ];
}

export function heldNotice(view: Situation): Notice | undefined {
  const { name, controls, report } = view;
  const { held, heldId, counts } = report;
  if (heldId === undefined || held.length === 0) return undefined;
  const list = listOf(rarestFirst(held).map(heldItem), counts.held, "Held");
  const isOrphan = report.activity === "orphaned";
  const canBeApproved =
    (list.unlisted > 0 || held.some((it) => it.approvable)) && (!isOrphan || isBeingRemoved(report));
  const isApproved = canBeApproved && controls.approval === heldId;
  const outlook = canBeApproved
    ? describeApproval(report)
    : isOrphan
      ? undefined
      : "No approval deletes what is held here.";
  return {
    topic: "held",
    tone: isApproved ? "calm" : "warn",
    title: `${count(sizeOf(list), "prune")} ${isApproved ? "approved, and not carried out yet" : "held"}`,
    paragraphs: compact([
      isApproved ? carriedOut("The approval is saved, and takes effect", view) : outlook && [outlook],
    ]),
    list,
    steps: canBeApproved && !isApproved ? [step("approve", [name, "--id", heldId], "delete the held objects")] : [],
  };
}

/** One volume must not be lost among hundreds of ConfigMaps. */
function rarestFirst(held: Report["held"]): Report["held"] {
  const kindOf = ({ object }: Report["held"][number]): string => object.slice(0, object.indexOf(" "));
  const ofKind = countBy(held, kindOf);
  return sortBy(held, [(it) => ofKind[kindOf(it)], "object"]);
}

function heldItem(held: Report["held"][number]): Item {
  if (held.isForgotten) return { action: "forget", text: [`${held.object}: ${held.reason}`] };
  return { ...noteItem(held), action: held.approvable ? undefined : "stays" };
}

/** Only where an approval does other than delete all that is listed. */
function describeApproval({ held, counts }: Report): string | undefined {
  const staying = held.filter((it) => !it.approvable).length;
  const unlisted = (counts.held ?? 0) - held.length;
  return compact([
    staying > 0 && `${staying} of them ${staying === 1 ? "stays" : "stay"} even if approved.`,
    unlisted > 0 && `An approval also covers the ${unlisted} that are not listed. "setpoint diff" names them.`,
  ]).join(" ");
}

export function withheldNotice(view: Situation): Notice | undefined {
  const { name, controls, report } = view;
  const { withheld, counts } = report;
  if (!withheld) return undefined;
  const { id, objects, problem } = withheld;
  const isApproved = id !== undefined && controls.approval === id;
  const isNext = id !== undefined && approvesManifests(report) && !isApproved;
  const narrow = 'narrow "path" or "exclude"';
  const advice = problem
    ? `They do not render. Fix them, or ${narrow}. ${problem}`
    : `Setpoint 0.1.0 did not read them. Approve them${isNext ? "" : " after the held prunes"}, or ${narrow}.`;
  const items = objects.map((it) => ({ text: [it] }));
  return {
    topic: "withheld",
    tone: isApproved ? "calm" : "warn",
    title: "The manifests beside the chart are not applied yet",
    paragraphs: [isApproved ? carriedOut("They are approved, and are applied", view) : [advice]],
    list: listOf(items, counts.withheld),
    steps: isNext ? [step("approve", [name, "--id", id], "apply the manifests beside the chart")] : [],
  };
}

/** The agent retires an orphan with no pass of its own. */
function carriedOut(what: string, view: SyncView): Phrase {
  const delay = isBeingRemoved(view.report) ? undefined : delayOf(view);
  return [`${what} ${delay?.end ?? "as soon as a pass gets that far"}.`];
}
