import { ANNOTATION } from "../model/names.ts";
import { describeAhead } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { count, listSome } from "../model/text.ts";
import { approvesManifests, type DriftEntry, type Report, type WaitReason } from "../state/report.ts";

export interface Headline {
  readonly phase: "Syncing" | "Synced" | "Waiting" | "OutOfSync" | "Failed" | "Suspended";
  readonly reason: string;
  readonly message: string;
}

export function headlineOf(report: Report, sync: string): Headline {
  const { activity, pin, ahead } = report;
  if (activity === "orphaned") {
    const message = `No settings declare this sync any longer, so its objects are left as they are. Declare it again, or run "setpoint remove ${sync}".`;
    return { phase: "Suspended", reason: "Orphaned", message: report.waiting?.message ?? message };
  }
  const headline = activity === "suspended" ? suspended(report) : active(report, sync);
  if (pin === undefined) return headline;
  const lag = ahead ? ` ${describeAhead(ahead)}` : "";
  return { ...headline, message: `${headline.message} Pinned to ${shortId(pin)}.${lag}` };
}

function suspended({ suspension }: Report): Headline {
  const why = suspension?.reason ? `Suspended: ${sentence(suspension.reason)} ` : "";
  const asked = suspension?.until ?? `the annotation ${ANNOTATION.suspend} is removed`;
  const end = suspension?.isDeclared ? '"suspend" is taken out of what declares it' : asked;
  return { phase: "Suspended", reason: "Suspended", message: `${why}Nothing is written until ${end}.` };
}

function active(report: Report, sync: string): Headline {
  const { activity, waiting, errors, counts, drift } = report;
  if (activity === "waiting" && waiting)
    return {
      phase: waiting.reason === "Rendering" ? "Syncing" : "Waiting",
      reason: waiting.reason,
      message: waiting.message,
    };
  if (activity === "syncing") {
    const message = `Applying ${shortId(report.attemptedRevision)}.${waiting ? ` ${waiting.message}${ailments(report)}` : ""}`;
    return { phase: "Syncing", reason: waiting?.reason ?? "Applying", message };
  }
  const [error] = errors;
  if (error) {
    const more = (counts.failed ?? 1) - 1;
    return {
      phase: "Failed",
      reason: error.reason,
      message:
        error.message +
        (error.reason === "RolloutStalled" ? ailments(report) : "") +
        (more > 0 ? ` And ${count(more, "more error")}.` : ""),
    };
  }
  const open = drift.open.find(({ fighting }) => fighting) ?? drift.open[0];
  if (open) return { phase: "OutOfSync", reason: open.fighting ? "Fighting" : "Drifted", message: describeOpen(open) };
  return { phase: "Synced", ...synced(report, sync) };
}

function synced(report: Report, sync: string): Omit<Headline, "phase"> {
  const applied = `Applied ${shortId(report.revision)}: ${count(report.counts.objects ?? 0, "object")}.`;
  const stuck = report.leaving.find((it) => it.stuck);
  if (report.heldId && !approvesManifests(report))
    return { reason: "PrunesHeld", message: `${applied} ${describeHeld(report, sync)}` };
  if (report.withheld) return { reason: "ManifestsWithheld", message: `${applied} ${describeWithheld(report, sync)}` };
  if (stuck) return { reason: "PruneStuck", message: `${applied} ${describeStuck(stuck)}` };
  return { reason: "Applied", message: applied + ailments(report) };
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

export function describeHeld({ held, counts }: Report, sync: string): string {
  const total = counts.held ?? held.length;
  const first = `${held[0]?.object}${total > 1 ? ` and ${total - 1} more` : ""}`;
  const advice = held.some((it) => it.approvable)
    ? ` Restore in Git, or review and run "setpoint approve ${sync}".`
    : "";
  return `Not pruned: ${first}, because ${held[0]?.reason}.${advice}`;
}

export function describeWithheld({ withheld, counts }: Report, sync: string): string {
  const [first, more] = [withheld?.objects[0], (counts.withheld ?? 1) - 1];
  const narrow = 'narrow "path" or "exclude"';
  if (first === undefined)
    return `The files beside the chart are new to this version, and are left out as they do not render. Fix them, or ${narrow}. ${withheld?.problem}`;
  const found = `${first}${more > 0 ? ` and ${more} more` : ""}`;
  return `Not applied: ${found}, because 0.1.0 read no manifests beside a chart. Review and run "setpoint approve ${sync}", or ${narrow}.`;
}

export function describeStuck({ object, reason }: Report["leaving"][number]): string {
  return `${object} is still ${reason}. Check its controller.`;
}

export function describeDrift({ object, change, fields, managers }: DriftEntry): string {
  if (change === "deleted") return `${object} was deleted`;
  return `${object} was changed${managers.length > 0 ? ` by ${managers.join(", ")}` : ""} in ${listSome(fields, 4)}`;
}

export function describeOpen(open: Report["drift"]["open"][number]): string {
  return open.fighting
    ? `${describeDrift(open)}, again and again, so repairs are slowed. Stop the other writer, or add an ignore rule.`
    : `${describeDrift(open)}. Change Git to match, or undo it with the annotation ${ANNOTATION.resync}.`;
}

/** Follows the sync's name in the message of one that depends on it. */
export function whyNotReady(report: Report, sync: string): string {
  const { phase, message } = headlineOf(report, sync);
  const check = report.readiness?.failedCheck;
  if (phase === "Synced" && check !== undefined) return `whose check does not hold: ${sentence(check)}`;
  return phase === "Synced" ? `which is not healthy.${ailments(report)}` : `whose phase is ${phase}: ${message}`;
}
