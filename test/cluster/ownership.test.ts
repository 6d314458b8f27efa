import { expect, test } from "../harness/fixtures.ts";
import { clusterRole, configMap, crd, customResource, object } from "../harness/objects.ts";
import { anchor, synced, uidOf } from "../harness/story.ts";

test("an object keeps its identity across files, API versions and a stray namespace", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const widgets = crd("Widget", `${ns}.example.com`, { versions: ["v1", "v2"] });
  const before = [customResource(widgets, "w", { size: 1, old: 1 }), clusterRole(ns, [], { namespace: "stray" })];
  const after = [{ ...customResource(widgets, "w"), apiVersion: `${ns}.example.com/v2` }, clusterRole(ns)];
  const uids = (objects) => Promise.all(objects.map((it) => uidOf(cluster, it)));
  await repo.commit({ "crd.yaml": widgets, "a.yaml": before });
  await synced(setpoint);
  const original = await uids(before);
  await repo.commit({ "a.yaml": null, "moved/b.yaml": after });
  await synced(setpoint);
  expect(await uids(after)).toEqual(original);
  expect((await cluster.get(after[0])).spec).toEqual({ size: 1 });
});

test("an object that two API groups serve survives a move from one to the other", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const about = { kind: "ConfigMap", name: "anchor", namespace: ns };
  const common = {
    eventTime: "2024-01-01T00:00:00.000000Z",
    action: "Note",
    reason: "Noted",
    type: "Normal",
    reportingInstance: "a",
  };
  const core = object("v1", "Event", "note", { ...common, involvedObject: about, reportingComponent: "example.com/a" });
  const moved = object("events.k8s.io/v1", "Event", "note", {
    ...common,
    regarding: about,
    reportingController: "example.com/a",
  });
  await repo.commit({ "a.yaml": core });
  await synced(setpoint);
  const uid = await uidOf(cluster, core);
  const mark = await setpoint.mark();
  // Not being updated, it still has the hash that was made for its old group.
  const annotations = { "setpoint.dev/reconcile": "create-only" };
  await repo.commit({ "a.yaml": { ...moved, metadata: { name: "note", annotations } } });
  await synced(setpoint);
  await repo.commit({ "a.yaml": moved });
  await synced(setpoint);
  expect(await uidOf(cluster, moved)).toBe(uid);
  expect((await mark.memberWrites()).filter(({ verb }) => verb === "delete")).toEqual([]);
});

test("of two syncs that declare an object the first keeps it, even against force", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([{ path: "a" }, { name: "second", path: "b", adopt: "force" }]);
  await setpoint.start();
  await setpoint.reaches(
    await repo.commit({ "a/x.yaml": configMap("x", { by: "first" }), "b/b.yaml": configMap("b") }),
  );
  const before = await cluster.get(configMap("x"));
  const { message } = await setpoint.fails(
    await repo.commit({ "b/x.yaml": configMap("x", { by: "second" }) }),
    "second",
  );
  expect(message).toContain("belongs to the sync app");
  await setpoint.reaches(await repo.commit({ "b/x.yaml": null }), "second");
  expect(await cluster.get(configMap("x"))).toEqual(before);
});

test.for([
  ["another tool's parent", { annotations: { "applyset.kubernetes.io/tooling": "kubectl/v1.34.3" } }, "kubectl"],
  ["somebody's own ConfigMap", {}, "not Setpoint's"],
])("%s is not taken for a status", async ([, extra, message], { repo, cluster, setpoint }) => {
  const theirs = await cluster.create(configMap("app-status", undefined, { namespace: setpoint.namespace, ...extra }));
  await repo.commit(anchor);
  expect(await setpoint.sync()).toMatchObject({ code: 1, stdout: expect.stringContaining(message) });
  expect(await cluster.get(theirs)).toEqual(theirs);
  expect(await cluster.get(configMap("anchor"))).toBeUndefined();
});
