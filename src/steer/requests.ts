import { randomUUID } from "node:crypto";
import { mapValues } from "es-toolkit";
import { isRollback, isSuspended, pinOf, rollbackMarks } from "../applyset/marks.ts";
import { ANNOTATION } from "../model/names.ts";
import { isSameRevision, type Revision } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { isBeingRemoved } from "../state/report.ts";
import { attemptedRevision } from "../state/tried-settings.ts";
import type { Annotations } from "./exchange.ts";
import type { Tone } from "./notices/notice.ts";
import type { SyncView } from "./view.ts";

export type SteeringRequest =
  | { readonly action: "resync" | "resume" | "unpin" }
  | { readonly action: "suspend"; readonly reason?: string | undefined; readonly until?: string | undefined }
  /** `from` is the attempted revision that the person's preview rested on. */
  | ({
      readonly action: "pin" | "rollback";
      readonly from?: Revision | undefined;
      readonly untilChange?: boolean | undefined;
    } & Revision)
  /** `to` is a commit, or `PROMOTE_NOW`. */
  | { readonly action: "promote"; readonly to: string }
  /** `heldId` is the one that the person saw. */
  | { readonly action: "approve"; readonly heldId: string | undefined }
  | { readonly action: "approvePlan"; readonly planId: string };

export interface SteeringResult {
  /** `saved` is written but not yet in effect; `refused` and `unchanged` wrote nothing. */
  readonly outcome: "done" | "unchanged" | "saved" | "refused" | "failed";
  readonly message: string;
  /** It is `done`, and what it has set off has not ended. */
  readonly isUnderWay?: boolean;
  /** It is `done`, and has left the sync in ill health. */
  readonly isIll?: boolean;
  readonly view: SyncView;
}

export function toneOf({ outcome, isUnderWay, isIll }: SteeringResult): Tone {
  if (outcome === "failed" || outcome === "refused") return "bad";
  return outcome === "saved" || isIll ? "warn" : isUnderWay ? "busy" : "good";
}

export function annotationsFor(request: SteeringRequest, { controls }: SyncView): Annotations {
  const { resync, suspend, suspendReason, suspendUntil, rollback, approvePrune } = ANNOTATION;
  switch (request.action) {
    case "resync":
      return { [resync]: randomUUID() };
    case "suspend":
      return {
        [suspend]: "true",
        [suspendUntil]: request.until ?? null,
        ...(request.reason !== undefined && { [suspendReason]: request.reason }),
      };
    case "resume":
      return { [suspend]: null, [suspendReason]: null, [suspendUntil]: null };
    case "pin":
    case "rollback": {
      const marks = rollbackMarks(request, request.untilChange ? {} : undefined);
      const staysRollback =
        request.action === "rollback" || (isRollback(controls) && isSameRevision(pinOf(controls), request));
      return asPatch(staysRollback ? marks : { ...marks, [rollback]: undefined });
    }
    case "promote":
      return { [ANNOTATION.promote]: request.to };
    case "unpin":
      return asPatch(rollbackMarks());
    case "approve":
      return { [approvePrune]: request.heldId ?? null };
    case "approvePlan":
      return { [ANNOTATION.approvePlan]: request.planId };
  }
}

function asPatch(marks: Record<string, string | undefined>): Annotations {
  return mapValues(marks, (value) => value ?? null);
}

/** The answer to a request that is not to be written. */
export function objectionTo(request: SteeringRequest, view: SyncView): SteeringResult | undefined {
  const { name, controls, report } = view;
  const unchanged = (message: string): SteeringResult => ({ outcome: "unchanged", message, view });
  const refused = (message: string): SteeringResult => ({ outcome: "refused", message, view });
  if (view.unreadable) return refused(view.unreadable);
  // Saved, these would strike unseen whenever the name is declared again.
  const idle = ["resync", "pin", "rollback", "promote", "approvePlan", ...(isBeingRemoved(report) ? [] : ["approve"])];
  if (report.activity === "orphaned" && idle.includes(request.action))
    return refused(
      `No settings declare ${name}, so nothing was changed. Declare it again, or run "setpoint remove ${name}".`,
    );
  if (request.action === "resume" && !isSuspended(controls) && report.suspension?.isDeclared)
    return refused(`${name} is suspended by its own settings, so nothing was changed. Take \`suspend\` out of them.`);
  if (request.action === "resume" && !isSuspended(controls)) return unchanged(`${name} is not suspended.`);
  if (request.action === "promote" && !report.promoteFrom && !report.step)
    return refused(`${name} has neither "promoteFrom" nor "step". To let a commit past its gates, pin it.`);
  if (request.action === "unpin" && controls.pin === undefined) return unchanged(`${name} is not pinned.`);
  if ("commit" in request && request.from && !isSameRevision(request.from, attemptedRevision(report))) {
    const now = request.from.commit === report.attemptedRevision ? "other settings" : shortId(report.attemptedRevision);
    return refused(`${name} has moved to ${now} since the preview, so nothing was changed. Look again.`);
  }
  if (request.action === "approvePlan" && request.planId !== report.plan?.id) return refused(planHasChanged(view));
  if (request.action !== "approve") return undefined;
  if (report.heldId === undefined) return unchanged(`${name} has no held prunes.`);
  if (request.heldId === report.heldId) return undefined;
  return refused(`The held prunes of ${name} have changed, so nothing was approved. They are now ${report.heldId}.`);
}

export function planHasChanged({ name, report: { plan } }: SyncView): string {
  return plan
    ? `The plan of ${name} has changed, so nothing was approved. It is now ${plan.id}.`
    : `No plan of ${name} waits any longer, so nothing was approved.`;
}
