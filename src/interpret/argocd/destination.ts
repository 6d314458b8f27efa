// From an Application's `destination` to the declared cluster that it means.

import { groupBy } from "es-toolkit";
import type { ClusterFacts, ClusterListing } from "../../model/cluster-facts.ts";
import { secretNamedBy } from "../../model/cluster.ts";
import type { SyncLimit } from "../../model/sync-limits.ts";
import { printable } from "../../model/text.ts";
import { isOwnCluster, OWN_CLUSTER } from "../../render/argocd/destination.ts";

export interface Destination {
  readonly name?: string | undefined;
  readonly server?: string | undefined;
}

export interface ArgocdCluster extends Pick<ClusterFacts, "name" | "isOwn" | "project" | "only"> {
  readonly server: string;
  /** Set if a review could not list the clusters. Only one of `name` and `server` is then its real one. */
  readonly isAssumed?: boolean;
}

const INDEXES = new WeakMap<readonly ClusterFacts[], Partial<Record<string, ClusterFacts[]>>>();

/** A cluster that has no `server` goes by its name there too. */
export function serverOf({ name, server, isOwn }: ClusterFacts): string {
  return isOwn ? OWN_CLUSTER.server : (server ?? name);
}

function keyOf({ name = "", server }: Destination): string {
  if (!server) return `name ${name}`;
  return `server ${isOwnCluster({ server }) ? OWN_CLUSTER.server : server.replace(/\/+$/, "")}`;
}

function matchesOf(all: readonly ClusterFacts[], destination: Destination): ClusterFacts[] {
  const index = INDEXES.get(all) ?? {
    ...groupBy(all, ({ name }) => keyOf({ name })),
    // Argo CD's objects know the agent's own cluster by another name only if Argo CD did.
    ...groupBy(
      all.filter(({ isOwn, server }) => !isOwn || server),
      (it) => keyOf({ server: serverOf(it) }),
    ),
  };
  INDEXES.set(all, index);
  return index[keyOf(destination)] ?? [];
}

/** Or else a sentence on what the Application waits for. */
export function clusterAt(listing: ClusterListing, destination: Destination, project: string): ArgocdCluster | string {
  const matches = matchesOf(listing.all, destination);
  const written = destination.name || (destination.server ?? "");
  const shown = printable(written.replace(/\/\/[^/]*@/, "//"), 200);
  if (destination.name && new Set(matches.map(serverOf)).size > 1)
    return `Several clusters are called ${shown}. Rename all but one.`;
  // Each project may have a login of its own for one server.
  const found = matches.find((it) => it.project === project) ?? matches.find((it) => !it.project) ?? matches[0];
  if (found) {
    const { name, isOwn, only } = found;
    return { name, isOwn, only, project: found.project, server: serverOf(found) };
  }
  if (isOwnCluster(destination)) return { ...OWN_CLUSTER, isOwn: true };
  if (listing.assumesRest && !secretNamedBy(shown))
    return { name: shown, server: written, isOwn: false, isAssumed: true };
  if (listing.unread) return `It is not known whether the cluster ${shown} is declared. ${listing.unread}`;
  const entry = destination.name ? "" : ' with this "server"';
  return `Its destination ${shown} is no declared cluster. Add the namespace of Argo CD's Secret for it to "clusterNamespaces", or an entry${entry} to "clusters".`;
}

/** What the cluster's Secret leaves open of it. */
export function limitsIn({ name, only }: ArgocdCluster): SyncLimit[] {
  if (!only) return [];
  const allow = [
    ...only.namespaces.map((namespace) => ({ scope: "namespaced" as const, namespace })),
    ...(only.clusterResources ? [{ scope: "cluster" as const }] : []),
  ];
  return [{ name: `the namespaces of the cluster ${name}`, allow }];
}
