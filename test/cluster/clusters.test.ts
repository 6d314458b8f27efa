import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { range } from "es-toolkit";
import { parseAllDocuments } from "yaml";
import { definition } from "../harness/agents.ts";
import { chart } from "../harness/chart-server.ts";
import { expect } from "../harness/fixtures.ts";
import { endJob, heldJob } from "../harness/jobs.ts";
import { clusterRole, configMap, secret } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { daemonSet, turn } from "../harness/rollouts.ts";
import { command } from "../harness/stages.ts";
import { anchor, fates, PART_OF, synced } from "../harness/story.ts";

const withUser = (remote, user) => ({ ...remote.kubeconfig(), users: [{ name: "throwaway", user }] });
const versioned = (version) => configMap("app", { version });

test("a sync deploys to another cluster, repairs and prunes there, and keeps its status at home", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  const [app, login] = [configMap("app", { version: "1" }), secret("login", { password: "hunter2" })];
  await cluster.apply(east.secret());
  setpoint.configure({ cluster: "east" });
  const first = await repo.commit({ ...anchor, "app.yaml": [app, login] });
  await setpoint.start();
  const status = await setpoint.reaches(first);
  expect(status).toMatchObject({ health: "Healthy", labels: { "setpoint.dev/cluster": "east" } });
  expect([await fates(east.cluster, app, login), await fates(cluster, app)]).toEqual([["member", "member"], ["gone"]]);
  const parent = (await east.cluster.get(east.parent()))!;
  expect(parent.metadata.labels!["applyset.kubernetes.io/id"]).toBe(
    (await east.cluster.get(app))!.metadata.labels![PART_OF],
  );
  expect(parent.metadata.annotations!["applyset.kubernetes.io/contains-group-kinds"]).toBe("ConfigMap,Secret");
  expect(await east.cluster.list(secret("", {}, { namespace: setpoint.namespace }))).toEqual([]);

  await east.cluster.patch(app, { data: { version: "edited" } });
  await expect.poll(async () => (await east.cluster.get(app))!.data.version).toBe("1");
  await east.cluster.delete(east.parent());
  await expect.poll(() => east.cluster.get(east.parent())).toBeDefined();

  await setpoint.reaches(await repo.commit({ "app.yaml": app }));
  expect(await fates(east.cluster, app, login)).toEqual(["member", "gone"]);
  const kinds = async () =>
    (await east.cluster.get(east.parent()))!.metadata.annotations!["applyset.kubernetes.io/contains-group-kinds"];
  await expect.poll(kinds).toBe("ConfigMap");

  // One watch that stays open tells that the cluster is alive. Were it to fail, the cluster would be polled instead.
  await sleep(4000);
  const onItself = east.proxy.requests.filter(({ isWatch, path }) => isWatch && path === "/api/v1/namespaces");
  expect(onItself.filter(({ url }) => url.includes("kube-system")).length).toBeLessThanOrEqual(2);
  expect(east.proxy.watchedPaths()).toContain("/api/v1/namespaces");
});

test("hooks, health, lookup and diff are of the sync's own cluster", async ({ repo, cluster, east, setpoint }) => {
  await cluster.apply(east.secret());
  for (const [where, region] of [
    [cluster, "home"],
    [east.cluster, "east"],
  ] as const)
    await where.apply(configMap("facts", { region }));
  const web = daemonSet("web");
  const seen = `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: seen }\ndata:\n  region: {{ (lookup "v1" "ConfigMap" .Release.Namespace "facts").data.region }}`;
  const migrate = heldJob("migrate", { annotations: { "helm.sh/hook": "pre-install" } });
  const first = await repo.commit(
    chart(".", { "seen.yaml": seen, "web.yaml": web, "migrate.yaml": migrate }, { name: "app" }),
  );
  setpoint.configure({ cluster: "east" });
  expect((await command(setpoint, "diff")).stdout).toContain("region: east");
  expect(await east.cluster.get(east.parent())).toBeUndefined();

  await setpoint.start();
  await endJob(east.cluster, "migrate");
  expect(await setpoint.reaches(first)).toMatchObject({ health: "Progressing" });
  await turn(east.cluster, web, "up");
  await setpoint.until("be well", ({ health }) => health === "Healthy");
  expect((await east.cluster.get(configMap("seen")))!.data).toEqual({ region: "east" });
  expect(await east.cluster.list(secret("", {}, { namespace: setpoint.namespace }))).toEqual([]);
  expect(await command(setpoint, "diff")).toMatchObject({ code: 0 });
});

