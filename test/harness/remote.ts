import { readFileSync } from "node:fs";
import type { Access } from "./access.ts";
import { connectCluster } from "./cluster.ts";
import { startProxy } from "./proxy.ts";

/** Another cluster than the agent's own, behind a proxy. `namespace` is the agent's, and `ns` the default of `cluster`. */
export async function openRemote(name: string, plane: Access, namespace: string, ns: string) {
  const user = plane.claimUser();
  const behind = { ...plane };
  const proxy = await startProxy(behind, user);
  const cluster = connectCluster(plane, ns);
  const kubeconfig = () => JSON.parse(readFileSync(proxy.kubeconfig, "utf8"));
  return {
    name,
    plane,
    user,
    proxy,
    cluster,
    kubeconfig,
    /** The Secret that declares it, for the agent's own cluster. */
    secret: (labels = {}, { called = name, config = kubeconfig() } = {}) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: called, namespace, labels: { "setpoint.dev/cluster": "true", ...labels } },
      stringData: { value: JSON.stringify(config) },
    }),
    /** The Secret that `argocd cluster add` would make of it. */
    argocdSecret(labels = {}, data = {}) {
      const { clusters, users } = kubeconfig();
      const [
        {
          cluster: { server, "certificate-authority-data": caData },
        },
      ] = clusters;
      const config = JSON.stringify({ bearerToken: users[0].user.token, tlsClientConfig: { caData } });
      const metadata = { name, namespace: ns, labels: { "argocd.argoproj.io/secret-type": "cluster", ...labels } };
      return { apiVersion: "v1", kind: "Secret", metadata, stringData: { name, server, config, ...data } };
    },
    /** The ApplySet's parent there. */
    parent: (sync = "app") => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: `${sync}-status`, namespace },
    }),
    /** Has its address lead to a twin from now on, with no connection broken. */
    leadTo: (other: { plane: Access }) => void (behind.url = other.plane.url),
    /** Drops every request, until `proxy.intercept()`. */
    cutOff() {
      proxy.intercept(({ drop }) => drop());
      proxy.cutWatches();
    },
    async close() {
      cluster.close();
      await proxy.stop();
    },
  };
}

export type Remote = Awaited<ReturnType<typeof openRemote>>;
