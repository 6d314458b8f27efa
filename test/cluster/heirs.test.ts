import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { definition } from "../harness/agents.ts";
import { expect, test } from "../harness/fixtures.ts";
import { configMap } from "../harness/objects.ts";
import { kustomization } from "../harness/renderers.ts";
import { anchor, fates, synced, uidOf } from "../harness/story.ts";

const [x, y] = [configMap("moved"), configMap("dropped")];
const START = { "a/a.yaml": configMap("a"), "a/x.yaml": x, "a/y.yaml": y };
const MOVE = { "a/x.yaml": null, "a/y.yaml": null, "shop/x.yaml": x };

test("one commit adds a sync to the agent's own settings, and moves an object to it", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const mounted = (text: string) => ({
    "a/settings.yaml": configMap("setpoint", { [basename(setpoint.config)]: text }, { namespace: setpoint.namespace }),
  });
  const both = [{ path: "a" }, { name: "shop", path: "shop" }];
  setpoint.configure(both);
  const next = readFileSync(setpoint.config, "utf8");
  setpoint.configure({ path: "a" });
  const first = await repo.commit({
    ...START,
    ...mounted(readFileSync(setpoint.config, "utf8")),
    "a/z.yaml": configMap("z"),
  });
  await setpoint.start();
  await setpoint.reaches(first);
  const uid = await uidOf(cluster, x);
  await setpoint.reaches(await repo.commit({ "a/z.yaml": null }));
  expect(await fates(cluster, configMap("z"))).toEqual(["gone"]);

  await setpoint.reaches(await repo.commit({ ...MOVE, ...mounted(next.replace("path: shop", "paht: shop")) }));
  expect(await fates(cluster, x, y)).toEqual(["member", "member"]);
  const last = await repo.commit(mounted(next));
  expect((await setpoint.reaches(last)).message).toContain("may have moved to the sync shop");

  setpoint.configure(both);
  await setpoint.reaches(last, "shop");
  await setpoint.until("end its hold", ({ heldId }) => !heldId);
  expect([await uidOf(cluster, x), ...(await fates(cluster, y))]).toEqual([uid, "gone"]);
});

test.for(["a", "root"])(
  "one commit defines a sync in %s/, and moves an object to it",
  async (folder, { repo, cluster, setpoint, ns }) => {
    setpoint.configure([{ path: "a" }, { name: "root", path: "root" }], { allowDefinitions: true });
    await repo.commit({ ...START, "root/root.yaml": configMap("root") });
    await synced(setpoint);
    const uid = await uidOf(cluster, x);
    const shop = definition(setpoint, "shop", { name: "shop", repo: repo.url, path: "shop", targetNamespace: ns });
    await repo.commit({ ...MOVE, [`${folder}/shop.yaml`]: shop, "root/root.yaml": "kind: [" });
    await synced(setpoint, 0, "app");
    expect(await fates(cluster, x)).toEqual(["member"]);
    await repo.commit({ "root/root.yaml": configMap("root") });
    expect((await synced(setpoint)).heldId).toBeUndefined();
    expect([await uidOf(cluster, x), ...(await fates(cluster, y))]).toEqual([uid, "gone"]);
  },
);

test("a pinned sync does not wait for definitions that were broken only in its commit", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([{ path: "a" }, { name: "root", path: "root" }], { allowDefinitions: true });
  await repo.commit({ ...START, "root/root.yaml": configMap("root") });
  await synced(setpoint);
  const pin = await repo.commit({ "a/y.yaml": null, "root/shop.yaml": "labels: { setpoint.dev/definition: [" });
  await repo.commit({ "root/shop.yaml": null });
  await setpoint.annotate({ "setpoint.dev/pin": pin });
  await synced(setpoint);
  expect(await fates(cluster, y)).toEqual(["gone"]);
});

test("a new sync may declare anything while its path is missing, and then only where its broken overlay may deploy", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const [web, far] = [configMap("prod-web"), configMap("far", {}, { namespace: `${ns}-far` })];
  await cluster.ensureNamespace(`${ns}-far`);
  setpoint.configure([{ path: "a" }, { name: "taker", path: "b", targetNamespace: `${ns}-new` }]);
  await repo.commit({ "a/a.yaml": configMap("a"), "a/web.yaml": web, "a/far.yaml": far });
  await synced(setpoint, 0, "app");
  await repo.commit({ "a/web.yaml": null, "a/far.yaml": null });
  await synced(setpoint, 0, "app");
  expect(await fates(cluster, web, far)).toEqual(["member", "member"]);

  const broken = kustomization({ namePrefix: "prod-", namespace: ns, resources: ["web.yaml", "typo.yaml"] });
  await repo.commit({ "b/web.yaml": configMap("web"), "b/kustomization.yaml": broken });
  await synced(setpoint, 0, "app");
  expect(await fates(cluster, web, far)).toEqual(["member", "gone"]);
});

