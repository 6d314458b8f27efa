import { noop } from "es-toolkit";
import { HashKey } from "../applyset/hash-key.ts";
import type { LeaseHolder } from "../applyset/lease-holder.ts";
import type { ParentPlace } from "../applyset/parent.ts";
import { Parents, type KnownSync } from "../applyset/parents.ts";
import { ClaimBoard, type IdlePublisher } from "../claims/board.ts";
import type { Fleet } from "../claims/fleet.ts";
import { Publisher } from "../claims/publisher.ts";
import { ClusterDirectory } from "../clusters/directory.ts";
import { InputStore } from "../inputs/store.ts";
import { core } from "../kube/api.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode } from "../kube/errors.ts";
import { readClusterId } from "../kube/identity.ts";
import { clusterAs } from "../kube/tenant.ts";
import { remoteOf } from "../model/cluster.ts";
import { SyncError } from "../model/errors.ts";
import { statusName } from "../model/names.ts";
import type { Revision } from "../model/revision.ts";
import { setIdOf } from "../objects/hash.ts";
import { Charts, type ChartMemory } from "../render/helm/cluster.ts";
import { Renders } from "../render/renders.ts";
import { secretsIn } from "../secrets/definitions.ts";
import { definitionOf, refuseIfBeyondLimits } from "../settings/restore.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { RefSurroundings } from "../source/ref.ts";
import type { Sources } from "../source/source.ts";
import { emptyRecord, type SetRecord } from "../state/record.ts";
import { Events } from "../status/events.ts";
import { Recipes } from "../status/recipes.ts";
import type { Audience } from "../status/store.ts";
import { WorkQueue } from "../time/work-queue.ts";
import { Destinations } from "./destinations.ts";
import { EndedSyncs } from "./ended.ts";
import { Followers } from "./followers.ts";
import { LookAhead } from "./look-ahead.ts";
import { OtherController } from "./other-controller.ts";
import { restore, Revisions } from "./revisions.ts";
import { Rollouts } from "./rollouts.ts";
import { SyncStates } from "./sync-states.ts";

export interface ManagerOptions {
  readonly cluster: Cluster;
  readonly sources: Sources;
  /** Where statuses, Leases and inputs are. */
  readonly namespace: string;
  readonly holder: LeaseHolder;
  /** The name of the agent whose settings these are. */
  readonly agent?: string | undefined;
  /** Whether to follow changes, or only to list. */
  readonly watch: boolean;
  /** It is not called before the manager is made. */
  readonly fleet: () => Fleet;
  readonly audience?: Omit<Audience, "events">;
  readonly hashKey?: HashKey;
  readonly inputs?: InputStore | undefined;
  readonly directory?: ClusterDirectory | undefined;
  /** Changes how other clusters are written to. */
  readonly adapt?: (cluster: Cluster) => Cluster;
}

/** Makes what the syncs of one process share. Only this folder and those above it see it: a pass gets its seams. */
export class Manager implements ParentPlace, RefSurroundings {
  /** The agent's own. */
  readonly cluster: Cluster;
  readonly sources: Sources;
  readonly namespace: string;
  readonly holder: LeaseHolder;
  readonly watch: boolean;
  agent: string | undefined;
  readonly queue = new WorkQueue();
  readonly ended: EndedSyncs = new EndedSyncs(this);
  readonly lookAhead: LookAhead = new LookAhead(this);
  readonly directory: ClusterDirectory;
  readonly destinations: Destinations;
  readonly hashKey: HashKey;
  readonly parents: Parents;
  readonly inputs: InputStore;
  readonly audience: Audience;
  readonly states: SyncStates;
  readonly followers: Followers;
  readonly rollouts: Rollouts;
  readonly board: ClaimBoard;
  /** Fires at `close`. */
  readonly signal: AbortSignal;
  readonly fleet: () => Fleet;
  readonly syncNames: () => string[];
  readonly #otherControllers = new Map<string, OtherController>();
  #id: Promise<string> | undefined;
  readonly #life = new AbortController();

