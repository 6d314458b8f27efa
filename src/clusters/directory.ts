import { attempt, groupBy } from "es-toolkit";
import type { InputStore, Reader } from "../inputs/store.ts";
import { clusterIn, findCluster, parseKubeconfig, type FoundCluster } from "../kube/kubeconfig.ts";
import { clusterNameOf, secretNamedBy } from "../model/cluster.ts";
import { canonicalJson, shortDigest } from "../model/digest.ts";
import { messageOf, SyncError } from "../model/errors.ts";
import { formatInput } from "../model/inputs.ts";
import type { Json } from "../model/json.ts";
import { LABEL } from "../model/names.ts";
import { decodeText, listSome } from "../model/text.ts";
import { kubeconfigOfArgocd } from "./argocd-secret.ts";
import { confined } from "./confined.ts";
import {
  clustersInSettings,
  namespacesOf,
  readClusters,
  type ClusterAccess,
  type DeclaredCluster,
} from "./declared.ts";
import type { ClusterSettings } from "./settings.ts";

/** How to reach one cluster. */
export interface ClusterLogin {
  /** Changes whenever `find` would answer otherwise. Never show it. */
  readonly version: string;
  readonly find: () => FoundCluster;
  /** The name under which a command with no settings finds the same kubeconfig, if that is in a Secret. */
  readonly secret?: string | undefined;
}

/** Flux and Cluster API write the first two. */
const KUBECONFIG_KEYS = ["value", "value.yaml", "kubeconfig", "config"];

/** The clusters that are declared now. It reads no Secret until it is asked for one, and follows those that it has read. */
export class ClusterDirectory {
  readonly #inputs: Reader;
  readonly #settings: () => ClusterSettings;
  readonly #listeners = new Set<() => void>();
  #listing: Promise<{ all: DeclaredCluster[]; byName: Partial<Record<string, DeclaredCluster[]>> }> | undefined;

  constructor(inputs: InputStore, settings: () => ClusterSettings) {
    this.#inputs = inputs.reader(this.changed);
    this.#settings = settings;
  }

