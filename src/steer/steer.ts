import { pinnedSettings } from "../applyset/marks.ts";
import { CURRENT_SETTINGS, formatCharts, type Revision } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { PROMOTE_NOW } from "../state/promotion.ts";
import { isBeingRemoved, type Report } from "../state/report.ts";
import { withoutStageWait } from "../state/wait.ts";
import { gistOf, headlineOf, isIll } from "../status/headline.ts";
import { withDeadline } from "../time/waits.ts";
import { areStillLeaving, concludeApproval } from "./approved.ts";
import type { Board } from "./board.ts";
import { askForPass, hasAgent, isRefreshed, viewNamed } from "./exchange.ts";
import { approveRemoval } from "./removal.ts";
import { annotationsFor, objectionTo, planHasChanged, type SteeringRequest, type SteeringResult } from "./requests.ts";
import type { SyncView } from "./view.ts";

/** Makes the request and waits for the agent's answer, for as long as the signal allows. The board must be watching. */
export async function steer(
  board: Board,
  name: string,
  request: SteeringRequest,
  signal: AbortSignal,
): Promise<SteeringResult> {
  const before = viewNamed(board, name);
  const objection = objectionTo(request, before);
  if (objection) return objection;
  if (request.action === "approve" && isBeingRemoved(before.report)) return approveRemoval(board, before, signal);
  const answer = await askForPass(board, name, annotationsFor(request, before), signal);
  const view = request.action === "approve" ? await onceGone(board, before, answer, signal) : answer;
  const isAnswered = hasAgent(view) || isRefreshed(view);
  return { ...(isAnswered ? conclude(request, view, before) : savedForLater(request, view)), view };
}

/** Most finalizers, such as that of a claim which no pod uses, take only a moment. */
const FINALIZER_PATIENCE_MS = 3000;

function onceGone(board: Board, before: SyncView, answer: SyncView, signal: AbortSignal): Promise<SyncView> {
  const latest = (): SyncView => board.get(before.name) ?? answer;
  const look = (): SyncView | undefined => (areStillLeaving(before.report, latest().report) ? undefined : latest());
  const deadline = { signal, timeoutMs: FINALIZER_PATIENCE_MS, reason: new Error("It is still leaving.") };
  return withDeadline(deadline, (stop) => board.until(look, stop)).catch(latest);
}

type Conclusion = Omit<SteeringResult, "view">;

const NOUNS: Record<string, string> = {
  suspend: "suspension",
  pin: "pin",
  rollback: "rollback",
  promote: "promotion",
  approve: "approval",
  approvePlan: "approval",
};
const saved = ({ action }: SteeringRequest): string => `The ${NOUNS[action] ?? "request"} is saved`;

function savedForLater(request: SteeringRequest, { name, agent }: SyncView): Conclusion {
  const why = agent.state === "dead" ? ": its agent has stopped" : "";
  const message = `No agent is running ${name}${why}. ${saved(request)}, and takes effect at its next sync.`;
  return { outcome: "saved", message };
}

