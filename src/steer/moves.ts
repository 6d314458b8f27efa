import type { Revision } from "../model/revision.ts";
import { isCommitId, shortId } from "../model/source.ts";
import { PROMOTE_NOW } from "../state/promotion.ts";
import { attemptedRevision } from "../state/tried-settings.ts";
import type { Board } from "./board.ts";
import { askForPreview, viewNamed } from "./exchange.ts";
import { isPlanned, mayDelete, PROMOTED_SETTINGS, type Preview } from "./preview.ts";
import { objectionTo } from "./requests.ts";

/** A revision to pin, and what going there would do. */
export interface PinPlan extends Revision {
  /** The revision that the sync was at when the preview was asked for. */
  readonly from: Revision | undefined;
  /** Undefined if there is no agent to make one. */
  readonly preview: Preview | undefined;
  readonly needsConsent: boolean;
}

/** Throws if there is no such revision, or it cannot be had. */
export async function planPin(board: Board, name: string, revision: Revision, signal: AbortSignal): Promise<PinPlan> {
  const [view, { commit }] = [viewNamed(board, name), revision];
  const isPromotion = revision.settings === PROMOTED_SETTINGS;
  const objection = objectionTo(isPromotion ? { action: "promote", to: commit } : { action: "pin", commit }, view);
  if (objection) throw new Error(objection.message);
  const preview = await askForPreview(board, name, revision, signal);
  if (!preview && isCommitId(commit) && commit.length < 40)
    throw new Error(`${commit} is not in the history of ${name}, and no agent can look it up. Give the full id.`);
  if (preview && !isPlanned(preview) && commit === PROMOTE_NOW)
    throw new Error(`Nothing was promoted to ${name}. ${preview.errors.join(" ")}`);
  if (preview && !isPlanned(preview))
    throw new Error(`${name} cannot go to ${shortId(commit)}, and was left as it was. ${preview.errors.join(" ")}`);
  const from = attemptedRevision(view.report);
  return {
    ...revision,
    commit: preview?.commit?.id ?? commit,
    from,
    preview,
    needsConsent: !preview || mayDelete(preview),
  };
}
