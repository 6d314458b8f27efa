import { expect } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { fates, uidOf } from "../harness/story.ts";

const PROD = { matchLabels: { env: "prod" } };

test("syncs come and go with the labels of clusters, and a cluster that is removed loses nothing", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
  ns,
}) => {
  const page = configMap("page", { zone: "${ZONE}" });
  const generator = {
    repo: repo.url,
    clusters: PROD,
    folders: ["apps/*"],
    targetNamespace: ns,
    substitute: { vars: { ZONE: "{{cluster.labels.zone}}" } },
    interval: "1h",
    onRemoval: "prune",
  };
  setpoint.configure([], { removalDelay: "100ms", generators: [generator] });
  await cluster.apply(east.secret({ env: "prod", zone: "e" }));
  const commit = await repo.commit({ "apps/web/a.yaml": page });
  await setpoint.start();
  await setpoint.reaches(commit, "web--east");
  expect((await east.cluster.get(page))!.data.zone).toBe("e");

  await cluster.apply(west.secret({ env: "prod" }));
  await expect.poll(() => setpoint.output()).toMatch(/in the cluster west: .*the cluster has no such label/);
  const { requests } = await setpoint.mark();
  await cluster.apply(west.secret({ env: "prod", zone: "w" }));
  await setpoint.reaches(commit, "web--west");
  expect((await west.cluster.get(page))!.data.zone).toBe("w");
  expect(JSON.stringify(await requests())).not.toContain("web--east");

  await cluster.apply(west.secret({ env: "test", zone: "w" }));
  await expect.poll(() => fates(west.cluster, page)).toEqual(["gone"]);
  await cluster.delete(east.secret());
  await setpoint.until("be kept", ({ message }) => message?.includes("its cluster has been removed"), "web--east");
  expect(await fates(east.cluster, page)).toEqual(["member"]);
});

test("nothing is retired by clusters that cannot be listed, or by a watch that is behind", async ({
  repo,
  cluster,
  east,
  proxy,
  setpoint,
  ns,
}) => {
  const page = configMap("page");
  const generator = { repo: repo.url, clusters: PROD, path: "web", targetNamespace: ns, onRemoval: "prune" };
  setpoint.configure([], { removalDelay: "5s", generators: [generator] });
  await cluster.apply(east.secret({ env: "prod" }));
  const commit = await repo.commit({ "web/a.yaml": page });
  const agent = await setpoint.start();
  await setpoint.reaches(commit, "web--east");
  const uid = await uidOf(east.cluster, page);
  await agent.stop();

  const isOfClusters = ({ query }) => query.get("labelSelector") === "setpoint.dev/cluster=true";
  proxy.intercept((it) => isOfClusters(it) && it.respond(403));
  await setpoint.start();
  await expect.poll(() => setpoint.output()).toContain("Cannot run the generator for clusters");
  expect((await setpoint.status("web--east")).phase).toBe("Synced");
  proxy.intercept();

  await cluster.apply(east.secret({ env: "test" }));
  await setpoint.until("be orphaned", ({ reason }) => reason === "Orphaned", "web--east");
  proxy.silenceWatches();
  await cluster.apply(east.secret({ env: "prod" }));
  await setpoint.reaches(commit, "web--east");
  expect(await uidOf(east.cluster, page)).toBe(uid);
});

test("commands see the syncs of clusters, and check says which it could not read", async ({
  repo,
  cluster,
  east,
  setpoint,
  ns,
}) => {
  const page = configMap("page");
  const generators = [{ repo: repo.url, clusters: PROD, path: "web", targetNamespace: ns }];
  setpoint.configure([], { clusters: [{ name: "hub", labels: { env: "prod" } }], generators });
  await cluster.apply(east.secret({ env: "prod" }));
  await repo.commit({ "web/a.yaml": page });
  const checked = JSON.parse((await setpoint.cli("check", "--config", setpoint.config, "-o", "json")).stdout);
  expect(checked).toMatchObject({
    syncs: [{ name: "web--hub", state: "ok" }],
    notRead: [{ why: expect.stringContaining("setpoint.dev/cluster=true") }],
  });
  const clusters = [
    { name: "hub", labels: { env: "prod" } },
    { name: "far", kubeconfig: { secret: "east" }, labels: { env: "prod" } },
  ];
  setpoint.configure([], { clusters, generators });
  expect((await setpoint.cli("check", "--config", setpoint.config)).stdout).toMatch(/^(?!.*Only one sync).*web--far/s);
  setpoint.configure([], { clusters: clusters.slice(0, 1), generators });
  expect((await setpoint.render("web--east")).stdout).toContain("name: page");
  expect((await setpoint.cli("diff", "--config", setpoint.config)).stdout).toContain("web--east");
  expect(await setpoint.sync()).toMatchObject({ code: 0 });
  expect([await fates(cluster, page), await fates(east.cluster, page)]).toEqual([["member"], ["member"]]);
});
