import type { Cluster } from "../kube/cluster.ts";
import { hasCode } from "../kube/errors.ts";
import type { SyncError } from "../model/errors.ts";
import { Informer, type InformerOptions } from "../monitor/informer.ts";

export interface FollowerOptions<T> extends Pick<InformerOptions<T>, "kind" | "selector" | "call" | "read"> {
  /** Past this many namespaces, one watch of the whole cluster is cheaper. */
  readonly mostNamespaces: number;
}

/** A dropped connection or a lost right shows when a watch is due to end, and a person is looking. */
export const WATCHING = { watchSeconds: 8 };

/** Follows one kind in some namespaces, by whichever way the caller's rights allow. */
export class KindFollower<T> {
  readonly #open: (namespace: string) => Informer<T>;
  readonly #informers = new Map<string, Informer<T>>();
  #mayGoWide = true;

  constructor(
    cluster: Cluster,
    private readonly options: FollowerOptions<T>,
    onChange: () => void,
  ) {
    const call = { ...WATCHING, ...options.call };
    this.#open = (namespace) => new Informer(cluster, { ...options, namespace, call, onChange });
  }

  get isLoaded(): boolean {
    return [...this.#informers.values()].every(({ isListing }) => !isListing);
  }

  get failures(): SyncError[] {
    return [...this.#informers.values()].flatMap(({ failure }) => failure ?? []);
  }

  /** The namespaces in which it may not be listed. */
  get forbidden(): string[] {
    return [...this.#informers].filter(([, { failure }]) => hasCode(failure, 403)).map(([namespace]) => namespace);
  }

  values(): T[] {
    // What could be listed once, and no longer can, would stay as it was last seen.
    const current = [...this.#informers.values()].filter(({ failure }) => !hasCode(failure, 403));
    return current.flatMap((informer) => [...informer.values()]);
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
