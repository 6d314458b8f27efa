import type { Parent } from "../applyset/parent.ts";
import type { ClaimBoard } from "../claims/board.ts";
import { factsOf } from "../claims/question.ts";
import { core, nameOf } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { HOME, setRefIn } from "../model/cluster.ts";
import { SyncError, UsageError } from "../model/errors.ts";
import { keyOf } from "../model/identity.ts";
import { textAt } from "../model/json.ts";
import type { Live } from "../model/live.ts";
import { LABEL } from "../model/names.ts";
import { only, type Outcome } from "../model/outcome.ts";
import { planPrune, type PrunePlan, type Ruling } from "../prune/plan.ts";
import { prune } from "../prune/prune.ts";
import { findLostMembers } from "../reconcile/scope.ts";
import { KeptValues } from "../render/helm/kept-values.ts";
import { SavedRenders } from "../render/helm/saved-renders.ts";
import { CLUSTER_CHANGED } from "../state/move.ts";
import type { SyncState } from "../state/reducer.ts";
import { reportIn } from "../status/document.ts";
import { EarlierSettings } from "../status/earlier-settings.ts";
import type { StatusStore } from "../status/store.ts";
import { MemberSet } from "../target/member-set.ts";
import type { Destination } from "./destination.ts";
import type { Manager } from "./manager.ts";
import { deleteRemoteParent, inRecordedCluster } from "./recorded-cluster.ts";
import { forgetDeleteHooks, withDeleteHooks, type HookRequest } from "./removal-hooks.ts";

export interface Removal {
  readonly prune: boolean;
  readonly approval: string | undefined;
  readonly hooks?: HookRequest;
  /** Leaves the members as they are, marks and all, and does not contact their cluster. */
  readonly isStatusOnly?: boolean;
  /** Set when the agent retires the sync: when it was last made sure that the sync is gone. */
  readonly retiredMs?: number;
  /** A reason to think that the sync has gone by mistake, which holds every member. */
  readonly suspicion?: string | undefined;
}

interface Status {
  readonly parent: Parent;
  readonly store: StatusStore;
}

export interface RemovalResult {
  readonly outcomes: readonly Outcome[];
  readonly isDone: boolean;
}

/** Releases or prunes a sync's members, and then deletes its status. While any member is left, the status stays. */
export async function removeSync(
  manager: Manager,
  status: Status,
  removal: Removal,
  signal: AbortSignal,
): Promise<RemovalResult> {
  const { parent, store } = status;
  const call = { signal, fence: parent.fence };
  await store.open(call);
  if (removal.isStatusOnly && parent.stored) {
    await forgetSync(manager, parent, call, false);
    return { outcomes: [], isDone: true };
  }
  const { record, progress } = store.state;
  // With no settings file, the cluster's name may mean nothing.
  const via = manager.fleet().settings.file === undefined ? progress.reached?.secret : undefined;
  return inRecordedCluster(manager.destinations, { ...record, sync: parent.sync, via }, call, (where) => {
    where.members.addSet(parent.setId);
    return removeFrom(manager, { ...status, where }, removal, call).finally(() =>
      where.members.removeSet(parent.setId),
    );
  });
}

async function removeFrom(
  manager: Manager,
  { parent, store, where }: Status & { readonly where: Destination },
  removal: Removal,
  call: Call,
): Promise<RemovalResult> {
  const { cluster, namespace, parents } = manager;
  const set = new MemberSet(where, parent.sync, store.state.record.tenancy ?? {});
  await findLostMembers(set, store, [], 0);
  const { scope } = store.state.record;
  if (!parent.stored && scope.kinds.length === 0) {
    const names = parents.known.map(({ name }) => name).join(", ") || "none";
    throw new UsageError(`There is no sync "${parent.sync}" in the namespace ${namespace}. It has: ${names}.`);
  }
  if (removal.prune) await refuseIfWanted(manager, parent.sync, removal, call);
  await store.checkpoint("BeforeFirstWrite", call);
  const [unlisted] = (await set.observe(scope)).values();
  if (unlisted) throw unlisted;

  const clusterId = (): Promise<string | undefined> => Promise.resolve(store.state.record.cluster?.id);
  const kept = new KeptValues({ cluster: set.cluster, clusterId }, () => scope.namespaces);
  // Released objects keep their own values.
  const areValuesKept =
    !removal.prune || (await new SavedRenders(cluster.api, namespace, parent.sync, kept.keep).prepareLoss(call));
  const members = (): Live[] => set.stale(scope, new Set());
  const plan = (): Promise<PrunePlan> => planRemoval(manager.board, set, store.state, members(), removal, call);
  const carryOut = (it: typeof plan): Promise<Outcome[]> =>
    prune({ cluster: set.cluster, members: set.members, store, plan: it, inTurn: (_, work) => work() }, call);
  const outcomes = await (removal.prune
    ? withDeleteHooks(manager, { parent, store, where }, removal.hooks, { plan, carryOut }, call)
    : carryOut(plan));

  const isDone = members().every((live) => live.terminating) && only(outcomes, "failed").length === 0;
  if (only(outcomes, "pruned").length > 0) store.dispatch({ type: "Uninstalled" });
  if (isDone) await deleteRemoteParent(where, parent.sync, call);
  await (isDone ? forgetSync(manager, parent, call, areValuesKept) : store.checkpoint("AfterPass", call));
  const left = (store.state.record.left ?? []).map(({ cluster: { name } = { name: HOME } }): Outcome => {
    const reason = `the sync had left the cluster ${name}, whose members stay as they are`;
    return { ref: setRefIn(parent.sync, name), action: "retained", reason };
  });
  return { outcomes: [...outcomes, ...left], isDone };
}

/** Deletes all that is stored of a sync which has no members left. Its charts' output stays if that has the only copy of a password. */
export async function forgetSync(manager: Manager, parent: Parent, call: Call, areValuesKept = true): Promise<void> {
  const { cluster, namespace } = manager;
  if (areValuesKept) await new SavedRenders(cluster.api, namespace, parent.sync).clear(call);
  await new EarlierSettings(cluster.api, namespace, parent.sync).delete(call);
  await forgetDeleteHooks(manager, parent.sync, call);
  await parent.delete(call);
}

/** After a rename, the new sync is waiting for the very objects that a prune would delete. */
async function refuseIfWanted(
  { cluster, namespace, fleet }: Manager,
  sync: string,
  { retiredMs }: Removal,
  call: Call,
): Promise<void> {
  const failed = { ...call, selector: `${LABEL.phase}=Failed` };
  const { items } = await cluster.api.list(core("configmaps", namespace), failed, (it) =>
    reportIn(it)?.errors.some(({ owner }) => owner === sync)
      ? [textAt(it, "metadata", "labels", LABEL.sync) ?? nameOf(it)]
      : [],
  );
  // When the agent retires a sync, what its own syncs declare is spared object by object.
  const spared = retiredMs === undefined ? [] : fleet().settings.syncs.map(({ name }) => name);
  const taker = items.flat().find((name) => !spared.includes(name));
  if (!taker) return;
  const problem = `The sync ${taker} declares objects of ${sync}. Run this without --prune, so that it can take them over.`;
  throw new SyncError("OwnedByOther", problem);
}

/** It writes nothing. `takers` gives, by key, the sync that declares a member. */
export async function planRemoval(
  board: ClaimBoard,
  set: MemberSet,
  { record: { holds, waiting, pruneLimit, protectKinds, tenancy, left, cluster }, progress }: SyncState,
  members: readonly Live[],
  { prune: isPrune, approval, retiredMs, suspicion }: Removal,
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
