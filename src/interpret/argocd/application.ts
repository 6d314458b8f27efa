import { formatRef } from "../../model/identity.ts";
import type { Copy } from "../../model/interpreted.ts";
import { objectAt } from "../../model/json.ts";
import { selects } from "../../model/selector.ts";
import { limitOnNamespace, limitOnRepo } from "../../model/sync-limits.ts";
import { tenancyOf } from "../../model/tenancy.ts";
import type { Config } from "../../render/argocd/config.ts";
import { given } from "../../render/argocd/options.ts";
import { readAs, type Finding } from "../../render/argocd/source.ts";
import { asJson } from "../../settings/output.ts";
import type { Surroundings, Translate, Translation } from "../translation.ts";
import { configFor } from "./config.ts";
import { clusterAt, limitsIn, type ArgocdCluster } from "./destination.ts";
import { ignoreOf } from "./ignore.ts";
import { hasSayOver, joinedSpec, limitsOf, permitsCluster, projectOf, projectRef, termsOf } from "./project.ts";
import { rolloutOf } from "./rolling-sync.ts";
import { sourcesIn, sourcesOf } from "./sources.ts";
import { applicationSpec, projectSpec, verdictOn, type ApplicationSpec, type ProjectSpec } from "./spec.ts";
import { policyOf } from "./sync-policy.ts";
import { orderAmongSiblings } from "./waves.ts";

const ANY = [{ group: "*", kind: "*" }];
/** The project `default`, as Argo CD makes it. */
const OPEN = {
  sourceRepos: ["*"],
  destinations: [{ server: "*", namespace: "*" }],
  clusterResourceWhitelist: ANY,
};

export const application: Translate = (copy, around) => {
  const { data: spec, findings } = readAs(applicationSpec, copy.object.spec, "spec");
  if (!spec) return verdictOn(copy, findings);
  const { destination = {} } = spec;
  if (!destination.name === !destination.server)
    return verdictOn(copy, [{ field: "spec.destination", mistake: "must have one of server and name." }]);
  const name = spec.project || "default";
  const cluster = around.ofClusters((listing) => clusterAt(listing, destination, name));
  if (typeof cluster === "string")
    return {
      ...verdictOn(copy, findings),
      lacksCluster: cluster,
      onRemoval: policyOf(copy.object, spec).settings.onRemoval,
    };

  const { project, closed } = projectOf(copy, name, around);
  if (closed) {
    const mistake = `does not list ${copy.ref.namespace}, the namespace of this Application.`;
    return verdictOn(closed, [{ field: "spec.sourceNamespaces", mistake }], false);
  }
  const { config, from } = configFor(copy, (project ?? copy).ref.namespace, around);
  if (from && config.isOwnClusterOff && cluster.isOwn)
    return verdictOn(from, [{ field: "data.cluster.inClusterEnabled", mistake: "forbids this destination." }], false);

  const own = project ?? { ...copy, ref: projectRef(name, copy.ref.namespace), object: { spec: OPEN } };
  const labels = objectAt(own.object, "metadata", "labels");
  // As in Argo CD, one that is missing is passed over. It may be an Application that declares it.
  const inherited = config.globalProjects
    .filter(({ projectName, labelSelector }) => projectName !== name && selects(labelSelector ?? {}, labels))
    .flatMap(({ projectName }) => around.find(projectRef(projectName, own.ref.namespace)) ?? [])
    .filter((it) => hasSayOver(it, copy, around.root));
  const hidden = [from, own, ...inherited].find((it) => it?.hasHidden);
  if (hidden) {
    const effect = "It has secret values where none can be kept secret.";
    return verdictOn(hidden, [{ field: hidden === from ? "data" : "spec", effect, stops: true }], false);
  }
  const read = readAs(projectSpec, joinedSpec(own, inherited), "spec");
  if (!read.data) return verdictOn(own, read.findings, false);
  const missing = project || name === "default" ? [] : [own.ref];
  return { ...inProject(copy, spec, { project: own, rules: read.data, config, cluster }, around), missing };
};

function inProject(
  copy: Copy,
  spec: ApplicationSpec,
  { project, rules, config, cluster }: { project: Copy; rules: ProjectSpec; config: Config; cluster: ArgocdCluster },
  around: Surroundings,
): Translation {
  const { root } = around;
  const { ref, object } = copy;
  const { destination = {} } = spec;
  const [limits, terms] = [
    [...limitsOf(project.ref, rules, cluster), ...limitsIn(cluster)],
    termsOf(project.ref, rules, ref, destination, config.needsAccount, cluster),
  ];
  // People write `*` where each object names its own.
  const targetNamespace = (destination.namespace !== "*" && destination.namespace) || "default";
  const all = sourcesIn(spec);
  const isTenant = (copy.writer ?? tenancyOf(root) ?? terms.serviceAccount) !== undefined;
  const sources = sourcesOf(all, {
    application: ref.name,
    targetNamespace,
    variables: {
      ARGOCD_APP_NAME: ref.namespace === project.ref.namespace ? ref.name : `${ref.namespace}_${ref.name}`,
      ARGOCD_APP_NAMESPACE: destination.namespace ?? "",
      ARGOCD_APP_PROJECT_NAME: project.ref.name,
    },
    rootRepo: root.repo,
    kustomize: { remoteBases: "network", ...(!isTenant && { helmCharts: true }) },
    secrets: { namespace: project.ref.namespace, project: project.ref.name },
    verify: terms.verify,
  });
  const parts = [sources, policyOf(object, spec), ignoreOf(spec, config)];

  // These are known before any render. Each object is checked when it is placed.
  const refusals: Finding[] = all.flatMap(({ repoURL, at }) => {
    const limit = limitOnRepo(limits, repoURL);
    return limit ? [{ field: `${at}.repoURL`, mistake: `is not permitted by ${limit.name}.` }] : [];
  });
  const closing = destination.namespace && limitOnNamespace(limits, destination.namespace);
  if (closing) refusals.push({ field: "spec.destination", mistake: `is not permitted by ${closing.name}.` });
  // An Application deploys only to a cluster that its project permits.
  else if (!permitsCluster(project.ref, rules, cluster))
    refusals.push({
      field: "spec.destination",
      mistake: `is a cluster that ${formatRef(project.ref)} does not permit.`,
    });

  const own = verdictOn(copy, [...parts.flatMap(({ findings }) => findings), ...refusals]);
  const ofProject = verdictOn(project, terms.findings, false);
  const windows = terms.windows.length > 0 && [...root.windows, ...terms.windows];
  return {
    entry: {
      targetNamespace,
      ...Object.fromEntries(parts.flatMap(({ settings }) => Object.entries(settings))),
      ...given({
        cluster: cluster.isOwn ? undefined : cluster.name,
        serviceAccount: terms.serviceAccount,
        windows,
        limits: [...limits.map(asJson), ...config.limits],
        kinds: config.kindsAt(cluster.server),
      }),
      ...orderAmongSiblings(copy, config, around),
      ...rolloutOf(copy, around),
    },
    clusterAliases: [cluster.name, cluster.server],
    usesRootSource: sources.usesRootSource,
    unsupported: [...own.unsupported, ...ofProject.unsupported],
    mistakes: [...own.mistakes, ...ofProject.mistakes],
  };
}
