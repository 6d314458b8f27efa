import type { HashKey } from "../applyset/hash-key.ts";
import { Members } from "../applyset/members.ts";
import { RemoteParents } from "../applyset/remote-parent.ts";
import { Search } from "../applyset/search.ts";
import type { Arrival } from "../claims/same-cluster.ts";
import type { ClusterDirectory } from "../clusters/directory.ts";
import { RemoteCluster } from "../clusters/remote.ts";
import type { ClusterTurns } from "../clusters/turns.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { ClusterOutage } from "../model/cluster.ts";
import { HealthWatches } from "../monitor/watches.ts";
import { ServedApis } from "../render/helm/capabilities.ts";
import type { WatchedCluster } from "../target/cluster-target.ts";
import { abortable } from "../time/waits.ts";
import { WorkQueue } from "../time/work-queue.ts";

/** What all destinations have of the agent's own cluster. */
export interface Home {
  readonly cluster: Cluster;
  readonly namespace: string;
  readonly watch: boolean;
  readonly hashKey: HashKey;
  readonly queue: WorkQueue;
  readonly directory: ClusterDirectory;
  readonly turns: ClusterTurns;
  readonly syncNames: () => string[];
  /** The identity of that cluster. */
  readonly id: () => Promise<string>;
  /** Changes how another cluster is written to, as for a dry run. */
  readonly adapt: (cluster: Cluster) => Cluster;
}

/** One cluster that syncs deploy to, with all that they share of it. Each is watched once. */
export class Destination implements WatchedCluster {
  readonly cluster: Cluster;
  readonly home: Cluster;
  readonly namespace: string;
  readonly watch: boolean;
  readonly hashKey: HashKey;
  readonly syncNames: () => string[];
  readonly signal: AbortSignal;
  readonly members: Members;
  readonly healthWatches: HealthWatches;
  readonly search: Search;
  readonly servedApis: ServedApis;
  /** Another cluster has its own, so that no sync waits in line behind one that hangs. */
  readonly queue: WorkQueue;
  /** Undefined for the agent's own cluster. */
  readonly remote: RemoteCluster | undefined;
  /** Undefined until it has been reached. */
  arrival: Arrival | undefined;
  /** When it was opened, or last came back. */
  inTouchSinceMs = Date.now();
  readonly #homeId: Home["id"];
  readonly #parents: RemoteParents;
  readonly #listeners = new Set<() => void>();
  readonly #life = new AbortController();

  /** The members of the sets with these ids are indexed from the start. */
  constructor(home: Home, name: string | undefined, setIds: readonly string[]) {
    const { namespace, watch, directory, turns } = home;
    const onChange = watch ? (): void => this.#changed() : undefined;
    this.remote =
      name === undefined
        ? undefined
        : new RemoteCluster(name, { directory, home: home.cluster, untilGreeting: turns.untilGreeting, onChange });
    const cluster = (this.cluster = this.remote ? home.adapt(this.remote.cluster) : home.cluster);
    this.home = home.cluster;
    this.namespace = namespace;
    this.watch = watch;
    this.hashKey = home.hashKey;
    this.syncNames = home.syncNames;
    this.signal = this.#life.signal;
    const answers = (): Promise<boolean> =>
      this.reach(this.signal).then(
        () => true,
        () => false,
      );
    this.queue = this.remote ? new WorkQueue(turns.of(answers)) : home.queue;
    this.members = new Members(cluster, setIds, watch);
    this.healthWatches = new HealthWatches(cluster, this.members);
    this.search = new Search(cluster, this.members.selector);
    this.servedApis = new ServedApis(cluster, this.queue, this.signal);
    this.#homeId = home.id;
    this.#parents = new RemoteParents(cluster, namespace, watch);
  }

  get outage(): ClusterOutage | undefined {
    return this.remote?.outage;
  }

  /** Its cluster is back from an outage, or its name has come to stand for another. Either takes a new destination. */
  get isSpent(): boolean {
    return this.remote?.isSpent ?? false;
  }

  /** Throws if the cluster is out of reach. */
  async reach(signal: AbortSignal): Promise<Arrival> {
    const { remote } = this;
    if (!remote) return (this.arrival ??= { cluster: undefined });
    const [id, home] = await Promise.all([remote.reach(signal), abortable(this.#homeId(), signal)]);
    if (id === home) return (this.arrival ??= { cluster: undefined });
    this.arrival ??= { cluster: { name: remote.name, id }, parents: { all: this.#parents, home } };
    await abortable(this.#parents.feed.ready(), signal);
    return this.arrival;
  }

  /** Hears when it is lost, reached or spent. Answers with the way to stop. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Connections that were open while the cluster was out of reach may be dead with no sign of it. */
  reconnect(): void {
    this.inTouchSinceMs = Date.now();
    for (const it of [this.servedApis, this.members]) it.reconnect();
  }

  close(): void {
    this.#life.abort();
    for (const it of [this.members, this.healthWatches, this.#parents.feed, this.remote?.cluster]) it?.close();
  }

  #changed(): void {
    if (!this.outage) this.inTouchSinceMs = Date.now();
    for (const listener of this.#listeners) listener();
  }
}
