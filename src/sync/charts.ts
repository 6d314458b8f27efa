import { emptyRecord, type SetRecord } from "../applyset/record.ts";
import type { Call } from "../kube/client.ts";
import { withGateway } from "../kube/gateway.ts";
import { ownCluster } from "../kube/tenant.ts";
import type { Capabilities, ChartCluster, Gateway } from "../model/charts.ts";
import { SyncError } from "../model/errors.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import type { Rendered } from "../model/manifest.ts";
import { LABEL } from "../model/names.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { KeptValues } from "./kept-values.ts";
import { findLive, isRunning, kindIdIn } from "./running.ts";
import { SavedRenders } from "./saved-renders.ts";
import type { Session } from "./session.ts";

/** One sync's charts in the cluster. It sends no request until a chart is rendered. */
export class Charts implements ChartCluster {
  /** What has been rendered may no longer hold. */
  onChange: () => void = () => undefined;
  readonly #session: Session;
  readonly #saved: SavedRenders;
  readonly #kept: KeptValues;
  readonly #record: () => SetRecord;
  /** Digests of the APIs that renders have started from. */
  readonly #seenApis = new Set<string>();
  #isFollowing = false;
  #conflicts = 0;
  #wasRefused = false;

  constructor(session: Session, { name, targetNamespace }: SyncSettings, record: () => SetRecord = emptyRecord) {
    this.#record = record;
    this.#session = session;
    this.#kept = new KeptValues(session.cluster, () => {
      const { namespaces } = record().scope;
      return namespaces.length === 0 || namespaces.includes(targetNamespace) ? [targetNamespace] : namespaces;
    });
    this.#saved = new SavedRenders(ownCluster(session.cluster).api, session.namespace, name, this.#kept.keep);
  }

  /** Whether a chart asks about the cluster. */
  get isFollowing(): boolean {
    return this.#isFollowing;
  }

  async version(): Promise<string> {
    const apis = await this.#session.servedApis.digest();
    this.#seenApis.add(apis);
    return `${apis} ${this.#conflicts}`;
  }

  capabilities(known: readonly string[]): Promise<Capabilities> {
    return this.#session.servedApis.read(known);
  }

  follow(): void {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    if (!this.#session.watch) return;
    this.#session.servedApis.follow(this.#notice);
    this.#notice();
  }

  close(): void {
    this.#session.servedApis.unfollow(this.#notice);
  }

  readonly #notice = (): void => void this.noticeNewApis().catch(() => undefined);

  /** Whether discovery has changed under a chart that asks about it. */
  async noticeNewApis(): Promise<boolean> {
    if (!this.#isFollowing) return false;
    const apis = await this.#session.servedApis.digest();
    if ([...this.#seenApis].every((seen) => seen === apis)) return false;
    this.#seenApis.clear();
    this.onChange();
    return true;
  }

  withGateway<T>(capabilities: Capabilities, work: (gateway: Gateway) => Promise<T>): Promise<T> {
    return withGateway(this.#session.cluster.api.client, capabilities, work);
  }

  isRunning(objects: readonly JsonObject[], releaseNamespace: string): Promise<boolean> {
    return isRunning(this.#session, objects, releaseNamespace);
  }

  isInstalling(chart: string): boolean {
    return (this.#record().hooks?.installing ?? []).some((it) => it.phase === "post" && (it.chart ?? chart) === chart);
  }

  async read(object: JsonObject, releaseNamespace: string): Promise<JsonObject | undefined> {
    return (await findLive(this.#session, object, releaseNamespace))?.live;
  }

  async kept(object: JsonObject, releaseNamespace: string): Promise<JsonObject | undefined> {
    const { cluster, signal } = this.#session;
    // Who may write to one namespace has no say over what is cluster-wide.
    if (cluster.discovery.kind(kindIdIn(object))?.namespaced === false) return undefined;
    return this.#kept.find(object, textAt(object, "metadata", "namespace") || releaseNamespace, { signal });
  }

  saved(chart: string, fresh: boolean): Promise<Uint8Array | undefined> {
    return this.#saved.get(chart, fresh, { signal: this.#session.signal });
  }

  /** False if another process has saved a render meanwhile, whose random values may be in use: load the commit again. */
  async save({ saved = [] }: Rendered, call: Call): Promise<boolean> {
    if (saved.length === 0 && !this.#saved.isInUse && !this.#record().releases) return true;
    const isSaved = await this.#saved.save(saved, call);
    const isStuck = !isSaved && this.#wasRefused;
    this.#wasRefused = !isSaved;
    if (isSaved) return true;
    if (isStuck) {
      const problem = `A Secret in ${this.#session.namespace} that holds a chart's output keeps changing, or has lost its labels ${LABEL.sync} and ${LABEL.chartRender}. Put them back, or delete it.`;
      throw new SyncError("WriterBusy", problem, { retry: true });
    }
    this.#conflicts++;
    this.onChange();
    return false;
  }
}
