import { groupBy, memoize, uniq } from "es-toolkit";
import pMap from "p-map";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { collectionOf } from "../kube/discovery.ts";
import { tolerate } from "../kube/errors.ts";
import { ownCluster } from "../kube/tenant.ts";
import type { KindInfo } from "../model/desired.ts";
import { keyOf } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import { isCustomResource } from "../plan/leaving.ts";
import { dependentOf, mayOwnStorage, STORAGE, type Dependent } from "../plan/storage.ts";

/** Why deleting some of these could make the garbage collector delete storage, by key. */
export async function ownedStorage(
  doomed: readonly Live[],
  cluster: Cluster,
  call: Call,
): Promise<Map<string, string>> {
  const places = Object.entries(groupBy(doomed.filter(mayOwnStorage), ({ namespace }) => namespace));
  const reasons = await pMap(places, ([namespace, lives]) => reasonsIn(namespace, lives, cluster, call), {
    concurrency: 4,
  });
  return new Map(reasons.flat());
}

async function reasonsIn(
  namespace: string,
  doomed: readonly Live[],
  cluster: Cluster,
  call: Call,
): Promise<[string, string][]> {
  let doubt: string | undefined;
  const list = memoize(async (id: string): Promise<Map<string, Dependent>> => {
    const kind = cluster.discovery.kind(id);
    // What is in a namespace can own only what is in that namespace.
    if (!kind || (namespace !== "" && !kind.namespaced)) return new Map();
    const found = await dependents(kind, namespace, cluster, call);
    if (!found) doubt ??= `it may own storage, and listing ${kind.plural} is forbidden`;
    return new Map(found?.map((it) => [it.uid, it]));
  });
  // An operator often owns claims through a StatefulSet. A StatefulSet owns them itself.
  const climbs = doomed.some(isCustomResource);
  const byUid = new Map<string, string>();
  const blameOwners = async ({ owners }: Dependent, reason: string): Promise<void> => {
    for (const { uid, kind } of owners) {
      if (byUid.has(uid)) continue;
      byUid.set(uid, reason);
      const owner = climbs && (await list(kind)).get(uid);
      if (owner) await blameOwners(owner, reason);
    }
  };
  for (const id of STORAGE)
    for (const it of (await list(id)).values()) await blameOwners(it, `it would take ${it.label} with it`);
  return doomed.flatMap((live) => {
    const reason = byUid.get(live.uid) ?? doubt;
    return reason ? [[keyOf(live), reason]] : [];
  });
}

/** Undefined if neither the sync's account nor the agent may list them. */
async function dependents(
  kind: KindInfo,
  namespace: string,
  cluster: Cluster,
  call: Call,
): Promise<Dependent[] | undefined> {
  for (const api of uniq([cluster.api, ownCluster(cluster).api])) {
    const listing = await api
      .list(collectionOf(kind, namespace), { ...call, metadataOnly: true }, (it) => dependentOf(it, kind))
      .catch(tolerate(403));
    if (listing) return listing.items;
  }
  return undefined;
}
