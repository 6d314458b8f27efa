import { expect, test } from "../harness/fixtures.ts";
import {
  clusterRole,
  clusterRoleBinding,
  configMap,
  crd,
  customResource,
  deployment,
  namespace,
  object,
  persistentVolumeClaim,
  secret,
  serviceAccount,
} from "../harness/objects.ts";
import { anchor, approveAndSync, configMaps, fates, marked, synced } from "../harness/story.ts";

const approve = (setpoint, ...args) => setpoint.cli("approve", "app", "--config", setpoint.config, ...args);

test("a mass deletion is held across commits and restarts, until exactly it is approved", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const items = configMaps(12);
  await repo.commit({ ...anchor, "items.yaml": items, "later.yaml": configMap("later") });
  await synced(setpoint);
  await repo.commit({ "items.yaml": null });
  const first = await synced(setpoint);
  expect(first).toMatchObject({ phase: "Synced", reason: "PrunesHeld", labels: { "setpoint.dev/attention": "true" } });
  expect(first.message).toMatch(/pruneLimit.*setpoint approve app/);

  // Fewer than the limit are held now, and an unrelated removal goes through.
  await setpoint.start();
  const second = await setpoint.reaches(await repo.commit({ "items.yaml": items.slice(3), "later.yaml": null }));
  expect(second.detail.counts.held).toBe(3);
  expect(await approve(setpoint, "--id", first.heldId)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(second.heldId),
  });
  await setpoint.annotate({ "setpoint.dev/approve-prune": first.heldId });
  await setpoint.until("discard the approval", ({ annotations }) => !annotations["setpoint.dev/approve-prune"]);
  expect(await fates(cluster, items[0], configMap("later"))).toEqual(["member", "gone"]);

  expect(await approve(setpoint, "--yes")).toMatchObject({ code: 0, stdout: expect.stringContaining("Pruned ") });
  expect(await fates(cluster, ...items.slice(0, 4))).toEqual(["gone", "gone", "gone", "member"]);
  const after = await setpoint.status();
  expect([after.heldId, after.labels["setpoint.dev/attention"]]).toEqual([undefined, "false"]);

  await setpoint.reaches(await repo.commit({ "items.yaml": items.slice(4) }));
  expect(await fates(cluster, items[3])).toEqual(["gone"]);
});

test("pruneLimit holds only more than ten that are also more than the share", async ({ repo, setpoint }) => {
  const items = configMaps(22);
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "items.yaml": items }));
  for (const [left, pruned] of [
    [11, 11],
    [1, 10],
  ]) {
    const { detail } = await setpoint.reaches(await repo.commit({ "items.yaml": items.slice(0, left) }));
    expect(detail.counts.pruned).toBe(pruned);
  }
});

test.for(["repo", "path", "exclude", "renderer", "targetNamespace"])(
  "what drops out when %s is changed is held",
  async (setting, { repo, gitServer, cluster, setpoint, ns }) => {
    const other = await gitServer.createRepo("other");
    await other.commit(anchor);
    await repo.commit({ "sub/anchor.yaml": configMap("anchor"), "a.yaml": configMap("a") });
    await synced(setpoint);
    const values = { repo: other.url, path: "sub", exclude: ["a.yaml"], renderer: "plain", targetNamespace: `${ns}-b` };
    setpoint.configure({ [setting]: values[setting] });
    if (setting === "renderer") await repo.commit({ "a.yaml": null });
    expect((await synced(setpoint)).message).toContain(`the setting ${setting} was changed`);
    expect(await fates(cluster, configMap("a"))).toEqual(["member"]);
  },
);

