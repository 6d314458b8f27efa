import { expect, test } from "../harness/fixtures.ts";
import { configMap, crd, customResource, deployment, object, secret, service } from "../harness/objects.ts";
import { anchor, approveAndSync, configMaps, fates, marked, PART_OF, synced, uidOf } from "../harness/story.ts";

const KEEP_MARKERS = [
  marked("abandon"),
  { annotations: { "helm.sh/resource-policy": "keep" } },
  { annotations: { "kustomize.toolkit.fluxcd.io/prune": "disabled" } },
  { annotations: { "fluxcd.controlplane.io/prune": "disabled" } },
  { labels: { "kustomize.toolkit.fluxcd.io/prune": "disabled" } },
  {
    labels: { "kustomize.toolkit.fluxcd.io/prune": "disabled" },
    annotations: { "kustomize.toolkit.fluxcd.io/prune": "enabled" },
  },
  { annotations: { "argocd.argoproj.io/sync-options": "Validate=false, Prune=false" } },
  { annotations: { "argocd.argoproj.io/sync-options": "Delete=false" } },
  { annotations: { "client.lifecycle.config.k8s.io/deletion": "detach" } },
  { annotations: { "helm.sh/resource-policy": "keep", ...marked("delete").annotations } },
];

const controlledBy = (uid) => ({
  metadata: { ownerReferences: [{ apiVersion: "v1", kind: "ConfigMap", name: "anchor", uid, controller: true }] },
});

function operated(ns) {
  const databases = crd("Database", `${ns}.example.com`);
  const database = customResource(databases, "main", {}, { finalizers: ["example.com/backup"] });
  return { databases, database, operator: deployment("operator", { replicas: 0 }) };
}

test("a copy of our marks on another object never gets it pruned", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ ...anchor, "a.yaml": secret("a") });
  await synced(setpoint);
  const { labels, annotations, managedFields } = (await cluster.get(secret("a"))).metadata;
  const copies = [secret("copy"), configMap("a"), secret("a", undefined, { namespace: setpoint.namespace })];
  for (const copy of copies)
    await cluster.create({ ...copy, metadata: { ...copy.metadata, labels, annotations, managedFields } });
  await repo.commit({ "a.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, secret("a"), ...copies)).toEqual(["gone", "member", "member", "member"]);
});

test("every keep marker releases, in Git or on the live object", async ({ repo, cluster, setpoint }) => {
  const inGit = KEEP_MARKERS.map((marker, index) => configMap(`git-${index}`, undefined, marker));
  const byHand = KEEP_MARKERS.map((_, index) => configMap(`live-${index}`));
  const all = [...inGit, ...byHand];
  await repo.commit({ ...anchor, "all.yaml": all });
  await synced(setpoint);
  for (const [index, metadata] of KEEP_MARKERS.entries()) await cluster.patch(byHand[index], { metadata });
  await repo.commit({ "all.yaml": null });
  expect((await synced(setpoint)).heldId).toBeUndefined();
  expect(await fates(cluster, ...all)).toEqual(all.map(() => "free"));
  expect((await cluster.get(inGit[0])).data).toEqual({ key: "value" });
});

test("a keep marker reaches an object that is not updated, and an ignored one is not pruned", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const modes = [
    { "setpoint.dev/reconcile": "ignore" },
    { "kustomize.toolkit.fluxcd.io/reconcile": "disabled" },
    { "setpoint.dev/reconcile": "create-only" },
    { "kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent" },
  ];
  const all = (annotationsOf) =>
    modes.map((mode, index) => configMap(`c-${index}`, undefined, { annotations: annotationsOf(mode) }));
  await setpoint.start();
  await setpoint.reaches(
    await repo.commit({ ...anchor, "all.yaml": all(() => ({})), "hotfix.yaml": secret("hotfix") }),
  );
  await cluster.patch(secret("hotfix"), { metadata: { annotations: modes[0] } });
  await setpoint.reaches(await repo.commit({ "all.yaml": all((mode) => mode) }));
  await setpoint.reaches(
    await repo.commit({ "all.yaml": all((mode) => ({ ...mode, ...marked("abandon").annotations })) }),
  );
  await setpoint.reaches(await repo.commit({ "all.yaml": null, "hotfix.yaml": null }));
  expect(await fates(cluster, secret("hotfix"), ...all(() => ({})))).toEqual([
    "member",
    "free",
    "free",
    "free",
    "free",
  ]);
});

