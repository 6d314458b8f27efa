import { isEqual, Mutex } from "es-toolkit";
import { core, uidOf, versionOf, type Address } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode, tolerate } from "../kube/errors.ts";
import { isNewer } from "../kube/feed.ts";
import { SyncError } from "../model/errors.ts";
import { objectAt, type JsonObject } from "../model/json.ts";
import { ANNOTATION, statusName } from "../model/names.ts";
import { setIdOf } from "../objects/hash.ts";
import type { HashKey } from "./hash-key.ts";
import type { LeaseHolder } from "./lease-holder.ts";
import { annotationOf, controlsOf, refusalOf, type Controls } from "./marks.ts";
import { changes, lasting, patchFor, type Entries, type ParentContent } from "./parent-patch.ts";
import type { Parents } from "./parents.ts";

export interface ParentPlace {
  readonly cluster: Cluster;
  readonly namespace: string;
  readonly parents: Parents;
  readonly holder: LeaseHolder;
  readonly hashKey: HashKey;
  readonly signal: AbortSignal;
}

/** Another process holds the Lease that the parent names. */
export class WriterBusy extends SyncError {
  readonly lease: string;

  constructor(sync: string, lease: string) {
    const message = `Another Setpoint process, with the Lease ${lease}, is writing the sync ${sync}. Stop it, or wait for it.`;
    super("WriterBusy", message, { retry: true });
    this.lease = lease;
  }
}

const MOST_CONFLICTS = 8;

/** One sync's status ConfigMap: who may write it, and writing only what differs. */
export class Parent {
  readonly setId: string;
  readonly address: Address;
  readonly sync: string;
  /** Further annotations to keep on it. */
  marks: Entries = {};
  #onChange: (controlsChanged: boolean) => void;
  readonly #unsubscribe: () => void;
  #stopWaiting = (): void => undefined;
  /** Set while the cluster has a newer state, which could not be read yet. */
  #isBehind: boolean;
  readonly #place: ParentPlace;
  readonly #turn = new Mutex();
  #stored: JsonObject | undefined;
  #controls = controlsOf(undefined);
  #refusal: SyncError | undefined;
  /** The Leases that may stand in it while it is ours. Empty until this process is its writer. */
  #acceptedLeases: (string | undefined)[] = [];