test("kinds that hold data wait for approval, unless marked delete", async ({ repo, cluster, setpoint, ns }) => {
  setpoint.configure({ protectKinds: ["Deployment.apps"] });
  const spec = { capacity: { storage: "1Gi" }, accessModes: ["ReadWriteOnce"], hostPath: { path: "/data" } };
  const held = [
    namespace(`${ns}-extra`),
    crd("Widget", `${ns}.example.com`),
    persistentVolumeClaim("data"),
    object("v1", "PersistentVolume", ns, { spec }),
    deployment("protected"),
    configMap("typo", {}, marked("abandoned")),
    configMap("confirm", {}, { annotations: { "argocd.argoproj.io/sync-options": "Prune=confirm" } }),
  ];
  const scratch = persistentVolumeClaim("scratch", marked("delete"));
  await repo.commit({ ...anchor, "all.yaml": [...held, scratch] });
  await synced(setpoint);
  await repo.commit({ "all.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, scratch, ...held)).toEqual(["gone", ...held.map(() => "member")]);

  setpoint.configure();
  expect((await synced(setpoint)).detail.counts.held).toBe(held.length);
  expect((await approve(setpoint, "--yes")).stdout).toContain("takes effect at its next sync");
  await synced(setpoint);
  expect(await fates(cluster, ...held)).toEqual(held.map(() => "gone"));
});

test("a Namespace or CRD that a sync still uses is held even if approved", async ({ repo, cluster, setpoint, ns }) => {
  const widgets = crd("Widget", `${ns}.example.com`, marked("delete"));
  const containers = [widgets, namespace(`${ns}-own`, marked("delete")), namespace(`${ns}-shared`, marked("delete"))];
  await repo.commit({
    "app/containers.yaml": containers,
    "app/a.yaml": [customResource(widgets, "w"), configMap("a", {}, { namespace: `${ns}-own` })],
    "tenant/b.yaml": configMap("b", {}, { namespace: `${ns}-shared` }),
  });
  setpoint.configure({ path: "app" });
  await synced(setpoint);
  setpoint.configure({ name: "tenant", path: "tenant" });
  await synced(setpoint);
  setpoint.configure({ path: "app" });
  await repo.commit({ "app/containers.yaml": null });
  await synced(setpoint);
  expect((await approveAndSync(setpoint)).detail.held).toMatchObject(containers.map(() => ({ approvable: false })));
  expect(await fates(cluster, ...containers)).toEqual(["member", "member", "member"]);
});

test("a Namespace marked delete does not take along what the guards spare", async ({ repo, cluster, setpoint, ns }) => {
  const [first, second] = ["a", "b"].map((suffix) => namespace(`${ns}-${suffix}`, marked("delete")));
  const claim = persistentVolumeClaim("data", { namespace: `${ns}-a` });
  const kept = configMap("kept", {}, { namespace: `${ns}-b`, ...marked("abandon") });
  await repo.commit({ ...anchor, "all.yaml": [first, second, claim, kept] });
  await synced(setpoint);
  await repo.commit({ "all.yaml": null });
  await synced(setpoint);
  await synced(setpoint);
  expect(await fates(cluster, first, second, claim, kept)).toEqual(["member", "member", "member", "free"]);
});

test("a hold is saved before the release that removes its reason", async ({ repo, cluster, setpoint, proxy, ns }) => {
  const scratch = namespace(`${ns}-scratch`, marked("delete"));
  const kept = configMap("kept", {}, { namespace: `${ns}-scratch`, ...marked("abandon") });
  await repo.commit({ ...anchor, "all.yaml": [scratch, kept] });
  await synced(setpoint);
  await repo.commit({ "all.yaml": null });
  proxy.intercept(async (request) => {
    if (request.isWrite && request.path.endsWith("/kept")) await request.forward().then(doomed.kill);
  });
  const doomed = setpoint.spawn("sync", "--config", setpoint.config);
  expect((await doomed.exited).code).toBeNull();
  await synced(setpoint);
  expect(await fates(cluster, scratch, kept)).toEqual(["member", "free"]);
});

test("the agent's own namespace, rights and workload are held even if approved", async ({
  repo,
  cluster,
  controlPlane,
  setpoint,
  ns,
}) => {
  const home = { namespace: setpoint.namespace };
  const pod = { serviceAccountName: "gitops", volumes: [{ name: "git", secret: { secretName: "git" } }] };
  const own = [
    namespace(setpoint.namespace),
    serviceAccount("gitops", home),
    secret("git", undefined, home),
    deployment("gitops", { ...home, replicas: 0, spec: { template: { spec: pod } } }),
    clusterRole(ns, [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]),
    clusterRoleBinding(ns, ns, { kind: "ServiceAccount", name: "gitops", ...home }),
  ];
  const bystander = configMap("bystander", {}, home);
  await repo.commit({ ...anchor, "agent.yaml": [...own, bystander] });
  await synced(setpoint);
  const token = await cluster.kubectl(["create", "token", "gitops", "-n", setpoint.namespace]);
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig({ token });
  await repo.commit({ "agent.yaml": null });
  await synced(setpoint);
  expect((await approveAndSync(setpoint)).message).toContain("the agent's own");
  expect(await fates(cluster, bystander, ...own)).toEqual(["gone", ...own.map(() => "member")]);

  await repo.commit({ "state.yaml": configMap("app-status", {}, home) });
  expect((await synced(setpoint, 1)).message).toContain("Setpoint's own state");
});

test("with prune off, what leaves Git stays a member until it is turned on", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ prune: false });
  await repo.commit({ ...anchor, "a.yaml": secret("a") });
  await synced(setpoint);
  await repo.commit({ "a.yaml": null });
  expect((await synced(setpoint)).detail.retained).toMatchObject([{ reason: expect.stringContaining("prune is off") }]);
  expect(await fates(cluster, secret("a"))).toEqual(["member"]);
  setpoint.configure();
  await synced(setpoint);
  expect(await fates(cluster, secret("a"))).toEqual(["gone"]);
});

test("the one volume among a hundred held prunes is shown first", async ({ repo, setpoint }) => {
  const many = Array.from({ length: 101 }, (_, n) => configMap(`many-${n}`));
  await repo.commit({ ...anchor, "old.yaml": [...many, persistentVolumeClaim("data")] });
  await synced(setpoint);
  await repo.commit({ "old.yaml": null });
  await synced(setpoint);
  expect((await approve(setpoint, "--yes")).stdout).toMatch(/102 prunes held\n +- PersistentVolumeClaim \S+\/data/);
});