test("a refused folder keeps what has moved to it, and nothing else", async ({ repo, cluster, setpoint, ns }) => {
  const z = configMap("z");
  const generators = [{ repo: repo.url, interval: "100ms", targetNamespace: ns, folders: ["teams/*/*"] }];
  setpoint.configure({ path: "a" }, { generators });
  const first = await repo.commit({ ...START, "a/z.yaml": z, "teams/red/web/web.yaml": configMap("web") });
  await setpoint.start();
  for (const name of ["app", "web"]) await setpoint.reaches(first, name);
  const uid = await uidOf(cluster, x);
  const long = `teams/blue/${"long".repeat(20)}`;
  const gone = { "a/x.yaml": null, "a/y.yaml": null, "a/z.yaml": null };
  await setpoint.reaches(await repo.commit({ ...gone, "teams/blue/web/x.yaml": x, [`${long}/z.yaml`]: z }));
  expect(await fates(cluster, x, z, y)).toEqual(["member", "member", "gone"]);

  const renamed = { "teams/blue/web": null, "teams/blue/shop/x.yaml": x, [long]: null };
  await setpoint.reaches(await repo.commit(renamed), "shop");
  await expect.poll(() => fates(cluster, z)).toEqual(["gone"]);
  expect(await uidOf(cluster, x)).toBe(uid);
});

test("a tenant's bad definition holds what is in its reach, and goes when Git drops it", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const far = configMap("far", {}, { namespace: `${ns}-far` });
  await cluster.ensureNamespace(`${ns}-far`);
  const tenants = [{ name: "shop", serviceAccounts: [`${ns}/deployer`] }];
  setpoint.configure({}, { allowDefinitions: true, tenants });
  await repo.commit({ ...anchor, "x.yaml": x, "far.yaml": far });
  await synced(setpoint);
  const bad = definition(setpoint, "shop", "name: [");
  await cluster.create(bad);
  await repo.commit({ "x.yaml": null, "far.yaml": null });
  await synced(setpoint, 1);
  expect(await fates(cluster, x, far)).toEqual(["member", "gone"]);

  setpoint.configure({}, { allowDefinitions: true });
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "bad.yaml": bad }));
  expect(await fates(cluster, x, bad)).toEqual(["member", "member"]);
  await repo.commit({ "bad.yaml": null });
  await expect.poll(() => fates(cluster, x, bad)).toEqual(["gone", "gone"]);
});

test("nothing is pruned until the definitions have been listed", async ({ repo, cluster, setpoint, proxy, ns }) => {
  setpoint.configure({ path: "a" }, { allowDefinitions: true });
  await repo.commit(START);
  await synced(setpoint);
  const uid = await uidOf(cluster, x);
  await cluster.create(
    definition(setpoint, "shop", { name: "shop", repo: repo.url, path: "shop", targetNamespace: ns }),
  );
  const commit = await repo.commit(MOVE);
  proxy.intercept(({ query, respond }) => query.get("labelSelector")?.includes("definition") && respond(403));
  await setpoint.start();
  await setpoint.reaches(commit);
  expect(await fates(cluster, x, y)).toEqual(["member", "member"]);
  proxy.intercept(() => undefined);
  await setpoint.reaches(commit, "shop");
  await expect.poll(() => fates(cluster, y)).toEqual(["gone"]);
  expect(await uidOf(cluster, x)).toBe(uid);
});

test.for(["first", "later"])(
  "what a %s, unfinished pass adopted under too wide a path is held",
  async (when, { repo, cluster, setpoint, proxy }) => {
    await repo.commit({ "a/a.yaml": configMap("a"), "shop/x.yaml": x });
    setpoint.configure({ path: "a" });
    if (when === "later") await synced(setpoint);
    await cluster.create(x);
    await repo.commit({ "shop/y.yaml": y });
    setpoint.configure({ path: "." });
    proxy.intercept(({ isWrite, path, hang }) => isWrite && path.endsWith("/dropped") && hang());
    const agent = await setpoint.start();
    await expect.poll(() => fates(cluster, x)).toEqual(["member"]);
    await expect
      .poll(() => proxy.requests.some(({ isWrite, path }) => isWrite && path.endsWith("/dropped")))
      .toBe(true);
    setpoint.configure({ path: "a" });
    await expect.poll(agent.stderr).toContain("Reloaded");
    await setpoint.reaches(await repo.commit({ "a/b.yaml": configMap("b") }));
    expect(await fates(cluster, x)).toEqual(["member"]);
    expect((await setpoint.status()).message).toContain("the setting path was changed");
  },
);

test("settings in the Git of a tenant that could not apply them hold nothing", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const tenant = { name: "tenant", path: "tenant", serviceAccount: `${ns}-far/deployer` };
  setpoint.configure([{ path: "a" }, tenant]);
  const forged = configMap("setpoint", { [basename(setpoint.config)]: "syncs: [" }, { namespace: setpoint.namespace });
  await repo.commit({ ...START, "tenant/settings.yaml": forged });
  await synced(setpoint, 0, "app");
  await repo.commit({ "a/y.yaml": null });
  await synced(setpoint, 0, "app");
  expect(await fates(cluster, y)).toEqual(["gone"]);
});
