import { difference, uniqBy } from "es-toolkit";
import { ARGOCD_CLUSTER_SECRETS, isOwnServer } from "../../clusters/declared.ts";
import { secretsIn } from "../../inputs/labelled.ts";
import { harmlessAnnotations } from "../../model/cluster-facts.ts";
import { canonicalJson } from "../../model/digest.ts";
import { SyncError } from "../../model/errors.ts";
import type { Inputs } from "../../model/inputs.ts";
import type { JsonObject } from "../../model/json.ts";
import { selects } from "../../model/selector.ts";
import { OWN_CLUSTER } from "../argocd/destination.ts";
import { normalized } from "./parameters.ts";
import type { GenerateSettings, Selector } from "./settings.ts";

export const CLUSTER_SECRETS = ARGOCD_CLUSTER_SECRETS;

type Described = NonNullable<GenerateSettings["moreClusters"]>[number];

/** The clusters as Argo CD's Secrets describe them. */
export interface ArgocdClusters {
  readonly described: readonly Described[];
  /** The Secrets for the agent's own cluster, as `namespace/name`. */
  readonly secrets: readonly string[];
  /** Set if a review could not read the Secrets. The first of `described` is then made up, and any selector matches it. */
  readonly isUnknown?: boolean;
}

/** The first of the namespaces that has cluster Secrets counts. */
export async function readArgocdClusters(inputs: Inputs, settings: GenerateSettings): Promise<ArgocdClusters> {
  const { clustersIn = ["argocd"], moreClusters = [] } = settings;
  const withMore = (described: readonly Described[]): Described[] =>
    uniqBy([...described, ...moreClusters], ({ name }) => name);
  let isUnknown = false;
  for (const namespace of clustersIn) {
    const input = await inputs.read({ secretsLabelled: ARGOCD_CLUSTER_SECRETS, namespace });
    isUnknown ||= input.isUnknown === true;
    const all = secretsIn(input).map(({ name: secret, labels, annotations, data }) => {
      const [name = "", written = "", project = ""] = ["name", "server", "project"].map((it) =>
        data.get(it)?.toString(),
      );
      const server = isOwnServer(written) ? OWN_CLUSTER.server : written;
      return { secret, facts: { name, server, project, labels, annotations: harmlessAnnotations(annotations) } };
    });
    if (all.length === 0) continue;
    return {
      described: withMore(all.map(({ facts }) => facts)),
      secrets: all.flatMap(({ secret, facts }) => (isOwnServer(facts.server) ? `${namespace}/${secret}` : [])),
    };
  }
  return { described: withMore(isUnknown ? [standInFor(canonicalJson(settings))] : []), secrets: [], isUnknown };
}

/** Removing Argo CD takes its Secrets along, and nobody means by that to remove what was made from them. */
export function refuseLostSecret(before: readonly string[] = [], now: readonly string[] = before): void {
  const [[lost], [successor]] = [difference(before, now), difference(now, before)];
  // Guard: nothing is generated anew once the cluster's Secret is gone.
  if (!lost || successor) return;
  const problem = `The Secret ${lost}, which described this cluster to \`clusters\`, is gone, so all stays as it was.`;
  const advice = `Create it again. To go on without its name and labels, give it only "name: ${OWN_CLUSTER.name}" and "server: ${OWN_CLUSTER.server}".`;
  throw new SyncError("InputUnavailable", `${problem} ${advice}`, { retry: true });
}

/** It has each label and annotation that the templates name. An address is on a host that cannot exist. */
function standInFor(templates: string): Described {
  const named = (map: string): Record<string, string> => {
    const uses = templates.matchAll(new RegExp(String.raw`metadata\.${map}(?:\.| +\\?")([\w./-]+)`, "g"));
    const valueOf = (key: string): string => {
      const word = `unknown-${normalized(key).replaceAll(".", "-")}`.slice(0, 40).replace(/-+$/, "");
      return /url$/i.test(key) ? `https://unknown.invalid/${word}` : word;
    };
    return Object.fromEntries(Array.from(uses, ([, key = ""]) => [key, valueOf(key)]));
  };
  return { ...OWN_CLUSTER, project: "", labels: named("labels"), annotations: named("annotations") };
}

/** With no Secret the agent's own cluster has no labels, and only an empty selector picks it. */
export function clusterSets({ described, isUnknown }: ArgocdClusters, selector: Selector): JsonObject[] {
  const isEmpty = Object.keys(selector.matchLabels ?? {}).length === 0 && !selector.matchExpressions?.length;
  const sets = described
    .filter(({ labels }, at) => (isUnknown === true && at === 0) || selects(selector, labels))
    .map(({ name, server, project, labels, annotations }): JsonObject => {
      const metadata = { labels, ...(Object.keys(annotations).length > 0 && { annotations }) };
      return { name, nameNormalized: normalized(name), server, project, metadata };
    });
  const lacksOwn = isEmpty && !described.some(({ server }) => isOwnServer(server));
  return lacksOwn ? [...sets, { ...OWN_CLUSTER, nameNormalized: OWN_CLUSTER.name, project: "" }] : sets;
}
