import { posix } from "node:path";
import type { Call } from "../../kube/client.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { addressOf } from "../../kube/discovery.ts";
import { tolerate } from "../../kube/errors.ts";
import type { Scope } from "../../model/desired.ts";
import { SyncError } from "../../model/errors.ts";
import { WHOLE_SYNC, type HookStates } from "../../model/hooks.ts";
import { kindId } from "../../model/identity.ts";
import { objectAt, type JsonObject } from "../../model/json.ts";
import type { Rendered } from "../../model/manifest.ts";
import { LABEL } from "../../model/names.ts";
import type { SyncLimit } from "../../model/sync-limits.ts";
import { outlastsRelease } from "../../objects/containers.ts";
import { markersOf } from "../../objects/markers.ts";
import type { Capabilities, ServedApis } from "./capabilities.ts";
import { withGateway, type Gateway } from "./gateway.ts";
import { KeptValues } from "./kept-values.ts";
import { refOf } from "./printed.ts";
import { SavedRenders } from "./saved-renders.ts";

/** The cluster as the sync's account has it, and where the agent keeps its state. */
export interface ChartsPlace {
  readonly cluster: Cluster;
  /** Undefined for the agent's own cluster. */
  readonly clusterId: () => Promise<string | undefined>;
  readonly home: Cluster;
  readonly namespace: string;
  readonly servedApis: ServedApis;
  /** Whether to follow changes of the cluster's APIs. */
  readonly watch: boolean;
  readonly signal: AbortSignal;
}

interface ChartsSync {
  readonly name: string;
  readonly targetNamespace: string;
  readonly limits?: readonly SyncLimit[] | undefined;
}

/** What a sync remembers that bears on its charts. */
export interface ChartMemory {
  readonly scope: Scope;
  readonly hooks?: HookStates | undefined;
  readonly releases?: object | undefined;
  readonly withholdsBeside?: true | undefined;
  readonly releaseName?: string | undefined;
  /** Set while a renamed sync renders under its former name: the `path` that it had then, and has now. */
  readonly moved?: { readonly from: string; readonly to: string };
}

/** One sync's charts in the cluster. It sends no request until a chart is rendered. */
export class Charts {
  readonly #onChange: () => void;
  readonly #place: ChartsPlace;
  readonly #sync: string;
  readonly #limits: readonly SyncLimit[];
  readonly #saved: SavedRenders;
  readonly #kept: KeptValues;
  readonly #record: () => ChartMemory;
  /** Digests of the APIs that renders have started from. */
  readonly #seenApis = new Set<string>();
  /** The release names that renders have started from. */
  readonly #givenNames = new Set<string>();
  #isFollowing = false;
  #conflicts = 0;
  #wasRefused = false;

