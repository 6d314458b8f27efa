import { isEqual } from "es-toolkit";
import { clustersInSettings, readClusters, type DeclaredCluster } from "../clusters/declared.ts";
import { ClusterDirectory } from "../clusters/directory.ts";
import type { ClusterSettings } from "../clusters/settings.ts";
import { InputStore } from "../inputs/store.ts";
import type { ClusterFacts, ClusterListing } from "../model/cluster-facts.ts";
import { secretNamedBy } from "../model/cluster.ts";
import { asSyncError, type SyncError } from "../model/errors.ts";
import { decodeText } from "../model/text.ts";
import { abortable } from "../time/waits.ts";
import type { Job, WorkQueue } from "../time/work-queue.ts";

export interface ClusterSurroundings {
  readonly inputs: InputStore;
  readonly queue: WorkQueue;
  /** The process's own, if it has one. */
  readonly directory?: ClusterDirectory;
}

/** What generators and Applications know of the declared clusters. It reads nothing until it is started. */
export class KnownClusters {
  /** The last that could be read. Undefined until then, which is not the same as none. */
  all: readonly ClusterFacts[] | undefined;
  failure: SyncError | undefined;
  readonly #inputs: InputStore;
  readonly #directory: ClusterDirectory;
  readonly #settings: () => ClusterSettings;
  readonly #onChange: () => void;
  readonly #job: Job;
  #stopListening: (() => void) | undefined;
  #reading = Promise.resolve();
  /** Set while a listing is due that does not trust the watch. */
  #isDoubted = false;
  #doubtedMs = -Infinity;

  constructor(
    { inputs, queue, directory }: ClusterSurroundings,
    settings: () => ClusterSettings,
    onChange: () => void,
  ) {
    this.#inputs = inputs;
    this.#directory = directory ?? new ClusterDirectory(inputs, settings);
    this.#settings = settings;
    this.#onChange = onChange;
    this.#job = queue.job("clusters", ({ signal }) => this.#read(signal));
  }

  /** Undefined until it has been tried. */
  get listing(): ClusterListing | undefined {
    if (this.all) return { all: this.all };
    return this.failure && partialListing(this.#settings(), this.failure);
  }

  /** Follows them from now on. Resolves once the latest change has been read, or has failed to be. */
  start(): Promise<void> {
    if (this.#stopListening) return this.#reading;
    this.#stopListening = this.#directory.listen(() => void this.#reread());
    return this.#reread();
  }

  /** Lists them anew, with no trust in a watch, unless that was begun since. */
  refresh(notBeforeMs: number): Promise<void> {
    if (this.#doubtedMs >= notBeforeMs) return this.#reading;
    [this.#isDoubted, this.#doubtedMs] = [true, performance.now()];
    return this.#reread();
  }

  close(): void {
    this.#stopListening?.();
    void this.#job.close();
  }

  #reread(): Promise<void> {
    return (this.#reading = this.#job.run("soon"));
  }

  async #read(signal: AbortSignal): Promise<void> {
    const isDoubted = this.#isDoubted && this.#inputs.options.watch;
    this.#isDoubted = false;
    const listing = isDoubted ? this.#listUnwatched() : this.#directory.list();
    // A name of that form would be taken for a Secret in any namespace.
    const result = await abortable(
      listing.then((all) => all.filter(({ name }) => !secretNamedBy(name)).map(factsOf), asSyncError),
      signal,
    );
    const before = [this.all, this.failure?.message];
    if (Array.isArray(result) && !isEqual(result, this.all)) this.all = result;
    this.failure = Array.isArray(result) ? undefined : result;
    this.#isDoubted ||= isDoubted && this.failure !== undefined;
    if (this.failure && this.#inputs.options.watch) this.#job.retry("soon");
    else this.#job.forgetFailures();
    if (before[0] !== this.all || before[1] !== this.failure?.message) this.#onChange();
  }

  #listUnwatched(): Promise<DeclaredCluster[]> {
    const inputs = new InputStore({ ...this.#inputs.options, watch: false });
    return readClusters(
      inputs.reader(() => undefined),
      this.#settings(),
    ).finally(() => inputs.close());
  }
}

/** For when the Secrets cannot be listed. */
function partialListing(settings: ClusterSettings, { message }: SyncError): ClusterListing {
  return { all: clustersInSettings(settings).map(factsOf), unread: message };
}

function factsOf({ access, ...facts }: DeclaredCluster): ClusterFacts {
  const secret = access && "data" in access ? access : undefined;
  const textOf = (key: string): string => decodeText(secret?.data.get(key) ?? new Uint8Array())?.trim() ?? "";
  const namespaces = textOf("namespaces").match(/[^\s,]+/g);
  return {
    ...facts,
    isOwn: !access,
    foundIn: secret?.namespace,
    ...(namespaces && { only: { namespaces, clusterResources: textOf("clusterResources") === "true" } }),
  };
}
