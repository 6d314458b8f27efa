import { expect, test } from "../harness/fixtures.ts";
import { configMap, deployment, job, object, secret, service } from "../harness/objects.ts";

const env = [
  { name: "A", value: "1" },
  { name: "B", value: "2" },
];
const container = {
  env,
  ports: [{ containerPort: 8080 }],
  readinessProbe: { httpGet: { path: "/", port: 8080 } },
  resources: { requests: { cpu: "0.5" } },
};
const pod = {
  volumes: [{ name: "scratch", emptyDir: {} }],
  initContainers: ["one", "two"].map((name) => ({ name, image: "registry.example/init:1" })),
};
const web = (extra = {}) => deployment("web", { replicas: 2, container, spec: { template: { spec: pod } }, ...extra });
const APP = [web(), service("web"), configMap("limits", { workers: "4", queue: "9" }), secret("login")];
const C = "/spec/template/spec/containers/0";

const contentOf = ({ spec, data, metadata }) => ({
  spec,
  data,
  labels: metadata.labels,
  hash: metadata.annotations?.["setpoint.dev/hash"],
});
const edit = (target, ...operations) => [
  target,
  (cluster) => cluster.patch(target, operations, { type: "json", manager: "kubectl-edit" }),
];
const put = (path, value) => ({ op: "add", path, value });
const drop = (path) => ({ op: "remove", path });

/** Resolves once the agent has dealt with every earlier event of the kinds that `canary` stands for. */
async function repairsCanary(cluster, canary, patch) {
  const before = contentOf(await cluster.get(canary));
  await cluster.patch(canary, patch);
  await expect.poll(async () => contentOf(await cluster.get(canary))).toEqual(before);
}

const EDITS = {
  "a changed value": edit(APP[2], put("/data/workers", "99")),
  "a removed field": edit(APP[2], drop("/data/queue")),
  "a stripped label": edit(APP[2], drop("/metadata/labels")),
  "a stripped hash": edit(APP[2], drop("/metadata/annotations")),
  "a replacement": [
    APP[2],
    (cluster) => cluster.kubectl(["replace", "-f", "-"], configMap("limits", { workers: "1" })),
  ],
  "a client-side apply": [
    APP[2],
    (cluster) => cluster.kubectl(["apply", "-f", "-"], configMap("limits", { workers: "1" })),
  ],
  "a deletion": [APP[2], (cluster) => cluster.delete(APP[2])],
  "an apply under our manager's name": [
    APP[2],
    (cluster) => cluster.apply(configMap("limits", { workers: "1" }), "setpoint"),
  ],
  "an apply of stringData": [
    APP[3],
    (cluster) => cluster.apply(object("v1", "Secret", "login", { stringData: { password: "other" } })),
  ],
  "a scale": [APP[0], (cluster) => cluster.kubectl(["scale", "deployment/web", "--replicas=5"])],
  "a new image": [
    APP[0],
    (cluster) => cluster.kubectl(["set", "image", "deployment/web", "app=registry.example/app:9"]),
  ],
  "reordered env": edit(APP[0], put(`${C}/env`, env.toReversed())),
  "reordered init containers": edit(APP[0], put("/spec/template/spec/initContainers", pod.initContainers.toReversed())),
  "value turned into valueFrom": edit(
    APP[0],
    drop(`${C}/env/0/value`),
    put(`${C}/env/0/valueFrom`, { fieldRef: { fieldPath: "metadata.name" } }),
  ),
  "a swapped probe type": edit(
    APP[0],
    drop(`${C}/readinessProbe/httpGet`),
    put(`${C}/readinessProbe/tcpSocket`, { port: 1 }),
  ),
  "a swapped volume type": edit(
    APP[0],
    put("/spec/template/spec/volumes", [{ name: "scratch", hostPath: { path: "/tmp" } }]),
  ),
  "a changed container port": edit(APP[0], put(`${C}/ports/0/containerPort`, 9090)),
  "a renamed container": edit(APP[0], put(`${C}/name`, "renamed")),
  "a changed Service port": edit(APP[1], put("/spec/ports/0/port", 81)),
  "a changed Service selector": edit(APP[1], put("/spec/selector/extra", "x")),
};

