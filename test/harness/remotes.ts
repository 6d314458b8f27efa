// oxlint-disable no-empty-pattern -- vitest reads a fixture's dependencies from the pattern
import { readFileSync } from "node:fs";
import type { Access } from "./access.ts";
import { connectCluster } from "./cluster.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { test as base } from "./fixtures.ts";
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

interface Fixtures {
  eastPlane: ControlPlane;
  /** It takes the credentials of `eastPlane`. */
  westPlane: ControlPlane;
  east: Remote;
  west: Remote;
}

/** The tests of one file share two more control planes, with no controllers. Each starts when it is first asked for. */
export const test = base.extend<Fixtures>({
  eastPlane: [
    async ({}, use) => {
      const plane = await startControlPlane();
      await use(plane);
      await plane.stop();
    },
    { scope: "file" },
  ],
  westPlane: [
    async ({ eastPlane }, use) => {
      const plane = await startControlPlane({ twin: eastPlane.address });
      await use(plane);
      await plane.stop();
    },
    { scope: "file" },
  ],
  east: async ({ eastPlane, ns }, use) => {
    const remote = await openRemote("east", eastPlane, `${ns}-agent`, ns);
    await use(remote);
    await remote.close();
  },
  west: async ({ westPlane, ns }, use) => {
    const remote = await openRemote("west", westPlane, `${ns}-agent`, ns);
    await use(remote);
    await remote.close();
  },
});
