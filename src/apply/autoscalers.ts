import type { Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { tolerate } from "../kube/errors.ts";
import type { ObjectRef } from "../model/identity.ts";
import type { DesiredSet } from "../plan/desired.ts";
import { declaredTargets, scaleKey, targetOf } from "../plan/scaling.ts";

interface Listing {
  readonly startedMs: number;
  readonly targets: Promise<string[]>;
}

/** Tells which workloads an autoscaler scales, in Git or in the cluster, with one listing for each namespace of a pass. */
export class Autoscalers {
  readonly #api: Api;
  readonly #listings = new Map<string, Listing>();
  readonly #declared = new WeakMap<DesiredSet, Set<string>>();

  constructor(api: Api) {
    this.#api = api;
  }

  async scales(workload: ObjectRef, desired: DesiredSet, notBeforeMs: number, call: Call): Promise<boolean> {
    const declared = this.#declared.get(desired) ?? declaredTargets(desired);
    this.#declared.set(desired, declared);
    if (declared.has(scaleKey(workload))) return true;

    const { namespace } = workload;
    const known = this.#listings.get(namespace);
    const listing =
      known && known.startedMs >= notBeforeMs
        ? known
        : { startedMs: performance.now(), targets: this.#list(namespace, call) };
    this.#listings.set(namespace, listing);
    return (await listing.targets).includes(scaleKey(workload));
  }

  async #list(namespace: string, call: Call): Promise<string[]> {
    const collection = { apiVersion: "autoscaling/v2", plural: "horizontalpodautoscalers", namespace };
    const listing = await this.#api.list(collection, call, (it) => targetOf(it, namespace)).catch(tolerate(403, 404));
    return listing?.items ?? [];
  }
}