test.for(["while it runs", "while it was down"])(
  "repairs each kind of hand edit made %s",
  async (when, { repo, cluster, setpoint }) => {
    const isRunning = when === "while it runs";
    await repo.commit({ "app.yaml": APP });
    await setpoint.sync();
    for (const [what, [target, change]] of Object.entries(EDITS)) {
      // An agent of its own for each edit, or so many repairs in a row would rightly count as a fight.
      const agent = isRunning ? await setpoint.start() : undefined;
      if (agent)
        await setpoint.until(
          "be claimed",
          ({ annotations, phase }) => /-run-/.test(annotations["setpoint.dev/lease"]) && phase === "Synced",
        );
      const before = contentOf(await cluster.get(target));
      await change(cluster);
      if (!agent) expect((await setpoint.sync()).stdout, what).toContain("repaired");
      await expect
        .poll(async () => contentOf((await cluster.get(target)) ?? target), { message: what, timeout: 10_000 })
        .toEqual(before);
      await agent?.stop();
    }
  },
);

test("says which object, fields and manager, in the status and an Event", async ({ repo, cluster, setpoint, ns }) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "app.yaml": APP }));
  await cluster.kubectl(["set", "image", "deployment/web", "app=registry.example/app:9"]);
  const { detail, phase } = await setpoint.until("report", (status) => status.detail.drift.repaired.length > 0);
  expect(phase).toBe("Synced");
  const fields = ["spec.template.spec.containers[app].image"];
  expect(detail.drift.repaired).toMatchObject([{ object: `Deployment ${ns}/web`, fields, managers: ["kubectl-set"] }]);
  await expect
    .poll(() => cluster.kubectl(["get", "events", "-n", setpoint.namespace]))
    .toContain(`Deployment ${ns}/web was changed by kubectl-set in ${fields[0]}`);
});

test("an edit that an apply cannot undo blocks no later commit", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ "app.yaml": APP });
  await setpoint.sync();
  for (const what of ["value turned into valueFrom", "a renamed container"]) {
    await EDITS[what][1](cluster);
    const image = `registry.example/app:${what.length}`;
    await repo.commit({ "app.yaml": [web({ image }), ...APP.slice(1)] });
    expect((await setpoint.sync()).code, what).toBe(0);
    expect((await cluster.get(APP[0])).spec.template.spec.containers).toMatchObject([{ name: "app", image, env }]);
  }
});

test("an undone rollout is redone", async ({ repo, cluster, setpoint }) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "web.yaml": web() }));
  const revisions = async () => (await cluster.list({ apiVersion: "apps/v1", kind: "ReplicaSet" })).length;
  await expect.poll(revisions).toBe(1);
  await setpoint.reaches(await repo.commit({ "web.yaml": web({ image: "registry.example/app:2" }) }));
  await expect.poll(revisions).toBe(2);
  await cluster.kubectl(["rollout", "undo", "deployment/web"]);
  await expect
    .poll(async () => (await cluster.get(web())).spec.template.spec.containers[0].image)
    .toBe("registry.example/app:2");
});

test("fields that others own cause no write, and survive updates and repairs", async ({ repo, cluster, setpoint }) => {
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
  const nodePort = service("web", { spec: { type: "NodePort" } });
  await cluster.create(
    object("autoscaling/v2", "HorizontalPodAutoscaler", "web", { spec: { scaleTargetRef, maxReplicas: 9 } }),
  );
  await setpoint.start();
  await setpoint.reaches(
    await repo.commit({ "web.yaml": web(), "rest.yaml": [nodePort, deployment("canary"), APP[2]] }),
  );
  const assigned = (await cluster.get(nodePort)).spec;

  const mark = await setpoint.mark();
  await cluster.patch(web(), { spec: { replicas: 7 } }, { subresource: "scale", manager: "kube-controller-manager" });
  await cluster.patch(
    web(),
    [put("/spec/template/spec/containers/-", { name: "proxy", image: "registry.example/proxy:1" })],
    { type: "json", manager: "injector" },
  );
  await cluster.kubectl(["rollout", "restart", "deployment/web"]);
  await cluster.kubectl(["annotate", "configmap/limits", "note=mine"]);
  await repairsCanary(cluster, deployment("canary"), {
    spec: { template: { spec: { containers: [{ name: "app", image: "x:1" }] } } },
  });
  expect((await mark.memberWrites()).filter(({ name }) => name !== "canary")).toEqual([]);

  await repairsCanary(cluster, nodePort, { spec: { selector: { app: "other" } } });
  expect((await cluster.get(nodePort)).spec).toEqual(assigned);
  for (const changed of [web({ image: "registry.example/app:2" }), web({ replicas: undefined })]) {
    await setpoint.reaches(await repo.commit({ "web.yaml": changed }));
    const { spec } = await cluster.get(web());
    expect(spec.replicas).toBe(7);
    expect(spec.template.spec.containers.map(({ name }) => name)).toEqual(["app", "proxy"]);
  }
});

