import { isEqual, once, xor } from "es-toolkit";
import type { KnownSync } from "../applyset/parents.ts";
import type { Fleet } from "../claims/fleet.ts";
import type { Basis, Freshness } from "../claims/question.ts";
import { nameOf, type Api } from "../kube/api.ts";
import { shortDigest } from "../model/digest.ts";
import { toolOfCopy, type Copy } from "../model/interpreted.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import type { Manifest } from "../model/manifest.ts";
import { isGenerated, ownClusterOf, type SyncOrigin } from "../model/sync-origin.ts";
import { DEFINITION_KEY } from "../model/tenancy.ts";
import { printable } from "../model/text.ts";
import { followsConfigMaps, type Settings } from "../settings/schema.ts";
import type { RefSurroundings } from "../source/ref.ts";
import { copyIn, type WithClusters } from "./copies.ts";
import { Definitions } from "./definitions.ts";
import { SyncGenerator } from "./generator.ts";
import { KnownClusters, type ClusterSurroundings } from "./known-clusters.ts";
import { mergeWithCopies, type SyncListing } from "./merge.ts";
import type { Candidate, SyncProvider } from "./provider.ts";

export interface CatalogSurroundings extends RefSurroundings, ClusterSurroundings {
  /** Called only if ConfigMaps may declare syncs. */
  readonly api: () => Api;
  readonly watch: boolean;
  readonly statuses: () => readonly KnownSync[];
}

/** Every sync that the settings file, its generators and the definitions declare. */
export class Catalog implements Fleet {
  generators: readonly SyncGenerator[] = [];
  definitions: Definitions | undefined;
  listing: SyncListing = { syncs: new Map(), broken: new Map(), refused: [], problems: [] };
  /** The written settings, with all that `listing` adds to them. */
  settings: WithClusters;
  /** Whether a sync that `listing` lacks is known to be gone. */
  isComplete = false;
  readonly #around: CatalogSurroundings;
  readonly #clusters: KnownClusters;
  readonly #onChange: () => void;
  #written: Settings;
  #digest = (): string => "";

  constructor(written: Settings, around: CatalogSurroundings, onChange: () => void = () => undefined) {
    this.settings = this.#written = written;
    this.#around = around;
    this.#onChange = onChange;
    this.#clusters = new KnownClusters(around, () => this.#written, this.#noticeClusters);
  }

  get providers(): SyncProvider[] {
    return [...this.generators, ...(this.definitions ? [this.definitions] : [])];
  }

  /** Those that are in force. */
  get copies(): Copy[] {
    const all = this.definitions?.copies.flatMap((it) => copyIn(it) ?? []) ?? [];
    return all.filter(({ root, tool }) => this.listing.syncs.get(root)?.settings.interpret?.includes(tool));
  }

  get digest(): string {
    return this.#digest();
  }

  lacks(sync: string): boolean | undefined {
    const { syncs, broken } = this.listing;
    return syncs.has(sync) || broken.has(sync) ? false : this.isComplete || undefined;
  }

  originOf(sync: string): SyncOrigin | undefined {
    return this.listing.syncs.get(sync)?.origin;
  }

  /** The name of the agent's own cluster that a sync was generated for, if no cluster has that name now. */
  lostClusterOf(origin: SyncOrigin | undefined): string | undefined {
    const name = ownClusterOf(origin);
    const isGenerating = this.generators.some(({ written }) => written.perCluster);
    return isGenerating && !this.#clusters.all?.some((it) => printable(it.name) === name) ? name : undefined;
  }

  hasRead(copies: readonly Manifest[]): boolean {
    const textOf = (configMap: JsonObject | undefined): string | undefined => textAt(configMap, "data", DEFINITION_KEY);
    return copies.every(({ name, body }) => textOf(this.definitions?.get(name)) === textOf(body));
  }

