import { builtCommand, expect } from "../harness/fixtures.ts";
import { configMap, namespace, persistentVolumeClaim } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { createSetpoint } from "../harness/setpoint.ts";
import { command } from "../harness/stages.ts";
import { anchor, approveAndSync, fates, marked, synced, uidOf } from "../harness/story.ts";

const app = configMap("app");

/** Leaves the sync `app` Synced in the east, with the west declared too. */
async function startInEast({ repo, cluster, east, west, setpoint }) {
  for (const it of [east, west]) await cluster.apply(it.secret());
  const commit = await repo.commit({ "app.yaml": app });
  setpoint.configure({ cluster: "east" });
  await synced(setpoint);
  return commit;
}

test("a Namespace outlasts what a sync has left behind in it", async ({ repo, cluster, east, west, ns, setpoint }) => {
  for (const it of [east, west]) await cluster.apply(it.secret());
  const space = namespace(`${ns}-b`, marked("delete"));
  const data = persistentVolumeClaim("data", { namespace: `${ns}-b` });
  for (const it of [east, west]) await it.cluster.apply(space);
  await repo.commit({ "infra/ns.yaml": space, "infra/a.yaml": configMap("anchor"), "app/data.yaml": data });
  for (const where of ["east", "west"]) {
    setpoint.configure([
      { name: "infra", path: "infra", cluster: "east" },
      { path: "app", cluster: where },
    ]);
    await synced(setpoint);
  }
  await repo.commit({ "infra/ns.yaml": null });
  await synced(setpoint);
  expect((await setpoint.status("infra")).message).toContain("the sync app still has members");
  expect(await fates(east.cluster, space, data)).toEqual(["member", "member"]);
});

test("an object of the agent that runs in the other cluster is not taken", async ({
  repo,
  cluster,
  east,
  ns,
  setpoint,
}) => {
  const sync = { name: "infra", repo: repo.url, targetNamespace: ns, path: "there" };
  const place = { access: east.plane, cluster: east.cluster, user: east.user, namespace: setpoint.namespace };
  const local = createSetpoint({ ...place, command: builtCommand, sync });
  const theirs = configMap("shared", { by: "them" });
  await repo.commit({ "there/a.yaml": theirs, "here/a.yaml": app, "app/a.yaml": configMap("shared", { by: "us" }) });
  expect(await local.sync()).toMatchObject({ code: 0 });
  await local.close();
  await cluster.apply(east.secret());
  setpoint.configure([
    { name: "infra", path: "here" },
    { path: "app", cluster: "east" },
  ]);
  expect(await synced(setpoint, 1)).toMatchObject({ reason: "OwnedByOther" });
  expect((await east.cluster.get(theirs))!.data).toEqual({ by: "them" });
});

test("no approval empties the former cluster while the new one refuses the objects", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  await startInEast({ repo, cluster, east, west, setpoint });
  west.proxy.intercept(({ isWrite, path, respond }) => isWrite && path.endsWith("/configmaps/app") && respond(403));
  setpoint.configure({ cluster: "west" });
  await synced(setpoint, 1);
  await approveAndSync(setpoint, 1);
  expect(await fates(east.cluster, app)).toEqual(["member"]);
  west.proxy.intercept();
  await synced(setpoint);
  await approveAndSync(setpoint);
  expect([await fates(east.cluster, app), await fates(west.cluster, app)]).toEqual([["gone"], ["member"]]);
});

test("a rename before the approval still prunes the former cluster", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  const commit = await startInEast({ repo, cluster, east, west, setpoint });
  setpoint.configure({ cluster: "west" });
  await setpoint.start();
  await setpoint.until("hold", ({ reason }) => reason === "PrunesHeld");
  setpoint.configure({ name: "shop", cluster: "west" });
  await setpoint.reaches(commit, "shop");
  await command(setpoint, "approve shop --yes");
  expect(await fates(east.cluster, app, east.parent())).toEqual(["gone", "gone"]);
});

test("a new sync takes over what one has left behind", async ({ repo, cluster, east, west, setpoint }) => {
  await startInEast({ repo, cluster, east, west, setpoint });
  const uid = await uidOf(east.cluster, app);
  setpoint.configure({ cluster: "west" });
  await synced(setpoint);
  setpoint.configure([{ cluster: "west" }, { name: "old", cluster: "east" }]);
  await synced(setpoint);
  await synced(setpoint);
  expect(await approveAndSync(setpoint)).toMatchObject({ reason: "Applied" });
  expect([await uidOf(east.cluster, app), ...(await fates(east.cluster, app))]).toEqual([uid, "member"]);
});

test("removing a sync releases what it has left behind too", async ({ repo, cluster, east, west, setpoint }) => {
  await startInEast({ repo, cluster, east, west, setpoint });
  setpoint.configure({ cluster: "west" });
  await synced(setpoint);
  expect(await command(setpoint, "remove app")).toMatchObject({ code: 0 });
  for (const it of [east, west]) expect(await fates(it.cluster, app, it.parent())).toEqual(["free", "gone"]);
});

test("a sync shows no revision and no health in a cluster that it has applied nothing to", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  await startInEast({ repo, cluster, east, west, setpoint });
  setpoint.configure({ cluster: "north" });
  expect((await synced(setpoint, 1)).revision).toBeUndefined();
  setpoint.configure({ cluster: "west", apply: "manual" });
  await setpoint.start();
  const { revision, health } = await setpoint.until("wait", ({ reason }) => reason === "ApprovalNeeded");
  expect([revision, health]).toEqual([undefined, undefined]);
});

test("a kubeconfig that is gone is a cluster that is removed, and a lost status does not hide its members", async ({
  repo,
  cluster,
  east,
  setpoint,
}) => {
  const { stringData, ...rest } = east.secret();
  const withCrlf = {
    ...rest,
    stringData: { value: JSON.stringify(JSON.parse(stringData.value), null, 2).replaceAll("\n", "\r\n") },
  };
  await repo.commit({ ...anchor });
  setpoint.configure({ cluster: "prod" }, { clusters: [{ name: "prod", kubeconfig: { secret: "east" } }] });
  expect(await synced(setpoint, 1)).toMatchObject({ reason: "ClusterNotFound" });
  await cluster.apply(withCrlf);
  await synced(setpoint);
  await cluster.delete(setpoint.statusRef());
  expect(await command(setpoint, "remove app")).toMatchObject({ code: 0 });
  expect(await fates(east.cluster, configMap("anchor"))).toEqual(["free"]);
});
