import { LRUCache } from "lru-cache";
import type { Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { tolerate } from "../kube/errors.ts";
import type { ObjectRef } from "../model/identity.ts";
import { objectAt, type JsonObject } from "../model/json.ts";

/** Tells which workloads a HorizontalPodAutoscaler scales, with one listing for each namespace of a pass. */
export class Autoscalers {
  readonly #api: Api;
  readonly #listings = new LRUCache<string, { readonly startedMs: number; readonly targets: Promise<JsonObject[]> }>({
    max: 1000,
  });

  constructor(api: Api) {
    this.#api = api;
  }

  async scales({ kind, namespace, name }: ObjectRef, notBeforeMs: number, call: Call): Promise<boolean> {
    const known = this.#listings.get(namespace);
    const listing =
      known && known.startedMs >= notBeforeMs
        ? known
        : { startedMs: performance.now(), targets: this.#list(namespace, call) };
    this.#listings.set(namespace, listing);
    return (await listing.targets).some((target) => target.kind === kind && target.name === name);
  }

  async #list(namespace: string, call: Call): Promise<JsonObject[]> {
    const collection = { apiVersion: "autoscaling/v2", plural: "horizontalpodautoscalers", namespace };
    const listing = await this.#api
      .list(collection, call, (it) => objectAt(it, "spec", "scaleTargetRef"))
      .catch(tolerate(403, 404));
    return listing?.items ?? [];
  }
}
