import { core, nameOf, versionOf, type Api } from "../kube/api.ts";
import { Feed } from "../kube/feed.ts";
import { HOME } from "../model/cluster.ts";
import type { Scope } from "../model/desired.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { ANNOTATION, LABEL, statusName } from "../model/names.ts";
import { parseSyncOrigin, type SyncOrigin } from "../model/sync-origin.ts";
import { annotationOf, controlsOf, markedScope, type Controls } from "./marks.ts";

/** A sync that has a status ConfigMap in our namespace, whichever process runs it. */
export interface KnownSync {
  readonly name: string;
  readonly setId: string;
  readonly createdMs: number;
  readonly scope: Scope;
  /** Undefined while that is in the agent's own cluster. */
  readonly clusterId: string | undefined;
  /** The same for each cluster that it has left, and still has members in. */
  readonly leftClusterIds: readonly (string | undefined)[];
  readonly controls: Controls;
  readonly lease: string | undefined;
  /** The agent that last ran it. */
  readonly agent: string | undefined;
  /** The agent whose settings file `setpoint sync` last ran it from. */
  readonly syncedBy: string | undefined;
  /** Set while that sync is taking its place. */
  readonly renamedTo: string | undefined;
  /** Undefined once it has been marked as orphaned. */
  readonly declaredBy: SyncOrigin | undefined;
  readonly wasDeclaredBy: SyncOrigin | undefined;
  readonly onRemoval: string | undefined;
}

/** `configMap` is undefined when it is gone, and may hold only metadata unless it `isWhole`. */
export type ParentListener = (configMap: JsonObject | undefined, isWhole: boolean, version: string) => void;
/** `version` is undefined when the ConfigMap is gone. */
export type ChangeListener = (name: string, version: string | undefined) => void;

interface Listed {
  readonly item: JsonObject;
  readonly isWhole: boolean;
}

/** One listing and one watch for all the status ConfigMaps. It has no selector, since a label can be stripped. */
export class Parents {
  readonly feed: Feed<Listed>;
  readonly #known = new Map<string, KnownSync>();
  readonly #remoteParents = new Set<string>();
  #present = new Set<string>();
  readonly #subscribers = new Map<string, ParentListener>();
  readonly #listeners = new Set<ChangeListener>();

  constructor(api: Api, namespace: string, watch: boolean) {
    this.feed = new Feed<Listed>(api, {
      locate: () => Promise.resolve(core("configmaps", namespace)),
      metadataOnly: false,
      keep: (item) =>
        this.#subscribers.has(nameOf(item))
          ? { item, isWhole: true }
          : { item: { metadata: item.metadata }, isWhole: false },
      onList: (items, version) => this.#listed(items, version),
      onEvent: watch ? (object, isGone) => this.#heard(object, isGone) : undefined,
    });
  }

  get known(): KnownSync[] {
    return [...this.#known.values()];
  }

  get(sync: string): KnownSync | undefined {
    return this.#known.get(statusName(sync));
  }

  /** Of all the ConfigMaps in the namespace. */
  get names(): string[] {
    return [...this.#present];
  }

  /** Whether a ConfigMap of this name has been seen, whoever's it is. */
  has(name: string): boolean {
    return this.#present.has(name);
  }

  /** Whether it is the parent of a set that the agent of another cluster writes here. */
  isRemoteParent(name: string): boolean {
    return this.#present.has(name) && this.#remoteParents.has(name);
  }

  /** Takes in our own write, which the watch may not have shown by the time that the sync is started anew. */
  created(name: string): void {
    this.#present.add(name);
  }

  /** For the one that writes this ConfigMap. Answers with a function that ends the subscription. */
  subscribe(name: string, listener: ParentListener): () => void {
    this.#subscribers.set(name, listener);
    return () => {
      if (this.#subscribers.get(name) === listener) this.#subscribers.delete(name);
    };
  }

  /** Hears of every ConfigMap that is listed, changed or deleted. Answers with a function that ends this. */
  listen(listener: ChangeListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #listed(items: readonly Listed[], version: string): void {
    const byName = new Map(items.map((it) => [nameOf(it.item), it]));
    const vanished = [...this.#present].filter((name) => !byName.has(name));
    this.#present = new Set(byName.keys());
    this.#known.clear();
    for (const { item } of items) this.#note(item);
    for (const [name, listener] of this.#subscribers)
      listener(byName.get(name)?.item, byName.get(name)?.isWhole ?? true, version);
    for (const [name, { item }] of byName) this.#tell(name, versionOf(item));
    for (const name of vanished) this.#tell(name, undefined);
  }

  #heard(object: JsonObject, isGone: boolean): void {
    const name = nameOf(object);
    this.#present[isGone ? "delete" : "add"](name);
    this.#known.delete(name);
    if (!isGone) this.#note(object);
    this.#subscribers.get(name)?.(isGone ? undefined : object, false, versionOf(object));
    this.#tell(name, isGone ? undefined : versionOf(object));
  }

  #tell(name: string, version: string | undefined): void {
    for (const listener of this.#listeners) listener(name, version);
  }

  #note(parent: JsonObject): void {
    const name = textAt(parent, "metadata", "labels", LABEL.sync);
    const setId = textAt(parent, "metadata", "labels", LABEL.setId);
    this.#remoteParents[textAt(parent, "metadata", "labels", LABEL.home) ? "add" : "delete"](nameOf(parent));
    if (!name || !setId) return;
    this.#known.set(nameOf(parent), {
      name,
      setId,
      createdMs: Date.parse(textAt(parent, "metadata", "creationTimestamp") ?? ""),
      scope: markedScope(parent),
      clusterId: annotationOf(parent, ANNOTATION.clusterId),
      leftClusterIds:
        annotationOf(parent, ANNOTATION.leftClusters)
          ?.split(",")
          .map((it) => (it === HOME ? undefined : it)) ?? [],
      controls: controlsOf(parent),
      lease: annotationOf(parent, ANNOTATION.lease),
      agent: annotationOf(parent, ANNOTATION.agent),
      syncedBy: annotationOf(parent, ANNOTATION.syncedBy),
      renamedTo: annotationOf(parent, ANNOTATION.renamedTo),
      declaredBy: parseSyncOrigin(annotationOf(parent, ANNOTATION.declaredBy)),
      wasDeclaredBy: parseSyncOrigin(annotationOf(parent, ANNOTATION.wasDeclaredBy)),
      onRemoval: annotationOf(parent, ANNOTATION.onRemoval),
    });
  }
}
