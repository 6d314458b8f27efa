import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import {
  configMap,
  crd,
  customResource,
  deployment,
  namespace,
  persistentVolumeClaim,
  secret,
  serviceAccount,
} from "../harness/objects.ts";
import { toYaml } from "../harness/repo.ts";
import { anchor, approveAndSync, fates, marked, synced, uidOf } from "../harness/story.ts";

const statefulSet = (name, whenDeleted, extra = {}) => ({
  ...deployment(name, {
    replicas: 1,
    spec: {
      serviceName: name,
      persistentVolumeClaimRetentionPolicy: { whenDeleted },
      volumeClaimTemplates: [persistentVolumeClaim("data")],
    },
    ...extra,
  }),
  kind: "StatefulSet",
});

const using = (name, spec) => deployment(name, { replicas: 0, spec: { template: { spec } } });
const reasons = (notes) => notes.map(({ reason }) => reason).toSorted();

async function createOwned(cluster, owner, child) {
  const { apiVersion, kind, metadata } = await cluster.get(owner);
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  await cluster.create({ ...child, metadata: { ...child.metadata, ownerReferences } });
}

async function untilOwned(cluster, claim) {
  await expect
    .poll(async () => (await cluster.get(persistentVolumeClaim(claim)))?.metadata.ownerReferences)
    .toBeDefined();
}

test("what would take storage with it is held", async ({ repo, cluster, setpoint, ns }) => {
  const databases = crd("Database", `${ns}.example.com`);
  const teams = crd("Team", `${ns}.example.com`, { scope: "Cluster" });
  const [direct, indirect, empty] = ["direct", "indirect", "empty"].map((name) => customResource(databases, name));
  const team = customResource(teams, "team");
  const held = [statefulSet("db", "Delete"), direct, indirect, team, secret("password")];
  const free = [statefulSet("retains", "Retain"), statefulSet("scratch", "Delete", marked("delete")), empty];
  await repo.commit({ "crds.yaml": [databases, teams], "all.yaml": [...held, ...free] });
  await synced(setpoint);
  await createOwned(cluster, direct, persistentVolumeClaim("direct"));
  await createOwned(cluster, indirect, statefulSet("child", "Delete"));
  await createOwned(cluster, team, namespace(`${ns}-team`));
  for (const name of ["db", "scratch", "child"]) await untilOwned(cluster, `data-${name}-0`);

  await repo.commit({ "all.yaml": null });
  const { detail } = await synced(setpoint);
  expect(await fates(cluster, ...held, ...free)).toEqual([...held.map(() => "member"), ...free.map(() => "gone")]);
  expect(reasons(detail.held)).toContain(`it would take PersistentVolumeClaim ${ns}/data-child-0 with it`);
  await approveAndSync(setpoint);
  expect(await fates(cluster, ...held)).toEqual(held.map(() => "gone"));
});

test("a custom resource that owns a claim is not recreated", async ({ repo, cluster, setpoint, ns }) => {
  const databases = crd("Database", `${ns}.example.com`);
  const rules = [{ rule: "self == oldSelf", message: "field is immutable" }];
  databases.spec.versions[0].schema.openAPIV3Schema.properties = {
    spec: { type: "object", properties: { size: { type: "integer", "x-kubernetes-validations": rules } } },
  };
  const db = (size) => customResource(databases, "db", { size }, { annotations: { "setpoint.dev/recreate": "true" } });
  await repo.commit({ "crd.yaml": databases, "db.yaml": db(1) });
  await synced(setpoint);
  await createOwned(cluster, db(1), persistentVolumeClaim("data"));
  await repo.commit({ "db.yaml": db(2) });
  expect((await synced(setpoint, 1)).message).toContain(`it would take PersistentVolumeClaim ${ns}/data with it`);
});

test("an ordinary prune asks for no claims, and one that may not is held", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  const isAboutClaims = ({ path, query }) => path.endsWith("/persistentvolumeclaims") && !query.has("labelSelector");
  const [db, ordinary] = [statefulSet("db", "Delete", { replicas: 0 }), [configMap("a"), using("web", {})]];
  proxy.intercept((it) => isAboutClaims(it) && it.respond(403, 'User "x" cannot list resource'));
  await repo.commit({ ...anchor, "db.yaml": db, "ordinary.yaml": ordinary });
  await synced(setpoint);
  await repo.commit({ "ordinary.yaml": null });
  await synced(setpoint);
  expect(proxy.requests.filter(isAboutClaims)).toEqual([]);

  await repo.commit({ "db.yaml": null });
  expect((await synced(setpoint)).message).toContain("it may own storage, and persistentvolumeclaims cannot be listed");
  expect(await fates(cluster, db, ...ordinary)).toEqual(["member", "gone", "gone"]);
});

test("an owner of claims that cannot be listed holds custom resources, and stops no other prune", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  ns,
}) => {
  const [databases, parts] = ["Database", "Part"].map((kind) => crd(kind, `${ns}.example.com`));
  const [db, part, web] = [customResource(databases, "db"), customResource(parts, "part"), using("web", {})];
  await repo.commit({ "crds.yaml": [databases, parts], "all.yaml": [db, web] });
  await synced(setpoint);
  await createOwned(cluster, db, part);
  await createOwned(cluster, part, persistentVolumeClaim("data"));
  proxy.intercept(({ path, respond }) => path.endsWith("/parts") && respond(500, "conversion webhook failed"));
  await repo.commit({ "all.yaml": null });
  expect((await synced(setpoint)).message).toContain("it may own storage, and parts cannot be listed");
  expect(await fates(cluster, db, web)).toEqual(["member", "gone"]);
});

test("a custom resource that is a hook is replaced, though it owns a claim", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const workflows = crd("Workflow", `${ns}.example.com`);
  const hook = customResource(workflows, "migrate", {}, { annotations: { "setpoint.dev/hook": "post" } });
  await repo.commit({ "crd.yaml": workflows, "hook.yaml": hook });
  await synced(setpoint);
  await createOwned(cluster, hook, persistentVolumeClaim("scratch"));
  const uid = await uidOf(cluster, hook);
  await repo.commit(anchor);
  await synced(setpoint);
  expect((await cluster.get(hook)).metadata.uid).not.toBe(uid);
});

test("what a chart's install hooks made outlasts its upgrades", async ({ repo, cluster, setpoint }) => {
  const hook = { annotations: { "helm.sh/hook": "pre-install" } };
  const made = [secret("mounted", undefined, hook), secret("admin", undefined, hook)];
  const account = serviceAccount("installer", hook);
  const templates = {
    "settings.yaml": configMapTemplate("settings", "size: '{{ .Values.size }}'"),
    "web.yaml": using("web", { volumes: [{ name: "login", secret: { secretName: "mounted" } }] }),
    "made.yaml": `{{ if .Release.IsInstall }}\n${toYaml([...made, account])}{{ end }}`,
  };
  await repo.commit({ ...chart("web", templates), "web/values.yaml": "size: 1" });
  await synced(setpoint);
  await repo.commit({ "web/values.yaml": "size: 2" });
  const { heldId, detail } = await synced(setpoint);
  expect(await fates(cluster, ...made, account)).toEqual(["member", "member", "gone"]);
  expect([heldId, detail.retained.length]).toEqual([undefined, 2]);

  await setpoint.cli("remove", "app", "--prune", "--config", setpoint.config);
  expect(await fates(cluster, ...made)).toEqual(["gone", "gone"]);
});