  /** To be called when the settings have changed. */
  readonly changed = (): void => {
    this.#listing = undefined;
    for (const listener of this.#listeners) listener();
  };

  /** Hears whenever any answer may have changed. Answers with the way to stop. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  async list(): Promise<readonly DeclaredCluster[]> {
    return (await this.#listed()).all;
  }

  /** Undefined if the name stands for the agent's own cluster. Throws if it stands for none, or for one that may not be used. */
  async loginOf(name: string): Promise<ClusterLogin | undefined> {
    const named = secretNamedBy(name);
    const access = named ? { kubeconfig: named } : (await this.#find(name)).access;
    return access && this.#open(name, access);
  }

  #listed(): Promise<{ all: DeclaredCluster[]; byName: Partial<Record<string, DeclaredCluster[]>> }> {
    const listing = (this.#listing ??= readClusters(this.#inputs, this.#settings()).then((all) => ({
      all,
      byName: groupBy(all, ({ name }) => `/${name}`),
    })));
    listing.catch(() => this.#listing === listing && (this.#listing = undefined));
    return listing;
  }

  async #find(name: string): Promise<DeclaredCluster> {
    const settings = this.#settings();
    const [written] = clustersInSettings({ clusters: settings.clusters?.filter((it) => it.name === name) });
    if (written) return written;
    const found = await this.#listed().then(
      ({ byName }) => byName[`/${name}`] ?? [],
      (error: unknown) => this.#findWhereReadable(name, error),
    );
    const [first, second] = found;
    if (!first) {
      const meant = (await this.list()).find(({ access }) => access && "data" in access && access.secret === name);
      if (meant)
        throw new SyncError(
          "ClusterNotFound",
          `There is no cluster ${name}. The Secret of that name declares ${meant.name}.`,
        );
      const places = namespacesOf(settings).join(" or ");
      const secret = places
        ? `, or put its kubeconfig in a Secret in ${places} with the label ${LABEL.cluster}=true`
        : "";
      throw new SyncError("ClusterNotFound", `There is no cluster ${name}. Add it to "clusters"${secret}.`);
    }
    if (!second) return first;
    const secrets = found.map(({ access }) => (access && "data" in access ? subjectOf(access) : "the agent's own"));
    throw refused(name, `${listSome(secrets, 3)} all have that name. Keep one.`);
  }

  /** One namespace that cannot be listed does not take the clusters of the others along. */
  async #findWhereReadable(name: string, failure: unknown): Promise<DeclaredCluster[]> {
    const settings = this.#settings();
    const readOne = (namespace: string): Promise<DeclaredCluster[]> =>
      readClusters(this.#inputs, { ...settings, clusterNamespaces: [namespace] }).catch(() => []);
    const found = (await Promise.all(namespacesOf(settings).map(readOne))).flat().filter((it) => it.name === name);
    if (found.length === 0) throw failure;
    return found;
  }

  async #open(name: string, access: ClusterAccess): Promise<ClusterLogin> {
    if ("data" in access) return this.#confine(name, subjectOf(access), access.data, undefined, clusterNameOf(access));
    const { kubeconfig: ref, context } = access;
    const { values, version } = await this.#inputs.read({ ...ref, optional: true });
    if (values.size === 0)
      throw new SyncError(
        "ClusterNotFound",
        `The kubeconfig of the cluster ${name} is missing from ${formatInput(ref)}, or that does not exist.`,
      );
    if ("secret" in ref) {
      const secret = clusterNameOf({ ...ref, namespace: ref.namespace ?? this.#settings().namespace });
      return this.#confine(name, formatInput(ref), values, context, secret);
    }
    if ("configMap" in ref) return this.#confine(name, formatInput(ref), values, context, undefined);
    // The agent's own settings name it, so it may do all that its own kubeconfig may.
    const find = (): FoundCluster =>
      "file" in ref
        ? findCluster({ kubeconfig: ref.file, context }, {})
        : clusterIn(() => parseKubeconfig(values.get(ref.env) ?? new Uint8Array()), formatInput(ref), context);
    const [error] = attempt(find);
    if (error) throw refused(name, messageOf(error).replace("Pass --context with", 'Set "context" to'));
    return { version: `${version} ${context}`, find };
  }

  #confine(
    name: string,
    subject: string,
    data: ReadonlyMap<string, Uint8Array>,
    context: string | undefined,
    secret: string | undefined,
  ): ClusterLogin {
    const { execPlugins = [], isForeign } = this.#settings();
    const written = kubeconfigIn(data);
    const plugins = isForeign ? [] : execPlugins;
    const kubeconfig = typeof written === "string" ? written : confined(written.read, context, plugins);
    const advice = plugins.length < execPlugins.length ? ' Here, "execPlugins" count only with --config.' : "";
    if (typeof kubeconfig === "string") throw refused(name, `${subject} ${kubeconfig}${advice}`);
    return {
      version: shortDigest(canonicalJson(kubeconfig)),
      find: () => clusterIn(() => kubeconfig, subject),
      secret,
    };
  }
}

/** One change among a thousand Secrets has every cluster ask again. */
const PARSED = new WeakMap<Uint8Array, Json>();

/** Or else words on why there is none. A parser's own would quote the credentials. */
function kubeconfigIn(data: ReadonlyMap<string, Uint8Array>): { readonly read: Json } | string {
  const textOf = (key: string): string => decodeText(data.get(key) ?? new Uint8Array()) ?? "";
  if (data.has("server")) {
    const read = kubeconfigOfArgocd(textOf("server"), textOf("config"));
    return read ? { read } : 'has a "config" that is no JSON object.';
  }
  const bytes = data.get(
    KUBECONFIG_KEYS.find((it) => data.has(it)) ?? (data.size === 1 ? [...data.keys()].join() : ""),
  );
  if (!bytes) return `has its kubeconfig under none of the keys ${KUBECONFIG_KEYS.join(", ")}.`;
  const [error, read] = attempt(() => PARSED.get(bytes) ?? parseKubeconfig(bytes));
  if (error) return "has a kubeconfig that is not valid YAML.";
  PARSED.set(bytes, read);
  return { read };
}

function subjectOf({ namespace, secret }: { readonly namespace: string; readonly secret: string }): string {
  return formatInput({ namespace, secret });
}

function refused(name: string, why: string): SyncError {
  return new SyncError("ClusterRefused", `Cannot use the cluster ${name}: ${why}`);
}
