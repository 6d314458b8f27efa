import { OwnedBySync } from "../model/errors.ts";
import { only } from "../model/outcome.ts";
import { STUCK_AFTER_MS } from "../prune/leaving.ts";
import type { PassResult } from "../state/pass-result.ts";
import { CATALOG } from "../state/wait.ts";

/** When a sync runs again although Git has not changed. */
export interface NextPass {
  readonly when: "now" | "afterBackOff" | { readonly afterMs: number };
  /** Whether the back-off starts over. */
  readonly hasRecovered: boolean;
  /** Also as soon as one of these changes. */
  readonly syncs: readonly string[];
}

export function nextPassAfter({ failure, problems, outcomes, pause, claimants = [] }: PassResult): NextPass {
  // No watch on a source's credentials starts a pass.
  if (pause?.wait.reason === "WaitingForInput") return { when: "afterBackOff", hasRecovered: false, syncs: [] };
  // Such a pass tells nothing of how its repairs went.
  if (pause?.when === "before") return { when: { afterMs: Infinity }, hasRecovered: false, syncs: [] };
  const errors = [...(failure ? [failure] : []), ...problems, ...only(outcomes, "failed").map(({ error }) => error)];
  const owners = errors.flatMap((it) => (it instanceof OwnedBySync ? [it.owner] : []));
  // A sync that is suspended, or does not run yet, can be put right with no change to any status.
  const isInDoubt = only(outcomes, "held").some(({ hold }) => hold.code === "MayHaveMoved");
  const syncs = [...new Set([...owners, ...claimants, ...(isInDoubt ? [CATALOG] : [])])];

  // What was just pruned may have been in the way of what failed.
  const hasPruned = only(outcomes, "pruned").length > 0;
  if (hasPruned && only(outcomes, "failed").length > 0) return { when: "now", hasRecovered: true, syncs };
  const isUnsettled = isInDoubt || pause?.wait.reason === "WaitingForSync";
  if (isUnsettled || errors.some(({ retry }) => retry)) return { when: "afterBackOff", hasRecovered: hasPruned, syncs };
  const mayGetStuck = only(outcomes, "leaving").some(({ stuck }) => !stuck);
  return { when: { afterMs: mayGetStuck ? STUCK_AFTER_MS + 1000 : Infinity }, hasRecovered: true, syncs };
}
