import { expect } from "../harness/fixtures.ts";
import { configMap, secret } from "../harness/objects.ts";
import { test } from "../harness/remotes.ts";
import { anchor, fates, PART_OF } from "../harness/story.ts";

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
});