test("what changes between the listing and the delete is judged again", async ({ repo, cluster, setpoint, proxy }) => {
  const meanwhile = {
    recreated: (it) => cluster.delete(it).then(() => cluster.create(it)),
    kept: (it) => cluster.patch(it, { metadata: marked("abandon") }),
    controlled: async (it) => cluster.patch(it, controlledBy(await uidOf(cluster, configMap("anchor")))),
    taken: (it) => cluster.patch(it, { metadata: { labels: { [PART_OF]: "applyset-other-v1" } } }),
    edited: (it) => cluster.patch(it, { data: { key: "edited" } }),
  };
  const all = Object.keys(meanwhile).map((name) => configMap(name));
  await repo.commit({ ...anchor, "all.yaml": all });
  await synced(setpoint);
  const pending = new Map(Object.entries(meanwhile));
  proxy.intercept(async ({ method, path }) => {
    const name = path.split("/").at(-1);
    const change = pending.get(name);
    if (method === "DELETE" && pending.delete(name)) await change(configMap(name));
  });
  await repo.commit({ "all.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, ...all)).toEqual(["free", "free", "member", "member", "gone"]);
  expect(JSON.parse(proxy.requests.find(({ method }) => method === "DELETE").body).preconditions).toEqual({
    uid: expect.any(String),
    resourceVersion: expect.any(String),
  });
});

test("a release does not strip the label of a set that has just taken the object", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const kept = configMap("kept", {}, marked("abandon"));
  await repo.commit({ ...anchor, "kept.yaml": kept });
  await synced(setpoint);
  proxy.intercept(async ({ isWrite, path }) => {
    if (isWrite && path.endsWith("/kept"))
      await cluster.patch(kept, { metadata: { labels: { [PART_OF]: "applyset-other-v1" } } });
  });
  await repo.commit({ "kept.yaml": null });
  await synced(setpoint);
  expect((await cluster.get(kept)).metadata.labels[PART_OF]).toBe("applyset-other-v1");
});

test("a member restored from backup is updated and pruned as before", async ({ repo, cluster, setpoint }) => {
  const [a, b] = ["a", "b"].map((name) => configMap(name, { key: "1", old: "1" }));
  await repo.commit({ "a.yaml": a, "b.yaml": b });
  await synced(setpoint);
  for (const it of [a, b]) {
    const { labels, annotations } = (await cluster.get(it)).metadata;
    await cluster.delete(it);
    await cluster.create({ ...it, metadata: { ...it.metadata, labels, annotations } }, "velero-server");
  }
  await repo.commit({ "a.yaml": configMap("a", { key: "2" }), "b.yaml": null });
  await synced(setpoint);
  expect((await cluster.get(a)).data).toEqual({ key: "2" });
  expect(await fates(cluster, b)).toEqual(["gone"]);
});

test("a denied delete is reported and retried, and other work goes on", async ({ repo, cluster, setpoint, proxy }) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "old.yaml": [secret("denied"), secret("other")] }));
  proxy.intercept((it) => it.method === "DELETE" && it.path.endsWith("/denied") && it.respond(403));
  const commit = await repo.commit({ "old.yaml": null, "new.yaml": configMap("new") });
  expect((await setpoint.fails(commit)).message).toMatch(/Cannot delete Secret \S+denied/);
  expect(await fates(cluster, secret("other"), configMap("new"))).toEqual(["gone", "member"]);
  proxy.intercept();
  await setpoint.reaches(commit);
  expect(await fates(cluster, secret("denied"))).toEqual(["gone"]);
});