function conclude(request: SteeringRequest, view: SyncView, before: SyncView): Conclusion {
  const { name } = view;
  const isLifted = request.action === "resume" || request.action === "unpin";
  // A stage that waits for its next promotion has done what it was asked for the last.
  const report = isLifted || view.controls.planApproval !== undefined ? view.report : withoutStageWait(view.report);
  const headline = { ...headlineOf(report, name), message: gistOf(report) };
  if (request.action === "suspend") {
    const until = view.controls.suspendUntil ?? "it is resumed";
    return headline.phase === "Suspended"
      ? { outcome: "done", message: `Suspended ${name}. Nothing is written until ${until}.` }
      : { outcome: "failed", message: `The suspension of ${name} has already ended.` };
  }
  const ofPlan = request.action === "approvePlan" ? concludePlan(view, before) : undefined;
  if (ofPlan) return ofPlan;
  if (request.action === "promote" && view.controls.promote === undefined) return concludePromotion(request.to, view);
  if (request.action === "resume" && view.report.suspension?.isDeclared)
    return { outcome: "failed", message: `Ended the suspension of ${name}, but its own settings still suspend it.` };
  if (!isLifted && (headline.phase === "Suspended" || headline.phase === "Waiting")) {
    const end = report.suspension?.isDeclared ? `the settings of ${name} no longer suspend it` : `${name} is resumed`;
    const why = headline.reason === "Suspended" ? ` until ${end}.` : ` yet for ${name}: ${headline.message}`;
    return { outcome: "saved", message: `${saved(request)}, but cannot take effect${why}` };
  }
  if (request.action === "approve" && request.heldId === before.report.withheld?.id) {
    if (headline.phase === "Failed")
      return { outcome: "failed", message: `Approved, but ${name} has failed. ${headline.message}` };
    return { outcome: "done", message: `Approved. ${name} now applies the manifests beside its chart.` };
  }
  if (request.action === "approve") {
    if (view.report.heldId !== undefined && view.controls.approval === request.heldId)
      return { outcome: "saved", message: `The approval is saved, but ${name} cannot prune yet: ${headline.message}` };
    return concludeApproval(before.report, view.report);
  }
  if ("commit" in request && !isPinnedTo(request, view))
    return { outcome: "failed", message: `Someone else has changed the pin of ${name} meanwhile.` };
  const gist = gistOf("commit" in request ? { ...view.report, pin: undefined } : report);
  return afterPass(describeDone(request, name) + withWhat(request, view), report, gist);
}

/** What was asked for is done, which does not say that all is well. */
function afterPass(done: string, report: Report, gist = gistOf(report)): Conclusion {
  const { phase } = headlineOf(report, "");
  if (phase === "Failed") return { outcome: "failed", message: `${done}, but it has failed. ${gist}` };
  if (isIll(report)) return { outcome: "done", message: `${done}, but it is not healthy yet. ${gist}`, isIll: true };
  const isUnderWay = phase === "Syncing" || phase === "Waiting" || report.health === "Progressing";
  return { outcome: "done", message: `${done}. ${gist}`, isUnderWay };
}

/** It may be waiting for the next revision already. */
function concludePromotion(to: string, { name, report }: SyncView): Conclusion {
  if (to !== PROMOTE_NOW && report.attemptedRevision !== to)
    return { outcome: "failed", message: `${name} has not taken ${shortId(to)}. Its Events say why.` };
  const done = `Promoted ${shortId(report.attemptedRevision)} to ${name}`;
  return afterPass(done, report.activity === "waiting" ? { ...report, activity: "idle" } : report);
}

/** The agent plans anew before it applies, and may find another plan or none. Undefined if the phase says it all. */
function concludePlan(view: SyncView, before: SyncView): Conclusion | undefined {
  const { name, report } = view;
  if (report.history[0]?.time !== before.report.history[0]?.time)
    return report.plan && { outcome: "done", message: `Approved the plan of ${name}. Since then, ${gistOf(report)}` };
  const isStillApproved = view.controls.planApproval !== undefined;
  return isStillApproved ? undefined : { outcome: "failed", message: planHasChanged(view) };
}

/** The agent puts an id in the place of `CURRENT_SETTINGS`. */
function isPinnedTo({ commit, settings }: Revision, { controls }: SyncView): boolean {
  return controls.pin === commit && (settings === CURRENT_SETTINGS || settings === pinnedSettings(controls));
}

function withWhat({ action }: SteeringRequest, { headline, report: { charts, ahead } }: SyncView): string {
  const isMove = ["pin", "rollback", "unpin", "approvePlan"].includes(action);
  const what = formatCharts(charts) || (ahead?.settings && "its earlier settings");
  return isMove && what && headline.phase === "Synced" ? `, with ${what}` : "";
}

function describeDone(request: SteeringRequest, name: string): string {
  if (request.action === "rollback") return `Rolled ${name} back to ${shortId(request.commit)}`;
  if (request.action === "pin") return `Pinned ${name} to ${shortId(request.commit)}`;
  if (request.action === "approvePlan") return `Approved the plan of ${name}`;
  if (request.action === "promote") return `Asked ${name} to take ${shortId(request.to)}`;
  if (request.action === "unpin") return `Unpinned ${name}`;
  return `${request.action === "resume" ? "Resumed" : "Resynced"} ${name}`;
}
