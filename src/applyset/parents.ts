import { core, nameOf, type Api } from "../kube/api.ts";
import { Feed } from "../kube/feed.ts";
import type { Scope } from "../model/desired.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { LABEL } from "../model/names.ts";
import { markedScope } from "./marks.ts";

/** A sync that has a status ConfigMap in our namespace, whichever process runs it. */
export interface KnownSync {
  readonly name: string;
  readonly setId: string;
  readonly scope: Scope;
}

/** `configMap` is whole from a listing, only metadata from an event, and undefined when it is gone. */
export type ParentListener = (configMap: JsonObject | undefined, isWhole: boolean, version: string) => void;

/** One listing and one watch for all the status ConfigMaps. It has no selector, since a label can be stripped. */
export class Parents {
  readonly feed: Feed<JsonObject>;
  /** Called when some sync has been removed, which may free its objects. */
  onRemoval: () => void = () => undefined;
  readonly #known = new Map<string, KnownSync>();
  readonly #listeners = new Map<string, ParentListener>();

  constructor(api: Api, namespace: string, watch: boolean) {
    this.feed = new Feed(api, {
      locate: () => Promise.resolve(core("configmaps", namespace)),
      metadataOnly: false,
      keep: (item) => (this.#listeners.has(nameOf(item)) ? item : { metadata: item.metadata }),
      onList: (items, version) => this.#listed(items, version),
      onEvent: watch ? (object, isGone) => this.#heard(object, isGone) : undefined,
    });
  }

  get known(): KnownSync[] {
    return [...this.#known.values()];
  }

  subscribe(name: string, listener: ParentListener): void {
    this.#listeners.set(name, listener);
  }

  #listed(items: readonly JsonObject[], version: string): void {
    const byName = new Map(items.map((item) => [nameOf(item), item]));
    this.#known.clear();
    for (const item of items) this.#note(item);
    for (const [name, listener] of this.#listeners) listener(byName.get(name), true, version);
  }

  #heard(object: JsonObject, isGone: boolean): void {
    if (this.#known.delete(nameOf(object)) && isGone) this.onRemoval();
    if (!isGone) this.#note(object);
    this.#listeners.get(nameOf(object))?.(
      isGone ? undefined : object,
      false,
      textAt(object, "metadata", "resourceVersion") ?? "",
    );
  }

  #note(parent: JsonObject): void {
    const name = textAt(parent, "metadata", "labels", LABEL.sync);
    const setId = textAt(parent, "metadata", "labels", LABEL.setId);
    if (name && setId) this.#known.set(nameOf(parent), { name, setId, scope: markedScope(parent) });
  }
}
