import { attempt, compact, isEqual, uniq } from "es-toolkit";
import { formatRef, keyOf, type ObjectRef } from "../../model/identity.ts";
import type { Copy } from "../../model/interpreted.ts";
import { listAt, objectAt, textAt, type JsonObject } from "../../model/json.ts";
import { matchesNegatable, matchesText, type ObjectPattern, type SyncLimit } from "../../model/sync-limits.ts";
import { tenancyOf } from "../../model/tenancy.ts";
import { given } from "../../render/argocd/options.ts";
import type { Finding } from "../../render/argocd/source.ts";
import type { Surroundings } from "../translation.ts";
import { OWN_CLUSTER } from "../../render/argocd/destination.ts";
import type { ArgocdCluster } from "./destination.ts";
import type { ApplicationSpec, ProjectSpec } from "./spec.ts";

// What an AppProject means for one of its Applications.

export const USUAL_NAMESPACE = "argocd";

export interface Found {
  /** Undefined if it is not declared. */
  readonly project?: Copy | undefined;
  /** One of that name which does not take Applications of this namespace. */
  readonly closed?: Copy | undefined;
}

export function projectRef(name: string, namespace: string): ObjectRef {
  return { group: "argoproj.io", kind: "AppProject", namespace, name };
}

/** A tenant has no say over an Application that is not its own. */
export function hasSayOver(rules: Copy, application: Copy, root: Surroundings["root"]): boolean {
  return [undefined, tenancyOf(root), application.writer].some((writer) =>
    isEqual(tenancyOf(rules.writer ?? {}), writer && tenancyOf(writer)),
  );
}

/** Argo CD's own namespace is not known. One that is declared nearer to the root wins, so that none can be shadowed. */
export function projectOf(application: Copy, name: string, { all, root }: Surroundings): Found {
  const { namespace } = application.ref;
  const isAbove = ({ above }: Copy): boolean =>
    isEqual(above.map(keyOf), application.above.slice(0, above.length).map(keyOf));
  const mayBeSet = (it: Copy): boolean =>
    hasSayOver(it, application, root) && ([namespace, USUAL_NAMESPACE].includes(it.ref.namespace) || isAbove(it));
  const rank = (it: Copy): number =>
    it.ref.namespace === USUAL_NAMESPACE ? -1 : it.above.length * 2 + Number(it.ref.namespace !== namespace);
  const [project] = all("AppProject.argoproj.io")
    .filter((it) => it.ref.name === name && mayBeSet(it))
    .toSorted((a, b) => rank(a) - rank(b));
  const admits = (pattern = ""): boolean =>
    /^\/.*\/$/.test(pattern)
      ? attempt(() => new RegExp(pattern.slice(1, -1)).test(namespace))[1] === true
      : matchesText(pattern, namespace);
  const isOpen =
    project?.ref.namespace === namespace ||
    listAt(project?.object, "spec", "sourceNamespaces").some((it) => admits(textAt(it)));
  return isOpen ? { project } : { closed: project };
}

const INHERITED = [
  "clusterResourceWhitelist",
  "clusterResourceBlacklist",
  "namespaceResourceWhitelist",
  "namespaceResourceBlacklist",
  "syncWindows",
  "sourceRepos",
  "destinations",
  "destinationServiceAccounts",
];

/** Its `spec`, with each list followed by those of the global projects. */
export function joinedSpec(project: Copy, globals: readonly Copy[]): JsonObject {
  const lists = INHERITED.flatMap((key) => {
    const added = globals.flatMap(({ object }) => listAt(object, "spec", key));
    return added.length > 0 ? [[key, [...listAt(project.object, "spec", key), ...added]]] : [];
  });
  return { ...objectAt(project.object, "spec"), ...Object.fromEntries(lists) };
}

/** Those that restrict nothing are left out. */
export function limitsOf(ref: ObjectRef, spec: ProjectSpec, cluster: ArgocdCluster): SyncLimit[] {
  const {
    sourceRepos = [],
    clusterResourceWhitelist = [],
    namespaceResourceWhitelist = [{ group: "*", kind: "*" }],
  } = spec;
  const patterns = (
    scope: ObjectPattern["scope"],
    kinds: ProjectSpec["clusterResourceWhitelist"] = [],
  ): ObjectPattern[] =>
    kinds.map(({ group = "", kind = "", name }) => ({
      scope,
      group,
      kind,
      ...(name && scope === "cluster" && { name }),
    }));
  const kinds = {
    allow: [...patterns("cluster", clusterResourceWhitelist), ...patterns("namespaced", namespaceResourceWhitelist)],
    deny: [
      ...patterns("cluster", spec.clusterResourceBlacklist),
      ...patterns("namespaced", spec.namespaceResourceBlacklist),
    ],
  };
  const nameOf = (part: string): string => `the ${part} of ${formatRef(ref)}`;
  const isAnyRepo = sourceRepos.includes("*") && !sourceRepos.some((it) => it.startsWith("!"));
  return [
    ...(isAnyRepo ? [] : [{ name: nameOf("sourceRepos"), repos: sourceRepos }]),
    // Only a sync in the agent's own cluster can declare others.
    ...(cluster.isOwn ? clusterLimits(nameOf("destinations"), spec, cluster) : []),
    ...[
      { name: nameOf("destinations"), ...destinationsOf(ref, spec, cluster) },
      { name: nameOf("resource lists"), ...kinds },
    ].filter(restricts),
  ];
}

