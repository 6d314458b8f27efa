import { SyncError } from "./errors.ts";
import type { ObjectRef } from "./identity.ts";
import { matchesWildcard } from "./wildcard.ts";

/** The name of the cluster that the agent runs in. It is Argo CD's too. */
export const HOME = "in-cluster";

/** Another cluster than the agent's own. */
export type ClusterIdentity = {
  readonly name: string;
  /** The UID of its `kube-system` Namespace, which outlasts every address and credential. */
  readonly id: string;
};

/** A Secret with a kubeconfig, which a sync may name in place of a declared cluster. */
export interface ClusterSecret {
  readonly namespace: string;
  readonly secret: string;
  readonly key?: string | undefined;
}

/** Undefined for the agent's own cluster. */
export function remoteOf({ cluster }: { readonly cluster?: string | undefined }): string | undefined {
  return cluster === HOME ? undefined : cluster;
}

export function clusterNameOf({ namespace, secret, key }: ClusterSecret): string {
  return `secret:${namespace}/${secret}${key === undefined ? "" : `/${key}`}`;
}

export function secretNamedBy(cluster: string): ClusterSecret | undefined {
  const [, namespace, secret, key] = /^secret:([-a-z0-9]+)\/([a-z0-9][-.a-z0-9]*)(?:\/([-.\w]+))?$/.exec(cluster) ?? [];
  return namespace && secret ? { namespace, secret, key } : undefined;
}

/** In a pattern, `*` stands for any text. It covers a Secret that is named outright only if it starts as that name does. */
export function isAmong(cluster: string, patterns: readonly string[]): boolean {
  return patterns
    .filter((it) => it.startsWith("secret:") === cluster.startsWith("secret:"))
    .some((it) => matchesWildcard(it, cluster));
}

/** Stands in a list of objects for all that a sync has in a cluster which it has left. */
export function setRefIn(sync: string, cluster: string): ObjectRef {
  return { group: "", kind: "ApplySet", namespace: "", name: `${sync} in ${cluster}` };
}

/** A whole cluster cannot be used. All its syncs fail with this one error, until it is back. */
export class ClusterOutage extends SyncError {
  constructor({ reason, message }: Pick<SyncError, "reason" | "message">) {
    super(reason, message, { retry: true });
  }
}
