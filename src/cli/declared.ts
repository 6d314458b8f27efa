import { attempt, memoize, pick } from "es-toolkit";
import { Parents } from "../applyset/parents.ts";
import { Catalog } from "../catalog/catalog.ts";
import { InputStore } from "../inputs/store.ts";
import { connect, type Cluster } from "../kube/cluster.ts";
import type { ClusterChoice } from "../kube/kubeconfig.ts";
import { messageOf } from "../model/errors.ts";
import { printable } from "../model/text.ts";
import { followsConfigMaps, type Settings } from "../settings/schema.ts";
import type { Sources } from "../source/source.ts";
import { WorkQueue } from "../time/work-queue.ts";
import { say } from "./terminal.ts";

/** The settings with every sync of the file, the generators and the definitions. */
export async function withAllSyncs(written: Settings, choice: ClusterChoice, sources: Sources): Promise<Settings> {
  const { namespace } = written;
  let cluster: Cluster | undefined;
  const api = (): Cluster["api"] => (cluster ??= connect(choice)).api;
  const [noCluster] = followsConfigMaps(written) ? attempt(api) : [];
  if (noCluster && !written.allowDefinitions) throw noCluster;
  if (noCluster) warn(`The definitions are left out. ${messageOf(noCluster)}`);
  const settings = noCluster ? { ...written, allowDefinitions: false } : written;
  const life = new AbortController();
  const inputs = new InputStore({ api, namespace, watch: false });
  try {
    const parents = followsConfigMaps(settings) ? new Parents(api(), namespace, false) : undefined;
    await parents?.feed.ready();
    const around = { api, inputs, sources, queue: new WorkQueue(), signal: life.signal, watch: false };
    const catalog = new Catalog(settings, { ...around, statuses: () => parents?.known ?? [] });
    await catalog.follow(settings).finally(() => catalog.close());
    // Going on without its syncs, a pass could prune what has moved to one of them.
    for (const { failure } of catalog.generators) if (failure) throw failure;
    for (const { message } of catalog.listing.problems) warn(message);
    for (const { error } of catalog.listing.broken.values()) if (error.retry) warn(error.message);
    return { ...written, ...pick(catalog.settings, ["syncs", "refused", "definitions", "clusterListing"]) };
  } finally {
    life.abort();
    cluster?.close();
  }
}

/** `sync` reads the definitions once for each round. */
const warn = memoize((message: string): void => say(printable(message, 1000)));
