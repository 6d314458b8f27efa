import { expect, test } from "../harness/fixtures.ts";
import { clusterRole, configMap, persistentVolumeClaim, secret } from "../harness/objects.ts";
import { anchor, approveAndSync, fates, synced } from "../harness/story.ts";

const KINDS = "applyset.kubernetes.io/contains-group-kinds";
const edit = (change) => (cluster, status) => cluster.patch(status, change);
const DAMAGE = Object.entries({
  deleted: (cluster, status) => cluster.delete(status),
  corrupt: edit({ metadata: { annotations: { [KINDS]: "" } }, data: { "status.json": '{"format' } }),
  emptied: edit({ metadata: { labels: null, annotations: null }, data: null, binaryData: null }),
  "stripped of its holds": edit({ binaryData: { held: null } }),
});

test.for(DAMAGE)(
  "a status that is %s is rebuilt, and stale members of any kind are held",
  async ([, damage], { repo, cluster, setpoint, ns }) => {
    const stale = [secret("held"), clusterRole(ns)];
    await repo.commit({ ...anchor, "held.yaml": stale[0], "role.yaml": stale[1] });
    await synced(setpoint);
    await repo.commit({ "held.yaml": "404: Not Found" });
    await synced(setpoint);
    await damage(cluster, setpoint.statusRef());
    await repo.commit({ "held.yaml": null, "role.yaml": null });
    expect((await synced(setpoint)).detail.counts.held).toBe(2);
    await approveAndSync(setpoint);
    expect(await fates(cluster, configMap("anchor"), ...stale)).toEqual(["member", "gone", "gone"]);
  },
);

test("a search that fails in part lets no earlier hold go", async ({ repo, cluster, setpoint, proxy }) => {
  await repo.commit({ ...anchor, "held.yaml": configMap("held") });
  await synced(setpoint);
  await repo.commit({ "held.yaml": "404: Not Found" });
  await synced(setpoint);
  await cluster.delete(setpoint.statusRef());
  await repo.commit({ "held.yaml": null });
  let lists = 0;
  proxy.intercept(({ path, respond }) => path === "/api/v1/configmaps" && lists++ === 0 && respond(404));
  await synced(setpoint);
  expect(lists).toBeGreaterThan(0);
  expect(await fates(cluster, configMap("held"))).toEqual(["member"]);
});

test("a search that is repeated holds nothing that was applied meanwhile", async ({
  repo,
  cluster,
  setpoint,
  proxy,
}) => {
  proxy.intercept(({ path, respond }) => path === "/api/v1/podtemplates" && respond(500));
  await repo.commit({ ...anchor, "a.yaml": configMap("a") });
  await synced(setpoint);
  await repo.commit({ "a.yaml": null });
  const from = proxy.requests.length;
  await synced(setpoint);
  expect(proxy.requests.slice(from).map(({ path }) => path)).toContain("/api/v1/podtemplates");
  expect(await fates(cluster, configMap("a"))).toEqual(["gone"]);
});

test("narrowing the scope by hand hides no member", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ ...anchor, "a.yaml": secret("a") });
  await synced(setpoint);
  await setpoint.annotate({ [KINDS]: "Misspelt" });
  await repo.commit({ "a.yaml": null });
  expect((await synced(setpoint)).annotations[KINDS]).toBe("ConfigMap");
  expect(await fates(cluster, secret("a"))).toEqual(["gone"]);
});

test("a running agent puts its status right, with its holds, pin and suspension", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "data.yaml": persistentVolumeClaim("data") }));
  const pinned = await repo.commit({ "data.yaml": null });
  const { heldId } = await setpoint.reaches(pinned);
  for (const [name, damage] of DAMAGE) {
    await damage(cluster, setpoint.statusRef());
    await setpoint.until(
      `recover from being ${name}`,
      (it) => it.heldId === heldId && it.detail && it.annotations[KINDS],
    );
  }
  const controls = {
    "setpoint.dev/pin": pinned,
    "setpoint.dev/rollback": pinned,
    "setpoint.dev/suspend": "true",
    "setpoint.dev/suspend-reason": "Freeze",
    "setpoint.dev/suspend-until": "2999-01-01T00:00:00Z",
  };
  await setpoint.annotate(controls);
  await setpoint.until("suspend", ({ phase }) => phase === "Suspended");
  await cluster.delete(setpoint.statusRef());
  expect(await setpoint.until("return", ({ phase }) => phase)).toMatchObject({
    phase: "Suspended",
    heldId,
    annotations: controls,
  });
});

test("a status from a newer version is left untouched by every command", async ({ repo, cluster, setpoint }) => {
  const agent = await setpoint.start();
  await setpoint.reaches(
    await repo.commit({ ...anchor, "a.yaml": secret("a"), "data.yaml": persistentVolumeClaim("data") }),
  );
  const { detail } = await setpoint.reaches(await repo.commit({ "data.yaml": null }));
  const newer = await cluster.patch(setpoint.statusRef(), {
    data: { "status.json": JSON.stringify({ ...detail, formatVersion: 2 }) },
  });
  await expect.poll(agent.stderr).toContain("formatVersion 2");
  await repo.commit({ "a.yaml": null });
  await agent.stop();
  for (const command of ["sync", "approve", "remove"]) {
    const { code, stdout, stderr } = await setpoint.cli(command, "app", "--config", setpoint.config);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("formatVersion 2")]);
  }
  expect(await cluster.get(newer)).toEqual(newer);
  expect(await fates(cluster, secret("a"))).toEqual(["member"]);
});
