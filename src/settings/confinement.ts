import { isEqual, maxBy, omit, uniq, uniqWith } from "es-toolkit";
import { HOME, isAmong } from "../model/cluster.ts";
import { isObject, listAt, objectAt, parseJson, textAt, type JsonObject } from "../model/json.ts";
import { isChartRepo } from "../model/source-id.ts";
import { limitOnNamespace, limitOnRepo, type SyncLimit } from "../model/sync-limits.ts";
import { homeOf, isAllowed, WRITTEN_AS, type Tenancy } from "../model/tenancy.ts";
import { eachSource } from "../render/sources/each.ts";
import { syncsIn } from "./order.ts";
import type { Settings, SyncSettings } from "./schema.ts";
import type { Mistake } from "./templates.ts";
import type { Tenant } from "./tenancy.ts";

/** What the settings file lets one definition be. */
export interface Terms extends Omit<Tenant, "name" | "dependsOn"> {
  /** Whether the sync of this name is the tenant's own. */
  readonly owns: (sync: string) => boolean;
  readonly mayAwait: (sync: string) => boolean;
  readonly name?: string;
}

/** The longest name wins, so that `shop` gets nothing of `shop-eu`. */
function tenantOf(name: string, tenants: readonly Tenant[]): Tenant | undefined {
  const matching = tenants.filter((it) => `${name}-`.startsWith(`${it.name}-`));
  return maxBy(matching, (it) => it.name.length);
}

/**
 * The ConfigMap's name decides, as it is the one thing about it that RBAC can tie to a writer.
 * Undefined where definitions have the agent's own rights. Throws if it belongs to nobody.
 */
export function termsFor(configMap: JsonObject, { tenants, defaults = {} }: Settings): Terms | undefined {
  const name = textAt(configMap, "metadata", "name") ?? "";
  if (!tenants) return commonTerms(defaults) ?? writersTerms(name, configMap);
  const tenant = tenantOf(name, tenants);
  if (!tenant)
    throw new Error(`ConfigMap ${name} belongs to no tenant. Start its name with that of an entry of "tenants".`);
  const owns = (sync: string): boolean => tenantOf(sync, tenants) === tenant;
  const allowedNamespaces = tenant.allowedNamespaces ?? defaultNamespaces(defaults);
  return { ...tenant, allowedNamespaces, owns, mayAwait: (sync) => owns(sync) || tenant.dependsOn.includes(sync) };
}

function commonTerms(defaults: JsonObject): Terms | undefined {
  const account = textAt(defaults, "serviceAccount");
  if (account === undefined) return undefined;
  const allowedNamespaces = defaultNamespaces(defaults);
  const clusters = [textAt(defaults, "cluster") ?? HOME];
  return { serviceAccounts: [account], allowedNamespaces, clusters, allow: [], owns: () => true, mayAwait: () => true };
}

/** Or a sync with an account could have the agent's rights by declaring a sync with none. */
function writersTerms(name: string, configMap: JsonObject): Terms | undefined {
  const writer = textAt(configMap, "metadata", "annotations", WRITTEN_AS);
  if (writer === undefined) return undefined;
  const terms = commonTerms(objectAt(parseJson(writer)));
  if (terms) return terms;
  const problem = `ConfigMap ${name} was applied by a sync with allowedNamespaces and no account`;
  throw new Error(`${problem}. Give that a serviceAccount, or list "tenants".`);
}

/** For a sync that an interpreted object declares: the rights of the sync above it, or those of the tenant that this is. */
export function termsBelow({ serviceAccount = "", allowedNamespaces }: Tenancy, { tenants = [] }: Settings): Terms {
  const tenant = tenants.find((it) => it.serviceAccounts.includes(serviceAccount));
  return {
    ...tenant,
    // Flux and Argo CD fetch remote bases for anyone. They would lead past a list of repositories.
    allow: [...(tenant?.allow ?? []), ...(tenant?.repos ? [] : (["remoteBases"] as const))],
    serviceAccounts: uniq([serviceAccount, ...(tenant?.serviceAccounts ?? [])]),
    allowedNamespaces: allowedNamespaces ? [...allowedNamespaces] : tenant?.allowedNamespaces,
    owns: () => true,
    mayAwait: () => true,
  };
}