  /** `onChange` is called when what has been rendered may no longer hold. */
  constructor(
    place: ChartsPlace,
    { name, targetNamespace, limits = [] }: ChartsSync,
    record: () => ChartMemory,
    onChange: () => void,
  ) {
    this.#onChange = onChange;
    this.#record = record;
    this.#place = place;
    this.#sync = name;
    this.#limits = limits;
    this.#kept = new KeptValues(place, () => {
      const { namespaces } = record().scope;
      return namespaces.length === 0 || namespaces.includes(targetNamespace) ? [targetNamespace] : namespaces;
    });
    this.#saved = new SavedRenders(place.home.api, place.namespace, name, this.#kept.keep);
  }

  /** Whether a chart asks about the cluster. */
  get isFollowing(): boolean {
    return this.#isFollowing;
  }

  /** Undefined for the agent's own cluster. */
  id(): Promise<string | undefined> {
    return this.#place.clusterId();
  }

  /** Changes whenever `capabilities` or `saved` may answer otherwise. */
  async version(): Promise<string> {
    const apis = await this.#place.servedApis.digest();
    this.#seenApis.add(apis);
    return `${apis} ${this.#conflicts}`;
  }

  /** Those of the `known` APIs that discovery cannot vouch against still count as served. */
  capabilities(known: readonly string[]): Promise<Capabilities> {
    return this.#place.servedApis.read(known);
  }

  /** From now on, a change of the capabilities wakes the sync. */
  follow(): void {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    if (!this.#place.watch) return;
    this.#place.servedApis.follow(this.#notice);
    this.#notice();
  }

  close(): void {
    this.#place.servedApis.unfollow(this.#notice);
  }

  readonly #notice = (): void => void this.noticeNewApis().catch(() => undefined);

  /** Whether discovery has changed under a chart that asks about it. */
  async noticeNewApis(): Promise<boolean> {
    if (!this.#isFollowing) return false;
    const apis = await this.#place.servedApis.digest();
    if ([...this.#seenApis].every((seen) => seen === apis)) return false;
    this.#seenApis.clear();
    this.#onChange();
    return true;
  }

  withGateway<T>(capabilities: Capabilities, work: (gateway: Gateway) => Promise<T>): Promise<T> {
    return withGateway(this.#place.cluster.api.client, this.#limits, capabilities, work);
  }

  /** Whether one of the objects exists, apart from what an uninstall leaves behind. The first usually answers. */
  async isRunning(objects: readonly JsonObject[], releaseNamespace: string): Promise<boolean> {
    for (const object of objects) {
      const live = await this.read(object, releaseNamespace, { metadataOnly: true });
      if (live && !outlastsRelease(refOf(object), markersOf(objectAt(live, "metadata")))) return true;
    }
    return false;
  }

  /** Whether the chart's post-install hooks have yet to succeed. */
  isInstalling(chart: string): boolean {
    const { hooks } = this.#record();
    const { installing = [] } = hooks?.get(chart || ".") ?? hooks?.get(WHOLE_SYNC) ?? {};
    return installing.some((it) => it.phase === "post" && (it.chart ?? chart) === chart);
  }

  /** The object as the cluster has it, if it may be read. `namespace` is the release's. */
  async read(object: JsonObject, namespace: string, { metadataOnly = false } = {}): Promise<JsonObject | undefined> {
    const { cluster, signal } = this.#place;
    await cluster.discovery.refresh();
    const ref = refOf(object, namespace);
    const kind = cluster.discovery.kind(kindId(ref));
    if (!kind || !ref.name) return undefined;
    const address = addressOf(kind, kind.namespaced ? ref : { ...ref, namespace: "" });
    return cluster.api.get(address, { signal, metadataOnly }).catch(tolerate(403));
  }

  /** The object as it was when a chart dropped it and left its storage behind, if it may be read. */
  async kept(object: JsonObject, releaseNamespace: string): Promise<JsonObject | undefined> {
    const { cluster, signal } = this.#place;
    // Who may write to one namespace has no say over what is cluster-wide.
    if (cluster.discovery.kind(kindId(refOf(object)))?.namespaced === false) return undefined;
    return this.#kept.find(object, refOf(object, releaseNamespace).namespace, { signal });
  }

  /** Unless the settings give one: the sync's name or, after a rename, the name that it had. */
  async releaseName(): Promise<string> {
    const { signal } = this.#place;
    const name = this.#record().releaseName ?? (await this.#saved.releaseName({ signal })) ?? this.#sync;
    this.#givenNames.add(name);
    return name;
  }

  /** Whether the saved output is that of the sync's former name, whose random values stay whatever else has changed. */
  get isInheriting(): boolean {
    return this.#record().moved !== undefined;
  }

  saved(chart: string, fresh: boolean): Promise<Uint8Array | undefined> {
    return this.#saved.get(this.#savedAs(chart), fresh, { signal: this.#place.signal });
  }

  /** Starts from an output that was rendered under the sync's former name. False as for `save`. */
  async replace({ saved = [] }: Rendered, call: Call): Promise<boolean> {
    const isSaved = await this.#saved.save(saved, call, this.#record().releaseName);
    this.forget();
    return isSaved;
  }

  #savedAs(chart: string): string {
    const { moved } = this.#record();
    return moved ? posix.join("/", moved.from, posix.relative(`/${moved.to}`, `/${chart}`)).slice(1) : chart;
  }

  /** For when the sync's charts have been rendered and saved by other means. */
  forget(): void {
    this.#givenNames.clear();
    this.#saved.forget();
    this.#conflicts++;
    this.#onChange();
  }

  /** False if another process has saved a render meanwhile, whose random values may be in use: load the commit again. */
  async save({ saved = [] }: Rendered, call: Call): Promise<boolean> {
    if (saved.length === 0 && !this.#saved.isInUse && !this.#record().releases) return true;
    const [renders, name] = [saved.map((it) => ({ ...it, file: this.#savedAs(it.file) })), await this.releaseName()];
    // A render that began before the status was read may have missed the name that a rename has kept.
    if (this.#givenNames.size > 1) {
      this.forget();
      return false;
    }
    const isSaved = await this.#saved.save(renders, call, name === this.#sync ? undefined : name);
    const isStuck = !isSaved && this.#wasRefused;
    this.#wasRefused = !isSaved;
    if (isSaved) return true;
    if (isStuck) {
      const problem = `A Secret in ${this.#place.namespace} that holds a chart's output keeps changing, or has lost its labels ${LABEL.sync} and ${LABEL.chartRender}. Put them back, or delete it.`;
      throw new SyncError("WriterBusy", problem, { retry: true });
    }
    this.#conflicts++;
    this.#onChange();
    return false;
  }
}
