import type { Parent } from "../applyset/parent.ts";
import { core, nameOf } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { SyncError, UsageError } from "../model/errors.ts";
import { textAt } from "../model/json.ts";
import type { Live } from "../model/live.ts";
import { LABEL } from "../model/names.ts";
import { only, type Outcome } from "../model/outcome.ts";
import type { PrunePlan } from "../prune/plan.ts";
import { prune } from "../prune/prune.ts";
import { findLostMembers } from "../reconcile/scope.ts";
import { KeptValues } from "../render/helm/kept-values.ts";
import { SavedRenders } from "../render/helm/saved-renders.ts";
import { reportIn } from "../status/document.ts";
import { EarlierSettings } from "../status/earlier-settings.ts";
import type { StatusStore } from "../status/store.ts";
import { MemberSet } from "../target/member-set.ts";
import type { Destination } from "./destination.ts";
import { releaseLeftClusters } from "./left-clusters.ts";
import type { Manager } from "./manager.ts";
import { deleteRemoteParent, inRecordedCluster } from "./recorded-cluster.ts";
import { forgetDeleteHooks, withDeleteHooks, type HookRequest } from "./removal-hooks.ts";
import { planRemoval, type RemovalTerms } from "./removal-plan.ts";

export interface Removal extends RemovalTerms {
  readonly hooks?: HookRequest;
  /** Leaves the members as they are, marks and all, and does not contact their cluster. */
  readonly isStatusOnly?: boolean;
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
  // With no status, only the settings can say where its members are.
  const declared = !parent.stored && manager.fleet().settings.syncs.find(({ name }) => name === parent.sync);
  if (declared) {
    const { cluster } = await manager.destinations.of(declared).reach(signal);
    store.dispatch({ type: "ClusterReached", cluster, reached: undefined });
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
  const left = isDone ? await releaseLeftClusters({ manager, sync: parent.sync, store }, call) : [];
  if (isDone) await deleteRemoteParent(where, parent.sync, call);
  await (isDone ? forgetSync(manager, parent, call, areValuesKept) : store.checkpoint("AfterPass", call));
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