  /** The members of the `syncs` are indexed from the start. */
  constructor(options: ManagerOptions, syncs: readonly string[]) {
    const { cluster, namespace, watch, fleet } = options;
    const { signal } = this.#life;
    this.cluster = cluster;
    this.namespace = namespace;
    this.watch = watch;
    this.signal = signal;
    this.fleet = fleet;
    this.sources = options.sources;
    this.holder = options.holder;
    this.agent = options.agent;
    this.hashKey = options.hashKey ?? new HashKey(cluster.api, namespace);
    const parents = (this.parents = new Parents(cluster.api, namespace, watch));
    this.inputs = options.inputs ?? new InputStore({ api: () => cluster.api, namespace, watch });
    this.directory = options.directory ?? new ClusterDirectory(this.inputs, () => fleet().settings);
    this.audience = { onChange: noop, onNews: noop, ...options.audience, events: new Events(cluster.api, signal) };
    this.syncNames = () => [...fleet().settings.syncs, ...parents.known].map(({ name }) => name);
    const setIdsIn = (place: string | undefined): string[] => {
      const declared = new Map(syncs.length > 0 ? fleet().settings.syncs.map((it) => [it.name, remoteOf(it)]) : []);
      return syncs.filter((it) => declared.get(it) === place).map((it) => setIdOf(namespace, statusName(it)));
    };
    const { hashKey, queue, directory, syncNames } = this;
    const { adapt = (it): Cluster => it } = options;
    const home = { cluster, namespace, watch, hashKey, queue, directory, syncNames, adapt, id: () => this.#ownId() };
    const destinations = (this.destinations = new Destinations(home, setIdsIn));
    this.states = new SyncStates(this);
    this.followers = new Followers(this);
    this.rollouts = new Rollouts(this);
    const repoOf = async (sync: string): Promise<string | undefined> =>
      (await this.states.read(sync).catch(noop))?.progress?.source.repo || undefined;
    const openPublisher = (settings: SyncSettings, hasStatus: boolean): IdlePublisher =>
      this.#publisherOf(settings, hasStatus);
    this.board = new ClaimBoard({
      views: destinations,
      namespace,
      parents,
      queue: this.queue,
      fleet,
      openPublisher,
      repoOf,
      ended: this.ended,
      watch,
      signal,
    });
  }

  /** `record` gives what the sync remembers. */
  rendersOf(
    settings: SyncSettings,
    record: () => ChartMemory & Pick<SetRecord, "clusterSecrets">,
    onChange?: () => void,
  ): Renders {
    const destination = this.destinations.of(settings);
    const { cluster, home, servedApis, namespace, watch, signal } = destination;
    const clusterId = async (): Promise<string | undefined> =>
      (destination.arrival ?? (await destination.reach(signal))).cluster?.id;
    const place = { cluster: clusterAs(cluster, settings), clusterId, home, servedApis, namespace, watch, signal };
    return new Renders(settings, this, {
      charts: (notify) => new Charts(place, settings, record, notify),
      onChange,
      isUpgrading: () => record().withholdsBeside === true,
      clusterSecrets: () => record().clusterSecrets,
      definedWith: () => secretsIn(definitionOf(settings.name, this.fleet().settings)),
    });
  }

  /** The settings that are in force at a revision, such as a sync's pin. Throws if they cannot be had, or are not allowed. */
  async settingsAt(declared: SyncSettings, revision: Revision | undefined): Promise<SyncSettings> {
    const { settings } = await restore(this, this.#recipesOf(declared), declared, revision);
    refuseIfBeyondLimits(settings, declared, this.fleet().settings);
    return settings;
  }

  /** `kind` is one of Flux's or Argo CD's, written as `Kind.group`. */
  readonly otherControllerOf = (kind: string): OtherController => {
    const controller = this.#otherControllers.get(kind) ?? new OtherController(this.cluster, kind);
    this.#otherControllers.set(kind, controller);
    return controller;
  };

  /** Connections that were open while the cluster was out of reach may be dead with no sign of it. */
  reconnect(): void {
    for (const it of [this.inputs, this.destinations.own, this.parents.feed]) it.reconnect();
  }

  close(): void {
    this.#life.abort();
    for (const it of [this.inputs, this.destinations, this.parents.feed]) it.close();
    for (const it of this.#otherControllers.values()) it.close();
  }

  #ownId(): Promise<string> {
    return (this.#id ??= readClusterId(this.cluster.api, { signal: this.signal }).catch((error: unknown) => {
      this.#id = undefined;
      const problem =
        "To deploy to other clusters, Setpoint must be allowed to get the Namespace kube-system in its own.";
      throw hasCode(error, 403) ? new SyncError("Forbidden", problem, { retry: true }) : error;
    }));
  }

  #publisherOf(settings: SyncSettings, hasStatus: boolean): IdlePublisher {
    const { namespace, parents } = this;
    const { destination, release } = this.destinations.hold(settings);
    const { cluster, queue } = destination;
    const revisions = new Revisions(this, this.#recipesOf(settings), settings, (it) => this.rendersOf(it, emptyRecord));
    const [{ renders }, withPinned] = [revisions.declared, revisions.using];
    const status = async (): Promise<KnownSync | undefined> => {
      await parents.feed.ready().catch(noop);
      return hasStatus ? parents.get(settings.name) : undefined;
    };
    const publisher = new Publisher({
      settings,
      renders,
      discovery: cluster.discovery,
      namespace,
      queue,
      status,
      withPinned,
    });
    return { publisher, close: () => [publisher, revisions, { close: release }].forEach((it) => it.close()) };
  }

  #recipesOf({ name }: SyncSettings): Recipes {
    const { cluster, namespace, signal } = this;
    return new Recipes(this, name, () => cluster.api.get(core("configmaps", namespace, statusName(name)), { signal }));
  }
}
