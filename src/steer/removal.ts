import { randomUUID } from "node:crypto";
import { isNewer } from "../kube/feed.ts";
import { messageOf } from "../model/errors.ts";
import { ANNOTATION } from "../model/names.ts";
import { concludeApproval } from "./approved.ts";
import type { Board } from "./board.ts";
import { annotate, isRefreshed } from "./exchange.ts";
import type { SteeringResult } from "./requests.ts";
import type { SyncView } from "./view.ts";

/** Approves what is held of a sync that Git has dropped. Its status names no agent, and goes with its last member. */
export async function approveRemoval(board: Board, before: SyncView, signal: AbortSignal): Promise<SteeringResult> {
  const { name, report } = before;
  const request = { [ANNOTATION.approvePrune]: report.heldId ?? null, [ANNOTATION.refresh]: randomUUID() };
  const version = await annotate(board, name, request, signal);
  const look = (): SteeringResult | undefined => {
    const view = board.get(name);
    if (!view) return { outcome: "done", message: `Pruned. The sync ${name} is removed.`, view: before };
    if (isNewer(version, view.version) || !isRefreshed(view)) return undefined;
    if (view.controls.approval !== undefined)
      return { outcome: "failed", message: `The approval is saved, but has to wait. ${view.headline.message}`, view };
    return { ...concludeApproval(report, view.report), view };
  };
  return board.until(look, signal).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    throw new Error(
      `The agent of ${name} has not answered (${messageOf(error)}). The approval is saved, and still stands.`,
    );
  });
}
