import { onTestFinished } from "vitest";
import { core, nameOf } from "../../src/kube/api.ts";
import { connect } from "../../src/kube/cluster.ts";
import { isNewer } from "../../src/kube/feed.ts";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, object, roleBinding, serviceAccount } from "../harness/objects.ts";

const call = { signal: new AbortController().signal };

function open(kubeconfig: string) {
  const cluster = connect({ kubeconfig });
  onTestFinished(() => cluster.close());
  return cluster;
}

test("orders resource versions of any length", () => {
  expect(isNewer("1761234567890123002", "1761234567890123001")).toBe(true);
  expect(isNewer("1761234567890123001", "1761234567890123002")).toBe(false);
  expect(isNewer("Infinity", "1761234567890123001")).toBe(true);
  expect(isNewer("9", "10")).toBe(false);
});

test("lists again from the start when the token for the next page has expired", async ({ proxy }) => {
  const { api } = open(proxy.kubeconfig);
  let pages = 0;
  proxy.intercept((it) => it.path === "/api/v1/namespaces" && ++pages === 2 && it.respond(410, "token too old"));
  const selector = "kubernetes.io/metadata.name in (default,kube-public,kube-system)";
  const { items } = await api.list(core("namespaces", ""), { ...call, selector, pageSize: 1 }, nameOf);
  expect(items).toEqual(["default", "kube-public", "kube-system"]);
  expect(pages).toBeGreaterThan(4);
});

test("of two resources for one kind, takes the one that stores it", async ({ proxy }) => {
  const resources = [
    { resource: "processedtemplates", responseKind: { kind: "Template" }, verbs: ["create"] },
    { resource: "templates", responseKind: { kind: "Template" }, verbs: ["create", "list", "patch"] },
  ];
  const items = [{ metadata: { name: "template.openshift.io" }, versions: [{ version: "v1", resources }] }];
  proxy.intercept((it) => it.path === "/apis" && it.respond(200, { kind: "APIGroupDiscoveryList", items }));
  const { discovery } = open(proxy.kubeconfig);
  await discovery.refresh();
  expect(discovery.kind("Template.template.openshift.io")).toMatchObject({ plural: "templates", versions: ["v1"] });
});

test("does not wait for a foreign kind whose conversion webhook is down", async ({ repo, setpoint, proxy }) => {
  await repo.commit({ "a.yaml": configMap("a") });
  const isBroken = ({ path }) => path.endsWith("/csidrivers");
  const message = "storage is (re)initializing: conversion webhook failed";
  proxy.intercept((it) => isBroken(it) && it.respond(429, message, { "Retry-After": "30" }));
  expect((await setpoint.sync()).code).toBe(0);
  expect(proxy.requests.filter(isBroken)).toHaveLength(1);
});

test("repeats a write that lost the race for a quota's count", async ({ repo, setpoint, proxy }) => {
  await repo.commit({ "a.yaml": configMap("a") });
  let conflicts = 3;
  const message = 'Operation cannot be fulfilled on resourcequotas "all": the object has been modified';
  proxy.intercept((it) => it.isWrite && it.path.endsWith("/a") && conflicts-- > 0 && it.respond(409, message));
  expect((await setpoint.sync()).code).toBe(0);
  expect(conflicts).toBe(-1);
});

test("lists by a name that holds a selector's own characters", async ({ cluster, controlPlane, user, ns }) => {
  const name = "cn=a,ou=b\\c d?";
  await cluster.create(roleBinding(name, "view", { kind: "User", name: "nobody" }));
  const bindings = { apiVersion: "rbac.authorization.k8s.io/v1", plural: "rolebindings", namespace: ns };
  const { api } = open(controlPlane.kubeconfig(user));
  expect((await api.list({ ...bindings, onlyName: name }, call, nameOf)).items).toEqual([name]);
  expect(await api.get({ ...bindings, name }, call)).toBeDefined();
});

test("tells a Pod that is gone from one that is stopping", async ({ cluster, controlPlane, user, ns }) => {
  const { api } = open(controlPlane.kubeconfig(user));
  await cluster.create(serviceAccount("pods"));
  const remains = async (name: string, nodeName?: string) => {
    const spec = { serviceAccountName: "pods", nodeName, containers: [{ name: "main", image: "none" }] };
    const { metadata } = await cluster.create(object("v1", "Pod", name, { spec }));
    return api.delete(core("pods", ns, name), metadata as never, call);
  };
  expect(await remains("unscheduled")).toBeUndefined();
  expect(await remains("scheduled", "node")).toBeDefined();
  await cluster.delete(object("v1", "Pod", "scheduled"), { gracePeriodSeconds: 0 });
});
