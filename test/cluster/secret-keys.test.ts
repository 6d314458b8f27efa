import { pick } from "es-toolkit";
import { expect, test } from "../harness/fixtures.ts";
import { object, secret, serviceAccount } from "../harness/objects.ts";
import { anchor, approveAndSync, fates, marked, synced } from "../harness/story.ts";

const VALUES = { user: "admin", password: "only-in-the-cluster" };
const written = (name) => object("v1", "Secret", name, { stringData: VALUES });
const literals = Object.entries(VALUES).map(([key, value]) => `--from-literal=${key}=${value}`);
const MAKERS = {
  created: (cluster, name) => cluster.kubectl(["create", "secret", "generic", name, ...literals]),
  "client-side": (cluster, name) => cluster.kubectl(["apply", "-f", "-"], written(name)),
  "server-side": (cluster, name) => cluster.kubectl(["apply", "--server-side", "-f", "-"], written(name)),
  helm: (cluster, name) =>
    cluster.create(secret(name, VALUES, { annotations: { "meta.helm.sh/release-name": "db" } }), "helm"),
};
const NAMES = Object.keys(MAKERS);
const all = (values) => NAMES.map((name) => (values ? secret(name, values) : object("v1", "Secret", name)));

test.for(["repair", "strict"])(
  "under drift: %s, a key that Git never declared stays, and holds the prune",
  async (drift, { repo, cluster, setpoint }) => {
    const data = () => Promise.all(all().map(async (it) => (await cluster.get(it)).data));
    const holding = (values) => all(values).map((it) => it.data);
    setpoint.configure({ drift, adopt: "force" });
    for (const name of NAMES) await MAKERS[name](cluster, name);
    await repo.commit({ ...anchor, "db.yaml": all({ user: "app", host: "db" }) });
    await synced(setpoint);
    expect(await data()).toEqual(holding({ ...VALUES, user: "app", host: "db" }));

    await repo.commit({ "db.yaml": all() });
    await synced(setpoint);
    expect(await data()).toEqual(holding({ password: VALUES.password }));

    await repo.commit({ "db.yaml": null });
    const { held } = (await synced(setpoint)).detail;
    expect(held.map(({ reason }) => reason)).toEqual(
      NAMES.map(() => "it has keys that did not come from Git: password"),
    );
    expect(await data()).toEqual(holding({ password: VALUES.password }));
    await approveAndSync(setpoint);
    expect(await fates(cluster, ...all())).toEqual(NAMES.map(() => "gone"));
  },
);

test("a Secret is pruned if Git declared all its keys, if it is marked, or if the cluster issued them", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await MAKERS.created(cluster, "whole");
  await MAKERS["server-side"](cluster, "whole-as-text");
  await MAKERS.created(cluster, "marked");
  const annotations = { "kubernetes.io/service-account.name": "robot" };
  const token = object("v1", "Secret", "token", { type: "kubernetes.io/service-account-token" }, { annotations });
  const secrets = [
    secret("whole", VALUES),
    written("whole-as-text"),
    secret("marked", { user: "app" }, marked("delete")),
    token,
  ];
  await repo.commit({ "robot.yaml": serviceAccount("robot"), "all.yaml": secrets });
  await synced(setpoint);
  await cluster.patch(token, { data: { token: "dG9rZW4=" } }, { manager: "kube-controller-manager" });
  await repo.commit({ "all.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, ...secrets)).toEqual(secrets.map(() => "gone"));
});

test("after a restore from backup, a key that Git never declared still holds the prune", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const secrets = [secret("db", { user: "app" }), secret("whole")];
  await MAKERS.created(cluster, "db");
  await repo.commit({ ...anchor, "all.yaml": secrets });
  await synced(setpoint);
  for (const it of secrets) {
    const { metadata, ...content } = (await cluster.get(it))!;
    await cluster.delete(it);
    await cluster.create({ ...content, metadata: pick(metadata, ["name", "labels", "annotations"]) }, "velero");
  }
  await synced(setpoint);
  await repo.commit({ "all.yaml": null });
  expect((await synced(setpoint)).message).toContain("keys that did not come from Git: password");
  expect(await fates(cluster, ...secrets)).toEqual(["member", "gone"]);
});

test("a Secret with a key that Git never declared is not recreated without it", async ({ repo, cluster, setpoint }) => {
  const db = (extra) => secret("db", { user: "app" }, { annotations: { "setpoint.dev/recreate": "true" }, ...extra });
  await MAKERS.created(cluster, "db");
  await repo.commit({ "db.yaml": db() });
  await synced(setpoint);
  await repo.commit({ "db.yaml": db({ type: "example.com/login" }) });
  expect((await synced(setpoint, 1)).message).toContain("keys that did not come from Git: password");
  expect((await cluster.get(db())).data.password).toBe(btoa(VALUES.password));
});

test("an ignore rule may name a key as Git writes it, under stringData", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ ignore: [{ kind: "Secret", fields: ["stringData.password"] }] });
  await repo.commit({ "db.yaml": written("db") });
  await synced(setpoint);
  await cluster.patch(written("db"), { stringData: { password: "rotated" } });
  await synced(setpoint);
  expect((await cluster.get(written("db"))).data.password).toBe(btoa("rotated"));
});
