import { ANNOTATION } from "../model/names.ts";
import { describeAhead } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { count, listSome } from "../model/text.ts";
import { approvesManifests, type DriftEntry, type Report, type WaitReason } from "../state/report.ts";
import type { Waiting } from "../state/wait.ts";

export interface Headline {
  readonly phase: "Syncing" | "Synced" | "Waiting" | "OutOfSync" | "Failed" | "Suspended";
  readonly reason: string;
  readonly message: string;
}

/** What is so, apart from what to do about it. */
interface Finding extends Omit<Headline, "message"> {
  readonly gist: string;
  /** For someone who has only the stored status before them. */
  readonly advice?: string | undefined;
}

export function headlineOf(report: Report, sync: string): Headline {
  const { phase, reason, gist, advice } = findingOf(report, sync);
  return { phase, reason, message: sentences(gist, advice, describePin(report)) };
}

/** The headline's message with no advice, for where a button or a command stands beside it. */
export function gistOf(report: Report): string {
  return sentences(findingOf(report, "").gist, describePin(report));
}

function sentences(...all: (string | false | undefined)[]): string {
  return all.filter(Boolean).join(" ");
}

function describePin({ activity, pin, ahead }: Report): string | undefined {
  if (pin === undefined || activity === "orphaned") return undefined;
  return sentences(`Pinned to ${shortId(pin)}.`, ahead && describeAhead(ahead));
}

function findingOf(report: Report, sync: string): Finding {
  if (report.activity === "orphaned") return orphaned(report, sync);
  return report.activity === "suspended" ? suspended(report) : active(report, sync);
}

function orphaned({ waiting }: Report, sync: string): Finding {
  const gist = waiting?.message ?? "No settings declare this sync any longer, so its objects are left as they are.";
  const advice = waiting ? undefined : `Declare it again, or run "setpoint remove ${sync}".`;
  return { phase: "Suspended", reason: "Orphaned", gist, advice };
}

function suspended({ suspension: { reason, until, isDeclared } = {} }: Report): Finding {
  const end = isDeclared ? '"suspend" is taken out of what declares it' : (until ?? "it is resumed");
  const gist = sentences(reason && `Suspended: ${sentence(reason)}`, `Nothing is written until ${end}.`);
  const advice = isDeclared || until ? undefined : `To resume it, remove the annotation ${ANNOTATION.suspend}.`;
  return { phase: "Suspended", reason: "Suspended", gist, advice };
}

function active(report: Report, sync: string): Finding {
  const { activity, waiting, errors, counts, drift } = report;
  if (activity === "waiting" && waiting) {
    const { reason, message: gist } = waiting;
    return { phase: reason === "Rendering" ? "Syncing" : "Waiting", reason, gist, advice: wayPast(waiting, sync) };
  }
  if (activity === "syncing") {
    const gist = sentences(
      `Applying ${shortId(report.attemptedRevision)}.`,
      waiting && waiting.message + ailments(report),
    );
    return { phase: "Syncing", reason: waiting?.reason ?? "Applying", gist };
  }
  const [error] = errors;
  if (error) {
    const more = (counts.failed ?? 1) - 1;
    const first = error.message + (error.reason === "RolloutStalled" ? ailments(report) : "");
    const gist = sentences(first, more > 0 && `And ${count(more, "more error")}.`);
    return { phase: "Failed", reason: error.reason, gist };
  }
  const open = drift.open.find(({ fighting }) => fighting) ?? drift.open[0];
  if (open?.fighting) return { phase: "OutOfSync", reason: "Fighting", gist: describeOpen(open) };
  if (open) return { phase: "OutOfSync", reason: "Drifted", gist: `${describeDrift(open)}.`, advice: UNDO_DRIFT };
  return { phase: "Synced", ...synced(report, sync) };
}

function synced(report: Report, sync: string): Omit<Finding, "phase"> {
  const applied = `Applied ${shortId(report.revision)}: ${count(report.counts.objects ?? 0, "object")}.`;
  const stuck = report.leaving.find((it) => it.stuck);
  if (report.heldId && !approvesManifests(report))
    return { reason: "PrunesHeld", gist: `${applied} ${notPruned(report)}`, advice: approveHeld(report, sync) };
  if (report.withheld)
    return {
      reason: "ManifestsWithheld",
      gist: `${applied} ${notApplied(report)}`,
      advice: approveWithheld(report, sync),
    };
  if (stuck) return { reason: "PruneStuck", gist: `${applied} ${describeStuck(stuck)}` };
  return { reason: "Applied", gist: applied + ailments(report) };
}

