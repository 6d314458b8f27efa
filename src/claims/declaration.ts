import { remoteOf, type ClusterIdentity } from "../model/cluster.ts";
import type { Desired, Scope } from "../model/desired.ts";
import type { Doubt } from "../model/hold.ts";
import type { ObjectRef } from "../model/identity.ts";
import { listAt, objectAt, parseJson, textAt, type JsonObject } from "../model/json.ts";
import type { Manifest } from "../model/manifest.ts";
import { formatSyncOrigin, type SyncOrigin } from "../model/sync-origin.ts";
import { homeOf, tenancyOf, type Tenancy } from "../model/tenancy.ts";
import { dnsLabel } from "../settings/fleet.ts";
import type { SyncSettings } from "../settings/schema.ts";

/** An object that a sync declares, with its manifest if the sync could be rendered. */
export type DeclaredObject = ObjectRef & Partial<Pick<Desired, "manifest" | "mode">>;

/** What a sync declares, as far as can be told. */
export interface Declaration {
  readonly sync: string;
  /** Set in an asker's own, if its members are in another cluster than the agent's. */
  readonly cluster?: ClusterIdentity | undefined;
  /** Its word counts only for what it could write. */
  readonly tenancy?: Tenancy | undefined;
  /** By key. */
  readonly objects: ReadonlyMap<string, DeclaredObject>;
  /** Those of them in the agent's namespace that may declare syncs. */
  readonly configMaps: readonly Manifest[];
  /** Whether it is known from a render, and not from guesses. */
  readonly isRendered: boolean;
  /** The files of a commit that does not render. It may declare whatever they mention. */
  readonly brokenTexts: readonly string[];
  /** Set when its files do not tell. It may then declare anything where it may deploy. */
  readonly unread?: Unread;
  /** Of a sync that so far is only in Git: that of the sync whose output declares it. */
  readonly announcer?: Declaration;
  readonly hasMembers?: boolean;
  /** Whether an interpreted object declares the sync. */
  readonly isInterpreted?: boolean;
  readonly isSuspended?: boolean;
  /** Whether its members may stay as an earlier commit left them for long: it is suspended or manual, or has windows or a schedule. */
  readonly mayLag?: boolean;
}

/** Where a sync may deploy whose files cannot be read. */
export interface Unread {
  readonly why: Doubt;
  /** Cluster-scoped objects are always in doubt. */
  readonly namespaces: readonly string[] | "any";
  /** One commit to one of these repositories may have moved anything to it. */
  readonly anythingFrom?: readonly string[];
}

/** The settings that say where a sync deploys. */
export type Aim = Pick<SyncSettings, "targetNamespace" | "allowedNamespaces" | "lineage"> & {
  readonly kustomize?: { readonly namespace?: string | undefined } | undefined;
};

export function declarationOfSet(
  settings: SyncSettings,
  objects: ReadonlyMap<string, DeclaredObject & { readonly manifest: Manifest }>,
  agentNamespace: string,
): Declaration {
  const configMaps = [...(remoteOf(settings) === undefined ? objects.values() : [])]
    .filter(({ kind, namespace }) => kind === "ConfigMap" && namespace === agentNamespace)
    .map(({ manifest }) => manifest);
  return { sync: settings.name, tenancy: tenancyOf(settings), objects, configMaps, isRendered: true, brokenTexts: [] };
}

/** Of a sync that is known only by hearsay. `sync` follows the words "the sync". */
export function unreadDeclaration(sync: string, unread: Unread, tenancy?: Tenancy): Declaration {
  return { sync, tenancy, objects: new Map(), configMaps: [], isRendered: false, brokenTexts: [], unread };
}

/**
 * Where a sync that cannot be read may deploy: where it has so far, and where its settings aim it. If it has deployed
 * nothing, that is anywhere it could write, unless its settings name one namespace and no others.
 */
export function likelyNamespaces(
  { targetNamespace, kustomize, allowedNamespaces, lineage }: Aim,
  past: Scope,
): Unread["namespaces"] {
  const isNamed = targetNamespace !== "default" || kustomize?.namespace !== undefined;
  const isAimed = (isNamed && !allowedNamespaces) || lineage?.ref.kind === "HelmRelease";
  // Guard: a sync with no members and no one target may deploy anywhere.
  if (past.kinds.length === 0 && !isAimed) return "any";
  return [targetNamespace, kustomize?.namespace ?? "", ...past.namespaces];
}

/** What the status of a sync tells of where it came from and went to. */
export interface SyncPast {
  readonly repo: string | undefined;
  readonly scope: Scope;
  readonly clusterId?: string | undefined;
}

/** Where a definition with a mistake may deploy once it is mended. Its text need not be YAML, so it is only searched. */
export function aimOfDefinition(
  written: string,
  past: SyncPast,
  defaults: JsonObject | undefined,
  tenancy: Tenancy | undefined,
): Omit<Unread, "why"> {
  const text = written.replaceAll(/(^|\s)#.*/g, "");
  const valuesOf = (key: string): string[] =>
    Array.from(
      text.matchAll(new RegExp(String.raw`\b${key}["']?\s*:\s*["']?([^\s"',}]+)`, "g")),
      ([, value = ""]) => value,
    );
  // Guard: a broken definition whose repository is not known may deploy anywhere.
  if (valuesOf("repo").length === 0 && past.repo === undefined) return { namespaces: "any" };
  const targets = valuesOf("targetNamespace").filter((it) => dnsLabel.safeParse(it).success);
  const allowedNamespaces = valuesOf("allowedNamespaces").length > 0 ? ["*"] : undefined;
  const likely = likelyNamespaces({ targetNamespace: targets[0] ?? "default", allowedNamespaces }, past.scope);
  const inherited = targets.length > 0 ? [] : [textAt(defaults, "targetNamespace") ?? "", homeOf(tenancy ?? {}) ?? ""];
  const addresses = text.split(/[\s"',{}]+/).filter((word) => word.includes("/") || word.includes("@"));
  return {
    namespaces: likely === "any" ? likely : [...likely, ...targets, ...valuesOf("namespace"), ...inherited],
    // Guard: a broken definition may take anything from its own repository.
    anythingFrom: [...addresses, ...(past.repo === undefined ? [] : [past.repo])],
  };
}

/** Where the sync of an interpreted object may deploy, as far as the text of its copy tells. */
export function aimOfCopy(text: string, past: SyncPast): Omit<Unread, "why"> {
  const copy = parseJson(text);
  const spec = objectAt(copy, "object", "spec");
  const home = textAt(copy, "ref", "kind") === "HelmRelease" ? textAt(copy, "ref", "namespace") : undefined;
  const target = textAt(spec, "targetNamespace") || textAt(spec, "destination", "namespace") || home;
  // Guard: an object that names no namespace, and has deployed nothing, may deploy anywhere.
  if (target === undefined && past.scope.kinds.length === 0) return { namespaces: "any" };
  // Flux's `targetNamespace` moves every object. Argo CD's destination only fills in a missing namespace.
  const folders = [spec.source, ...listAt(spec, "sources")].filter((it) => textAt(it, "path") !== undefined);
  const repos = [...folders.map((it) => textAt(it, "repoURL")), target === undefined ? past.repo : undefined];
  return { namespaces: [target ?? "", ...past.scope.namespaces], anythingFrom: repos.filter((it) => it !== undefined) };
}

/** Follows the words "the sync", for one that has no name of its own yet. */
export function namelessSync(origin: SyncOrigin): string {
  return `of ${formatSyncOrigin(origin)}`;
}
