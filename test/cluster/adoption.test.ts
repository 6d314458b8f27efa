import { expect, test } from "../harness/fixtures.ts";
import { configMap, deployment } from "../harness/objects.ts";
import { anchor, fates, PART_OF, synced, uidOf } from "../harness/story.ts";

const kubectl =
  (...args) =>
  (cluster, objects) =>
    cluster.kubectl([...args, "-f", "-"], objects);
const each = (verb, manager) => (cluster, objects) => Promise.all(objects.map((it) => cluster[verb](it, manager)));

const UNOWNED = [
  { name: "client-side", deploy: kubectl("apply") },
  { name: "server-side", deploy: kubectl("apply", "--server-side") },
  { name: "created", deploy: kubectl("create") },
];
const OWNED = [
  {
    name: "helm",
    owner: "the Helm release shop",
    deploy: each("create", "helm"),
    marks: { labels: { "app.kubernetes.io/managed-by": "Helm" }, annotations: { "meta.helm.sh/release-name": "shop" } },
  },
  {
    name: "flux",
    owner: "the Flux Kustomization shop",
    deploy: each("apply", "kustomize-controller"),
    marks: { labels: { "kustomize.toolkit.fluxcd.io/name": "shop" } },
  },
  {
    name: "resource-set",
    owner: "the Flux Operator ResourceSet shop",
    deploy: each("apply", "flux-operator"),
    marks: { labels: { "resourceset.fluxcd.controlplane.io/name": "shop" } },
  },
  {
    name: "flux-instance",
    owner: "the Flux Operator FluxInstance flux",
    deploy: each("apply", "flux-operator"),
    marks: { labels: { "fluxcd.controlplane.io/name": "flux" } },
  },
  {
    name: "argo",
    owner: "the Argo CD application shop",
    deploy: kubectl("apply", "--field-manager=argocd-controller"),
    marks: { annotations: { "argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/argo" } },
  },
  {
    name: "argo-by-label",
    owner: "the Argo CD application shop",
    deploy: each("apply", "argocd-controller"),
    marks: { labels: { "app.kubernetes.io/instance": "shop" } },
  },
  {
    name: "applyset",
    owner: "the ApplySet applyset-other-v1",
    deploy: each("apply", "kubectl"),
    marks: { labels: { [PART_OF]: "applyset-other-v1" } },
  },
];

const full = ({ name }, marks) => [
  configMap(name, { key: "value", old: "value" }, marks),
  deployment(name, { replicas: 0, container: { env: [{ name: "OLD", value: "1" }] }, ...marks }),
];
const trimmed = ({ name }) => [configMap(name), deployment(name, { replicas: 0 })];
const declared = (origins) => origins.flatMap((origin) => full(origin));
const deployAll = (cluster, origins) => Promise.all(origins.map((it) => it.deploy(cluster, full(it, it.marks))));
const readAll = (cluster, objects) => Promise.all(objects.map((it) => cluster.get(it)));
const essence = ({ metadata, spec, data }) => ({ uid: metadata.uid, spec, data });

test.for([
  ["unowned", UNOWNED],
  ["force", [...UNOWNED, ...OWNED]],
])(
  "adopt: %s restarts nothing, and what later leaves Git really goes",
  async ([adopt, origins], { repo, cluster, setpoint }) => {
    setpoint.configure({ adopt, pruneLimit: "100%" });
    await deployAll(cluster, origins);
    const before = await readAll(cluster, declared(origins));
    await repo.commit({ ...anchor, "all.yaml": declared(origins) });
    expect((await synced(setpoint)).detail.counts.adopted).toBe(before.length);
    expect((await readAll(cluster, before)).map(essence)).toEqual(before.map(essence));

    await repo.commit({ "all.yaml": origins.flatMap(trimmed) });
    await synced(setpoint);
    for (const origin of origins) {
      const [{ data }, { spec }] = await readAll(cluster, trimmed(origin));
      expect([data, spec.template.spec.containers[0].env], origin.name).toEqual([{ key: "value" }, undefined]);
    }
    await repo.commit({ "all.yaml": null });
    await synced(setpoint);
    expect(await fates(cluster, ...before)).toEqual(before.map(() => "gone"));
  },
);

test.for([
  ["unowned", OWNED],
  ["never", [...UNOWNED, ...OWNED]],
])(
  "adopt: %s names the owner of what it refuses, and never deletes it",
  async ([adopt, origins], { repo, cluster, setpoint }) => {
    setpoint.configure({ adopt });
    await deployAll(cluster, origins);
    const before = await readAll(
      cluster,
      origins.map(({ name }) => configMap(name)),
    );
    await repo.commit({ ...anchor, "all.yaml": declared(origins) });
    const { errors } = (await synced(setpoint, 1)).detail;
    expect(errors).toHaveLength(origins.length * 2);
    for (const { name, owner = "adopt: never" } of origins)
      expect(errors.find(({ object }) => object.endsWith(`/${name}`)).message).toContain(owner);
    await repo.commit({ "all.yaml": null });
    await synced(setpoint);
    expect(await readAll(cluster, before)).toEqual(before);
  },
);

test("force never takes an object from a controller", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ adopt: "force" });
  const uid = await uidOf(cluster, await cluster.create(configMap("boss")));
  const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "boss", uid, controller: true }];
  const child = await cluster.create(configMap("child", undefined, { metadata: { ownerReferences } }));
  await repo.commit({ "a.yaml": configMap("child") });
  expect((await synced(setpoint, 1)).message).toContain("controlled by ConfigMap boss");
  expect(await cluster.get(child)).toEqual(child);
});