function wayPast({ reason, bypass }: Waiting, sync: string): string | undefined {
  if (reason === "ApprovalNeeded") return approvePlan(sync);
  return bypass && `To apply it now, run "setpoint ${bypass.verb} ${sync} ${bypass.commit}".`;
}

export function approvePlan(sync: string): string {
  return `Review and run "setpoint approve ${sync}".`;
}

export function describeWait(waiting: Waiting, sync: string): string {
  return sentences(waiting.message, wayPast(waiting, sync));
}

function ailments(report: Report): string {
  return report.unhealthy.length > 0 ? ` ${describeUnhealthy(report)}` : "";
}

export function describeUnhealthy({ unhealthy: [first], counts }: Report): string {
  const more = (counts.unhealthy ?? 1) - 1;
  if (!first) return "Every object is healthy.";
  return `${first.object} is ${first.health}: ${sentence(first.why)}${more > 0 ? ` And ${more} more not healthy.` : ""}`;
}

function sentence(text: string): string {
  return /[.!?…]$/.test(text) ? text : `${text}.`;
}

/** Waits that no passing of time will end. */
const DEAD_ENDS = new Set<WaitReason | undefined>([
  "DependencyNotFound",
  "DependencyCycle",
  "StageNotFound",
  "StageCycle",
  "StageSourceDiffers",
]);

export function isDeadEnd({ waiting }: Report): boolean {
  return DEAD_ENDS.has(waiting?.reason);
}

/** Degraded, or not healthy for longer than the sync's `timeout`. */
export function isIll({ health, ailing }: Report): boolean {
  return health === "Degraded" || ailing?.overdue === true;
}

export function needsAttention(report: Report): boolean {
  const { activity, waiting, errors, heldId, leaving, drift } = report;
  return (
    activity === "orphaned" ||
    isDeadEnd(report) ||
    isIll(report) ||
    waiting?.overdue === true ||
    errors.length > 0 ||
    heldId !== undefined ||
    report.withheld !== undefined ||
    report.plan !== undefined ||
    leaving.some((it) => it.stuck) ||
    drift.open.some((it) => it.fighting)
  );
}

export function describeHeld(report: Report, sync: string): string {
  return sentences(notPruned(report), approveHeld(report, sync));
}

function notPruned({ held, counts }: Report): string {
  const more = (counts.held ?? held.length) - 1;
  return `Not pruned: ${held[0]?.object}${more > 0 ? ` and ${more} more` : ""}, because ${held[0]?.reason}.`;
}

function approveHeld({ held }: Report, sync: string): string | undefined {
  return held.some((it) => it.approvable) ? `Restore in Git, or review and run "setpoint approve ${sync}".` : undefined;
}

export function describeWithheld(report: Report, sync: string): string {
  return sentences(notApplied(report), approveWithheld(report, sync));
}

const NARROW = 'narrow "path" or "exclude"';

function notApplied({ withheld, counts }: Report): string {
  const [first, more] = [withheld?.objects[0], (counts.withheld ?? 1) - 1];
  if (first === undefined)
    return `The files beside the chart are new to this version, and are left out as they do not render. Fix them, or ${NARROW}. ${withheld?.problem}`;
  return `Not applied: ${first}${more > 0 ? ` and ${more} more` : ""}, because 0.1.0 read no manifests beside a chart.`;
}

function approveWithheld({ withheld }: Report, sync: string): string | undefined {
  return withheld?.id && `Review and run "setpoint approve ${sync}", or ${NARROW}.`;
}

export function describeStuck({ object, reason }: Report["leaving"][number]): string {
  return `${object} is still ${reason}. Check its controller.`;
}

export function describeDrift({ object, change, fields, managers }: DriftEntry): string {
  if (change === "deleted") return `${object} was deleted`;
  return `${object} was changed${managers.length > 0 ? ` by ${managers.join(", ")}` : ""} in ${listSome(fields, 4)}`;
}

const UNDO_DRIFT = `Change Git to match, or undo it with the annotation ${ANNOTATION.resync}.`;

export function describeOpen(open: Report["drift"]["open"][number]): string {
  return open.fighting
    ? `${describeDrift(open)}, again and again, so repairs are slowed. Stop the other writer, or add an ignore rule.`
    : `${describeDrift(open)}. ${UNDO_DRIFT}`;
}

/** Follows the sync's name in the message of one that depends on it. */
export function whyNotReady(report: Report, sync: string): string {
  const { phase } = findingOf(report, sync);
  const check = report.readiness?.failedCheck;
  if (phase === "Synced" && check !== undefined) return `whose check does not hold: ${sentence(check)}`;
  return phase === "Synced"
    ? `which is not healthy.${ailments(report)}`
    : `whose phase is ${phase}: ${gistOf(report).replace(/^Suspended: /, "")}`;
}
