import { builtCommand, expect } from "../harness/fixtures.ts";
import { configMap, namespace, roleBinding } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { createSetpoint } from "../harness/setpoint.ts";
import { command } from "../harness/stages.ts";
import { anchor, fates, marked, synced, uidOf } from "../harness/story.ts";

const [app, extra] = [configMap("app"), configMap("extra")];
const deletes = (...remotes) => remotes.flatMap(({ proxy }) => proxy.requests.filter((it) => it.method === "DELETE"));
const heldAt = (setpoint, commit) =>
  setpoint.until(`hold at ${commit}`, (it) => it.revision === commit && it.reason === "PrunesHeld");

test("a sync that is aimed at another cluster deletes in neither, until one approval prunes both", async ({
  repo,
  cluster,
  east,
  west,
  ns,
  setpoint,
}) => {
  const kept = configMap("kept", {}, marked("abandon"));
  for (const it of [east, west]) await cluster.apply(it.secret());
  setpoint.configure({ cluster: "east" });
  const first = await repo.commit({ "app.yaml": [app, kept], "extra.yaml": extra });
  const agent = await setpoint.start();
  await setpoint.reaches(first);

  setpoint.configure({ cluster: "west" });
  await heldAt(setpoint, first);
  expect(await fates(west.cluster, app, extra)).toEqual(["member", "member"]);
  const second = await repo.commit({ "extra.yaml": null });
  await heldAt(setpoint, second);
  await agent.kill();
  await setpoint.start();
  const { detail, labels } = await heldAt(setpoint, await repo.commit({ README: "" }));
  expect(labels["setpoint.dev/attention"]).toBe("true");
  expect(detail.held.map((it) => it.object.replace(`${ns}/`, ""))).toEqual([
    "ConfigMap app in east",
    "ConfigMap extra",
    "ConfigMap extra in east",
  ]);
  expect(deletes(east, west)).toEqual([]);

  expect(await command(setpoint, "approve app --yes")).toMatchObject({ code: 0 });
  expect(await fates(east.cluster, app, extra, kept, east.parent())).toEqual(["gone", "gone", "free", "gone"]);
  expect(await fates(west.cluster, app, extra, kept)).toEqual(["member", "gone", "member"]);
  await setpoint.reaches(await repo.commit({ "app.yaml": kept }));
  expect(await fates(west.cluster, app)).toEqual(["gone"]);
});

test("a sync that leaves the agent's own cluster, and comes back, has lost nothing", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  await cluster.apply(east.secret());
  await repo.commit({ "app.yaml": app });
  await synced(setpoint);
  const uid = await uidOf(cluster, app);
  setpoint.configure({ cluster: "east" });
  expect((await command(setpoint, "diff")).stdout).toContain("nothing is pruned in either");
  expect((await synced(setpoint)).message).toContain("left the cluster in-cluster");
  setpoint.configure({});
  const { heldId, labels } = await synced(setpoint);
  expect(labels).not.toHaveProperty(["setpoint.dev/cluster"]);
  await setpoint.annotate({ "setpoint.dev/approve-prune": heldId! });
  expect(await synced(setpoint)).toMatchObject({ reason: "Applied" });
  expect([await uidOf(cluster, app), ...(await fates(east.cluster, app))]).toEqual([uid, "gone"]);
});

test.for(["its Secret", "its address"])(
  "when %s comes to mean another cluster, that is filled, and nothing is deleted until a person approves",
  async (what, { repo, cluster, east, west, setpoint }) => {
    const binding = (role) => roleBinding("readers", role, { kind: "Group", name: "readers" });
    await cluster.apply(east.secret());
    setpoint.configure({ cluster: "east" });
    const first = await repo.commit({ "app.yaml": app, "extra.yaml": extra, "binding.yaml": binding("view") });
    await setpoint.start();
    await setpoint.reaches(first);

    if (what === "its Secret") await cluster.apply(west.secret({}, { called: "east" }));
    else east.leadTo(west);
    if (what === "its address") east.proxy.cutWatches();
    expect((await heldAt(setpoint, first)).message).toContain("replaced or out of reach");
    const second = await repo.commit({ "extra.yaml": null, "binding.yaml": binding("edit") });
    expect((await setpoint.fails(second)).message).toContain("not recreated until a person has approved");
    expect(deletes(east, west)).toEqual([]);

    await command(setpoint, "approve app --yes");
    await setpoint.reaches(second);
    expect([await fates(east.cluster, app, extra), await fates(west.cluster, app, extra)]).toEqual([
      ["member", "member"],
      ["member", "gone"],
    ]);
  },
);