test("the count stands when one commit brings in an autoscaler, and is Git's again when one removes it", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
  const autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", {
    spec: { scaleTargetRef, maxReplicas: 9 },
  });
  const counts = [];
  for (const objects of [[web({ replicas: 6 })], [web({ replicas: undefined }), autoscaler], [web({ replicas: 3 })]]) {
    await repo.commit({ "web.yaml": objects });
    await setpoint.sync();
    counts.push((await cluster.get(web())).spec.replicas);
  }
  expect(counts).toEqual([6, 6, 3]);
});

test("a renamed container goes, and an injected one stays", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ "web.yaml": web() });
  await setpoint.sync();
  await EDITS["a renamed container"][1](cluster);
  await cluster.patch(
    web(),
    [put("/spec/template/spec/containers/-", { name: "proxy", image: "registry.example/proxy:1" })],
    { type: "json", manager: "injector" },
  );
  await setpoint.sync();
  expect((await cluster.get(web())).spec.template.spec.containers.map(({ name }) => name).toSorted()).toEqual([
    "app",
    "proxy",
  ]);
});

test("a strategy changed to Recreate converges", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ "web.yaml": web() });
  await setpoint.sync();
  await repo.commit({ "web.yaml": deployment("web", { spec: { strategy: { type: "Recreate" } } }) });
  const { code, stdout } = await setpoint.sync();
  expect(code, stdout).toBe(0);
  expect((await cluster.get(web())).spec.strategy).toEqual({ type: "Recreate" });
});

test("a refused manifest does not cost others their fields", async ({ repo, cluster, setpoint }) => {
  const withEnv = (...more) => deployment("web", { container: { env: [...env, ...more] } });
  await repo.commit({ "web.yaml": withEnv() });
  await setpoint.sync();
  await cluster.patch(web(), [put(`${C}/env/-`, { name: "INJECTED", value: "x" })], {
    type: "json",
    manager: "injector",
  });
  await repo.commit({ "web.yaml": withEnv({ name: "BAD=NAME", value: "3" }) });
  expect((await setpoint.sync()).code).toBe(1);
  await repo.commit({ "web.yaml": withEnv({ name: "C", value: "3" }) });
  expect((await setpoint.sync()).code).toBe(0);
  expect((await cluster.get(web())).spec.template.spec.containers[0].env.map(({ name }) => name).toSorted()).toEqual([
    "A",
    "B",
    "C",
    "INJECTED",
  ]);
});

test("ignore rules hand fields over after creation", async ({ repo, cluster, setpoint }) => {
  const ignore = [
    { kind: "ConfigMap", name: "lim*", fields: ["data.workers"] },
    { kind: "Deployment.apps", fields: ["spec.template.spec.containers[*].image", "/spec/replicas"] },
  ];
  setpoint.configure({ ignore });
  await repo.commit({ "app.yaml": APP });
  await setpoint.sync();
  for (const what of ["a changed value", "a new image", "a scale"]) await EDITS[what][1](cluster);
  const mark = await setpoint.mark();
  await setpoint.sync();
  expect(await mark.memberWrites()).toEqual([]);

  await repo.commit({ "app.yaml": [web({ labels: { v: "2" } }), configMap("limits", { workers: "4", queue: "10" })] });
  await setpoint.sync();
  expect((await cluster.get(APP[2])).data).toEqual({ workers: "99", queue: "10" });
  expect((await cluster.get(APP[0])).spec).toMatchObject({
    replicas: 5,
    template: { spec: { containers: [{ image: "registry.example/app:9" }] } },
  });

  setpoint.configure();
  await setpoint.sync();
  expect((await cluster.get(APP[2])).data.workers).toBe("4");
});