  /** `onChange` is called when someone else has changed or deleted it. */
  constructor(sync: string, place: ParentPlace, onChange: (controlsChanged: boolean) => void = () => undefined) {
    this.#onChange = onChange;
    this.sync = sync;
    this.#place = place;
    this.address = core("configmaps", place.namespace, statusName(sync));
    this.setId = setIdOf(place.namespace, this.address.name);
    this.#isBehind = place.parents.has(this.address.name);
    this.#unsubscribe = place.parents.subscribe(this.address.name, (configMap, isWhole, version) => {
      void this.#inTurn(() => this.#notice(configMap, isWhole, version)).catch(() => this.#onChange(true));
    });
  }

  get place(): ParentPlace {
    return this.#place;
  }

  get stored(): JsonObject | undefined {
    return this.#stored;
  }

  /** They outlive the ConfigMap's deletion, so that it cannot lift a suspension or a pin. */
  get controls(): Controls {
    return this.#controls;
  }

  async ready(): Promise<void> {
    await this.#place.parents.feed.ready();
    await this.#inTurn(async () => (this.#isBehind ? this.#takeIn(await this.#read()) : undefined));
  }

  close(): void {
    this.#onChange = () => undefined;
    this.#unsubscribe();
    this.#stopWaiting();
  }

  /** Stops being the sync's writer, so that another process can become that while our Lease lives on. */
  resign(call: Call): Promise<void> {
    const { cluster, holder } = this.#place;
    const noLease = { metadata: { annotations: { [ANNOTATION.lease]: null } } };
    return this.#inTurn(async () => {
      this.#acceptedLeases = [];
      // A write that was cut short may have landed, so `stored` is no proof.
      for (let seen = await this.#read(); seen && annotationOf(seen, ANNOTATION.lease) === holder.lease;) {
        const options = { ...call, metadataOnly: true };
        if (await cluster.api.patch(this.address, noLease, versionOf(seen), options).catch(tolerate(404, 409))) return;
        seen = await this.#read();
      }
    });
  }

  async delete(call: Call): Promise<void> {
    const stored = this.#stored ?? {};
    const seen = { uid: uidOf(stored), resourceVersion: versionOf(stored) };
    await this.#place.cluster.api.delete(this.address, seen, call);
  }

  /** Makes this process the sync's one writer. True when that is new, so that `stored` has to be read. */
  async becomeWriter(call: Call): Promise<boolean> {
    await this.ready();
    if (this.#refusal) throw this.#refusal;
    if (this.#acceptedLeases.length > 0) return false;
    const { holder, signal } = this.#place;
    const lease = annotationOf(this.#stored, ANNOTATION.lease);
    const isTaken = lease !== undefined && (await holder.hasRival(lease, { signal }));
    call.signal.throwIfAborted();
    if (lease !== annotationOf(this.#stored, ANNOTATION.lease)) return this.becomeWriter(call);
    this.#stopWaiting();
    if (isTaken) {
      this.#stopWaiting = holder.observer.whenGone(lease, () => this.#onChange(true), signal);
      throw new WriterBusy(this.sync, lease);
    }
    this.#acceptedLeases = [holder.lease, lease, undefined];
    return true;
  }

  /** Whether the cluster already shows these annotations, and this process as the writer. */
  shows(annotations: Entries): boolean {
    const wanted = { ...annotations, [ANNOTATION.lease]: this.#place.holder.lease };
    return Object.keys(changes(wanted, objectAt(this.#stored, "metadata", "annotations"))).length === 0;
  }

  readonly fence = (): void => {
    this.#place.holder.fence();
    if (this.#refusal) throw this.#refusal;
    if (this.#acceptedLeases.length === 0)
      throw new WriterBusy(this.sync, annotationOf(this.#stored, ANNOTATION.lease) ?? "");
  };

  /** `content` is asked at each attempt, so that a write that waited is never out of date. */
  write(content: () => ParentContent, call: Call): Promise<void> {
    return this.#inTurn(async () => {
      for (let conflicts = 0; ; conflicts++) {
        this.fence();
        try {
          return await this.#send(content(), { ...call, fence: this.fence });
        } catch (error) {
          if (!hasCode(error, 404, 409) || conflicts === MOST_CONFLICTS) throw error;
          this.#takeIn(await this.#place.cluster.api.get(this.address, call));
          if (!this.#stored) await this.#place.cluster.namespaces.ensure(this.address.namespace, call);
        }
      }
    });
  }

  async #send(content: ParentContent, call: Call): Promise<void> {
    const { cluster, holder } = this.#place;
    const stored = this.#stored;
    const restored = stored ? {} : lasting(this.#controls);
    const annotations = { ...restored, ...this.marks, ...content.annotations, [ANNOTATION.lease]: holder.lease };
    const body = patchFor(this.address.name, { ...content, annotations }, stored);
    if (!body) return;
    const options = { ...call, metadataOnly: true };
    const answer = await (stored
      ? cluster.api.patch(this.address, body, versionOf(stored), options)
      : cluster.api.create(this.address, body, options));
    const { managedFields: _, ...metadata } = objectAt(answer, "metadata");
    this.#stored = {
      metadata,
      data: { ...objectAt(stored, "data"), ...content.data },
      binaryData: { ...objectAt(stored, "binaryData"), ...content.binaryData },
    };
    this.#controls = controlsOf(answer);
    this.#acceptedLeases = [holder.lease, undefined];
    this.#place.parents.created(this.address.name);
    this.#place.parents.feed.expect(versionOf(answer));
  }

  async #notice(configMap: JsonObject | undefined, isWhole: boolean, version: string): Promise<void> {
    const isNews = this.#stored
      ? isNewer(version, versionOf(this.#stored)) && (!configMap || versionOf(configMap) !== versionOf(this.#stored))
      : configMap !== undefined;
    if (!isNews) return;
    this.#isBehind = true;
    this.#takeIn(isWhole || !configMap ? configMap : await this.#read());
  }

  #read(): Promise<JsonObject | undefined> {
    return this.#place.cluster.api.get(this.address, { signal: this.#place.signal, priority: "urgent" });
  }

  #takeIn(configMap: JsonObject | undefined): void {
    const before = this.#terms();
    this.#isBehind = false;
    this.#stored = configMap;
    this.#refusal = configMap && refusalOf(configMap, this.setId);
    if (configMap) this.#controls = controlsOf(configMap);
    if (!this.#acceptedLeases.includes(annotationOf(configMap, ANNOTATION.lease))) this.#acceptedLeases = [];
    this.#onChange(!isEqual(before, this.#terms()));
  }

  /** What decides whether and how a pass runs. */
  #terms(): unknown[] {
    const rival = this.#acceptedLeases.length === 0 && annotationOf(this.#stored, ANNOTATION.lease);
    return [this.#controls, this.#refusal?.message, this.#acceptedLeases, rival];
  }

  async #inTurn(work: () => Promise<void>): Promise<void> {
    await this.#turn.acquire();
    await work().finally(() => this.#turn.release());
  }
}
