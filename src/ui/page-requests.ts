import { randomUUID } from "node:crypto";
import pTimeout from "p-timeout";
import * as z from "zod";
import { pinOf } from "../applyset/marks.ts";
import { clusterNowMs } from "../kube/clock.ts";
import type { Revision } from "../model/revision.ts";
import { withWholePlan } from "../state/long-lists.ts";
import { PROMOTE_NOW } from "../state/promotion.ts";
import type { Board } from "../steer/board.ts";
import { askForPreview, viewNamed } from "../steer/exchange.ts";
import { revisionFor } from "../steer/history.ts";
import { planPin } from "../steer/moves.ts";
import {
  deletionsIn,
  hasSameStakes,
  isPlanned,
  PROMOTED_SETTINGS,
  revisionIn,
  TIP,
  type Preview,
} from "../steer/preview.ts";
import { readableText } from "../steer/readable.ts";
import { planHasChanged, toneOf, type SteeringRequest } from "../steer/requests.ts";
import { refusalToSteer } from "../steer/rights.ts";
import { steer } from "../steer/steer.ts";
import { parseDuration } from "../time/duration.ts";
import type { Forecaster } from "./forecast.ts";
import type { PanelCalls } from "./panel/protocol.ts";
import type { Action, ActionResult, PassAction, Proposal, ServerCalls } from "./protocol.ts";
import { lookupOn } from "./row.ts";

interface Plan {
  readonly sync: string;
  readonly request: SteeringRequest;
  readonly preview: Preview | undefined;
}

const TIMEOUT_MS = 120_000;

export const nameSchema = z.string().max(253);
const revisionSchema = z.object({ commit: z.string().max(600), settings: z.string().max(40).optional() });
const endsSchema = z.object({ from: z.string().max(700), to: z.string().max(700).optional() });
const verbSchema = z.enum(["resync", "resume", "unpin", "rollback", "promote"]);
const actionSchema = z.union([
  z.object({ verb: z.literal("suspend"), reason: z.string().max(200), duration: z.string() }),
  z.object({ verb: z.literal("approve"), heldId: z.string() }),
  z.object({ verb: z.literal("approvePlan"), planId: z.string() }),
  z.object({ verb: verbSchema, proposal: z.string() }),
]);

