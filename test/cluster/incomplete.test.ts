import { expect, test } from "../harness/fixtures.ts";
import { configMap, crd, customResource, deployment, namespace, object, service } from "../harness/objects.ts";
import { submodule } from "../harness/repo.ts";
import { anchor, approveAndSync, fates, marked, synced } from "../harness/story.ts";

const head = "apiVersion: v1\nkind: ConfigMap\n";

test("a commit that cannot be read in whole changes nothing, and drift is still repaired", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure({ path: "app" });
  const good = await repo.commit({ "app/a.yaml": configMap("a"), "app/b.yaml": configMap("b") });
  await setpoint.start();
  await setpoint.reaches(good);
  const mark = await setpoint.mark();
  const mistakes = [
    [{ "app/x.yaml": `${head}metadata:\n\tname: [x\n` }, /x\.yaml:\d/],
    [{ "app/x.yaml": "apiVerison: v1\nkind: ConfigMap\nmetadata: {name: x}\n" }, /x\.yaml.*apiVersion/],
    [{ "app/x.yaml": `${head}metadata: {}\n` }, /x\.yaml.*name/],
    [{ "app/x.yaml": `${head}metadata: {generateName: x-}\n` }, /x\.yaml.*generateName/],
    [{ "app/x.yaml": `${head}metadata: {name: x, labels: {canary: true}}\n` }, /x\.yaml.*canary/],
    [{ "app/x.yaml": configMap("a") }, /a\.yaml.*x\.yaml/],
    [{ "app/x.yaml": `version https://git-lfs.github.com/spec/v1\noid sha256:${"a".repeat(64)}\nsize 9\n` }, /LFS/],
    [{ "app/x.yaml": null, "app/vendor": submodule("1".repeat(40)) }, /submodule/],
    [{ "app/vendor": null, "app/a.yaml": null, "app/README.md": "Nothing here" }, /allowEmpty/],
    [{ app: null, "README.md": "Moved" }, /^app: .*`path`/],
  ] as const;
  for (const [changes, message] of mistakes) {
    const commit = await repo.commit({ "app/a.yaml": configMap("a", { key: "new" }), "app/b.yaml": null, ...changes });
    expect(await setpoint.fails(commit)).toMatchObject({
      revision: good,
      message: expect.stringMatching(message),
      labels: { "setpoint.dev/attention": "true" },
    });
  }
  expect(await mark.memberWrites()).toEqual([]);
  await cluster.delete(configMap("b"));
  await expect.poll(() => fates(cluster, configMap("b"))).toEqual(["member"]);
});

test("allowEmpty lets the last object go", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ allowEmpty: true });
  await repo.commit({ "a.yaml": configMap("a"), "README.md": "Manifests" });
  await synced(setpoint);
  await repo.commit({ "a.yaml": null });
  await synced(setpoint);
  expect(await fates(cluster, configMap("a"))).toEqual(["gone"]);
});

test("other YAML is skipped and listed, but a manifest that turns into it is held", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const [a, b, c] = ["a", "b", "c"].map((name) => configMap(name));
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "a.yaml": a, "b.yaml": b, "c.yaml": c }));
  const tidy = await repo.commit({ "a.yaml": null, "values.yaml": "replicas: 2\n", ".gitignore": "*.tmp\n" });
  expect((await setpoint.reaches(tidy)).detail.skipped).toContainEqual(
    expect.objectContaining({ file: "values.yaml" }),
  );
  expect(await fates(cluster, a)).toEqual(["gone"]);

  const overwritten = await setpoint.reaches(await repo.commit({ "b.yaml": "404: Not Found\n" }));
  expect(overwritten.message).toContain("b.yaml became a skipped file");
  await setpoint.reaches(await repo.commit({ "c.yaml": null, ".old/c.yaml": c }));
  expect(await fates(cluster, b, c)).toEqual(["member", "member"]);
});

