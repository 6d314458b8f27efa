import type { Members } from "../applyset/members.ts";
import type { KnownSync, Parents } from "../applyset/parents.ts";
import type { RemoteParents } from "../applyset/remote-parent.ts";
import type { Cluster } from "../kube/cluster.ts";
import { remoteOf, type ClusterIdentity } from "../model/cluster.ts";
import { statusName } from "../model/names.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { within } from "../time/waits.ts";

type Aimed = Pick<SyncSettings, "cluster">;

/** Who has answered to a cluster's name. */
export interface Arrival {
  /** Undefined if it is the agent's own cluster, under whichever name. */
  readonly cluster: ClusterIdentity | undefined;
  /** Set with it: the sets' parents there, and the id by which they name this agent. */
  readonly parents?: { readonly all: RemoteParents; readonly home: string };
}

/** A cluster that this process is connected to. */
export interface ClusterView {
  readonly cluster: Cluster;
  readonly members: Members;
  /** Who has answered there. */
  readonly arrival: Arrival | undefined;
  reach(signal: AbortSignal): Promise<Arrival>;
}

export interface ClusterViews {
  readonly own: ClusterView;
  /** Connects to none. */
  peek(sync: Aimed): ClusterView | undefined;
  of(sync: Aimed): ClusterView;
  /** Hears when some connection is of no further use. */
  onSpent(listener: () => void): void;
}

/** A cluster that is this slow may be any. */
const PATIENCE_MS = 1000;

/**
 * Those of the syncs that deploy to the cluster, under whichever name. Undefined stands for the agent's own. Only a name
 * that neither this process nor a status has heard an answer from is contacted.
 */
export async function syncsInCluster<T extends Aimed & Pick<SyncSettings, "name">>(
  cluster: ClusterIdentity | undefined,
  syncs: readonly T[],
  { views, parents }: { readonly views: ClusterViews; readonly parents: Parents },
  signal: AbortSignal,
): Promise<T[]> {
  const isThere = (sync: T): boolean | undefined => {
    const name = remoteOf(sync);
    if (name === undefined) return cluster === undefined;
    if (name === cluster?.name) return true;
    const [arrival, recorded] = [views.peek(sync)?.arrival, parents.get(sync.name)?.clusterId];
    // Guard: two names for one cluster are one cluster.
    if (arrival) return arrival.cluster?.id === cluster?.id;
    return recorded === undefined ? undefined : recorded === cluster?.id;
  };
  const ask = async (sync: T): Promise<boolean> => {
    const answer = views
      .of(sync)
      .reach(signal)
      .then(
        (it) => it.cluster?.id === cluster?.id,
        () => false,
      );
    return (await within(PATIENCE_MS, answer)) ?? true;
  };
  const verdicts = syncs.map(isThere);
  await Promise.all(
    syncs.flatMap((it, at) => (verdicts[at] === undefined ? ask(it).then((is) => (verdicts[at] = is)) : [])),
  );
  signal.throwIfAborted();
  return syncs.filter((_, at) => verdicts[at]);
}

/** Whether the members that carry a sync's id in the cluster are that sync's. The id comes from the name alone, which other agents may use too. */
export async function hasSetIn(
  cluster: ClusterIdentity | undefined,
  status: KnownSync | undefined,
  declared: SyncSettings | undefined,
  around: { readonly views: ClusterViews; readonly parents: Parents },
  signal: AbortSignal,
): Promise<boolean> {
  const name = (status ?? declared)?.name;
  if (name === undefined) return false;
  const there = around.views.peek({ cluster: cluster?.name })?.arrival?.parents;
  const isAnothers = there
    ? there.all.refusalOf(name, there.home)
    : !status && around.parents.isRemoteParent(statusName(name));
  if (isAnothers) return false;
  if (status && status.scope.kinds.length > 0) return status.clusterId === cluster?.id;
  return !declared || (await syncsInCluster(cluster, [declared], around, signal)).length > 0;
}
