import { appendFileSync } from "node:fs";
import { definition, orphaned, otherSettings } from "../harness/agents.ts";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import type { Cluster } from "../harness/cluster.ts";
import { expect, test } from "../harness/fixtures.ts";
import { endJob, heldJob } from "../harness/jobs.ts";
import { configMap, deployment, job, persistentVolumeClaim, roleBinding, secret } from "../harness/objects.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { configMaps, fates, synced, uidOf } from "../harness/story.ts";

const TEMPLATES = {
  "login.yaml": `apiVersion: v1\nkind: Secret\nmetadata: { name: "{{ .Release.Name }}-login" }\nstringData:\n  password: x{{ randAlphaNum 16 }}\n`,
  "config.yaml": configMapTemplate(
    "{{ .Release.Name }}-config",
    "size: '{{ .Values.size }}', upgrade: '{{ .Release.IsUpgrade }}'",
  ),
};
const CLOSED = [{ kind: "deny", schedule: "* * * * *", duration: "1h" }];
const passwordOf = async (cluster: Cluster, release: string) =>
  (await cluster.get(secret(`${release}-login`)))?.data.password;

/** The syncs of which anything is stored in the agent's namespace. */
async function stored(cluster: Cluster, { namespace }: Setpoint) {
  const lists = [configMap("", {}, { namespace }), secret("", {}, { namespace })].map((it) =>
    cluster.list(it, { labelSelector: "setpoint.dev/sync" }),
  );
  return [
    ...new Set((await Promise.all(lists)).flat().map((it): string => it.metadata.labels["setpoint.dev/sync"])),
  ].toSorted();
}

test("a chart's release and passwords last through renames, a crash and the loss of its status", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  ns,
}) => {
  const [web, claim] = [deployment("web", { replicas: 0 }), persistentVolumeClaim("data")];
  const hook = heldJob("migrate", { annotations: { "helm.sh/hook": "pre-install,pre-upgrade" } });
  const lasting = { ...TEMPLATES, "web.yaml": web, "hook.yaml": hook };
  const first = await repo.commit(chart("apps/db", { ...lasting, "claim.yaml": claim, "old.yaml": configMap("old") }));
  setpoint.configure({ name: "db", path: "apps/db" });
  const agent = await setpoint.start();
  await endJob(cluster, "migrate");
  await setpoint.reaches(first, "db");
  await cluster.kubectl(["annotate", "deployment", "web", "-n", ns, "note=by-hand"]);
  const state = async () => [
    await passwordOf(cluster, "db"),
    await Promise.all([web, job("migrate"), secret("db-login")].map((it) => uidOf(cluster, it))),
    (await cluster.get(configMap("db-config")))!.data,
    (await cluster.get(web))!.metadata.annotations.note,
  ];
  const before = await state();

  proxy.intercept(async (request) => {
    if (request.isWrite && request.path.endsWith("/db-login")) await request.forward().then(agent.kill);
  });
  setpoint.configure({ name: "orders", path: "apps/db" });
  await agent.exited;
  proxy.intercept(() => undefined);
  const restarted = await setpoint.start();
  const { detail } = await setpoint.reaches(first, "orders");
  expect([await state(), await stored(cluster, setpoint), detail.drift.repaired]).toEqual([before, ["orders"], []]);

  await restarted.stop();
  await cluster.delete(setpoint.statusRef("orders"));
  await synced(setpoint);
  expect(await setpoint.cli("diff", "--config", setpoint.config)).toMatchObject({ code: 0 });
  expect((await setpoint.render()).stdout).toContain("name: db-login");
  expect(await state()).toEqual(before);

  // The hook is for a change of the chart, so this commit leaves it out.
  const files = chart("apps/shop", { ...TEMPLATES, "web.yaml": web }, { name: "db" });
  const last = await repo.commit({ "apps/db": null, ...files });
  setpoint.configure([], { generators: [{ repo: repo.url, targetNamespace: ns, folders: ["apps/*"] }] });
  await cluster.patch(setpoint.statusRef("orders"), { metadata: { annotations: { "setpoint.dev/suspend": "true" } } });
  await setpoint.start();
  await setpoint.until("wait", ({ message }) => message?.includes('"setpoint resume orders"'), "shop");
  await setpoint.cli("resume", "orders", "-n", setpoint.namespace);
  expect((await setpoint.reaches(last, "shop")).message).toContain("PersistentVolumeClaim");
  expect(await fates(cluster, configMap("old"), claim, secret("shop-login"))).toEqual(["gone", "member", "gone"]);
  expect([await passwordOf(cluster, "db"), await stored(cluster, setpoint)]).toEqual([before[0], ["shop"]]);
});