test("an address that leads to a cluster with the same set just before a prune deletes nothing there", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  await repo.commit({ "app.yaml": app, "extra.yaml": extra });
  setpoint.configure({ cluster: "east" });
  await cluster.apply(west.secret({}, { called: "east" }));
  await synced(setpoint);
  await cluster.delete(setpoint.statusRef());
  await cluster.apply(east.secret());
  await synced(setpoint);

  await repo.commit({ "extra.yaml": null });
  // From here on the pass lists the other cluster, and so has the UIDs that a delete there demands.
  east.proxy.intercept(({ query }) => query.has("labelSelector") && east.leadTo(west));
  expect((await setpoint.sync()).stderr + setpoint.output()).toContain("another cluster");
  expect([await fates(east.cluster, extra), await fates(west.cluster, extra)]).toEqual([["member"], ["member"]]);
});

test("a cluster that is removed loses nothing, though its sync goes with onRemoval: prune", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  await cluster.apply(east.secret());
  const other = { name: "other", path: "other" };
  setpoint.configure([{ cluster: "east", path: "app", onRemoval: "prune" }, other], { removalDelay: "200ms" });
  const first = await repo.commit({ "app/app.yaml": app, "other/extra.yaml": extra });
  await setpoint.start();
  await setpoint.reaches(first);

  await cluster.delete(east.secret());
  const { reason, health } = await setpoint.fails();
  expect([reason, health]).toEqual(["ClusterNotFound", undefined]);
  setpoint.configure([other], { removalDelay: "200ms" });
  await setpoint.until("stay", ({ message }) => message.includes("--status-only"));
  expect((await command(setpoint, "remove app --prune")).stderr).toContain("add --status-only");
  expect(await command(setpoint, "remove app --status-only")).toMatchObject({ code: 0 });
  expect([await cluster.get(setpoint.statusRef()), ...(await fates(east.cluster, app))]).toEqual([undefined, "member"]);
});

test("a sync is renamed and removed in another cluster as at home", async ({ repo, cluster, east, setpoint }) => {
  await cluster.apply(east.secret());
  setpoint.configure({ cluster: "east" });
  const first = await repo.commit({ "app.yaml": app });
  const agent = await setpoint.start();
  await setpoint.reaches(first);
  const uid = await uidOf(east.cluster, app);

  setpoint.configure({ name: "shop", cluster: "east" });
  expect(await setpoint.reaches(first, "shop")).toMatchObject({ reason: "Applied" });
  expect([await uidOf(east.cluster, app), ...(await fates(east.cluster, east.parent()))]).toEqual([uid, "gone"]);
  await agent.stop();
  const removal = await setpoint.cli("remove", "shop", "--prune", "--namespace", setpoint.namespace);
  expect(removal.code, removal.stderr).toBe(0);
  expect(await fates(east.cluster, app, east.parent("shop"))).toEqual(["gone", "gone"]);
});

test("only syncs of the same cluster, under whichever name, have a say in a prune", async ({
  repo,
  cluster,
  east,
  west,
  ns,
  setpoint,
}) => {
  for (const it of [east.secret(), east.secret({}, { called: "alias" }), west.secret()]) await cluster.apply(it);
  const space = namespace(`${ns}-b`, marked("delete"));
  const inside = configMap("inside", {}, { namespace: `${ns}-b` });
  const sync = (name, where) => ({ name, path: name, cluster: where });
  setpoint.configure([sync("a", "east"), sync("b", "alias"), sync("c", "west"), sync("d", undefined)]);
  const files = (name, ...objects) => ({ [`${name}/all.yaml`]: [configMap(name), ...objects] });
  const first = await repo.commit({
    ...files("a", app, extra, space),
    ...files("b"),
    ...files("c", extra, space, inside),
    ...files("d", extra),
  });
  await setpoint.start();
  for (const name of "abcd") await setpoint.reaches(first, name);
  const uid = await uidOf(east.cluster, app);

  west.proxy.intercept(({ hang }) => hang());
  // The giver runs first, so only the taker's claim keeps the object.
  await setpoint.annotate({ "setpoint.dev/suspend": "true" }, "b");
  await setpoint.until("rest", ({ phase }) => phase === "Suspended", "b");
  const second = await repo.commit({ ...files("a"), ...files("b", app) });
  for (const name of "ad") await setpoint.reaches(second, name);
  await setpoint.annotate({ "setpoint.dev/suspend": null }, "b");
  await setpoint.reaches(second, "b");
  expect([await uidOf(east.cluster, app), ...(await fates(east.cluster, extra, space))]).toEqual([uid, "gone", "gone"]);
  expect([await fates(west.cluster, extra, space), await fates(cluster, extra)]).toEqual([
    ["member", "member"],
    ["member"],
  ]);
});