function restricts({ allow = [], deny = [] }: SyncLimit): boolean {
  const isWhole = (scope: string): boolean =>
    allow.some((it) => it.scope === scope && Object.values(it).every((glob) => glob === scope || glob === "*"));
  return deny.length > 0 || !isWhole("cluster") || !isWhole("namespaced");
}

/** Whether the project has any destination in the cluster. An Application may have nothing but cluster-wide objects. */
export function permitsCluster(ref: ObjectRef, spec: ProjectSpec, cluster: ArgocdCluster): boolean {
  if (cluster.isAssumed) return true;
  const { allow = [], deny = [] } = destinationsOf(ref, spec, cluster);
  const isClosed = deny.some(({ namespace = "*" }) => namespace === "*");
  const isForeign = spec.permitOnlyProjectScopedClusters === true && cluster.project !== ref.name;
  return !isClosed && !isForeign && allow.some(({ scope }) => scope === "namespaced");
}

/** Keeps the syncs that an Application declares to the clusters of its project. */
function clusterLimits(name: string, spec: ProjectSpec, cluster: ArgocdCluster): SyncLimit[] {
  if (spec.permitOnlyProjectScopedClusters) return [{ name, clusters: [cluster.server] }];
  const globs = (spec.destinations ?? []).flatMap((it) => compact([it.name, it.server]));
  const clusters = uniq([...globs, cluster.server]);
  return clusters.includes("*") && !clusters.some((it) => it.startsWith("!")) ? [] : [{ name, clusters }];
}

/** As Argo CD judges each entry. A cluster that belongs to the project is one of its destinations. */
function destinationsOf(ref: ObjectRef, spec: ProjectSpec, cluster: ArgocdCluster): Pick<SyncLimit, "allow" | "deny"> {
  const { destinations: written = [] } = spec;
  if (cluster.isAssumed) return { allow: [{ scope: "cluster" }, { scope: "namespaced" }] };
  const implied = cluster.project === ref.name ? [{ name: "", server: "*", namespace: "*" }] : [];
  const destinations = [...written, ...implied];
  const [allow, deny]: [ObjectPattern[], ObjectPattern[]] = [[{ scope: "cluster" }], []];
  for (const { name = "", server = "", namespace = "" } of destinations) {
    const [byName, byServer] = [matchesNegatable(name, cluster.name), matchesNegatable(server, cluster.server)];
    const [inside, outside] = [namespace, namespace.startsWith("!") ? namespace.slice(1) : `!${namespace}`];
    const isNameDenied = !byName && name.startsWith("!");
    if (byName || byServer) allow.push({ scope: "namespaced", namespace: inside });
    if (isNameDenied) deny.push({ scope: "namespaced", ...(byServer && { namespace: outside }) });
    else if (!byServer && !byName && server.startsWith("!")) deny.push({ scope: "namespaced", namespace: inside });
    else if (byServer && namespace.startsWith("!")) deny.push({ scope: "namespaced", namespace: outside });
  }
  return { allow, deny };
}

export interface Terms {
  readonly serviceAccount: string | undefined;
  readonly windows: JsonObject[];
  /** For each Git source. */
  readonly verify: JsonObject | undefined;
  readonly findings: readonly Finding[];
}

export function termsOf(
  project: ObjectRef,
  spec: ProjectSpec,
  application: ObjectRef,
  destination: NonNullable<ApplicationSpec["destination"]>,
  needsAccount = false,
  cluster: Pick<ArgocdCluster, "server" | "isAssumed"> = OWN_CLUSTER,
): Terms {
  const { signatureKeys = [], syncWindows = [], destinationServiceAccounts: accounts = [] } = spec;
  const { namespace = "" } = destination;
  const findings: Finding[] = [];
  const account = accounts.find(
    (it) =>
      (cluster.isAssumed ?? matchesText(it.server ?? "", cluster.server)) && matchesText(it.namespace ?? "", namespace),
  )?.defaultServiceAccount;
  if ((needsAccount || accounts.length > 0) && !account)
    findings.push({ field: "spec.destinationServiceAccounts", mistake: "has no account for this destination." });

  const clusters = [destination.name, destination.server].filter((it) => it !== undefined);
  const windows = syncWindows.flatMap((it, at) => {
    const tests: [string[] | undefined, string[]][] = [
      [it.applications, [application.name]],
      [it.clusters, clusters],
      [it.namespaces, [namespace]],
    ];
    const results = tests.flatMap(([globs, names]) =>
      globs?.length ? [globs.some((glob) => names.some((name) => matchesText(glob, name)))] : [],
    );
    if (!results.includes(true) || (it.andOperator && results.includes(false))) return [];
    if (it.manualSync)
      findings.push({
        field: `spec.syncWindows[${at}].manualSync`,
        effect: "An approved plan waits for the window too.",
        stops: false,
      });
    return [given({ kind: it.kind, schedule: it.schedule, duration: it.duration, timezone: it.timeZone })];
  });

  const keys = signatureKeys.map(({ keyID = "" }) => ({
    configMap: "argocd-gpg-keys-cm",
    namespace: project.namespace,
    key: keyID.slice(-16).toUpperCase(),
  }));
  return {
    serviceAccount:
      account &&
      (account.includes(":") ? account.replace(":", "/") : `${namespace || application.namespace}/${account}`),
    windows,
    verify: keys.length > 0 ? { keys } : undefined,
    findings,
  };
}