test("refused objects are all reported, the rest is applied, and nothing is pruned or released", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const kept = configMap("kept", {}, { annotations: { "helm.sh/resource-policy": "keep" } });
  const widgets = crd("Widget", `${ns}.example.com`);
  const good = await repo.commit({ ...anchor, "old.yaml": [configMap("old"), kept] });
  await setpoint.start();
  await setpoint.reaches(good);
  const { revision, detail } = await setpoint.fails(
    await repo.commit({
      "old.yaml": null,
      "new.yaml": [configMap("new"), customResource(widgets, "w")],
      "typo.yaml": deployment("typo", { spec: { replica: 2 } }),
    }),
  );
  expect(revision).toBe(good);
  expect(detail.errors.map(({ reason }) => reason)).toEqual(["ObjectRefused", "KindNotServed"]);
  expect(await fates(cluster, configMap("new"), configMap("old"), kept)).toEqual(["member", "member", "member"]);

  const fixed = await repo.commit({ "typo.yaml": null });
  await setpoint.fails(fixed);
  await cluster.create(widgets);
  await setpoint.reaches(fixed);
  expect(await fates(cluster, configMap("old"), kept)).toEqual(["gone", "free"]);
});

test("approval frees the node port that a renamed Service needs", async ({ repo, cluster, setpoint }) => {
  const exposed = (name, nodePort) => service(name, { spec: { type: "NodePort", ports: [{ nodePort }] } });
  await repo.commit({ "web.yaml": exposed("old") });
  await synced(setpoint);
  const [{ nodePort }] = (await cluster.get(service("old"))).spec.ports;
  await repo.commit({ "web.yaml": exposed("new", nodePort) });
  expect((await synced(setpoint, 1)).detail.held).toMatchObject([{ object: expect.stringMatching(/\/old$/) }]);
  await approveAndSync(setpoint);
  expect(await fates(cluster, service("old"), service("new"))).toEqual(["gone", "member"]);
});

test("a misspelt API group cannot get the running object deleted, even by approval", async ({
  repo,
  cluster,
  setpoint,
}) => {
  await repo.commit({ "web.yaml": deployment("web") });
  await synced(setpoint);
  await repo.commit({ "web.yaml": { ...deployment("web"), apiVersion: "app/v1" } });
  expect(await synced(setpoint, 1)).toMatchObject({
    reason: "KindNotServed",
    detail: { held: [{ approvable: false }] },
  });
  await approveAndSync(setpoint, 1);
  expect(await fates(cluster, deployment("web"))).toEqual(["member"]);
});

test("a group whose discovery is down is unknown, and its holds outlast the outage", async ({
  repo,
  cluster,
  setpoint,
  proxy,
  ns,
}) => {
  const group = `${ns}.example.com`;
  const widgets = crd("Widget", group);
  const [held, dropped] = ["held", "dropped"].map((name) => customResource(widgets, name));
  const scratch = namespace(`${ns}-scratch`, marked("delete"));
  await cluster.create(widgets);
  await cluster.list(held);
  await repo.commit({ ...anchor, "held.yaml": held, "dropped.yaml": [dropped, scratch] });
  await synced(setpoint);
  setpoint.configure({ exclude: ["held.yaml"] });
  await synced(setpoint);

  const stale = { metadata: { name: group }, versions: [{ version: "v1", freshness: "Stale" }] };
  proxy.intercept(async (request) => {
    const { path, headers } = request;
    if (path.startsWith(`/apis/${group}`)) request.respond(503);
    if (path !== "/apis") return;
    const { body } = await cluster.api.send("GET", path, undefined, { accept: headers.accept });
    request.respond(200, { ...body, items: body.items.map((item) => (item.metadata.name === group ? stale : item)) });
  });
  const account = object("v1", "ServiceAccount", "new");
  await repo.commit({ "dropped.yaml": null, "new.yaml": account });
  const { reason, annotations } = await synced(setpoint, 1);
  expect(reason).toBe("DiscoveryFailed");
  expect(annotations["applyset.kubernetes.io/contains-group-kinds"]).toContain(group);
  expect(await fates(cluster, account, dropped, scratch)).toEqual(["member", "member", "member"]);

  proxy.intercept();
  await synced(setpoint);
  expect(await fates(cluster, held, dropped, scratch)).toEqual(["member", "gone", "gone"]);
});