test("drift: report leaves edits and deletions in place, across commits and restarts, until a resync", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure({ drift: "report" });
  const agent = await setpoint.start();
  await setpoint.reaches(await repo.commit({ "app.yaml": APP }));
  for (const what of ["a replacement", "a changed Service port"]) await EDITS[what][1](cluster);
  await cluster.delete(APP[3]);
  const status = await setpoint.until("see three", ({ detail }) => detail.drift.open.length === 3);
  expect(status).toMatchObject({
    phase: "OutOfSync",
    reason: "Drifted",
    message: expect.stringContaining("data.workers"),
  });
  await agent.stop();

  const mark = await setpoint.mark();
  const commit = await repo.commit({ "new.yaml": configMap("new") });
  expect((await setpoint.sync()).code).toBe(1);
  expect((await mark.memberWrites()).map(({ name }) => name)).toEqual(["new"]);

  await setpoint.annotate({ "setpoint.dev/resync": "now" });
  await setpoint.start();
  await setpoint.reaches(commit);
  await EDITS["a changed value"][1](cluster);
  await setpoint.until("see one", ({ phase }) => phase === "OutOfSync");
  await cluster.patch(APP[2], { data: { workers: "4" } });
  await setpoint.reaches(commit);
});

test("drift: strict reverts what people add, and keeps restart marks and controllers' fields", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await repo.commit({ "app.yaml": APP });
  await setpoint.sync();
  await cluster.patch(APP[2], { data: { byScript: "x" } }, { manager: "ops-script" });
  await setpoint.sync();
  setpoint.configure({ drift: "strict", editors: ["ops-*"] });
  await setpoint.start();
  await expect.poll(async () => (await cluster.get(APP[2])).data).toEqual(APP[2].data);

  await cluster.kubectl(["rollout", "restart", "deployment/web"]);
  await cluster.patch(web(), { metadata: { labels: { mesh: "on" } } }, { manager: "injector" });
  await cluster.kubectl(["annotate", "deployment/web", "setpoint.dev/deletion-policy=abandon"]);
  await cluster.kubectl(["set", "env", "deployment/web", "DEBUG=1"]);
  await cluster.kubectl(["label", "service/web", "extra=1"]);
  await expect
    .poll(async () => (await cluster.get(web())).spec.template.spec.containers.map((it) => it.env))
    .toEqual([env]);
  await expect.poll(async () => (await cluster.get(APP[1])).metadata.labels).not.toHaveProperty("extra");
  const { metadata, spec } = await cluster.get(web());
  expect(metadata).toMatchObject({
    labels: { mesh: "on" },
    annotations: { "setpoint.dev/deletion-policy": "abandon" },
  });
  expect(spec.template.metadata.annotations).toHaveProperty(["kubectl.kubernetes.io/restartedAt"]);
});

test("a controller that keeps fighting gets back-off and a report, which a quiet spell ends", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await setpoint.start();
  const commit = await repo.commit({ "a.yaml": APP[2] });
  await setpoint.reaches(commit);
  const mark = await setpoint.mark();
  const strike = () => cluster.patch(APP[2], { data: { workers: "99" } }, { manager: "rival" });
  await expect
    .poll(() => strike().then(() => setpoint.status()), { interval: 1 })
    .toMatchObject({
      phase: "OutOfSync",
      reason: "Fighting",
      message: expect.stringContaining("by rival in data.workers"),
      labels: { "setpoint.dev/attention": "true" },
    });
  for (let strikes = 0; strikes < 100; strikes++) await strike();
  expect((await mark.memberWrites()).filter(({ code }) => code === 200).length).toBeLessThan(12);
  expect((await setpoint.reaches(commit, undefined, { timeoutMs: 60_000 })).labels["setpoint.dev/attention"]).toBe(
    "false",
  );
  expect((await cluster.get(APP[2])).data.workers).toBe("4");
});

