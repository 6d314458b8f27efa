import { hasHealth } from "../health/assess.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasCode } from "../kube/errors.ts";
import type { KindInfo } from "../model/desired.ts";
import type { SyncError } from "../model/errors.ts";
import type { JsonObject } from "../model/json.ts";
import { Informer } from "../monitor/informer.ts";
import type { TreeNode } from "./tree-node.ts";
import type { Observation } from "./observation.ts";

export interface FollowerOptions {
  readonly kind: KindInfo;
  readonly selector?: () => string;
  /** Past this many namespaces, one watch of the whole cluster is cheaper. */
  readonly mostNamespaces: number;
  readonly read: (object: JsonObject) => Observation | undefined;
}

/** A dropped connection or a lost right shows when a watch is due to end, and a person is looking. */
export const WATCHING = { watchSeconds: 8 };

/** Follows one kind in some namespaces, by whichever way the caller's rights allow. */
export class KindFollower {
  readonly #open: (namespace: string) => Informer<Observation>;
  readonly #informers = new Map<string, Informer<Observation>>();
  #mayGoWide = true;

  constructor(
    cluster: Cluster,
    private readonly options: FollowerOptions,
    onChange: () => void,
  ) {
    // Only a kind with a status to judge is read whole, and so never a Secret.
    const call = { ...WATCHING, metadataOnly: !hasHealth(options.kind) };
    this.#open = (namespace) => new Informer(cluster, { ...options, namespace, call, onChange });
  }

  get isLoaded(): boolean {
    return [...this.#informers.values()].every(({ isListing }) => !isListing);
  }

  get failures(): SyncError[] {
    return [...this.#informers.values()].flatMap(({ failure }) => failure ?? []);
  }

  nodesAt(nowMs: number): TreeNode[] {
    // What could be listed once, and no longer can, would stay as it was last seen.
    const current = [...this.#informers.values()].filter(({ failure }) => !hasCode(failure, 403));
    const observations = current.flatMap((informer) => [...informer.values()]);
    return observations.map(({ node, later }) => (later && later.atMs <= nowMs ? later.node : node));
  }

  cover(namespaces: readonly string[]): void {
    const { kind, mostNamespaces } = this.options;
    if (hasCode(this.#informers.get("")?.failure, 403)) this.#mayGoWide = false;
    const isWide = !kind.namespaced || (this.#mayGoWide && namespaces.length > mostNamespaces);
    this.#keepOnly(isWide ? [""] : namespaces);
  }

  close(): void {
    this.#keepOnly([]);
  }

  #keepOnly(wanted: readonly string[]): void {
    for (const [namespace, informer] of this.#informers)
      if (!wanted.includes(namespace) && this.#informers.delete(namespace)) informer.close();
    for (const namespace of wanted)
      if (!this.#informers.has(namespace)) this.#informers.set(namespace, this.#open(namespace));
  }
}
