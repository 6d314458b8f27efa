import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Cluster } from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { UsageError } from "../model/errors.ts";
import { listAt, objectAt, textAt, type Json } from "../model/json.ts";
import { decodeText } from "../model/text.ts";
import { loginOf, type KubeconfigEntry, type Login } from "./login.ts";

export interface ClusterChoice {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** Where the file system of a pod starts. */
  readonly root?: string;
}

export interface FoundCluster extends Omit<Login, "user"> {
  readonly context: string;
  readonly cluster: Cluster;
  readonly config: KubeConfig;
}

interface KubeconfigFile {
  readonly config: KubeConfig;
  readonly raw: Json;
  readonly folder: string;
}

const POD_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/** Looks where kubectl looks. The library's own search lets the last file win and falls back to localhost. */
export function findCluster({ kubeconfig, context, root = "" }: ClusterChoice, env: NodeJS.ProcessEnv): FoundCluster {
  if (kubeconfig !== undefined) return choose([load(kubeconfig)], context);
  const candidates = usualFiles(env);
  const files = candidates.filter((file) => existsSync(file)).map(load);
  if (files.some(({ config }) => config.contexts.length > 0)) return choose(files, context);
  if (!env.KUBERNETES_SERVICE_HOST || !existsSync(root + POD_TOKEN)) {
    throw new UsageError(
      `No cluster found: ${candidates.join(" or ")} is missing or has no context, and this is not a pod. Pass --kubeconfig.`,
    );
  }
  const config = new KubeConfig();
  config.loadFromCluster(root);
  return { ...choose([{ config, raw: {}, folder: root }], context), context: "in-cluster" };
}

/** The contexts whose server has this origin. */
export function contextsAt({ kubeconfig }: ClusterChoice, env: NodeJS.ProcessEnv, origin: string): string[] {
  const files = (kubeconfig === undefined ? usualFiles(env) : [kubeconfig]).filter((it) => existsSync(it)).map(load);
  const serverOf = (cluster: string): string =>
    entryIn(files, "cluster", cluster, (config) => config.getCluster(cluster))?.parsed.server ?? "";
  const contexts = files.flatMap(({ config }) => config.contexts);
  return contexts.filter(({ cluster }) => URL.parse(serverOf(cluster))?.origin === origin).map(({ name }) => name);
}

function usualFiles(env: NodeJS.ProcessEnv): string[] {
  return env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), ".kube", "config")];
}

function load(file: string): KubeconfigFile {
  if (!existsSync(file)) throw new UsageError(`The kubeconfig ${file} does not exist.`);
  return opened(() => parseKubeconfig(readFileSync(file)), dirname(resolve(file)), file);
}

/** Its error may quote the kubeconfig, and so its keys. */
export function parseKubeconfig(bytes: Uint8Array): Json {
  return parse(decodeText(bytes) ?? "", { logLevel: "error", uniqueKeys: false, merge: true }) ?? {};
}

/** For a kubeconfig that is no file. Messages say that it is in `subject`. */
export function clusterIn(read: () => Json, subject: string, context?: string): FoundCluster {
  return choose([opened(read, resolve(), `in ${subject}`)], context);
}

function opened(read: () => Json, folder: string, subject: string): KubeconfigFile {
  try {
    const raw = read();
    const config = new KubeConfig();
    config.loadFromString(JSON.stringify(raw), { onInvalidEntry: "filter" });
    config.makePathsAbsolute(folder);
    return { config, raw, folder };
  } catch (cause) {
    // The parser's message would quote the file, and so its keys.
    throw new UsageError(`The kubeconfig ${subject} cannot be read. Check it with "kubectl config view".`, { cause });
  }
}

function choose(files: readonly KubeconfigFile[], wanted: string | undefined): FoundCluster {
  const name = wanted ?? files.map(({ config }) => config.currentContext).find(Boolean);
  const contexts = files.flatMap(({ config }) => config.contexts);
  const context = contexts.find((it) => it.name === name);
  if (!context) {
    const problem = name ? `has no context "${name}"` : "has no current context";
    throw new UsageError(
      `The kubeconfig ${problem}. Pass --context with one of: ${contexts.map((it) => it.name).join(", ") || "(none)"}`,
    );
  }
  const cluster = entryIn(files, "cluster", context.cluster, (config) => config.getCluster(context.cluster));
  if (!cluster || !/^https?:\/\//i.test(cluster.parsed.server) || !URL.canParse(cluster.parsed.server)) {
    throw new UsageError(
      `The kubeconfig gives no server URL for the cluster "${context.cluster}" of the context "${context.name}".`,
    );
  }
  const entry = entryIn(files, "user", context.user, (config) => config.getUser(context.user));
  const { user, ...login } = loginOf(entry ?? { parsed: { name: "anonymous" }, raw: {}, folder: "." }, cluster);
  // The library refuses plain HTTP, as served by `kubectl proxy`, unless this is set.
  const skipTLSVerify = cluster.parsed.skipTLSVerify || cluster.parsed.server.startsWith("http:");
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ ...cluster.parsed, skipTLSVerify }, user);
  return { context: context.name, cluster: cluster.parsed, config, ...login };
}

/** The first file to define a name wins. */
function entryIn<T>(
  files: readonly KubeconfigFile[],
  type: "user" | "cluster",
  name: string,
  parsedIn: (config: KubeConfig) => T | null,
): KubeconfigEntry<T> | undefined {
  for (const { config, raw, folder } of files) {
    const parsed = parsedIn(config);
    const written = listAt(raw, `${type}s`).find((it) => textAt(it, "name") === name);
    if (parsed) return { parsed, raw: objectAt(written, type), folder };
  }
  return undefined;
}