/** A declared sync with the limits of those above it, or a sentence on the repository or namespace that they forbid. */
export function withLimitsFrom(above: readonly SyncLimit[], sync: SyncSettings): SyncSettings | string {
  const limits = uniqWith([...above, ...(sync.limits ?? [])], isEqual);
  const urls = eachSource(sync).flatMap(({ repo, helm = {} }) => [
    // Argo CD names a registry of charts with no scheme.
    helm.repo?.replace(/^oci:\/\//, ""),
    isChartRepo(repo) ? undefined : repo,
    ...Object.values(helm.valuesRepos ?? {}).map((it) => it.repo),
  ]);
  const broken = urls.map((url) => url && limitOnRepo(above, url)).find(Boolean);
  if (broken) return `Its repository is not permitted by ${broken.name}, which holds for the sync above it.`;
  const touchesNamespace = sync.targetNamespace !== "default" || sync.namespaceMetadata !== undefined;
  const closing = touchesNamespace && limitOnNamespace(above, sync.targetNamespace);
  if (closing) return `Its namespace is not permitted by ${closing.name}, which holds for the sync above it.`;
  return limits.length > 0 ? { ...sync, limits } : sync;
}

/** Whether the operator has said that the repository is this tenant's. */
export function isVouched(entry: JsonObject, { repos }: Terms): boolean {
  return repos !== undefined || !("repo" in entry);
}

function defaultNamespaces(defaults: JsonObject): string[] | undefined {
  const names = listAt(defaults, "allowedNamespaces").filter((it) => typeof it === "string");
  return names.length > 0 ? names : undefined;
}

/** What a tenant's definition starts from: nothing that holds the operator's credentials or opts into more. */
export function inheritedBy({ serviceAccounts, allowedNamespaces, allow }: Terms, defaults: JsonObject): JsonObject {
  const [serviceAccount = ""] = serviceAccounts;
  const withheld = [
    ...(allow.includes("defaultRepo") ? [] : ["repo", "auth"]),
    ...(defaults.adopt === "force" ? ["adopt"] : []),
  ];
  return {
    ...omit(defaults, withheld),
    ...(isObject(defaults.kustomize) && { kustomize: omit(defaults.kustomize, ["remoteBases", "helmCharts"]) }),
    ...(serviceAccount && { serviceAccount, targetNamespace: homeOf({ serviceAccount }) ?? "" }),
    ...(allowedNamespaces && { allowedNamespaces }),
  };
}

/** Where the sync asks for more than its terms give. `entry` is what its author wrote. */
export function overreach(sync: SyncSettings, entry: JsonObject, terms: Terms): Mistake[] {
  const { name, serviceAccounts, allowedNamespaces, repos, allow, clusters = [HOME] } = terms;
  const isWithin = (it: string): boolean =>
    allowedNamespaces?.includes(it) === true || (it.includes("*") ? !allowedNamespaces : isAllowed(terms, it));
  const hint = name === undefined ? ', unless the settings list "tenants"' : "";
  const optIn = (word: string): string => `needs ${word} in the "allow" of its entry of "tenants"`;
  const mistakes: Mistake[] = [];
  const refuse = (path: string, message: string): void => void mistakes.push({ path: path.split("."), message });
  if (!terms.owns(sync.name)) refuse("name", `must be ${name} or start with "${name}-", and be no other tenant's`);
  if (!serviceAccounts.includes(sync.serviceAccount ?? ""))
    refuse("serviceAccount", `must be ${serviceAccounts.join(" or ") || "left out"}${hint}`);
  // Guard: a tenant deploys only to the clusters that it is given.
  if (!isAmong(sync.cluster ?? HOME, clusters))
    refuse("cluster", `must be ${clusters.join(" or ")}. Others need "clusters" in its entry of "tenants"`);
  if (!(sync.allowedNamespaces ?? []).every(isWithin))
    refuse("allowedNamespaces", `must be within ${allowedNamespaces?.join(", ")}`);
  if ("step" in entry && sync.step && !terms.owns(sync.step.of))
    refuse("step.of", `must be ${name} or start with "${name}-", and be no other tenant's`);
  for (const key of ["dependsOn", "startAfter", "promoteFrom"] as const)
    if (key in entry && !syncsIn(sync[key] ?? []).every(terms.mayAwait))
      refuse(key, `can name only the tenant's own syncs, and those in the "dependsOn" of its entry of "tenants"`);
  if (sync.commitStatuses && !isVouched(entry, terms))
    refuse("commitStatuses", 'needs "repos" in its entry of "tenants"');
  if (sync.adopt === "force" && !allow.includes("adoptForce")) refuse("adopt", optIn("adoptForce"));
  for (const [at, source] of eachSource(sync).entries()) {
    const [within, written] =
      at === 0 ? ["", entry] : [`sources.${at - 1}.`, objectAt(listAt(entry, "sources")[at - 1])];
    for (const [path, repo] of reposChosen(source, written, terms))
      if (repos && !repos.some((it) => isUnder(repo, it))) refuse(within + path, `must be under ${repos.join(" or ")}`);
    for (const key of ["helmCharts", "remoteBases"] as const)
      if (source.kustomize?.[key] && !allow.includes(key)) refuse(`${within}kustomize.${key}`, optIn(key));
    if (source.plugin && !terms.plugins?.includes(source.plugin.name))
      refuse(`${within}plugin.name`, 'must be in the "plugins" of its entry of "tenants"');
  }
  return mistakes;
}

/** The repositories that the definition's author has chosen, each with its setting. */
function reposChosen({ repo, helm = {} }: SyncSettings, entry: JsonObject, { allow }: Terms): [string, string][] {
  const chosen = Object.entries(helm.valuesRepos ?? {}).map(([name, it]): [string, string] => [
    `helm.valuesRepos.${name}.repo`,
    it.repo,
  ]);
  if (!isChartRepo(repo)) return "repo" in entry ? [["repo", repo], ...chosen] : chosen;
  // With nothing from a repository of the tenant's, the chart is all that `repos` can hold it to.
  return allow.includes("defaultRepo")
    ? chosen
    : [["helm.repo", `${helm.repo?.replace(/\/+$/, "")}/${helm.chart}`], ...chosen];
}

/** What follows the prefix must not be able to climb out of it, also once it has been decoded. */
function isUnder(repo: string, prefix: string): boolean {
  const base = prefix.replace(/\/+$/, "");
  const rest = repo.slice(base.length);
  return repo.startsWith(base) && /^(\/\w[\w.-]*)*\/?$/.test(rest);
}
