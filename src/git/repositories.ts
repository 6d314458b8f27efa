import { setMaxListeners } from "node:events";
import { LRUCache } from "lru-cache";
import { asSyncError } from "../model/errors.ts";
import type { Snapshot } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { HTTP_LIMITS, type HttpLimits } from "./http.ts";
import { Listings } from "./listings.ts";
import { LocalSource } from "./local.ts";
import { isCommitId } from "./refs.ts";
import { RemoteSource } from "./remote.ts";
import { createFolders, type Folders, openSnapshot } from "./snapshot.ts";
import { commitNotFound, type Source } from "./source.ts";
import { type Address, parseAddress } from "./url.ts";

export interface Repository {
  /**
   * The commit that `ref` names, by default the remote's HEAD, in a listing that started at or after `notBeforeMs`
   * on the `performance.now()` clock. Callers share listings and their failures. A full commit id needs none.
   */
  resolve(ref: string | undefined, notBeforeMs: number, signal: AbortSignal): Promise<string>;
  /** The commit's files, from the cache or from one fetch that all callers share. */
  open(commitId: string, signal: AbortSignal): Promise<Snapshot>;
}

interface Options {
  readonly cacheDir: string;
  readonly limits?: Partial<HttpLimits>;
}

export class Repositories {
  readonly #byAddress = new Map<string, SharedRepository>();
  readonly #folders = createFolders();

  constructor(private readonly options: Options) {}

  get cacheDir(): string {
    return this.options.cacheDir;
  }

  /** Never throws: an unusable URL fails the calls on its repository. Other credentials give another repository. */
  get(url: string): Repository {
    try {
      const address = parseAddress(url);
      const key = JSON.stringify(address);
      const repository = this.#byAddress.get(key) ?? new SharedRepository(address, this.options, this.#folders);
      this.#byAddress.set(key, repository);
      return repository;
    } catch (error) {
      const fail = (): Promise<never> => Promise.reject(asSyncError(error));
      return { resolve: fail, open: fail };
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byAddress.values()].map((repository) => repository.source.close()));
  }
}

class SharedRepository implements Repository {
  readonly source: Source;
  readonly #listings: Listings;
  readonly #snapshots = new LRUCache<string, Promise<Snapshot>>({ max: 8 });
  readonly #historyByRef = new LRUCache<string, readonly string[]>({ max: 256 });

  constructor(
    address: Address,
    { cacheDir, limits }: Options,
    private readonly folders: Folders,
  ) {
    this.source =
      address.kind === "local"
        ? new LocalSource(address.url)
        : new RemoteSource(address, cacheDir, { ...HTTP_LIMITS, ...limits }, () => [...this.#historyByRef.values()]);
    this.#listings = new Listings(this.source);
  }

  async resolve(ref: string | undefined, notBeforeMs: number, signal: AbortSignal): Promise<string> {
    signal.throwIfAborted();
    const name = ref ?? "HEAD";
    const id = isCommitId(name) ? name.toLowerCase() : await waitFor(this.#listings.resolve(name, notBeforeMs), signal);
    const history = this.#historyByRef.get(name) ?? [];
    if (history[0] !== id) this.#historyByRef.set(name, [id, ...history.slice(0, 7)]);
    return id;
  }

  async open(commitId: string, signal: AbortSignal): Promise<Snapshot> {
    signal.throwIfAborted();
    if (!isCommitId(commitId)) throw commitNotFound(this.source.label, printable(commitId, 64));
    const id = commitId.toLowerCase();
    return waitFor(this.#snapshots.get(id) ?? this.#load(id), signal);
  }

  #load(id: string): Promise<Snapshot> {
    const snapshot = openSnapshot(this.source, id, this.folders);
    this.#snapshots.set(id, snapshot);
    snapshot.catch(() => this.#snapshots.delete(id));
    return snapshot;
  }
}

/** An abort ends this caller's wait, and leaves the work running for the others. */
function waitFor<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  setMaxListeners(0, signal);
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    void work
      .then(resolve, (error: unknown) => reject(asSyncError(error)))
      .finally(() => signal.removeEventListener("abort", abort));
  });
}
