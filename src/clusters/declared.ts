import { omit, uniq } from "es-toolkit";
import { secretsIn, type LabelledSecret } from "../inputs/labelled.ts";
import { HOME } from "../model/cluster.ts";
import type { InputRef, Inputs } from "../model/inputs.ts";
import { LABEL } from "../model/names.ts";
import type { ClusterSettings } from "./settings.ts";

export const ARGOCD_CLUSTER_SECRETS = "argocd.argoproj.io/secret-type=cluster";
const CLUSTER_SECRETS = `${LABEL.cluster}=true`;
/** Cluster API calls its Secret `<cluster>-kubeconfig`, and gives the cluster's own name here. */
const CLUSTER_API_NAME = "cluster.x-k8s.io/cluster-name";
const OWN_SERVER = /^https:\/\/kubernetes\.default\.svc(\.cluster\.local)?(:443)?\/*$/;

/** A cluster that the settings or a labelled Secret declare. Nothing of it has been contacted. */
export interface DeclaredCluster {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  /** What Argo CD's objects call it, and the one project that it belongs to, if any. */
  readonly server?: string | undefined;
  readonly project?: string | undefined;
  /** Undefined for the agent's own cluster. */
  readonly access: ClusterAccess | undefined;
}

export type ClusterAccess =
  | { readonly kubeconfig: InputRef; readonly context?: string | undefined }
  | { readonly secret: string; readonly namespace: string; readonly data: ReadonlyMap<string, Uint8Array> };

export function isOwnServer(server: string): boolean {
  return OWN_SERVER.test(server);
}

export function clustersInSettings({ clusters = [] }: Pick<ClusterSettings, "clusters">): DeclaredCluster[] {
  return clusters.map(({ name, kubeconfig, context, labels = {}, server }) => ({
    name,
    labels,
    annotations: {},
    server,
    access: kubeconfig && { kubeconfig, context },
  }));
}

/** Those of the settings, and then those of Secrets. A name of the settings hides a Secret's. Two Secrets may have one name. */
export async function readClusters(inputs: Inputs, settings: ClusterSettings): Promise<DeclaredCluster[]> {
  const written = clustersInSettings(settings);
  const taken = new Set(written.map(({ name }) => name));
  const inNamespace = async (namespace: string): Promise<DeclaredCluster[]> => {
    const [ours = [], argocds = []] = await Promise.all(
      [CLUSTER_SECRETS, ARGOCD_CLUSTER_SECRETS].map(async (secretsLabelled) =>
        secretsIn(await inputs.read({ secretsLabelled, namespace })),
      ),
    );
    const plain = ours.filter(({ name }) => !argocds.some((it) => it.name === name));
    return [...plain.map((it) => ofKubeconfig(it, namespace)), ...argocds.map((it) => ofArgocd(it, namespace))];
  };
  const found = await Promise.all(namespacesOf(settings).map(inNamespace));
  return [...written, ...found.flat().filter(({ name, access }) => !taken.has(name) && (name !== HOME || !access))];
}

export function namespacesOf({ namespace, clusterNamespaces = [namespace] }: ClusterSettings): string[] {
  return uniq(clusterNamespaces);
}

function ofKubeconfig({ name, labels, annotations, data }: LabelledSecret, namespace: string): DeclaredCluster {
  return {
    name: labels[CLUSTER_API_NAME] || name,
    labels: omit(labels, [LABEL.cluster]),
    annotations,
    access: { secret: name, namespace, data },
  };
}

function ofArgocd({ name: secret, labels, annotations, data }: LabelledSecret, namespace: string): DeclaredCluster {
  const [name, server = "", project] = ["name", "server", "project"].map((key) => data.get(key)?.toString().trim());
  const access = isOwnServer(server) ? undefined : { secret, namespace, data };
  return { name: name || server || secret, labels, annotations, server, project: project || undefined, access };
}
