import type { Call } from "../kube/client.ts";
import { HOME } from "../model/cluster.ts";
import { SyncError } from "../model/errors.ts";
import { isIn } from "../state/move.ts";
import type { SetRecord } from "../state/record.ts";
import type { Destination } from "./destination.ts";
import type { Destinations } from "./destinations.ts";

/** The members that a record speaks of. `via` is another name for their cluster. */
export interface RecordedSet extends Pick<SetRecord, "cluster"> {
  readonly sync: string;
  readonly via?: string | undefined;
}

/** Works in the cluster that a record speaks of. Throws if its name has come to stand for another, or the set is no longer ours. */
export function inRecordedCluster<T>(
  destinations: Destinations,
  set: RecordedSet,
  { signal }: Call,
  work: (destination: Destination) => Promise<T>,
): Promise<T> {
  return destinations.using({ cluster: set.via ?? set.cluster?.name }, async (destination) => {
    const { cluster, parents } = await destination.reach(signal);
    // Guard: a sync's members are looked for only in the very cluster that it applied them to.
    if (!isIn(set, cluster))
      throw new SyncError("ClusterNotFound", `The name ${set.cluster?.name ?? HOME} now stands for another cluster.`);
    const refusal = parents?.all.refusalOf(set.sync, parents.home);
    if (refusal) throw refusal;
    return work(destination);
  });
}

/** For a set that has no members left. */
export async function deleteRemoteParent({ arrival }: Destination, sync: string, call: Call): Promise<void> {
  await arrival?.parents?.all.delete(sync, arrival.parents.home, call);
}
