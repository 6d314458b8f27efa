import { toMerged } from "es-toolkit";
import { expect, isolatedTest, test } from "../harness/fixtures.ts";
import {
  configMap,
  crd,
  customResource,
  deployment,
  job,
  object,
  persistentVolumeClaim,
  roleBinding,
  secret,
  serviceAccount,
  type KubeObject,
} from "../harness/objects.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { synced } from "../harness/story.ts";

const podSpec = (spec: object) => ({ spec: { template: { spec } } });
const labelled = (objects: KubeObject[], version: string) =>
  objects.map((it) => toMerged(it, { metadata: { labels: { version } } }));

function widgets(group: string, spec: object) {
  const definition = crd("Widget", group);
  definition.spec.versions[0].schema.openAPIV3Schema = {
    type: "object",
    properties: { spec: { type: "object", ...spec } },
  };
  return definition;
}

/** Runs an agent until it has checked each of these by dry run, and gives what it wrote meanwhile. */
async function auditWrites(setpoint: Setpoint, objects: KubeObject[]) {
  setpoint.configure({ auditInterval: "1s" });
  const mark = await setpoint.mark();
  const agent = await setpoint.start();
  const dryRuns = async () => (await mark.requests()).filter((it) => it.dryRun).length;
  await expect.poll(dryRuns).toBeGreaterThanOrEqual(objects.length * 3);
  await agent.stop();
  return (await mark.memberWrites()).map(({ uri }) => uri);
}

test("an agent takes one request for a new image, and a removed account goes in one rollout", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const web = (image: string, spec = {}) =>
    deployment("web", { image, replicas: 0, container: { resources: {} }, ...podSpec({ tolerations: null, ...spec }) });
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "web.yaml": web("app:1", { serviceAccountName: "admin" }) }));
  const settled = () => expect.poll(async () => (await cluster.get(web(""))).status.conditions?.length).toBe(2);
  await settled();
  const mark = await setpoint.mark();
  await setpoint.reaches(await repo.commit({ "web.yaml": web("app:2", { serviceAccountName: "admin" }) }));
  const requests = (await mark.requests()).filter(({ name, code }) => name === "web" && code !== 409);
  expect(requests.map(({ verb }) => verb)).toEqual(["patch"]);

  await setpoint.reaches(await repo.commit({ "web.yaml": web("app:latest") }));
  const { spec } = (await cluster.get(web(""))).spec.template;
  expect([spec.serviceAccountName, spec.serviceAccount, spec.containers[0].imagePullPolicy]).toEqual([
    undefined,
    undefined,
    "Always",
  ]);
  await expect.poll(async () => (await cluster.list({ apiVersion: "apps/v1", kind: "ReplicaSet" })).length).toBe(3);
});

test("a custom resource's nulls follow its schema, and an emptied map changes along with the rest", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const map = { type: "object", properties: { min: { type: "integer" }, max: { type: "integer" } } };
  const definition = widgets(`${ns}.example.com`, {
    properties: {
      mode: { type: "string" },
      budget: map,
      extra: map,
      override: { ...map, nullable: true },
      values: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
    },
    "x-kubernetes-validations": [{ rule: "(self.mode == 'limited') == has(self.budget.min)" }],
  });
  const kept = { override: null, values: { unset: null } };
  const files = (spec: object) => ({
    "crd.yaml": definition,
    "widget.yaml": customResource(definition, "widget", { ...spec, ...kept, extra: null, unknown: null }),
    "hook.yaml": customResource(
      definition,
      "hook",
      { mode: "free", budget: {}, extra: null },
      { annotations: { "helm.sh/hook": "post-install" } },
    ),
  });
  const live = () => cluster.get(customResource(definition, "widget"));
  await repo.commit(files({ mode: "limited", budget: { min: 1 } }));
  await synced(setpoint);
  expect((await live()).spec).toEqual({ mode: "limited", budget: { min: 1 }, ...kept });

  await repo.commit(files({ mode: "free", budget: {} }));
  await synced(setpoint);
  const { spec, metadata } = await live();
  expect(spec).toEqual({ mode: "free", budget: {}, ...kept });
  expect([metadata.generation, metadata.managedFields.map((it) => it.operation)]).toEqual([2, ["Apply"]]);
});