test("setpoint.dev/reconcile limits what is written", async ({ repo, cluster, setpoint, ns }) => {
  const modes = ["on-change", "create-only", "ignore"];
  const all = (v) => [
    ...modes.map((mode) => configMap(mode, { v }, { annotations: { "setpoint.dev/reconcile": mode } })),
    configMap("hotfix", { v }),
  ];
  const values = () => Promise.all(all("").map(async (it) => (await cluster.get(it))?.data.v));
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": all("1"), "canary.yaml": configMap("canary") }));
  expect(await values()).toEqual(["1", "1", undefined, "1"]);

  await cluster.patch(configMap("hotfix"), {
    data: { v: "hand" },
    metadata: { annotations: { "setpoint.dev/reconcile": "ignore" } },
  });
  for (const name of ["on-change", "create-only"]) await cluster.patch(configMap(name), { data: { v: "hand" } });
  await repairsCanary(cluster, configMap("canary"), { data: { key: "x" } });
  expect(await values()).toEqual(["hand", "hand", undefined, "hand"]);
  await setpoint.until("report the hotfix", ({ detail }) =>
    detail.ignored.some((it) => it.object === `ConfigMap ${ns}/hotfix`),
  );

  await setpoint.reaches(await repo.commit({ "a.yaml": all("2") }));
  expect(await values()).toEqual(["2", "hand", undefined, "hand"]);
  await cluster.patch(configMap("hotfix"), { metadata: { annotations: { "setpoint.dev/reconcile": null } } });
  await expect.poll(values).toEqual(["2", "hand", undefined, "2"]);

  await setpoint.reaches(
    await repo.commit({ "a.yaml": [...modes, "hotfix"].map((name) => configMap(name, { v: "3" })) }),
  );
  expect(await values()).toEqual(["3", "3", "3", "3"]);

  const typo = await repo.commit({
    "b.yaml": configMap("b", {}, { annotations: { "setpoint.dev/reconcile": "ignored" } }),
  });
  expect((await setpoint.fails(typo)).message).toMatch(/b\.yaml:1.*on-change, create-only or ignore/);
});

test("setpoint.dev/reconcile-interval re-applies only that member", async ({ repo, setpoint }) => {
  const often = configMap("often", {}, { annotations: { "setpoint.dev/reconcile-interval": "100ms" } });
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": [often, configMap("other")] }));
  const mark = await setpoint.mark();
  await expect.poll(async () => (await mark.memberWrites()).length).toBeGreaterThan(2);
  expect(new Set((await mark.memberWrites()).map(({ name }) => name))).toEqual(new Set(["often"]));
});

test("the audit finds what no watch has shown, and writes nothing else", async ({ repo, cluster, setpoint, proxy }) => {
  setpoint.configure({ auditInterval: "1s" });
  proxy.intercept(({ isWatch, path, hang }) => isWatch && path === "/api/v1/configmaps" && hang());
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "app.yaml": APP }));
  const mark = await setpoint.mark();
  await repairsCanary(cluster, APP[2], { data: { workers: "99" } });
  await expect
    .poll(async () => (await mark.requests()).some(({ dryRun, name }) => dryRun && name === "login"))
    .toBe(true);
  expect((await mark.memberWrites()).map(({ name }) => name)).toEqual(["limits"]);
  expect(proxy.requests).toContainEqual(expect.objectContaining({ isWatch: true, path: "/api/v1/configmaps" }));
});

test("repairs go on while the newest commit is broken or Git is down, also after a restart", async ({
  repo,
  gitServer,
  cluster,
  setpoint,
}) => {
  const agent = await setpoint.start();
  const good = await repo.commit({ "a.yaml": APP[2] });
  await setpoint.reaches(good);
  await setpoint.fails(await repo.commit({ "a.yaml": configMap("limits", { workers: "5" }), "b.yaml": "a: [" }));
  await repairsCanary(cluster, APP[2], { data: { workers: "99" } });
  gitServer.setFault("down");
  await setpoint.until("miss Git", ({ reason }) => reason === "RepoUnreachable");
  await repairsCanary(cluster, APP[2], { data: { queue: "99" } });

  await agent.kill();
  await cluster.delete(APP[2]);
  await setpoint.start();
  await expect.poll(async () => (await cluster.get(APP[2]))?.data).toEqual(APP[2].data);
  await repairsCanary(cluster, APP[2], { data: { workers: "98" } });
  expect(await setpoint.status()).toMatchObject({ phase: "Failed", revision: good });
});

test("a Job that its TTL removed does not run again until Git changes it", async ({ repo, cluster, setpoint }) => {
  const migrate = (image) => job("migrate", { image, spec: { ttlSecondsAfterFinished: 0 } });
  await repo.commit({ "job.yaml": migrate("registry.example/app:1") });
  await setpoint.sync();
  await cluster.delete(job("migrate"));
  expect((await setpoint.sync()).code).toBe(0);
  expect(await cluster.get(job("migrate"))).toBeUndefined();
  await repo.commit({ "job.yaml": migrate("registry.example/app:2") });
  await setpoint.sync();
  expect(await cluster.get(job("migrate"))).toBeDefined();
});
