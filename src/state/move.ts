import { partition, pick } from "es-toolkit";
import type { ClusterIdentity } from "../model/cluster.ts";
import { emptyRecord, type LeftCluster, type SetRecord } from "./record.ts";

/** Stands for the rendering settings, so that a sync which is aimed at another cluster passes its gates anew. */
const MOVED = "moved";
const MOST_LEFT = 10;

export const CLUSTER_CHANGED = "the sync has come to deploy to another cluster";

export function isIn(record: Pick<SetRecord, "cluster">, cluster: ClusterIdentity | undefined): boolean {
  return record.cluster?.id === cluster?.id;
}

/**
 * The record for a sync that finds itself in this cluster. In another one than before, nothing that it knew of its
 * members holds: it searches as after the loss of its status, and remembers the cluster that it has left.
 */
export function recordFor(record: SetRecord, cluster: ClusterIdentity | undefined): SetRecord {
  if (isIn(record, cluster)) return record.cluster?.name === cluster?.name ? record : { ...record, cluster };
  const { scope, tenancy, renderSettings } = record;
  const former: LeftCluster[] = scope.kinds.length > 0 ? [{ cluster: record.cluster, scope, tenancy }] : [];
  const isReturn = (it: LeftCluster): boolean => it.sync === undefined && isIn(it, cluster);
  const [[returned], others] = partition([...(record.left ?? []), ...former], isReturn);
  const left = others.slice(-MOST_LEFT);
  return {
    ...emptyRecord(),
    ...pick(record, ["tenancy", "enforcedCommit", "admitted", "releaseName", "clusterSecrets", "hasDeleteHooks"]),
    ...pick(record, ["protectKinds", "pruneLimit"]),
    renderSettings: renderSettings && record.cluster?.name !== cluster?.name ? MOVED : renderSettings,
    // It may move on before a pass has looked for the members here, and must not forget that there are some.
    ...(returned && { scope: returned.scope }),
    cluster,
    left: left.length > 0 ? left : undefined,
  };
}