test("the history and a rollback reach back past a rename", async ({ repo, cluster, setpoint }) => {
  const commit = await repo.commit(chart("db", TEMPLATES));
  const size = async () => (await cluster.get(configMap("db-config")))?.data.size;
  const run = (name: string, value: number, releaseName?: string) =>
    setpoint.configure({ name, path: "db", helm: { values: { size: value }, releaseName } });
  run("db", 1);
  await synced(setpoint);
  await cluster.delete(configMap("db-config"));
  await synced(setpoint);
  run("orders", 2, "db");
  await setpoint.start();
  await setpoint.reaches(commit, "orders");
  const { stdout } = await setpoint.cli("history", "orders", "-n", setpoint.namespace);
  expect(stdout).toMatch(/Repair .*db-config was deleted/);
  expect(await setpoint.cli("rollback", "orders", "--yes", "-n", setpoint.namespace)).toMatchObject({ code: 0 });
  expect(await size()).toBe("1");
});

test("the rename of a sync that is rolled back waits until it is unpinned", async ({ repo, cluster, setpoint }) => {
  const commit = await repo.commit(chart("db", TEMPLATES));
  const size = async () => (await cluster.get(configMap("db-config")))?.data.size;
  const run = (name: string, value: number) =>
    setpoint.configure({ name, path: "db", helm: { values: { size: value } } });
  run("db", 1);
  await synced(setpoint);
  run("db", 2);
  await setpoint.start();
  await setpoint.until("change", ({ detail }) => detail.history.length === 2, "db");
  await setpoint.cli("rollback", "db", "--yes", "-n", setpoint.namespace);
  run("orders", 2);
  await setpoint.until("wait", ({ message }) => message?.includes('"setpoint unpin db"'), "orders");
  expect((await setpoint.status("orders")).detail.waiting.blockers).toEqual([]);
  expect(await size()).toBe("1");
  expect(await setpoint.cli("unpin", "db", "-n", setpoint.namespace)).toMatchObject({ code: 0 });
  await setpoint.reaches(commit, "orders");
  expect([await size(), await stored(cluster, setpoint)]).toEqual(["2", ["orders"]]);
});

test("a rollback of the root takes a rename back, and removes no app that Git still has", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const common = { repo: repo.url, interval: "100ms", targetNamespace: ns, onRemoval: "prune" };
  const named = (name: string, path = "db") => definition(setpoint, name, { ...common, name, path });
  const bye = heldJob("bye", { annotations: { "helm.sh/hook": "pre-delete" } });
  setpoint.configure({ path: "root" }, { allowDefinitions: true, removalDelay: "100ms" });
  const charts = { ...chart("db", TEMPLATES), ...chart("blog", { ...TEMPLATES, "bye.yaml": bye }) };
  const first = await repo.commit({ ...charts, "root/db.yaml": named("db") });
  await setpoint.start();
  await setpoint.reaches(first, "db");
  const password = await passwordOf(cluster, "db");
  const second = await repo.commit({ "root/db.yaml": named("orders") });
  for (const name of ["orders", "app"]) await setpoint.reaches(second, name);
  const last = await repo.commit({ "root/db.yaml": named("shop"), "root/blog.yaml": named("blog", "blog") });
  for (const name of ["shop", "blog", "app"]) await setpoint.reaches(last, name);

  await setpoint.annotate({ "setpoint.dev/pin": second, "setpoint.dev/rollback": second });
  await setpoint.reaches(last, "orders");
  await setpoint.until("wait", ({ message }) => message?.includes("app may still declare its definition"), "blog");
  expect([await passwordOf(cluster, "db"), await stored(cluster, setpoint)]).toEqual([
    password,
    ["app", "blog", "orders"],
  ]);
  expect(await fates(cluster, secret("orders-login"), secret("blog-login"), bye)).toEqual(["gone", "member", "gone"]);
});