test.for(["down", "hung"])(
  "a cluster that is %s delays no other, claims no health, and recovers by itself",
  async (state, { repo, cluster, east, west, setpoint }) => {
    for (const it of [east, west]) await cluster.apply(it.secret());
    const [web, crowd] = [daemonSet("web"), range(40).map((n) => `crowd-${n}`)];
    setpoint.configure([
      { cluster: "east", path: "app" },
      { name: "other", cluster: "west", path: "app" },
      ...crowd.map((name) => ({ name, cluster: "east", path: name })),
    ]);
    const files = (version) =>
      Object.fromEntries(crowd.map((name) => [`${name}/a.yaml`, configMap(name, { version })]));
    const first = await repo.commit({
      ...files("1"),
      "app/app.yaml": [versioned("1"), web],
      "app/old.yaml": configMap("old"),
    });
    await setpoint.start();
    for (const name of ["app", "other", ...crowd]) await setpoint.reaches(first, name);
    await turn(east.cluster, web, "up");
    await setpoint.until("be well", ({ health }) => health === "Healthy");

    if (state === "down") east.cutOff();
    else {
      east.proxy.intercept(({ hang }) => hang());
      east.proxy.silenceWatches();
    }
    const second = await repo.commit({ ...files("2"), "app/app.yaml": [versioned("2"), web], "app/old.yaml": null });
    await setpoint.reaches(second, "other");
    // A hang is given seconds before it counts, and the other cluster has not waited for that.
    if (state === "hung") expect((await setpoint.status()).detail.outage).toBeUndefined();
    const lost = await setpoint.until("be lost", ({ detail }) => detail.outage);
    expect([lost.phase, lost.reason, lost.health, lost.revision]).toEqual([
      "Failed",
      "ClusterUnreachable",
      undefined,
      first,
    ]);
    expect(lost.message).toContain("(east)");

    await turn(east.cluster, web, "down");
    east.proxy.intercept();
    expect((await setpoint.reaches(second)).health).toBe("Progressing");
    for (const name of crowd) await setpoint.reaches(second, name);
    expect(await fates(east.cluster, configMap("old"))).toEqual(["gone"]);
  },
);

test("a cluster may come after its syncs, and its credentials may change, with no restart", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  setpoint.configure({ cluster: "east" });
  const first = await repo.commit({ "app.yaml": versioned("1") });
  await setpoint.start();
  expect((await setpoint.fails()).message).toContain("There is no cluster east");
  const loggingInWith = (token) => cluster.apply(east.secret({}, { config: withUser(east, { token }) }));
  await loggingInWith("canary-of-yesterday");
  await setpoint.until("be refused", ({ reason }) => reason === "ClusterAuthFailed");
  await cluster.apply(east.secret());
  await setpoint.reaches(first);

  const next = east.plane.claimUser();
  const [before, after] = [east.plane.markAudit(east.user), east.plane.markAudit(next)];
  await loggingInWith(east.plane.token(next));
  await expect.poll(after).not.toEqual([]);
  await setpoint.reaches(await repo.commit({ "app.yaml": versioned("2") }));
  expect([
    (await before()).filter(({ verb }) => verb !== "watch"),
    (await after()).filter(({ verb }) => verb === "list"),
  ]).toEqual([[], []]);
  expect(setpoint.output()).not.toMatch(new RegExp(`canary|${east.plane.token(next)}`));
});

test("the Secrets of Argo CD and Cluster API declare clusters, but only in the namespaces that are listed", async ({
  repo,
  cluster,
  east,
  west,
  ns,
  setpoint,
}) => {
  const config = { bearerToken: east.plane.token(east.user), tlsClientConfig: { caData: btoa(east.plane.ca) } };
  const name = "arn:aws:eks:eu-west-1:1:cluster/east";
  const labels = { "argocd.argoproj.io/secret-type": "cluster" };
  await cluster.apply(
    secret("cluster-1", { name, server: east.proxy.url, config: JSON.stringify(config) }, { labels }),
  );
  const ofClusterApi = west.secret({ "cluster.x-k8s.io/cluster-name": "west" }, { called: "west-kubeconfig" });
  await cluster.apply({ ...ofClusterApi, metadata: { ...ofClusterApi.metadata, namespace: ns } });
  await repo.commit(anchor);
  const syncs = [{ cluster: name }, { name: "other", cluster: "west" }];
  setpoint.configure(syncs);
  expect(await synced(setpoint, 1)).toMatchObject({ reason: "ClusterNotFound" });
  setpoint.configure(syncs, { clusterNamespaces: [ns] });
  await synced(setpoint);
  for (const it of [east, west]) expect(await fates(it.cluster, configMap("anchor"))).toEqual(["member"]);
});

