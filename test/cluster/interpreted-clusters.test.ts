import { applicationSet } from "../harness/application-sets.ts";
import { application } from "../harness/argocd.ts";
import { chart } from "../harness/chart-server.ts";
import { expect } from "../harness/fixtures.ts";
import { helmRelease, kustomization, syncOf } from "../harness/flux.ts";
import { helmIn } from "../harness/helm.ts";
import { configMap, namespace, object, secret } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { fates, uidOf } from "../harness/story.ts";

test.beforeEach(async ({ cluster, ns }) => {
  await cluster.apply(namespace(ns));
});

test("a Kustomization deploys with its kubeconfig, as its account there, and takes over what Flux has left", async ({
  repo,
  cluster,
  east,
  setpoint,
  ns,
}) => {
  const [kubeConfig, page] = [{ secretRef: { name: "east", key: "admin" } }, configMap("page", { v: "2" })];
  const web = kustomization("web", ns, { path: "web", targetNamespace: ns, kubeConfig });
  const fenced = kustomization("fenced", ns, {
    path: "fenced",
    targetNamespace: ns,
    kubeConfig,
    serviceAccountName: "nobody",
  });
  const labels = { "kustomize.toolkit.fluxcd.io/name": "web", "kustomize.toolkit.fluxcd.io/namespace": ns };
  await cluster.apply(secret("east", { admin: JSON.stringify(east.kubeconfig()) }));
  await east.cluster.apply(namespace(ns));
  const left = JSON.stringify(configMap("page", { v: "1", old: "x" }, { labels, namespace: ns }));
  await east.cluster.kubectl(["apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-"], left);
  const uid = await uidOf(east.cluster, page);
  setpoint.configure({ path: "root", interpret: ["flux"] });
  const commit = await repo.commit({
    "root/a.yaml": [web, fenced],
    "web/a.yaml": page,
    "fenced/a.yaml": configMap("fenced"),
  });
  await setpoint.start();
  await setpoint.reaches(commit, syncOf(web));
  expect(await east.cluster.get(page)).toMatchObject({ metadata: { uid }, data: { v: "2" } });
  expect((await east.cluster.get(page))!.data.old).toBeUndefined();
  expect((await setpoint.fails(undefined, syncOf(fenced))).message).toContain("nobody");
  expect([await fates(cluster, page), await fates(east.cluster, configMap("fenced"))]).toEqual([["gone"], ["gone"]]);

  // It is for a Flux that runs there, and this cluster has none.
  await repo.commit({ "web/b.yaml": kustomization("inner", ns, { path: "fenced" }) });
  expect((await setpoint.fails(undefined, syncOf(web))).message).toContain("Kustomization");
});

test("a HelmRelease takes over its release in the other cluster, and keeps its password", async ({
  repo,
  cluster,
  east,
  setpoint,
  ns,
}) => {
  const { sourceRef } = kustomization("", "", {}).spec;
  const shop = helmRelease("shop", ns, {
    chart: { spec: { chart: "./shop", sourceRef } },
    kubeConfig: { secretRef: { name: "east" } },
  });
  const drawn = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ randAlpha 20 }} }}";
  const commit = await repo.commit({ "root/a.yaml": shop, ...chart("shop", { "login.yaml": drawn }) });
  await cluster.apply(secret("east", { "value.yaml": JSON.stringify(east.kubeconfig()) }));
  await east.cluster.apply(namespace(ns));
  await (
    await helmIn(repo, east.plane, ns)
  )("install", "shop", "./shop");
  const { data } = (await east.cluster.get(secret("login")))!;
  setpoint.configure({ path: "root", interpret: ["flux"] });
  await setpoint.start();
  await setpoint.reaches(commit, syncOf(shop));
  expect([await fates(east.cluster, secret("login")), await fates(cluster, secret("login"))]).toEqual([
    ["member"],
    ["gone"],
  ]);
  expect((await east.cluster.get(secret("login")))!.data).toEqual(data);
});

test("an Application waits for its cluster, and loses nothing when that is removed", async ({
  repo,
  cluster,
  east,
  setpoint,
  ns,
}) => {
  const [page, login] = [configMap("page"), east.argocdSecret()];
  const destination = { server: login.stringData.server, namespace: ns };
  const finalizers = ["resources-finalizer.argocd.argoproj.io"];
  const app = application("web", ns, { source: { repoURL: repo.url, path: "web" }, destination }, { finalizers });
  const [root, top] = [{ path: "root", interpret: ["argocd"] }, { removalDelay: "100ms" }];
  const waits = () => setpoint.until("wait", ({ message }) => message?.includes('"clusterNamespaces"'), syncOf(app));
  await cluster.apply(login);
  await east.cluster.apply(namespace(ns));
  const annotations = { "argocd.argoproj.io/tracking-id": `web:/ConfigMap:${ns}/page` };
  await east.cluster.apply(configMap("page", {}, { annotations }));
  setpoint.configure(root, top);
  const commit = await repo.commit({ "root/a.yaml": [app, configMap("root")], "web/a.yaml": page });
  const checked = JSON.parse((await setpoint.cli("check", "--config", setpoint.config, "-o", "json")).stdout);
  expect(checked).toMatchObject({
    syncs: [{}, { state: "ok" }],
    notes: [expect.stringContaining("clusterNamespaces")],
  });
  await setpoint.start();
  await waits();

  setpoint.configure(root, { ...top, clusterNamespaces: [ns] });
  await setpoint.reaches(commit, syncOf(app));
  expect(await fates(east.cluster, page)).toEqual(["member"]);
  expect(await setpoint.cli("diff", "--config", setpoint.config)).toMatchObject({ code: 0 });
  await cluster.delete(login);
  await waits();
  await repo.commit({ "root/a.yaml": configMap("root") });
  await setpoint.until("be kept", ({ message }) => message?.includes("its cluster has been removed"), syncOf(app));
  expect(await fates(east.cluster, page)).toEqual(["member"]);
});

test("an ApplicationSet has an Application in each cluster that matches, however it is declared", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
  ns,
}) => {
  const page = configMap("page");
  const spec = {
    project: "default",
    source: { repoURL: repo.url, path: "web" },
    destination: { server: "{{server}}", namespace: ns },
    syncPolicy: { automated: {} },
  };
  const set = applicationSet("web", ns, {
    generators: [{ clusters: { selector: { matchLabels: { web: "true" } } } }],
    template: { metadata: { name: "web-{{name}}" }, spec },
  });
  const appIn = (name: string) => syncOf(object(set.apiVersion, "Application", `web-${name}`, {}, { namespace: ns }));
  await cluster.apply(east.argocdSecret({ web: "true" }));
  setpoint.configure(
    { path: "root", interpret: ["argocd"] },
    { removalDelay: "100ms", clusterNamespaces: [ns, setpoint.namespace] },
  );
  const commit = await repo.commit({ "root/set.yaml": set, "web/a.yaml": page });
  await setpoint.start();
  await setpoint.reaches(commit, appIn("east"));
  await cluster.apply(west.secret({ web: "true" }));
  await setpoint.reaches(commit, appIn("west"));
  await cluster.apply(east.argocdSecret());
  await expect.poll(() => fates(east.cluster, page)).toEqual(["gone"]);
  expect([await fates(west.cluster, page), await fates(cluster, page)]).toEqual([["member"], ["gone"]]);
});