test("what drops out when a setting changes along with the name is held, unless its folder has moved", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const items = configMaps(5);
  await repo.commit({ "all/most/items.yaml": items.slice(1), "all/item.yaml": items[0] });
  setpoint.configure({ name: "all", path: "all" });
  await setpoint.start();
  await setpoint.until("sync", ({ phase }) => phase === "Synced", "all");
  setpoint.configure({ name: "most", path: "all/most" });
  await setpoint.until("hold", ({ heldId }) => heldId, "most");

  const moved = await repo.commit({ all: null, "new/items.yaml": items.slice(2) });
  await setpoint.fails(moved, "most");
  const next = otherSettings(setpoint, "next", [{ name: "new", path: "new" }]);
  const agent = (await setpoint.status("most")).annotations["setpoint.dev/agent"];
  appendFileSync(next, `agent: ${agent}\n`);
  expect((await setpoint.cli("diff", "--config", next)).stdout).toMatch(/1 to prune, 1 held.*renamed from most/);
  setpoint.configure({ name: "new", path: "new" });
  await setpoint.reaches(moved, "new");
  expect(await fates(cluster, ...items.slice(0, 3))).toEqual(["member", "gone", "member"]);
});

test("a rename in a closed window waits only if it changes something", async ({ repo, cluster, setpoint, ns }) => {
  const run = (more = {}) =>
    setpoint.configure([], {
      generators: [{ repo: repo.url, interval: "100ms", targetNamespace: ns, folders: ["apps/*"], ...more }],
    });
  const folder = (name: string, count: number) => ({ apps: null, [`apps/${name}/items.yaml`]: configMaps(count) });
  await repo.commit(folder("db", 3));
  run();
  await setpoint.sync();
  run({ windows: CLOSED });
  const moved = await repo.commit(folder("orders", 3));
  await setpoint.start();
  await setpoint.reaches(moved, "orders");
  await repo.commit(folder("shop", 2));
  await setpoint.until("wait", ({ reason }) => reason === "WindowClosed", "shop");
  expect([await stored(cluster, setpoint), await fates(cluster, configMap("item-2"))]).toEqual([["shop"], ["member"]]);
});

test("drift is repaired while a window holds back the values that came with a new name", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await repo.commit(
    chart("db", { "config.yaml": configMapTemplate("{{ .Release.Name }}-config", "size: '{{ .Values.size }}'") }),
  );
  setpoint.configure({ name: "db", path: "db", helm: { values: { size: 1 } } });
  await synced(setpoint);
  setpoint.configure({ name: "orders", path: "db", helm: { releaseName: "db", values: { size: 2 } }, windows: CLOSED });
  await setpoint.start();
  await setpoint.until("wait", ({ reason }) => reason === "WindowClosed", "orders");
  await cluster.delete(configMap("db-config"));
  await expect.poll(async () => (await cluster.get(configMap("db-config")))?.data.size).toBe("1");
});

test("a definition may be renamed as it moves to another root", async ({ repo, cluster, setpoint, ns }) => {
  const named = (name: string) => definition(setpoint, name, { name, repo: repo.url, path: "db", targetNamespace: ns });
  setpoint.configure(
    ["one", "two"].map((name) => ({ name, path: name })),
    { allowDefinitions: true },
  );
  const anchors = { "one/a.yaml": configMap("a"), "two/b.yaml": configMap("b") };
  const first = await repo.commit({ ...anchors, ...chart("db", TEMPLATES), "one/db.yaml": named("db") });
  await setpoint.start();
  await setpoint.reaches(first, "db");
  await setpoint.reaches(await repo.commit({ "one/db.yaml": null, "two/db.yaml": named("orders") }), "orders");
  expect([await stored(cluster, setpoint), await passwordOf(cluster, "orders")]).toEqual([
    ["one", "orders", "two"],
    undefined,
  ]);
});

test("a sync may take the name of its release", async ({ repo, cluster, setpoint, ns }) => {
  const define = (name: string, helm = {}) => ({
    "root/db.yaml": definition(setpoint, "db", { name, repo: repo.url, path: "db", targetNamespace: ns, helm }),
  });
  setpoint.configure({ path: "root" }, { allowDefinitions: true });
  const files = chart("db", { ...TEMPLATES, "shared.yaml": configMap("shared") });
  const first = await repo.commit({ ...files, ...define("db", { releaseName: "orders" }) });
  await setpoint.start();
  await setpoint.reaches(first, "db");
  const password = await passwordOf(cluster, "orders");
  await setpoint.reaches(await repo.commit(define("orders")), "orders");
  expect([await passwordOf(cluster, "orders"), await passwordOf(cluster, "db")]).toEqual([password, undefined]);
  expect(await stored(cluster, setpoint)).toEqual(["app", "orders"]);
});

