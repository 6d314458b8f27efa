import { orphaned } from "../harness/agents.ts";
import { expect } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { mockService } from "../on-call/service.ts";

const token = { env: "TOKEN" };
const hookTo = (name, { url }) => ({ name, webhook: { url, secret: token } });
const toldTo = ({ received }) =>
  received.map(({ body: { type, data } }) => `${type} ${data.cluster} ${data.sync ?? data.syncs.join()}`);
const inFolder = (name, cluster?: string) => ({ name, path: name, cluster });

test("a lost cluster is told once, also across a restart, and a sync's own failure still is", async ({
  repo,
  gitServer,
  cluster,
  east,
  setpoint,
}) => {
  const [all, team, home, slack, github] = await Promise.all([1, 2, 3, 4, 5].map(() => mockService()));
  Object.assign(setpoint.env, { TOKEN: "token", SLACK: slack.url });
  const events = ["failed", "recovered"];
  const targets = [
    { ...hookTo("all", all), events },
    { ...hookTo("team", team), events, syncs: ["cart"], clusters: ["e*"] },
    { ...hookTo("home", home), clusters: ["hub"] },
    { name: "slack", slack: { url: { env: "SLACK" } }, events, syncs: ["shop", "cart"] },
    { name: "github", github: { url: gitServer.url, apiUrl: github.url, token }, syncs: ["shop"] },
  ];
  const remote = ["shop", "cart", "broken"];
  const configure = (...more) =>
    setpoint.configure([inFolder("local"), ...[...remote, ...more].map((it) => inFolder(it, "east"))], {
      notifications: { cluster: "hub", grace: "0s", targets },
    });
  const lost = (names) =>
    Promise.all(names.map((it) => setpoint.until("be lost", (s) => s.reason === "ClusterUnreachable", it)));
  await cluster.apply(east.secret());
  configure();
  const first = await repo.commit({
    ...Object.fromEntries(["local", "shop", "cart", "late"].map((it) => [`${it}/a.yaml`, configMap(it)])),
    "broken/a.yaml": configMap("Not_A_Name"),
  });
  const agent = await setpoint.start();
  await Promise.all([
    setpoint.reaches(first, "shop"),
    setpoint.reaches(first, "cart"),
    setpoint.fails(first, "broken"),
  ]);
  const told = ["sync.failed east broken"];
  await expect.poll(() => toldTo(all)).toEqual(told);

  east.cutOff();
  await lost(remote);
  told.push("cluster.failed east broken,cart,shop");
  await expect.poll(() => toldTo(all)).toEqual(told);
  expect(all.received[1].body.data).toMatchObject({ agentCluster: "hub", reason: "ClusterUnreachable", syncCount: 3 });
  await expect.poll(() => [team, slack].map((it) => it.received.length)).toEqual([1, 1]);
  const second = await repo.commit({ "shop/a.yaml": configMap("shop", { version: "2" }), "cart/a.yaml": "[" });
  await agent.stop();
  const ofOutage = ({ logs }) => logs().filter(({ reason }) => /^Cluster|Recovered/.test(reason ?? ""));
  expect(ofOutage(agent)).toMatchObject([{ cluster: "east", msg: expect.stringContaining("with 3 syncs") }]);

  configure("late");
  const next = await setpoint.start();
  await lost(["late"]);
  east.proxy.intercept();
  await Promise.all([setpoint.reaches(second, "shop"), setpoint.reaches(second, "late")]);
  await expect
    .poll(() => toldTo(all).toSorted())
    .toEqual([...told, "cluster.recovered east broken,cart,late,shop", "sync.failed east cart"].toSorted());
  await repo.commit({ "broken/a.yaml": configMap("mended") });
  await expect.poll(() => toldTo(all).slice(4)).toEqual(["sync.recovered east broken"]);

  await expect
    .poll(() => toldTo(team))
    .toEqual(["cluster.failed east cart", "cluster.recovered east cart", "sync.failed east cart"]);
  expect(toldTo(home)).toEqual(["sync.applied hub local"]);
  await expect
    .poll(() => slack.received.map(({ body }) => body.text).join())
    .toMatch(/^hub: cluster east \(2 syncs\) failed,(?=.*cluster east \(2 syncs\) recovered).*cart on east failed/);
  await expect.poll(() => github.received.at(-1)).toMatchObject({ url: `/repos/app/statuses/${second}` });
  expect(github.received.map(({ body }) => body.state)).not.toContain("failure");
  expect(github.received[0].body.context).toBe("setpoint/east/shop");
  expect(ofOutage(next).filter((it) => it.sync !== "broken")).toMatchObject([
    { cluster: "east", reason: "ClusterUnreachable" },
    { cluster: "east", reason: "Recovered" },
  ]);
});