/** Takes one page's requests. What it carries out is what it showed that page, or nothing. */
export function pageRequests(
  board: Board,
  forecaster: Forecaster,
  life: AbortSignal,
): Omit<ServerCalls, "view" | keyof PanelCalls> {
  const shownById = new Map<string, Plan>();

  async function propose(sync: string, verb: PassAction, to: Revision | null, signal: AbortSignal): Promise<Proposal> {
    const plan = await planOf(sync, verb, to ?? undefined, signal);
    const { preview } = plan;
    const id = randomUUID();
    shownById.set(id, plan);
    if (!preview || !isPlanned(preview)) {
      const noAgent = `No agent is running ${sync}. If you go on, the request is saved for its next sync.`;
      return { id, changes: undefined, whyUnknown: preview?.errors.join(" ") ?? noAgent, deletions: 0 };
    }
    const changes = await forecaster.illustrate(viewNamed(board, sync), preview, revisionIn(preview.request), signal);
    return { id, changes, whyUnknown: undefined, deletions: deletionsIn(preview) };
  }

  async function pendingPlan(sync: string, id: string, signal: AbortSignal): Promise<Proposal> {
    const view = viewNamed(board, sync);
    const { plan } = view.report;
    if (plan?.id !== id) throw new Error(planHasChanged(view));
    const changes = await forecaster.illustrate(view, withWholePlan(plan), TIP, signal);
    return { id, changes, whyUnknown: undefined, deletions: deletionsIn(plan) };
  }

  async function act(sync: string, action: Action, signal: AbortSignal): Promise<ActionResult> {
    const result = await steer(board, sync, await requestFor(sync, action, signal), signal);
    const isDone = result.outcome === "done" || result.outcome === "unchanged";
    return { isDone, tone: toneOf(result), message: readableText(result.message, lookupOn(board)) };
  }

  async function requestFor(sync: string, action: Action, signal: AbortSignal): Promise<SteeringRequest> {
    if (action.verb === "approve") return { action: "approve", heldId: action.heldId };
    if (action.verb === "approvePlan") return { action: "approvePlan", planId: action.planId };
    if (action.verb === "suspend")
      return { action: "suspend", reason: action.reason || undefined, until: endOf(action.duration) };
    const shown = shownById.get(action.proposal);
    shownById.clear();
    if (shown?.sync !== sync || shown.request.action !== action.verb)
      throw new Error("That preview is no longer known, so nothing was done. Look again.");
    const { request } = shown;
    const to = "commit" in request ? request : "to" in request ? { commit: request.to } : undefined;
    if (!hasSameStakes((await planOf(sync, action.verb, to, signal)).preview, shown.preview))
      throw new Error(`Git or ${sync} has changed since the preview, so nothing was done. Look again.`);
    return request;
  }

  async function planOf(sync: string, verb: PassAction, to: Revision | undefined, signal: AbortSignal): Promise<Plan> {
    if (verb === "rollback") {
      const revision = revisionFor(verb, viewNamed(board, sync), to ?? {});
      const { commit, settings, from, preview } = await planPin(board, sync, revision, signal);
      return { sync, request: { action: verb, commit, settings, from }, preview };
    }
    if (verb === "promote") {
      const revision = { commit: to?.commit ?? PROMOTE_NOW, settings: PROMOTED_SETTINGS };
      const { commit, preview } = await planPin(board, sync, revision, signal);
      return { sync, request: { action: verb, to: commit }, preview };
    }
    const pin = verb === "unpin" ? undefined : pinOf(viewNamed(board, sync).controls);
    const preview = await askForPreview(board, sync, pin ?? TIP, signal);
    return { sync, request: { action: verb }, preview: preview && verb === "resync" ? asResync(preview) : preview };
  }

  function inTime<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const stop = new AbortController();
    const message = `There was no answer within ${TIMEOUT_MS / 1000} s. A request that was saved still takes effect.`;
    return pTimeout(work(stop.signal), { milliseconds: TIMEOUT_MS, message, signal: life }).finally(() => stop.abort());
  }

  return {
    refusal: (sync) => inTime((signal) => refusalToSteer(board, nameSchema.parse(sync), signal)),
    pending: (sync) =>
      inTime(async (signal) => {
        const comparedAt = new Date(clusterNowMs()).toISOString();
        return { ...(await forecaster.pending(viewNamed(board, nameSchema.parse(sync)), signal)), comparedAt };
      }),
    tip: (sync) => inTime(() => forecaster.tip(nameSchema.parse(sync))),
    compare: (sync, ends) =>
      inTime((signal) => forecaster.between(viewNamed(board, nameSchema.parse(sync)), endsSchema.parse(ends), signal)),
    propose: (sync, verb, to) =>
      inTime((signal) =>
        propose(nameSchema.parse(sync), verbSchema.parse(verb), revisionSchema.nullable().parse(to), signal),
      ),
    plan: (sync, id) => inTime((signal) => pendingPlan(nameSchema.parse(sync), z.string().parse(id), signal)),
    act: (sync, action) => inTime((signal) => act(nameSchema.parse(sync), actionSchema.parse(action), signal)),
  };
}

/** A resync also undoes the drift that a pass would only report. */
function asResync(preview: Preview): Preview {
  const { drift = 0, repair = 0, ...counts } = preview.counts;
  if (drift === 0) return preview;
  const undone = { action: "repair", reason: "it was changed in the cluster" };
  const objects = preview.objects.map((it) => (it.action === "drift" ? { ...it, ...undone } : it));
  return { ...preview, objects, counts: { ...counts, repair: repair + drift } };
}

function endOf(duration: string): string | undefined {
  if (duration === "") return undefined;
  const lengthMs = parseDuration(duration);
  if (!lengthMs) throw new Error(`"${duration}" is not a duration such as 30m.`);
  return new Date(clusterNowMs() + lengthMs).toISOString();
}
