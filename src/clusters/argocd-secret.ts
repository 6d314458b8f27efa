import { isObject, listAt, objectAt, parseJson, textAt, valueAt, type JsonObject } from "../model/json.ts";

/** The kubeconfig that says what Argo CD's cluster Secret does. Undefined if its `config` is no JSON object. */
export function kubeconfigOfArgocd(server: string, written: string): JsonObject | undefined {
  const config = written.trim() === "" ? {} : parseJson(written);
  if (!isObject(config)) return undefined;
  const tls = objectAt(config, "tlsClientConfig");
  const cluster = {
    server: server.trim(),
    "certificate-authority-data": tls.caData,
    "insecure-skip-tls-verify": tls.insecure,
    "tls-server-name": tls.serverName,
    "proxy-url": config.proxyUrl,
  };
  const user = {
    "client-certificate-data": tls.certData,
    "client-key-data": tls.keyData,
    ...(pluginOf(config) ?? { token: config.bearerToken, username: config.username, password: config.password }),
  };
  return {
    clusters: [{ name: "argocd", cluster }],
    users: [{ name: "argocd", user }],
    contexts: [{ name: "argocd", context: { cluster: "argocd", user: "argocd" } }],
  };
}

function pluginOf(config: JsonObject): JsonObject | undefined {
  const [aws, provider] = [valueAt(config, "awsAuthConfig"), valueAt(config, "execProviderConfig")];
  if (isObject(aws)) {
    const flags = { "--cluster-name": "clusterName", "--role-arn": "roleARN", "--profile": "profile" };
    const args = Object.entries(flags).flatMap(([flag, key]) =>
      textAt(aws, key) ? [flag, textAt(aws, key) ?? ""] : [],
    );
    const apiVersion = "client.authentication.k8s.io/v1beta1";
    return { exec: { apiVersion, command: "argocd-k8s-auth", args: ["aws", ...args] } };
  }
  if (!isObject(provider)) return undefined;
  const env = Object.entries(objectAt(provider, "env")).map(([name, value = ""]) => ({ name, value }));
  return { exec: { apiVersion: provider.apiVersion, command: provider.command, args: listAt(provider, "args"), env } };
}