test("a cluster that is back within the grace is not told of, and a fail-over keeps the deadline", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  const hook = await mockService();
  setpoint.env.TOKEN = "token";
  const names = ["shop", "cart"];
  const targets = [{ ...hookTo("hook", hook), events: ["failed", "recovered", "suspended"] }];
  const configure = (grace) =>
    setpoint.configure(
      names.map((it) => inFolder(it, "east")),
      { notifications: { cluster: "hub", grace, targets } },
    );
  const allAre = (reason) => Promise.all(names.map((it) => setpoint.until(reason, (s) => s.reason === reason, it)));
  await cluster.apply(east.secret());
  configure("1h");
  await repo.commit(Object.fromEntries(names.map((it) => [`${it}/a.yaml`, configMap(it)])));
  const first = await setpoint.start();
  await allAre("Applied");
  east.cutOff();
  await allAre("ClusterUnreachable");
  await first.kill();
  configure("8s");
  const second = await setpoint.start();
  east.proxy.intercept();
  await allAre("Applied");

  await cluster.delete(east.secret());
  await allAre("ClusterNotFound");
  await second.kill();
  configure("1h");
  await setpoint.start();
  await expect.poll(() => toldTo(hook)).toEqual(["cluster.failed east cart,shop"]);
  await cluster.apply(east.secret());
  await allAre("Applied");
  await setpoint.annotate({ "setpoint.dev/suspend": "true" }, "shop");
  await expect
    .poll(() => hook.received.map(({ body }) => `${body.type} ${body.data.reason}`))
    .toEqual(["cluster.failed ClusterNotFound", "cluster.recovered Recovered", "sync.suspended Suspended"]);
});

test("a cluster that hangs, and one that is removed with the syncs generated for it, are each told once", async ({
  ns,
  repo,
  cluster,
  east,
  setpoint,
}) => {
  const hook = await mockService();
  setpoint.env.TOKEN = "token";
  const targets = [{ ...hookTo("hook", hook), events: ["failed", "recovered", "blocked"] }];
  const generators = [
    {
      repo: repo.url,
      clusters: { matchLabels: { env: "prod" } },
      folders: ["apps/*"],
      targetNamespace: ns,
      interval: "1s",
    },
  ];
  setpoint.configure([], {
    removalDelay: "100ms",
    generators,
    notifications: { cluster: "hub", grace: "0s", targets },
  });
  const names = ["cart--east", "shop--east"];
  const reach = (commit) => Promise.all(names.map((it) => setpoint.reaches(commit, it)));
  const declaration = east.secret({ env: "prod" });
  const version = (it) =>
    repo.commit({ "apps/cart/a.yaml": configMap("cart", { it }), "apps/shop/a.yaml": configMap("shop", { it }) });
  await cluster.apply(declaration);
  const first = await version("1");
  const agent = await setpoint.start();
  await reach(first);

  east.proxy.intercept(() => new Promise(() => undefined));
  east.proxy.cutWatches();
  const second = await version("2");
  const [lost, back] = ["failed", "recovered"].map((it) => `cluster.${it} east ${names.join()}`);
  await expect.poll(() => toldTo(hook), { timeout: 60_000 }).toEqual([lost]);
  east.proxy.intercept();
  await reach(second);
  await expect.poll(() => toldTo(hook)).toEqual([lost, back]);

  await cluster.delete(declaration);
  for (const name of names) await orphaned(setpoint, name);
  await expect.poll(() => toldTo(hook)).toEqual([lost, back, lost]);
  await cluster.apply(declaration);
  await reach(second);
  await expect.poll(() => toldTo(hook)).toEqual([lost, back, lost, back]);
  const warnings = agent.logs().filter(({ level }) => level >= 40);
  expect(warnings.map(({ reason }) => reason)).toEqual(["ClusterUnreachable", "ClusterNotFound"]);
});
