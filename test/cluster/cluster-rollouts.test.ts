import { applicationSet } from "../harness/application-sets.ts";
import type { Cluster } from "../harness/cluster.ts";
import { expect } from "../harness/fixtures.ts";
import { syncOf } from "../harness/flux.ts";
import { configMap, namespace, object } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { daemonSet, turn } from "../harness/rollouts.ts";

const release = (version: string) => ({ "web/a.yaml": configMap("page", { version }) });
const versionsIn = (...clusters: Cluster[]) =>
  Promise.all(clusters.map(async (it) => (await it.get(configMap("page")))?.data.version));

test("a release goes from cluster to cluster, and stops at the first that fails", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
  ns,
}) => {
  const steps = [{ clusters: { matchLabels: { ring: "canary" } } }, { atOnce: 1, soak: "200ms" }];
  const generators = [{ repo: repo.url, clusters: {}, folders: ["*"], targetNamespace: ns, interval: "200ms", steps }];
  setpoint.configure([], { clusters: [{ name: "hub", labels: { ring: "canary" } }], generators });
  for (const it of [east, west]) await cluster.apply(it.secret());
  const versions = () => versionsIn(cluster, east.cluster, west.cluster);
  const first = await repo.commit(release("1"));
  await setpoint.start();
  await setpoint.reaches(first, "web--west");
  expect(await versions()).toEqual(["1", "1", "1"]);

  const locked = configMap("locked", { by: "git" });
  await east.cluster.apply({ ...configMap("locked", { by: "hand" }), immutable: true });
  const second = await repo.commit({ ...release("2"), "web/b.yaml": locked });
  await setpoint.reaches(second, "web--hub");
  await setpoint.fails(second, "web--east");
  const { message } = await setpoint.until("stop", ({ reason }) => reason === "RolloutStopped", "web--west");
  expect(message).toContain("web--east");
  expect(await versionsIn(cluster, west.cluster)).toEqual(["2", "1"]);

  await setpoint.reaches(await repo.commit({ ...release("3"), "web/b.yaml": null }), "web--west");
  expect(await versions()).toEqual(["3", "3", "3"]);
});

test("a canary that lacks a label which its sync needs holds up the later steps", async ({
  repo,
  cluster,
  east,
  ns: space,
  setpoint,
}) => {
  const steps = [{ clusters: { matchLabels: { ring: "canary" } } }, {}];
  const generator = {
    repo: repo.url,
    clusters: {},
    folders: ["*"],
    targetNamespace: "{{cluster.labels.space}}",
    steps,
  };
  setpoint.configure([], { clusters: [{ name: "hub", labels: { space } }], generators: [generator] });
  await cluster.apply(east.secret({ ring: "canary" }));
  const first = await repo.commit(release("1"));
  await setpoint.start();
  const { message } = await setpoint.until("wait", ({ reason }) => reason === "WaitingForStep", "web--hub");
  expect(message).toContain("cluster.labels.space");
  await cluster.apply(east.secret({ ring: "canary", space }));
  await setpoint.reaches(first, "web--hub");
});

test("RollingSync has a step wait for the one before, from the first release on", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
  ns,
}) => {
  const step = (ring: string) => ({ matchExpressions: [{ key: "ring", operator: "In", values: [ring] }] });
  const set = applicationSet("web", ns, {
    generators: [{ clusters: {} }],
    strategy: { type: "RollingSync", rollingSync: { steps: [step("canary"), step("prod")] } },
    template: {
      metadata: { name: "{{name}}", labels: { ring: "{{metadata.labels.ring}}" } },
      spec: {
        project: "default",
        source: { repoURL: repo.url, path: "web" },
        destination: { name: "{{name}}", namespace: ns },
      },
    },
  });
  const appIn = (name: string) => syncOf(object(set.apiVersion, "Application", name, {}, { namespace: ns }));
  const waits = (name: string, why: string) => setpoint.until(why, ({ reason }) => reason === why, appIn(name));
  await cluster.apply(namespace(ns));
  for (const it of [east.argocdSecret({ ring: "prod" }), west.argocdSecret({ ring: "canary" })])
    await cluster.apply(it);
  setpoint.configure({ path: "root", interpret: ["argocd"] }, { clusterNamespaces: [ns] });
  const workload = daemonSet("web");
  const commit = await repo.commit({ "root/set.yaml": set, ...release("1"), "web/b.yaml": workload });
  await setpoint.start();
  await turn(west.cluster, workload, "down");
  await waits("east", "WaitingForStep");
  await waits("in-cluster", "ApprovalNeeded");
  expect(await versionsIn(west.cluster, east.cluster)).toEqual(["1", undefined]);

  await turn(west.cluster, workload, "up");
  await turn(east.cluster, workload, "up");
  await setpoint.reaches(commit, appIn("east"));
  expect(await versionsIn(east.cluster, cluster)).toEqual(["1", undefined]);
});

test("no Application of a large set starts before the first step, though that is made last", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const names = [...Array.from({ length: 24 }, (_, at) => `app-${at}`), "zz"];
  const steps = ["In", "NotIn"].map((operator) => ({ matchExpressions: [{ key: "app", operator, values: ["zz"] }] }));
  const source = { repoURL: repo.url, path: "{{name}}" };
  const set = applicationSet("web", ns, {
    generators: [{ list: { elements: names.map((name) => ({ name })) } }],
    strategy: { type: "RollingSync", rollingSync: { steps } },
    template: {
      metadata: { name: "{{name}}", labels: { app: "{{name}}" } },
      spec: { project: "default", source, destination: { name: "in-cluster", namespace: ns } },
    },
  });
  const files = Object.fromEntries(names.map((it) => [`${it}/a.yaml`, it === "zz" ? daemonSet(it) : configMap(it)]));
  setpoint.configure({ path: "root", interpret: ["argocd"], interval: "1h" });
  await repo.commit({ "root/set.yaml": set, ...files });
  await setpoint.start();
  for (const name of names.slice(0, -1)) {
    const sync = syncOf(object(set.apiVersion, "Application", name, {}, { namespace: ns }));
    await setpoint.until("wait for its step", ({ reason }) => reason === "WaitingForStep", sync);
    expect(await cluster.get(configMap(name))).toBeUndefined();
  }
});
