import { mapAsync, noop, once } from "es-toolkit";
import type { AgentOnlySettings } from "../agent-only/settings.ts";
import { SyncGenerator } from "../catalog/generator.ts";
import { KnownClusters } from "../catalog/known-clusters.ts";
import { InputStore } from "../inputs/store.ts";
import { core, type Api } from "../kube/api.ts";
import { connect, type Cluster } from "../kube/cluster.ts";
import type { ClusterChoice } from "../kube/kubeconfig.ts";
import { reachIn } from "../kube/reach.ts";
import { asSyncError, messageOf, SyncError } from "../model/errors.ts";
import type { ObjectRef } from "../model/identity.ts";
import { isCopy, originalOf } from "../model/interpreted.ts";
import { textAt } from "../model/json.ts";
import { DECLARING_CONFIG_MAPS, LABEL, statusName } from "../model/names.ts";
import { isAllowed, tenancyOf } from "../model/tenancy.ts";
import { setIdOf } from "../objects/hash.ts";
import { followsConfigMaps, type GeneratorSettings, type Settings, type SyncSettings } from "../settings/schema.ts";
import { hasClusters } from "../settings/validate.ts";
import type { Repositories } from "../source/git/repositories.ts";
import type { RefSurroundings } from "../source/ref.ts";
import type { Sources } from "../source/source.ts";
import { WorkQueue } from "../time/work-queue.ts";
import { definition } from "./declarations.ts";
import { ForeignInputs, foreignSources, safeOf, type FoundSettings } from "./foreign.ts";
import type { Tree } from "./tree.ts";
import { listTree, type Generated } from "./walk.ts";

/** What a command that only reads has of the outside. The cluster is not looked for until it is needed. */
export class Access {
  readonly signal: AbortSignal;
  readonly #choice: ClusterChoice;
  readonly #open: (agentOnly: AgentOnlySettings) => Repositories;
  readonly #opened: Repositories[] = [];
  #cluster: Cluster | undefined;

  constructor(choice: ClusterChoice, open: (agentOnly: AgentOnlySettings) => Repositories, signal: AbortSignal) {
    this.#choice = choice;
    this.#open = open;
    this.signal = signal;
  }

