import { onTestFinished, vi } from "vitest";
import { emptyRecord } from "../../src/state/record.ts";
import type { StateStore } from "../../src/state/store.ts";
import { Members } from "../../src/applyset/members.ts";
import { connect } from "../../src/kube/cluster.ts";
import { groupOf, keyOf } from "../../src/model/identity.ts";
import { REFUSALS } from "../../src/monitor/clue-watches.ts";
import { Monitor } from "../../src/monitor/monitor.ts";
import { HealthWatches } from "../../src/monitor/watches.ts";
import { expect, test } from "../harness/fixtures.ts";
import { clusterRole, configMap, deployment, object, persistentVolumeClaim, roleBinding } from "../harness/objects.ts";
import { PART_OF } from "../harness/story.ts";

const { signal } = new AbortController();
const wait = { signal, timeoutMs: 30_000 };

async function open({ controlPlane, user, ns }, setIds) {
  const connection = connect({ kubeconfig: controlPlane.kubeconfig(user) }, {});
  await connection.discovery.refresh();
  const members = new Members(connection, setIds, true);
  const watches = new HealthWatches(connection, members);
  onTestFinished(() => [watches, members, connection].forEach((it) => it.close()));
  const refOf = ({ apiVersion, kind, metadata }) => ({
    group: groupOf(apiVersion),
    kind,
    namespace: ns,
    name: metadata.name,
  });
  const monitor = (setId, objects: any[] = [], as?: string) => {
    const policy = { healthRules: [], healthIgnore: [] };
    const made = new Monitor(watches, { setId, policy, as, store: { state: { record: emptyRecord() } } as StateStore });
    made.follow(new Map(objects.map((body): any => [keyOf(refOf(body)), { ...refOf(body), manifest: { body } }])));
    return made;
  };
  return { connection, members, watches, monitor, refOf };
}

test("a set that joins later finds its members and their health", async ({ controlPlane, user, ns, cluster }) => {
  const [first, second] = [`${ns}-a`, `${ns}-b`];
  const [web, api] = [first, second].map((id) => deployment(id, { replicas: 0, labels: { [PART_OF]: id } }));
  await Promise.all([web, api].map((it) => cluster.create(it)));
  const { connection, members, monitor } = await open({ controlPlane, user, ns }, [first]);
  const kind = connection.discovery.kind("Deployment.apps")!;
  const names = (id) => members.index.of(id).map((it) => it.name);
  expect(await monitor(first, [web]).current(signal)).toEqual([]);

  const listing = members.observe(first, kind, [ns]);
  members.addSet(second);
  await Promise.all([listing, members.observe(second, kind, [ns])]);
  expect([names(first), names(second)]).toEqual([[first], [second]]);
  const later = monitor(second, [api]);
  expect(await later.current(signal)).toEqual([]);

  members.removeSet(first);
  await cluster.delete(api);
  await expect.poll(() => [names(first), names(second)]).toEqual([[], []]);
  await expect.poll(() => later.current(signal)).toMatchObject([{ why: "it does not exist, or is not a member" }]);
});

test("each identity sees only what it may read", async ({ controlPlane, user, ns, cluster }) => {
  const [tenant, stranger] = [controlPlane.claimGuest(), controlPlane.claimGuest()];
  const web = deployment("web", { replicas: 0, labels: { [PART_OF]: ns } });
  await cluster.create(web);
  await cluster.create(
    clusterRole(ns, [{ apiGroups: ["apps"], resources: ["deployments"], verbs: ["list", "watch"] }]),
  );
  await cluster.create(roleBinding("tenant", ns, { kind: "User", name: tenant }));
  const { monitor } = await open({ controlPlane, user, ns }, [ns]);
  const [allowed, refused] = [monitor(ns, [web], tenant), monitor(ns, [web], stranger)];

  await expect.poll(() => allowed.current(signal)).toEqual([]);
  expect(await refused.current(signal)).toMatchObject([
    { health: "Degraded", why: expect.stringContaining(`"${stranger}" cannot list resource "deployments"`) },
  ]);
});

