// oxlint-disable no-empty-pattern -- vitest reads a fixture's dependencies from the pattern
import { randomBytes } from "node:crypto";
import { test as base, inject } from "vitest";
import { type Access, accessTo } from "./access.ts";
import { type Cluster, connectCluster } from "./cluster.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { type GitServer, type Repo, startGitServer } from "./git-server.ts";
import { deleteLeftovers } from "./leftovers.ts";
import { type SimulatedNode, startNode } from "./node.ts";
import { type ApiProxy, startProxy } from "./proxy.ts";
import { createSetpoint, type Setpoint } from "./setpoint.ts";

export { describe, expect } from "vitest";

interface Fixtures {
  gitServer: GitServer;
  repo: Repo;
  controlPlane: Access;
  /** The target namespace. It exists only once the command, or a write through `cluster`, has created it. */
  ns: string;
  /** The cluster-admin as whom this test's command runs. */
  user: string;
  cluster: Cluster;
  setpoint: Setpoint;
  /** Asking for it sends `setpoint` through it. */
  proxy: ApiProxy;
  /** Asking for it gives the pods of `ns`, and of namespaces that start so, a status and logs. */
  node: SimulatedNode;
}

export function builtCommand() {
  const build = inject("build");
  if ("error" in build) throw new Error(build.error);
  return build.command;
}

export const test = base.extend<Fixtures>({
  gitServer: async ({}, use) => {
    const server = await startGitServer();
    await use(server);
    await server.stop();
  },
  repo: async ({ gitServer }, use) => use(await gitServer.createRepo("app")),
  controlPlane: ({}, use) => use(accessTo(inject("address"))),
  ns: ({}, use) => use(`test-${randomBytes(4).toString("hex")}`),
  user: ({ controlPlane }, use) => use(controlPlane.claimUser()),
  cluster: async ({ controlPlane, ns, user }, use) => {
    const cluster = connectCluster(controlPlane, ns);
    const requests = controlPlane.markAudit(user);
    await use(cluster);
    await deleteLeftovers(cluster, await requests());
    cluster.close();
  },
  setpoint: async ({ controlPlane, cluster, repo, ns, user }, use) => {
    const sync = { name: "app", repo: repo.url, targetNamespace: ns, interval: "100ms" };
    const namespace = `${ns}-agent`;
    const setpoint = createSetpoint({ command: builtCommand, access: controlPlane, cluster, user, namespace, sync });
    await use(setpoint);
    await setpoint.close();
  },
  proxy: async ({ controlPlane, user, setpoint }, use) => {
    const proxy = await startProxy(controlPlane, user);
    setpoint.env.KUBECONFIG = proxy.kubeconfig;
    await use(proxy);
    await proxy.stop();
  },
  node: async ({ controlPlane, ns }, use) => {
    const node = await startNode(controlPlane, (namespace) => namespace.startsWith(ns));
    await use(node);
    await node.stop();
  },
});

/** For a test that restarts the API server or breaks it for everyone: a control plane of its own, with no controllers. */
export const isolatedTest = test.extend<{ controlPlane: ControlPlane }>({
  controlPlane: async ({}, use) => {
    const controlPlane = await startControlPlane();
    await use(controlPlane);
    await controlPlane.stop();
  },
});