  /** Throws a `UsageError` if there is none. */
  readonly cluster = (): Cluster => (this.#cluster ??= connect(this.#choice));

  /** A cluster that is configured and out of reach, as without a VPN, is waited for once and not at each request. */
  readonly #reached = once(async (): Promise<void> => {
    const asking = this.cluster().api.client.open({ method: "GET", path: "/version" }, { signal: this.signal });
    const failure = await asking.then((it) => void it.resume(), asSyncError);
    if (failure?.reason === "ClusterUnreachable") throw failure;
  });

  readonly #api = (): Api => {
    const { api } = this.cluster();
    return api.through({
      throttle: api.client.throttle,
      watchSeconds: api.client.watchSeconds,
      noteSilence: () => api.client.noteSilence(),
      send: (...args) => this.#reached().then(() => api.client.send(...args)),
      open: (...args) => this.#reached().then(() => api.client.open(...args)),
    });
  };

  sources(agentOnly: AgentOnlySettings): Sources {
    const repositories = this.#open(agentOnly);
    this.#opened.push(repositories);
    return repositories;
  }

  /** For the syncs of these settings. */
  around(written: FoundSettings): RefSurroundings {
    const options = { api: this.#api, namespace: written.namespace, watch: false };
    const { signal } = this;
    return written.isForeign
      ? { signal, sources: foreignSources(this.sources(safeOf(written))), inputs: new ForeignInputs(options) }
      : { signal, sources: this.sources(written), inputs: new InputStore(options) };
  }

  /** With no cluster to ask, an account is taken to have the right. It can then read no Secret either. */
  readonly mayWrite = async (sync: SyncSettings, ref: ObjectRef): Promise<boolean> => {
    const cluster = sync.serviceAccount !== undefined && (await this.#reached().then(this.cluster, noop));
    if (!cluster) return isWithinLimits(sync, ref);
    await cluster.discovery.refresh().catch(noop);
    return reachIn(cluster, { signal: this.signal })(tenancyOf(sync), ref);
  };

  /** The syncs that the agent has now, if it runs these settings. `others` may have applied definitions too. */
  async standing(written: FoundSettings, generated: Generated, others: readonly string[] = []): Promise<Tree> {
    const { namespace } = written;
    const options = { signal: this.signal, selector: DECLARING_CONFIG_MAPS };
    const { items } = followsConfigMaps(written)
      ? await this.#api().list(core("configmaps", namespace), options, (it) => it)
      : { items: [] };
    const treeWith = (parents: ReadonlyMap<string | undefined, string>): Tree => {
      const parentOf = (it: (typeof items)[number]): string | undefined =>
        parents.get(textAt(it, "metadata", "labels", LABEL.partOf));
      return listTree(
        written,
        generated,
        items.map((it) => definition(it, namespace, parentOf(it))),
      );
    };
    const names = [...treeWith(new Map()).nodes.keys(), ...others];
    return treeWith(new Map(names.map((name) => [setIdOf(namespace, statusName(name)), name])));
  }

  /** The same for a command that can do without a cluster. */
  standingIfAny(
    written: FoundSettings,
    generated: Generated,
    warn: (message: string) => void,
  ): Promise<Tree | undefined> {
    return this.standing(written, generated).catch((error: unknown) => {
      this.signal.throwIfAborted();
      warn(`Definitions that only the cluster has are left out. ${messageOf(error)}`);
      return undefined;
    });
  }

  async close(): Promise<void> {
    this.#cluster?.close();
    await Promise.all(this.#opened.map((it) => it.close()));
  }
}

/** What the settings alone tell of whether the sync may write a definition or a copy. */
export function isWithinLimits(sync: SyncSettings, ref: ObjectRef): boolean {
  return isAllowed(sync, isCopy(ref) ? originalOf(ref.name).namespace : ref.namespace);
}

/** Told of a generator that cannot read its repository. */
export type OnUnread = (error: SyncError, generator: GeneratorSettings) => void | Promise<void>;

/** The declared clusters, read once for a command. */
async function clustersFor(written: Settings, { inputs }: RefSurroundings): Promise<KnownClusters> {
  const clusters = new KnownClusters({ inputs, queue: new WorkQueue() }, () => written, noop);
  await clusters.start().finally(() => clusters.close());
  return clusters;
}

/**
 * Without `onUnread` it throws for such a one: what has moved to one of its syncs would seem to be gone. With it, a
 * generator goes by the clusters of the settings alone if the Secrets cannot be listed.
 */
export async function generatedBy(
  written: FoundSettings,
  around: RefSurroundings,
  onUnread: OnUnread = (error) => Promise.reject(error),
): Promise<Generated> {
  const { generators = [] } = written;
  const queue = new WorkQueue();
  const known =
    generators.some(({ of }) => hasClusters(of)) || mayHaveApplications(written)
      ? await clustersFor(written, around)
      : undefined;
  const done = (): Promise<void> => Promise.resolve();
  const clusters = { all: known?.listing?.all, failure: undefined, start: done, refresh: done };
  const lists = await mapAsync(generators, async (it) => {
    const generator = new SyncGenerator(it, { ...around, queue, clusters }, noop);
    await generator.start().finally(() => generator.close());
    const failure = generator.failure ?? (hasClusters(it.of) ? known?.failure : undefined);
    if (failure)
      await onUnread(new SyncError(failure.reason, generator.problemWith(failure).message, { cause: failure }), it);
    return generator.list() ?? [];
  });
  const listing = known?.listing;
  return { candidates: lists.flat(), clusters: listing && { ...listing, assumesRest: listing.unread !== undefined } };
}

function mayHaveApplications({ allowDefinitions = false, syncs, generators = [] }: Settings): boolean {
  const roots = [...syncs, ...generators.map(({ sample }) => sample)];
  return allowDefinitions || roots.some(({ interpret }) => interpret?.includes("argocd"));
}