test("an installation of the same chart that comes later gets neither the storage nor the passwords", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const claim = persistentVolumeClaim("{{ .Release.Name }}-data");
  const commit = await repo.commit({
    ...chart("db", { ...TEMPLATES, "claim.yaml": claim }),
    "idle/a.yaml": configMap("a"),
  });
  const run = (...syncs: object[]) => setpoint.configure([{ path: "idle" }, ...syncs], { removalDelay: "100ms" });
  run({ name: "acme", path: "db", onRemoval: "prune" });
  await setpoint.start();
  await setpoint.reaches(commit, "acme");
  run();
  await setpoint.until("be held", ({ heldId }) => heldId, "acme");
  run({ name: "globex", path: "db" });
  await setpoint.reaches(commit, "globex");

  run();
  const { detail } = await orphaned(setpoint, "globex");
  const earlier = { ...detail, times: { ...detail.times, changed: new Date(Date.now() - 3600_000).toISOString() } };
  await cluster.patch(setpoint.statusRef("globex"), { data: { "status.json": JSON.stringify(earlier) } });
  run({ name: "initech", path: "db" });
  await setpoint.reaches(commit, "initech");
  expect(await stored(cluster, setpoint)).toEqual(["acme", "app", "globex", "initech"]);
  expect(await fates(cluster, secret("globex-login"), secret("initech-login"))).toEqual(["member", "member"]);
});

test("setpoint sync follows the rename of a definition", async ({ repo, cluster, setpoint, ns }) => {
  const named = (name: string) => definition(setpoint, name, { name, repo: repo.url, path: "db", targetNamespace: ns });
  setpoint.configure({ path: "root" }, { allowDefinitions: true });
  await repo.commit({ ...chart("db", TEMPLATES), "root/db.yaml": named("db") });
  await synced(setpoint);
  const password = await passwordOf(cluster, "db");
  await repo.commit({ "root/db.yaml": named("orders") });
  await synced(setpoint);
  const { namespace } = setpoint;
  await cluster.kubectl(["delete", "secrets", "-n", namespace, "-l", "setpoint.dev/chart-render"]);
  await synced(setpoint);
  expect([await passwordOf(cluster, "db"), await passwordOf(cluster, "orders")]).toEqual([password, undefined]);
  expect(await stored(cluster, setpoint)).toEqual(["app", "orders"]);
});

test("a sync that only comes as another goes is no rename", async ({ repo, cluster, setpoint }) => {
  const items = configMaps(4);
  const commit = await repo.commit({ ...chart("db", TEMPLATES), "all/items.yaml": items, "one/item.yaml": items[0] });
  const release = (name: string, size: number) => ({ name, path: "db", helm: { values: { size } } });
  setpoint.configure([release("cache", 1), { name: "all", path: "all" }]);
  await setpoint.start();
  for (const name of ["cache", "all"]) await setpoint.reaches(commit, name);
  const uid = await uidOf(cluster, items[0]);

  setpoint.configure([release("sessions", 2), { name: "one", path: "one" }]);
  for (const name of ["sessions", "one"]) await setpoint.reaches(commit, name);
  expect(await stored(cluster, setpoint)).toEqual(["all", "cache", "one", "sessions"]);
  expect([await uidOf(cluster, items[0]), ...(await fates(cluster, items[1], secret("sessions-login")))]).toEqual([
    uid,
    "member",
    "member",
  ]);
});

test("a sync of another tenant inherits neither objects nor passwords", async ({ repo, cluster, setpoint, ns }) => {
  for (const name of ["red", "blue"])
    await cluster.apply(roleBinding(name, "admin", { kind: "ServiceAccount", name, namespace: ns }));
  const commit = await repo.commit(chart("db", { ...TEMPLATES, "shared.yaml": configMap("shared") }));
  setpoint.configure({ name: "red", path: "db", serviceAccount: "red" });
  await setpoint.start();
  await setpoint.reaches(commit, "red");
  setpoint.configure({ name: "blue", path: "db", serviceAccount: "blue" });
  expect((await setpoint.fails(commit, "blue")).message).toContain("belongs to the sync red");
  await orphaned(setpoint, "red");
  expect([undefined, await passwordOf(cluster, "red")]).not.toContain(await passwordOf(cluster, "blue"));
});
