import { range, sumBy } from "es-toolkit";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, job, namespace } from "../harness/objects.ts";
import { ANY_PORT, scrape, urlOf } from "../harness/on-call.ts";
import { daemonSet, inWave, turn } from "../harness/rollouts.ts";
import { anchor, fates, synced } from "../harness/story.ts";

test("workloads that share more replaced ConfigMaps than the status can name roll out before those go", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const settings = (hash) => range(45).map((at) => configMap(`settings-${at}-${hash}`));
  // Long names take 100 workloads past 1 MiB, as short ones take 800.
  const workloads = (hash) =>
    range(100).map((at) =>
      daemonSet("web", {
        metadata: { name: `web-${at}-`.padEnd(240, "x") },
        container: { envFrom: settings(hash).map(({ metadata: { name } }) => ({ configMapRef: { name } })) },
      }),
    );
  const release = (hash) => repo.commit({ "all.yaml": [...settings(hash), ...workloads(hash)] });
  await release("a");
  await synced(setpoint);
  const revision = await release("b");
  expect(await synced(setpoint)).toMatchObject({ revision, detail: { counts: { updated: 100, leaving: 45 } } });

  const [last, ...others] = workloads("b");
  await Promise.all(others.map((it) => turn(cluster, it, "up")));
  expect((await synced(setpoint)).detail.counts.leaving).toBe(45);
  await turn(cluster, last, "up");
  expect((await synced(setpoint)).detail.counts.pruned).toBe(45);
});

test("more namespaces than an ApplySet can list are refused before any write", async ({ repo, setpoint, ns }) => {
  await repo.commit(anchor);
  const { annotations } = await synced(setpoint);
  const names = range(4100).map((at) => `${ns}-${at}-`.padEnd(63, "x"));
  const items = names.map((name) => configMap("a", {}, { namespace: name }));
  await repo.commit({ "a.json": JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
  const mark = await setpoint.mark();
  expect(await synced(setpoint, 1)).toMatchObject({
    reason: "LimitExceeded",
    message: expect.stringMatching(/4101 namespaces.*250 KiB/),
  });
  expect(await mark.memberWrites()).toEqual([]);
  const listed = "applyset.kubernetes.io/additional-namespaces";
  expect((await setpoint.status()).annotations[listed]).toBe(annotations[listed]);
});

test("a status that the cluster refuses is a failure in every view, and keeps its record", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  await repo.commit(anchor);
  const first = await synced(setpoint);
  const used = sumBy(Object.entries(first.annotations).flat(), (text) => text.length);
  await setpoint.annotate({ "example.com/note": "x".repeat(256 * 1024 - used - 250) });
  const places = range(6).map((at) => `${ns}-${at}-`.padEnd(63, "x"));
  const objects = places.flatMap((name) => [namespace(name), configMap("a", {}, { namespace: name })]);
  const commit = await repo.commit({ "more.yaml": objects });

  const refused = await synced(setpoint, 1);
  expect(refused).toMatchObject({
    phase: "Failed",
    reason: "StatusNotSaved",
    message: expect.stringContaining("262144"),
    revision: first.revision,
    labels: { "setpoint.dev/attention": "true", "setpoint.dev/phase": "Failed" },
  });
  expect(refused.detail.record).toEqual(first.detail.record);
  expect(await fates(cluster, objects[0])).toEqual(["gone"]);
  expect((await setpoint.cli("status", "app", "--config", setpoint.config)).stdout).toContain("cannot be saved");
  const events = await cluster.list({ apiVersion: "v1", kind: "Event", metadata: { namespace: setpoint.namespace } });
  expect(events).toContainEqual(expect.objectContaining({ type: "Warning", reason: "StatusNotSaved" }));

  const agent = await setpoint.start("--listen", ANY_PORT);
  await expect.poll(() => agent.logs().map(({ reason }) => reason)).toContain("StatusNotSaved");
  expect(await scrape(await urlOf(agent, "metrics"))).toMatchObject({ 'setpoint_sync_attention{sync="app"}': 1 });
  await setpoint.annotate({ "example.com/note": null });
  expect((await setpoint.reaches(commit)).labels["setpoint.dev/attention"]).toBe("false");
});

test("in the midst of a rollout, the status has one stamp for each object", async ({ repo, cluster, setpoint }) => {
  const version = (key) => range(4).map((at) => configMap(`item-${at}`, { key }, inWave(at)));
  const hook = job("migrate", { annotations: { ...inWave(2).annotations, "argocd.argoproj.io/hook": "Sync" } });
  const stamps = async () => (await cluster.get(setpoint.statusRef()))!.binaryData.stamps.length;
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "all.yaml": version("a") }));
  const before = await stamps();
  await repo.commit({ "all.yaml": version("b"), "hook.yaml": hook });
  await setpoint.until("wait for its hook", ({ reason }) => reason === "WaitingForHook");
  expect(await stamps()).toBe(before);
});