test("a kubeconfig from a Secret reads no file, and runs only a command line that the settings allow", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  const [program, trace, tokenFile] = ["login", "trace", "token"].map((it) => join(setpoint.home, it));
  const token = east.plane.token(east.user);
  const apiVersion = "client.authentication.k8s.io/v1";
  const issued = JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token } });
  writeFileSync(program, `#!/bin/sh\necho "$@" >> ${trace}\necho '${issued}'\n`, { mode: 0o755 });
  writeFileSync(tokenFile, token);
  await repo.commit(anchor);
  const exec = (...args) => ({ exec: { apiVersion, command: program, args } });
  const execPlugins = [{ command: program, args: ["--cluster", "*"], servers: [new URL(east.proxy.url).host] }];
  async function messageFor(user, settings = {}, code = 1) {
    await cluster.apply(east.secret({}, { config: withUser(east, user) }));
    setpoint.configure({ cluster: "east" }, settings);
    return (await synced(setpoint, code)).message;
  }
  expect(await messageFor({ tokenFile })).toContain('names a file in "tokenFile"');
  expect(await messageFor(exec("--cluster", "east"))).toContain("may not run a program");
  expect(await messageFor(exec("--cluster", "--debug"), { execPlugins })).toContain("allows these arguments");
  const clusters = [{ name: "east", kubeconfig: { secret: "east" } }];
  expect(await messageFor(exec("--cluster", "east"), { clusters })).toContain("may not run a program");
  expect([existsSync(trace), east.proxy.requests]).toEqual([false, []]);

  expect(await messageFor(exec("--cluster", "east"), { execPlugins }, 0)).toContain("Applied");
  expect(readFileSync(trace, "utf8")).toBe("--cluster east\n");
  const file = east.plane.kubeconfig({ tokenFile });
  expect(await messageFor({}, { clusters: [{ name: "east", kubeconfig: { file } }] }, 0)).toContain("Applied");
});

test("a tenant deploys only to the clusters that it is given, and as its account there", async ({
  repo,
  cluster,
  east,
  west,
  ns,
  setpoint,
}) => {
  for (const it of [east, west]) await cluster.apply(it.secret());
  const rbac = /## RBAC[^]*?```yaml\n([^]*?)```/.exec(readFileSync("docs/tenants.md", "utf8"))![1];
  const text = rbac.replaceAll("setpoint-system", setpoint.namespace).replaceAll("shop", ns);
  for (const document of parseAllDocuments(text)) await east.cluster.apply(document.toJS());
  const tenants = [{ name: "shop", serviceAccounts: [`${ns}/deployer`], clusters: ["ea*"] }];
  setpoint.configure([], { allowDefinitions: true, tenants, defaults: { interval: "100ms" } });
  const first = await repo.commit(anchor);
  const places = { east: "east", west: "west", home: undefined, direct: `secret:${setpoint.namespace}/west` };
  for (const [name, where] of Object.entries(places))
    await cluster.apply(definition(setpoint, `shop-${name}`, { name: `shop-${name}`, repo: repo.url, cluster: where }));
  await setpoint.start();
  await setpoint.reaches(first, "shop-east");
  for (const name of ["west", "home", "direct"])
    expect((await setpoint.fails(undefined, `shop-${name}`)).message).toContain("cluster must be ea*");
  expect(west.proxy.requests).toEqual([]);
  const second = await repo.commit({ "role.yaml": clusterRole(ns) });
  expect(await setpoint.fails(second, "shop-east")).toMatchObject({ reason: "Forbidden" });
});

test("shards split by cluster, and a prune in one has no other connect to it", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  for (const it of [east, west]) await cluster.apply(it.secret());
  const syncs = range(12).map((n) => ({ name: `s${n}`, path: `s${n}`, cluster: n % 2 ? "east" : "west" }));
  setpoint.configure(syncs, { sharding: true, leaseDuration: "10m" });
  await repo.commit(Object.fromEntries(syncs.map(({ name }) => [`${name}/a.yaml`, configMap(name)])));
  const shards = await Promise.all(range(3).map(() => setpoint.start()));
  for (const { stderr } of shards) await expect.poll(stderr).toContain("among 3 shards");
  const commit = await repo.commit({ "s1/old.yaml": configMap("old") });
  const leases = { east: new Set(), west: new Set() };
  for (const { name, cluster: where } of syncs)
    leases[where].add((await setpoint.reaches(commit, name)).annotations["setpoint.dev/lease"]);
  expect([leases.east.size, leases.west.size]).toEqual([1, 1]);

  const mark = east.plane.markAudit(east.user);
  await setpoint.reaches(await repo.commit({ "s1/old.yaml": null }), "s1");
  expect(await fates(east.cluster, configMap("old"))).toEqual(["gone"]);
  expect((await mark()).filter(({ verb }) => verb === "list")).toEqual([]);
});
