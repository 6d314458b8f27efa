import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Cluster, User } from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { UsageError } from "../model/errors.ts";
import { listAt, objectAt, textAt, type Json, type JsonObject } from "../model/json.ts";
import { decodeText } from "../model/text.ts";

export interface ClusterChoice {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** Where the file system of a pod starts. */
  readonly root?: string;
}

export interface FoundCluster {
  readonly context: string;
  readonly cluster: Cluster;
  readonly config: KubeConfig;
  readonly impersonatedGroups: readonly string[];
}

interface Source {
  readonly config: KubeConfig;
  readonly raw: Json;
  readonly folder: string;
}

const POD_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/** Looks where kubectl looks. The library's own search lets the last file win and falls back to localhost. */
export function findCluster({ kubeconfig, context, root = "" }: ClusterChoice, env: NodeJS.ProcessEnv): FoundCluster {
  if (kubeconfig !== undefined) return choose([load(kubeconfig)], context);
  const candidates = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), ".kube", "config")];
  const files = candidates.filter((file) => existsSync(file));
  if (files.length > 0) return choose(files.map(load), context);
  if (!env.KUBERNETES_SERVICE_HOST || !existsSync(root + POD_TOKEN)) {
    throw new UsageError(
      `No cluster found: ${candidates.join(" or ")} does not exist, and this is not a pod. Pass --kubeconfig.`,
    );
  }
  const config = new KubeConfig();
  config.loadFromCluster(root);
  return { ...choose([{ config, raw: {}, folder: root }], context), context: "in-cluster" };
}

function load(file: string): Source {
  if (!existsSync(file)) throw new UsageError(`The kubeconfig ${file} does not exist.`);
  try {
    const raw: Json = parse(decodeText(readFileSync(file)) ?? "", { logLevel: "error", uniqueKeys: false }) ?? {};
    const config = new KubeConfig();
    config.loadFromString(JSON.stringify(raw), { onInvalidEntry: "filter" });
    config.makePathsAbsolute(dirname(resolve(file)));
    return { config, raw, folder: dirname(resolve(file)) };
  } catch (cause) {
    // The parser's message would quote the file, and so its keys.
    throw new UsageError(`The kubeconfig ${file} cannot be read. Check it with "kubectl config view".`, { cause });
  }
}

function choose(sources: readonly Source[], wanted: string | undefined): FoundCluster {
  const name = wanted ?? sources.map(({ config }) => config.currentContext).find(Boolean);
  const contexts = sources.flatMap(({ config }) => config.contexts);
  const context = contexts.find((it) => it.name === name);
  if (!context) {
    const problem = name ? `has no context "${name}"` : "has no current context";
    throw new UsageError(
      `The kubeconfig ${problem}. Pass --context with one of: ${contexts.map((it) => it.name).join(", ") || "(none)"}`,
    );
  }
  const cluster = sources.flatMap(({ config }) => config.clusters).find((it) => it.name === context.cluster);
  if (!cluster || !URL.canParse(cluster.server)) {
    throw new UsageError(
      `The kubeconfig gives no server URL for the cluster "${context.cluster}" of the context "${context.name}".`,
    );
  }
  const home = sources.find(({ config }) => config.getUser(context.user));
  const rawUser = objectAt(
    listAt(home?.raw, "users").find((it) => textAt(it, "name") === context.user),
    "user",
  );
  const user = completeUser(
    home?.config.getUser(context.user) ?? { name: "anonymous" },
    rawUser,
    home?.folder ?? ".",
    cluster,
  );

  const config = new KubeConfig();
  // The library refuses plain HTTP, as served by `kubectl proxy`, unless this is set.
  config.loadFromClusterAndUser(
    { ...cluster, skipTLSVerify: cluster.skipTLSVerify || cluster.server.startsWith("http:") },
    user,
  );
  const impersonatedGroups = listAt(rawUser, "as-groups").filter((it) => typeof it === "string");
  return { context: context.name, cluster, config, impersonatedGroups };
}

/** Adds what kubectl honours and the library leaves out. */
function completeUser(user: User, raw: JsonObject, folder: string, cluster: Cluster): User {
  const tokenFile = textAt(raw, "tokenFile");
  if (tokenFile !== undefined) {
    const { token: _, ...rest } = user;
    return { ...rest, authProvider: { name: "tokenFile", config: { tokenFile: resolve(folder, tokenFile) } } };
  }
  const exec = objectAt(raw, "exec");
  const command = textAt(exec, "command");
  if (command === undefined) return user;
  const server = { server: cluster.server, "certificate-authority-data": cluster.caData };
  const spec = { interactive: false, cluster: exec.provideClusterInfo === true ? server : undefined };
  const info = {
    name: "KUBERNETES_EXEC_INFO",
    value: JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec }),
  };
  const located = command.includes("/") ? resolve(folder, command) : command;
  return {
    ...user,
    exec: { ...exec, command: located, args: listAt(exec, "args"), env: [...listAt(exec, "env"), info] },
  };
}