test("the parent in the members' cluster stops a second agent, and one that runs there", async ({
  repo,
  cluster,
  east,
  west,
  ns,
  setpoint,
}) => {
  const agentIn = ({ plane, user, cluster: home }) =>
    createSetpoint({
      command: builtCommand,
      access: plane,
      cluster: home,
      user,
      namespace: setpoint.namespace,
      sync: { name: "app", repo: repo.url, targetNamespace: ns, path: "second" },
    });
  await repo.commit({ "first/app.yaml": app, "second/extra.yaml": extra });
  for (const it of [cluster, west.cluster]) await it.apply(east.secret());
  setpoint.configure({ cluster: "east", path: "first" });
  await synced(setpoint);

  const [second, local] = [agentIn(west), agentIn(east)];
  second.configure({ cluster: "east" });
  const { reason, message } = await synced(second, 1);
  expect(reason).toBe("ParentRefused");
  const refused = await local.sync();
  expect(refused.stdout + refused.stderr).toContain("the agent of another cluster writes");
  expect(await fates(east.cluster, app, extra)).toEqual(["member", "gone"]);

  await east.cluster.kubectl(message.split("run there: kubectl ")[1].split(" "));
  expect(await synced(second)).toMatchObject({ reason: "PrunesHeld" });
  expect(await synced(setpoint, 1)).toMatchObject({ reason: "ParentRefused" });
  expect(await fates(east.cluster, app, extra)).toEqual(["member", "member"]);

  await east.cluster.kubectl((await setpoint.status()).message.split("run there: kubectl ")[1].split(" "));
  expect(await synced(setpoint)).toMatchObject({ reason: "PrunesHeld" });
  expect(await fates(east.cluster, app, extra)).toEqual(["member", "member"]);
  await Promise.all([second.close(), local.close()]);
});

test("a kubeconfig that leads to the agent's own cluster is no change of cluster", async ({
  repo,
  controlPlane,
  user,
  setpoint,
}) => {
  await repo.commit({ ...anchor, "app.yaml": app });
  await synced(setpoint);
  const clusters = [{ name: "hub", kubeconfig: { file: controlPlane.kubeconfig(user) } }, { name: "here" }];
  for (const name of ["hub", "here", "in-cluster"]) {
    setpoint.configure({ cluster: name }, { clusters });
    expect(await synced(setpoint)).toMatchObject({ reason: "Applied" });
  }
});

test("no member is written while the parent cannot be", async ({ repo, cluster, east, setpoint }) => {
  await cluster.apply(east.secret());
  await repo.commit({ "app.yaml": app });
  setpoint.configure({ cluster: "east" });
  east.proxy.intercept(({ isWrite, path, respond }) => isWrite && path.includes(setpoint.namespace) && respond(403));
  expect((await synced(setpoint, 1)).message).toContain("Cannot write the ApplySet's parent");
  expect(await fates(east.cluster, app)).toEqual(["gone"]);
});

test("a sync whose change of cluster is not approved deletes nothing when it is removed", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  await cluster.apply(east.secret());
  await repo.commit({ "app.yaml": app });
  await synced(setpoint);
  setpoint.configure({ cluster: "east" });
  await synced(setpoint);
  expect(await command(setpoint, "remove app --prune")).toMatchObject({ code: 1 });
  expect([await fates(cluster, app), await fates(east.cluster, app)]).toEqual([["member"], ["member"]]);
});

test("a new name in another cluster is no rename", async ({ repo, cluster, east, setpoint }) => {
  await cluster.apply(east.secret());
  const first = await repo.commit({ "app.yaml": app });
  await setpoint.start();
  await setpoint.reaches(first);
  setpoint.configure({ name: "shop", cluster: "east" });
  await setpoint.reaches(first, "shop");
  await setpoint.until("be an orphan", ({ reason }) => reason === "Orphaned");
  expect([await fates(cluster, app), await fates(east.cluster, app)]).toEqual([["member"], ["member"]]);
});
