import { expect, test } from "../harness/fixtures.ts";
import { configMap, deployment, secret, service } from "../harness/objects.ts";
import { anchor, fates, marked, synced } from "../harness/story.ts";

const pod = (spec) => ({ spec: { template: { spec } } });
const podOf = async (cluster, target) => (await cluster.get(target)).spec.template.spec;
const box = (name) => ({ name, image: "registry.example/app:1" });

test("putting back a removed container spares an injected one", async ({ repo, cluster, setpoint }) => {
  const web = deployment("web", { replicas: 0, ...pod({ containers: [box("app"), box("logs")] }) });
  await repo.commit({ "web.yaml": web });
  await synced(setpoint);
  await cluster.patch(web, pod({ containers: [box("proxy")] }), { type: "strategic", manager: "mesh-operator" });
  await cluster.patch(web, pod({ containers: [{ name: "logs", $patch: "delete" }] }), {
    type: "strategic",
    manager: "kubectl-edit",
  });
  await synced(setpoint);
  expect((await podOf(cluster, web)).containers.map(({ name }) => name).toSorted()).toEqual(["app", "logs", "proxy"]);
});

test("a commit that adds a port spares one that a person added", async ({ repo, cluster, setpoint }) => {
  const web = service("web");
  await repo.commit({ "web.yaml": web });
  await synced(setpoint);
  await cluster.patch(
    web,
    { spec: { ports: [{ name: "db", port: 5432 }] } },
    { type: "strategic", manager: "kubectl-patch" },
  );
  await synced(setpoint);
  await repo.commit({
    "web.yaml": { ...web, spec: { ...web.spec, ports: [...web.spec.ports, { name: "tls", port: 443 }] } },
  });
  await synced(setpoint);
  expect((await cluster.get(web)).spec.ports.map(({ name }) => name).toSorted()).toEqual(["db", "http", "tls"]);
});

test("repairing a swapped probe spares what a controller set elsewhere", async ({ repo, cluster, setpoint }) => {
  const container = { readinessProbe: { httpGet: { path: "/", port: 80 } } };
  const web = deployment("web", { replicas: 0, container, ...pod({ hostNetwork: false }) });
  await repo.commit({ "web.yaml": web });
  await synced(setpoint);
  await cluster.patch(web, pod({ nodeSelector: { pool: "pci" } }), { manager: "placement-operator" });
  const probe = {
    op: "replace",
    path: "/spec/template/spec/containers/0/readinessProbe",
    value: { tcpSocket: { port: 1 } },
  };
  await cluster.patch(web, [probe], { type: "json", manager: "kubectl-edit" });
  await synced(setpoint);
  expect((await podOf(cluster, web)).nodeSelector).toEqual({ pool: "pci" });
});

test("a commit to Recreate with a new variable spares an injected one", async ({ repo, cluster, setpoint }) => {
  const env = (...names) => names.map((name) => ({ name, value: "1" }));
  const web = deployment("web", { replicas: 0, container: { env: env("A") } });
  await repo.commit({ "web.yaml": web });
  await synced(setpoint);
  await cluster.patch(web, pod({ containers: [{ name: "app", env: env("INJECTED") }] }), {
    type: "strategic",
    manager: "operator",
  });
  await repo.commit({
    "web.yaml": deployment("web", {
      replicas: 0,
      container: { env: env("A", "B") },
      spec: { strategy: { type: "Recreate" } },
    }),
  });
  await synced(setpoint);
  expect((await podOf(cluster, web)).containers[0].env.map(({ name }) => name)).toContain("INJECTED");
});

test("an ignore rule on all annotations lets a keep marker through", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ ignore: [{ fields: ["/metadata/annotations"] }] });
  await repo.commit({ ...anchor, "a.yaml": secret("a") });
  await synced(setpoint);
  await repo.commit({ "a.yaml": secret("a", undefined, marked("abandon")) });
  await synced(setpoint);
  await repo.commit({ "a.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, secret("a"))).toEqual(["free"]);
});

test("an ignore rule on all labels still makes an adopted object a member", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ ignore: [{ fields: ["/metadata/labels"] }] });
  await cluster.create(configMap("a"));
  await repo.commit({ "a.yaml": configMap("a") });
  await synced(setpoint);
  expect(await fates(cluster, configMap("a"))).toEqual(["member"]);
});

test("a restored Secret keeps the keys that a controller had filled in", async ({ repo, cluster, setpoint }) => {
  const target = secret("a");
  await repo.commit({ "a.yaml": target });
  await synced(setpoint);
  const { data, metadata } = await cluster.patch(
    target,
    { stringData: { generated: "only-copy" } },
    { manager: "operator" },
  );
  await cluster.delete(target);
  await cluster.create(
    { ...target, data, metadata: { name: "a", labels: metadata.labels, annotations: metadata.annotations } },
    "velero-server",
  );
  await synced(setpoint);
  await repo.commit({ "a.yaml": secret("a", undefined, { labels: { team: "shop" } }) });
  await synced(setpoint);
  expect(Object.keys((await cluster.get(target)).data)).toContain("generated");
});

test("an on-change member that lost its label is not orphaned", async ({ repo, cluster, setpoint }) => {
  const target = configMap("a", undefined, { annotations: { "setpoint.dev/reconcile": "on-change" } });
  await repo.commit({ ...anchor, "a.yaml": target });
  await synced(setpoint);
  await cluster.patch(target, { metadata: { labels: null } });
  await synced(setpoint);
  await repo.commit({ "a.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, target)).toEqual(["gone"]);
});