test("an empty value leaves what a controller fills in, unless it has a meaning or a person filled it", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const definition = crd("Widget", `${ns}.example.com`);
  const policy = object("networking.k8s.io/v1", "NetworkPolicy", "closed", { spec: { podSelector: {}, ingress: [] } });
  const binding = { ...roleBinding("nobody", "view", {}), subjects: [] };
  const filled: [KubeObject, object][] = [
    [serviceAccount("builder", { imagePullSecrets: [] }), { imagePullSecrets: [{ name: "injected" }] }],
    [secret("tls", { "tls.crt": "" }), { data: { "tls.crt": btoa("certificate") } }],
    [configMap("leader", {}, { annotations: { holder: "" } }), { metadata: { annotations: { holder: "a" } } }],
    [
      customResource(definition, "widget", { id: "", zones: [], size: null }),
      { spec: { id: "i-1", zones: ["a"], size: 2 } },
    ],
    [persistentVolumeClaim("data", { spec: { storageClassName: "", volumeName: "" } }), { spec: { volumeName: "v" } }],
  ];
  const undone: [KubeObject, object, string][] = [
    [policy, { spec: { podSelector: { matchLabels: { app: "none" } }, ingress: [{}] } }, "operator"],
    [binding, { subjects: [{ kind: "User", name: "guest" }] }, "operator"],
    [configMap("flags", { debug: "" }), { data: { debug: "true" } }, "kubectl-edit"],
  ];
  const all = [...filled, ...undone].map(([it]) => it);
  const agent = await setpoint.start();
  await setpoint.reaches(await repo.commit({ "crd.yaml": definition, "all.yaml": all }));
  for (const [it, change] of filled) await cluster.patch(it, change, { manager: "operator" });
  for (const [it, change, manager] of undone) await cluster.patch(it, change, { manager });
  const { detail } = await setpoint.until("repair", (it) => it.detail.drift.repaired.length >= undone.length);
  expect(detail.drift.repaired).toHaveLength(undone.length);

  await setpoint.reaches(await repo.commit({ "all.yaml": labelled(all, "2") }));
  await agent.stop();
  for (const [it, change] of filled) expect(await cluster.get(it)).toMatchObject(change);
  expect((await cluster.get(filled[4][0])).spec.storageClassName).toBe("");
  expect((await cluster.get(policy)).spec).toEqual({ podSelector: {}, policyTypes: ["Ingress"] });
  expect((await cluster.get(binding)).subjects).toBeUndefined();
  expect((await cluster.get(configMap("flags"))).data).toEqual({ debug: "" });
  expect(await auditWrites(setpoint, all)).toEqual([]);
});

isolatedTest(
  "what admission fills in for a null outlasts audits and updates, also where 0.1.0 sent that null",
  async ({ repo, cluster, setpoint, ns }) => {
    const byDefault = { annotations: { "storageclass.kubernetes.io/is-default-class": "true" } };
    await cluster.create(
      object("storage.k8s.io/v1", "StorageClass", "standard", { provisioner: "example.com/disk" }, byDefault),
    );
    await cluster.create(serviceAccount("default"));
    const container = { resources: { limits: { cpu: null } } };
    // Older servers refuse every apply to an object that has a pull secret with no name.
    const nameless = process.env.TEST_KUBERNETES ? ["new"] : ["new", "old"];
    const objects = (name: string) => [
      persistentVolumeClaim(name, { spec: { storageClassName: null } }),
      deployment(name, {
        container,
        ...podSpec({ imagePullSecrets: nameless.includes(name) ? [{ name: null }] : null }),
      }),
    ];
    const seed = job("seed", { spec: { selector: {} } });
    const pod = object("v1", "Pod", "pod", {
      spec: { ...seed.spec.template.spec, serviceAccountName: "", priority: null, tolerations: [] },
    });
    const all = [...objects("new"), ...objects("old"), seed, pod];
    await repo.commit({ "all.yaml": all });
    await synced(setpoint);
    // That release sent the manifest as it stands, under the same hash.
    for (const it of objects("old")) {
      const { labels, annotations } = (await cluster.get(it)).metadata;
      await cluster.patch(it, { metadata: { finalizers: null } });
      await cluster.delete(it);
      await cluster.apply(toMerged(it, { metadata: { labels, annotations, namespace: ns } }), "setpoint");
    }
    expect(await auditWrites(setpoint, all)).toEqual([]);

    await repo.commit({ "all.yaml": labelled(all, "2") });
    expect((await synced(setpoint)).detail.counts.updated).toBe(all.length);
    for (const [claim, web] of [objects("new"), objects("old")]) {
      expect((await cluster.get(claim)).spec.storageClassName).toBe("standard");
      const { spec } = (await cluster.get(web)).spec.template;
      expect([spec.imagePullSecrets, spec.containers[0].resources]).toEqual([undefined, {}]);
    }
    expect(await auditWrites(setpoint, all)).toEqual([]);
  },
);