  /** Resolves once each provider has been tried. */
  async follow(written: Settings): Promise<void> {
    const before = this.providers;
    this.#written = written;
    const around = { ...this.#around, clusters: this.#clusters };
    this.generators = (written.generators ?? []).map(
      (it) => this.generators.find((old) => isEqual(old.written, it)) ?? new SyncGenerator(it, around, this.#update),
    );
    this.definitions = followsConfigMaps(written)
      ? (this.definitions ?? new Definitions(written.namespace, this.#around, this.#update))
      : undefined;
    for (const dropped of before.filter((it) => !this.providers.includes(it))) dropped.close();
    // Otherwise the first Application would wait for them.
    if (written.syncs.some(({ interpret }) => interpret?.includes("argocd"))) void this.#clusters.start();
    this.#update();
    await Promise.all(this.providers.map((it) => it.start()));
    if (this.#awaitsClusters) await this.#clusters.start();
  }

  async peek(basis: Basis | undefined, freshness: Freshness): ReturnType<Fleet["peek"]> {
    const { providers } = this;
    const unlistedStatuses = (): KnownSync[] =>
      this.#around.statuses().filter(({ name }) => !this.listing.syncs.has(name));
    const peeks = await Promise.all(providers.map((it) => it.peek(basis, freshness, unlistedStatuses)));
    if (this.#awaitsClusters) await this.#clusters.start();
    if (xor(providers, this.providers).length > 0) return this.peek(basis, freshness);
    const unlisted = peeks.flatMap((it) => it.unlisted ?? []);
    if (peeks.every(({ candidates }) => !candidates)) return { settings: this.settings, unlisted };
    const listing = this.#merge((it) => peeks[providers.indexOf(it)]?.candidates ?? it.list(this.#written));
    return { settings: withListing(this.#written, listing), unlisted };
  }

  close(): void {
    for (const provider of this.providers) provider.close();
    this.#clusters.close();
  }

  readonly #noticeClusters = (): void => {
    for (const generator of this.generators) generator.noticeClusters();
    if (this.#hasApplications) this.#update();
  };

  get #hasApplications(): boolean {
    return this.definitions?.copies.some(isOfArgocd) ?? false;
  }

  /** Until they have been tried, Applications are not known, and not taken to lack their cluster. */
  get #awaitsClusters(): boolean {
    return !this.#clusters.listing && this.#hasApplications;
  }

  readonly #update = (): void => {
    const [written, { providers }] = [this.#written, this];
    const lists = providers.map((it) => it.list(written));
    const isAwaiting = this.#awaitsClusters;
    if (isAwaiting) void this.#clusters.start();
    const listing = this.#merge((it) => lists[providers.indexOf(it)]);
    this.listing = { ...listing, problems: [...providers.flatMap((it) => it.problem ?? []), ...listing.problems] };
    this.settings = withListing(written, listing);
    this.isComplete = !lists.includes(undefined) && !isAwaiting;
    const configMaps = [...lists.flat().map((it) => it?.configMap), ...(this.definitions?.copies ?? [])];
    const definitions = configMaps.flatMap((it) => textAt(it, "metadata", "resourceVersion") ?? []);
    const { syncs, generators, defaults, tenants } = written;
    const decisive = [syncs, generators, defaults, tenants, definitions, this.#clusters.all];
    this.#digest = once(() => shortDigest(JSON.stringify(decisive)));
    this.#onChange();
  };

  #merge(listOf: (provider: SyncProvider) => readonly Candidate[] | undefined): SyncListing {
    const { syncs: running } = this.listing;
    const generated = this.generators.map(listOf);
    const candidates = [
      ...this.providers.map(listOf),
      generated.includes(undefined) ? this.#carriedOver(generated) : [],
    ];
    const holders = new Map([
      ...this.#around.statuses().flatMap(({ name, declaredBy }) => (declaredBy ? [[name, declaredBy] as const] : [])),
      ...Array.from(running, ([name, { origin }]) => [name, origin] as const),
    ]);
    const admitted = this.definitions?.readmitted(running, this.#written) ?? running;
    const { listing: clusters } = this.#clusters;
    return mergeWithCopies(
      this.#written,
      candidates.flatMap((it) => it ?? []),
      this.definitions?.copies.filter((it) => clusters ?? !isOfArgocd(it)) ?? [],
      holders,
      admitted,
      clusters,
    );
  }

  /** While a changed generator has not read its repository, the syncs that it may have made run on. */
  #carriedOver(generated: readonly (readonly Candidate[] | undefined)[]): Candidate[] {
    const names = new Set([
      ...this.#written.syncs.map(({ name }) => name),
      ...generated.flatMap((all) => all ?? []).flatMap((it) => ("settings" in it ? [it.settings.name] : [])),
    ]);
    return [...this.listing.syncs.values()].filter(
      ({ origin, settings }) => isGenerated(origin) && !names.has(settings.name),
    );
  }
}

function isOfArgocd(copy: JsonObject): boolean {
  return toolOfCopy(nameOf(copy)) === "argocd";
}

export function withListing(written: Settings, { syncs, refused, clusters }: SyncListing): WithClusters {
  const declared = [...syncs.values()];
  const definitions = declared.flatMap(({ configMap, settings: { name: sync } }) =>
    configMap
      ? [[nameOf(configMap), { sync, text: textAt(configMap, "data", DEFINITION_KEY), configMap }] as const]
      : [],
  );
  return {
    ...written,
    syncs: declared.map(({ settings }) => settings),
    refused,
    definitions: new Map(definitions),
    clusterListing: clusters,
  };
}
