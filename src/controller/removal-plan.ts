import type { ClaimBoard } from "../claims/board.ts";
import { factsOf } from "../claims/question.ts";
import type { Call } from "../kube/client.ts";
import { keyOf } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import { planPrune, type PrunePlan, type Ruling } from "../prune/plan.ts";
import { CLUSTER_CHANGED } from "../state/move.ts";
import type { SyncState } from "../state/reducer.ts";
import type { MemberSet } from "../target/member-set.ts";

/** What is to become of all the members of a set. */
export interface RemovalTerms {
  readonly prune: boolean;
  readonly approval: string | undefined;
  /** Set when the agent retires the sync: when it was last made sure that the sync is gone. */
  readonly retiredMs?: number;
  /** A reason to think that the sync has gone by mistake, which holds every member. */
  readonly suspicion?: string | undefined;
}

/** It writes nothing. `takers` gives, by key, the sync that declares a member. */
export async function planRemoval(
  board: ClaimBoard,
  set: MemberSet,
  { record: { holds, waiting, pruneLimit, protectKinds, tenancy, left, cluster }, progress }: SyncState,
  members: readonly Live[],
  { prune: isPrune, approval, retiredMs, suspicion }: RemovalTerms,
  call: Call,
): Promise<PrunePlan & { readonly takers?: ReadonlyMap<string, string> }> {
  const release = (live: Live): Ruling => ({ live, verdict: { do: "release" } });
  if (!isPrune) return { rulings: members.map(release), holds };

  const objects = await set.describe(members, call);
  const question = {
    type: "prune",
    asker: set.sync,
    objects,
    cluster,
    repo: progress.source.repo,
    serviceAccount: tenancy?.serviceAccount,
  } as const;
  const own = { sync: set.sync, objects: new Map(), configMaps: [], brokenTexts: [], isRendered: true };
  const claims = await board.claimsOn(question, {
    freshness: { notBeforeMs: retiredMs ?? 0, heardMs: 0 },
    own,
    signal: call.signal,
  });
  const facts = factsOf(claims, objects, set.sync);
  const plan = planPrune(members, {
    ...(await set.inspect(members, call)),
    ...facts,
    // A removal that Git declares is all of the sync's members, and no accident for that.
    policy: { prune: true, pruneLimit: retiredMs === undefined ? pruneLimit : "100%", protectKinds },
    holds,
    waiting,
    memberCount: members.length,
    // Guard: a sync whose change of cluster nobody has approved deletes nothing when it goes.
    suspicion: suspicion ?? (left && CLUSTER_CHANGED),
    isPartial: false,
    applyFailed: false,
    approval,
  });
  // No sync will be left to wait for these, or to leave them alone.
  const stays = ({ live, verdict }: Ruling): boolean =>
    verdict.do === "ignore" || (facts.declaredBy.has(keyOf(live)) && !live.terminating);
  return {
    rulings: plan.rulings.map((ruling) => (stays(ruling) ? release(ruling.live) : ruling)),
    holds: plan.holds,
    takers: facts.declaredBy,
  };
}