test("an operator outlasts its resources, whose finalizer is tracked and never stripped", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const { databases, database, operator } = operated(ns);
  await repo.commit({ "crd.yaml": databases, "db.yaml": [operator, database], "later.yaml": configMap("later") });
  await synced(setpoint);
  await repo.commit({ "db.yaml": null });
  await synced(setpoint);

  const mark = await setpoint.mark();
  await setpoint.start();
  const { detail } = await setpoint.reaches(await repo.commit({ "later.yaml": null }));
  expect(detail.leaving).toContainEqual(
    expect.objectContaining({ reason: expect.stringContaining("example.com/backup") }),
  );
  expect((await mark.memberWrites()).map(({ name }) => name)).toEqual(["later"]);
  expect(await fates(cluster, operator)).toEqual(["member"]);

  await cluster.patch(database, { metadata: { finalizers: null } });
  await setpoint.until(
    "forget both",
    ({ annotations }) => !/Database|Deployment/.test(annotations["applyset.kubernetes.io/contains-group-kinds"]),
  );
  expect(await fates(cluster, operator)).toEqual(["gone"]);
});

test("an operator is held with its held resource, and one approval deletes both in order", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const { databases, database, operator } = operated(ns);
  setpoint.configure({ protectKinds: [`Database.${ns}.example.com`] });
  await repo.commit({ "crd.yaml": databases, "db.yaml": [operator, database], "items.yaml": configMaps(11) });
  await synced(setpoint);
  await repo.commit({ "db.yaml": null });
  expect((await synced(setpoint)).detail.counts.held).toBe(2);
  await repo.commit({ "items.yaml": null });
  await synced(setpoint);
  await approveAndSync(setpoint);
  expect(await fates(cluster, database, operator)).toEqual(["gone", "member"]);
  await cluster.patch(database, { metadata: { finalizers: null } });
  expect((await synced(setpoint)).detail.counts.pruned).toBe(12);
});

test("the scope shrinks, also past a kind whose CRD is gone", async ({ repo, cluster, setpoint, ns }) => {
  const widgets = crd("Widget", `${ns}.example.com`);
  const far = service("far", { namespace: `${ns}-far` });
  await cluster.create(widgets);
  await cluster.ensureNamespace(`${ns}-far`);
  await cluster.list(customResource(widgets, "w"));
  await repo.commit({ ...anchor, "all.yaml": [customResource(widgets, "w"), far] });
  await synced(setpoint);
  await cluster.delete(widgets);
  await expect.poll(() => cluster.get(widgets)).toBeUndefined();
  await repo.commit({ "all.yaml": null });
  expect((await synced(setpoint)).annotations).toMatchObject({
    "applyset.kubernetes.io/contains-group-kinds": "ConfigMap",
    "applyset.kubernetes.io/additional-namespaces": ns,
  });
  expect(await fates(cluster, far)).toEqual(["gone"]);
});

test("a member that gains a controller is reported while declared, and never pruned", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const child = object("v1", "ServiceAccount", "child");
  await repo.commit({ ...anchor, "child.yaml": child });
  await synced(setpoint);
  await cluster.patch(child, controlledBy(await uidOf(cluster, configMap("anchor"))));
  expect((await synced(setpoint, 1)).message).toContain("controlled by ConfigMap anchor");
  await repo.commit({ "child.yaml": null });
  await synced(setpoint);
  expect(await cluster.get(child)).toBeDefined();
});

test("a member that another tool has begun to deploy is held when it leaves Git", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await repo.commit({ ...anchor, "a.yaml": configMap("a") });
  await synced(setpoint);
  await cluster.apply(
    configMap("a", undefined, { labels: { "kustomize.toolkit.fluxcd.io/name": "shop" } }),
    "kustomize-controller",
  );
  await repo.commit({ "a.yaml": null });
  expect((await synced(setpoint)).message).toContain("the Flux Kustomization shop deploys it too");
  expect(await fates(cluster, configMap("a"))).toEqual(["member"]);
});