test("waits for outsiders to exist, to end and to go", async ({ controlPlane, user, ns, cluster }) => {
  const { monitor, refOf } = await open({ controlPlane, user, ns }, [ns]);
  const health = monitor(ns);
  const flag = configMap("flag");
  expect(await health.until([refOf(flag)], { signal, timeoutMs: 20 })).toMatchObject({ state: "waiting" });
  const exists = health.until([refOf(flag)], wait);
  await cluster.create(flag);
  expect(await exists).toEqual({ state: "done", unhealthy: [] });

  const hook = object("v1", "Pod", "hook", {
    spec: { restartPolicy: "Never", containers: [{ name: "app", image: "app" }] },
  });
  await expect.poll(() => cluster.get(object("v1", "ServiceAccount", "default"))).toBeDefined();
  await cluster.create(hook);
  const report = (status) => cluster.patch(hook, { status }, { subresource: "status" });
  await report({ phase: "Running", conditions: [{ type: "Ready", status: "True" }] });
  expect(await health.until([refOf(hook)], wait)).toMatchObject({ state: "done" });
  const run = health.watch([refOf(hook)], "completed");
  expect(await run.current(signal)).toMatchObject({ state: "waiting" });
  await report({ phase: "Failed", reason: "Evicted" });
  expect(await run.finish(wait)).toMatchObject({ state: "failed", unhealthy: [{ why: "it failed (Evicted)" }] });

  const going = health.watchGone([refOf(flag)]);
  expect(await going.current(signal)).toMatchObject({ state: "waiting" });
  await cluster.delete(flag);
  expect(await going.finish(wait)).toMatchObject({ state: "done" });
});

test("syncs share a watch of StorageClasses, and do without if it is forbidden", async ({
  controlPlane,
  user,
  ns,
  cluster,
}) => {
  const tenant = controlPlane.claimGuest();
  const data = persistentVolumeClaim("data", { labels: { [PART_OF]: ns }, spec: { storageClassName: ns } });
  const rule = { apiGroups: [""], resources: ["persistentvolumeclaims"], verbs: ["list", "watch"] };
  for (const it of [data, clusterRole(ns, [rule]), roleBinding("tenant", ns, { kind: "User", name: tenant })])
    await cluster.create(it);
  const { monitor, refOf } = await open({ controlPlane, user, ns }, [ns]);
  const requests = controlPlane.markAudit(user);
  const trackers = [monitor(ns), monitor(`${ns}-other`)].map((it) => it.watch([refOf(data)]));
  for (const tracker of trackers)
    expect((await tracker.current(signal)).unhealthy).toMatchObject([{ why: `its StorageClass ${ns} does not exist` }]);

  const late = { provisioner: "example.com/disk", volumeBindingMode: "WaitForFirstConsumer" };
  const confined = monitor(ns, [data], tenant);
  const listings = (await requests()).filter((it) => it.resource === "storageclasses" && it.verb === "list");
  expect(listings).toHaveLength(1);
  await expect.poll(() => confined.current(signal)).toEqual([]);
  await cluster.create(object("storage.k8s.io/v1", "StorageClass", ns, late));
  expect(await Promise.all(trackers.map((it) => it.finish(wait)))).toMatchObject([
    { state: "done" },
    { state: "done" },
  ]);
});

test("past twenty namespaces, the watches for causes take turns", async ({ controlPlane, user, ns, cluster }) => {
  const refusal = { reason: "FailedCreate", message: "no quota" };
  const involvedObject = { kind: "StatefulSet", name: "db", namespace: ns };
  await cluster.create(object("v1", "Event", "db", { ...refusal, involvedObject }));
  const { clues } = (await open({ controlPlane, user, ns }, [ns])).watches;
  const about = (namespace) => ({
    source: REFUSALS,
    as: undefined,
    namespace,
    workload: "StatefulSet/db",
    selector: "",
  });
  const questions = [...Array.from({ length: 20 }, (_, at) => about(`${ns}-${at}`)), about(ns)];
  const listener = vi.fn<() => void>();
  clues.ask(listener, questions);
  await expect.poll(() => listener.mock.calls.length).toBe(20);
  expect(clues.answer(about(ns))).toBeUndefined();

  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 31_000);
  clues.ask(listener, questions);
  clock.mockRestore();
  await expect
    .poll(() => clues.answer(about(ns)))
    .toMatchObject({ assessment: { verdict: { why: "its pods are refused: no quota" } } });
});
