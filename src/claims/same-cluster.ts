import type { Members } from "../applyset/members.ts";
import type { Parents } from "../applyset/parents.ts";
import type { Cluster } from "../kube/cluster.ts";
import { remoteOf, type ClusterIdentity } from "../model/cluster.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { within } from "../time/waits.ts";

type Aimed = Pick<SyncSettings, "cluster">;

/** A cluster that this process is connected to. */
export interface ClusterView {
  readonly cluster: Cluster;
  readonly members: Members;
  /** Who has answered there. */
  readonly arrival: { readonly cluster: ClusterIdentity | undefined } | undefined;
  reach(signal: AbortSignal): Promise<{ readonly cluster: ClusterIdentity | undefined }>;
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
export async function syncsIn<T extends Aimed & Pick<SyncSettings, "name">>(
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
