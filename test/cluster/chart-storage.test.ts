import { brotliCompressSync, brotliDecompressSync } from "node:zlib";
import { omit } from "es-toolkit";
import { chart } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { deployment, object, persistentVolumeClaim, roleBinding, secret } from "../harness/objects.ts";
import { toYaml } from "../harness/repo.ts";
import { anchor, fates, synced } from "../harness/story.ts";

const login = (name, field, value, metadata = "") =>
  `apiVersion: v1\nkind: Secret\nmetadata: { name: ${name}, ${metadata} }\n${field}:\n  password: ${value}\n`;
const found = (name) => `(lookup "v1" "Secret" .Release.Namespace "${name}")`;
const DRAWN = "x{{ randAlphaNum 16 }}";
const workload = (spec) => ({ ...deployment("db", { replicas: 0, spec }), kind: "StatefulSet" });
const withToken = { containers: [{ name: "app", image: "db:1", env: [{ name: "TOKEN", value: "@drawn" }] }] };

/** Each way in which charts draw a password. */
const passwords = {
  "plain.yaml": login("plain", "stringData", DRAWN),
  "reused.yaml": login("reused", "data", `{{ dig "data" "password" (randAlphaNum 16 | b64enc) ${found("reused")} }}`),
  "once.yaml": `{{ if not ${found("once")} }}\n${login("once", "stringData", DRAWN)}{{ end }}`,
};
const withClaim = { ...passwords, "claim.yaml": persistentVolumeClaim("data") };
const withTemplates = {
  ...passwords,
  "db.yaml": toYaml(
    workload({
      serviceName: "db",
      template: { spec: withToken },
      volumeClaimTemplates: [persistentVolumeClaim("data")],
    }),
  ).replace('"@drawn"', DRAWN),
};

const without = (files) => Object.fromEntries(Object.keys(files).map((path) => [path, null]));
const passwordsIn = (cluster, namespace?) =>
  Promise.all(
    ["plain", "reused", "once"].map(async (it) => (await cluster.get(secret(it, {}, { namespace })))?.data.password),
  );
async function drawnIn(cluster) {
  const drawn = await passwordsIn(cluster);
  expect(drawn).not.toContain(undefined);
  return drawn;
}
const NONE = [undefined, undefined, undefined];
const keptIn = (cluster, namespace?) =>
  cluster.list({ ...secret(""), metadata: { namespace } }, { labelSelector: "setpoint.dev/chart-render" });

test("a chart that is removed and brought back finds its passwords, until its claim is gone", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const files = chart("db", withClaim);
  await cluster.apply(persistentVolumeClaim("unrelated"));
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, ...files }));
  const first = await drawnIn(cluster);

  const { detail } = await setpoint.reaches(await repo.commit(without(files)));
  expect([await passwordsIn(cluster), detail.counts.held]).toEqual([NONE, 1]);
  await setpoint.reaches(await repo.commit(files));
  expect(await passwordsIn(cluster)).toEqual(first);

  const { heldId } = await setpoint.reaches(await repo.commit(without(files)));
  await setpoint.annotate({ "setpoint.dev/approve-prune": heldId! });
  await expect.poll(() => keptIn(cluster)).toEqual([]);
  expect(await keptIn(cluster, setpoint.namespace)).toEqual([]);
  await setpoint.reaches(await repo.commit(files));
  expect((await passwordsIn(cluster)).filter((it) => !it || first.includes(it))).toEqual([]);
});

test("the claims of a StatefulSet keep its values for a newer chart in another sync, and for the way back", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const values = async () => [await drawnIn(cluster), (await cluster.get(workload({})))!.spec.template.spec];
  const [one, two] = [chart("one/db", withTemplates), chart("two/db", withTemplates, { version: "2.0.0" })];
  setpoint.configure([
    { path: "one", allowEmpty: true },
    { name: "taker", path: "two", allowEmpty: true, helm: { values: { size: 2 } } },
  ]);
  await repo.commit({ ...one, "one/README.md": "", "two/README.md": "" });
  await synced(setpoint);
  await cluster.apply(persistentVolumeClaim("data-db-0"));
  const first = await values();

  for (const [from, to] of [
    [one, two],
    [two, one],
  ]) {
    await repo.commit(without(from));
    expect((await synced(setpoint)).heldId).toBeUndefined();
    expect(await passwordsIn(cluster)).toEqual(NONE);
    await repo.commit(to);
    await synced(setpoint);
    expect(await values()).toEqual(first);
  }
});

test("a part that is switched off, and a release that changes its namespace, come back as they were", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const db = { ...chart("web/charts/db", withClaim), ...chart("web", { "a.yaml": anchor["anchor.yaml"] }) };
  const dependencies = [{ name: "db", version: "1.0.0", condition: "db.enabled" }];
  const run = (enabled, targetNamespace = ns) => {
    setpoint.configure({ path: "web", targetNamespace, helm: { values: { db: { enabled } } } });
    return synced(setpoint);
  };
  await repo.commit({ ...db, ...chart("web", {}, { dependencies }) });
  await run(true);
  const first = await drawnIn(cluster);
  await run(false);
  expect(await passwordsIn(cluster)).toEqual(NONE);
  await run(true);
  expect(await passwordsIn(cluster)).toEqual(first);

  await run(true, `${ns}-other`);
  await cluster.delete(secret("reused"));
  await run(true);
  expect(await passwordsIn(cluster)).toEqual(first);
});

test("a chart that drops its storage in one commit, and goes in the next, finds its passwords", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const files = chart("db", withTemplates);
  await repo.commit({ ...anchor, ...files });
  await synced(setpoint);
  await cluster.apply(persistentVolumeClaim("data-db-0"));
  const first = await drawnIn(cluster);
  for (const step of [{ "db/templates/db.yaml": null }, without(chart("db", passwords))]) {
    await repo.commit(step);
    await synced(setpoint);
  }
  expect(await passwordsIn(cluster)).toEqual(NONE);
  await repo.commit(files);
  await synced(setpoint);
  expect(await passwordsIn(cluster)).toEqual(first);
});

test("passwords outlast the removal of their sync and a claim whose volume stays, also as 0.1.0 saved them", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const claim = persistentVolumeClaim("data-db-0", { spec: { volumeName: ns } });
  const spec = { ...omit(claim.spec, ["resources", "volumeName"]), capacity: { storage: "1Gi" } };
  const volume = object("v1", "PersistentVolume", ns, { spec: { ...spec, csi: { driver: "a.b", volumeHandle: ns } } });
  await repo.commit(chart("db", withTemplates));
  await synced(setpoint);
  for (const it of [claim, volume]) await cluster.apply(it);
  const first = await drawnIn(cluster);
  const [saved] = await keptIn(cluster, setpoint.namespace);
  const { format, memo } = JSON.parse(brotliDecompressSync(Buffer.from(saved.data.render, "base64")).toString());
  const older = JSON.stringify({ format, memo: omit(memo, ["namespace", "drawsRandom"]) });
  await cluster.patch(saved, { data: { render: brotliCompressSync(older).toString("base64") } });

  expect((await setpoint.cli("remove", "app", "--prune", "--config", setpoint.config)).code).toBe(0);
  expect([await passwordsIn(cluster), await keptIn(cluster, setpoint.namespace)]).toEqual([NONE, []]);
  await cluster.delete(claim);
  await expect.poll(async () => (await keptIn(cluster))[0].metadata.ownerReferences).toHaveLength(1);
  setpoint.configure({ name: "renamed" });
  await synced(setpoint);
  expect(await passwordsIn(cluster)).toEqual(first);
  await cluster.delete(volume);
  await expect.poll(() => keptIn(cluster)).toEqual([]);
});

test("a tenant gets back its own values, and no other's", async ({ repo, cluster, setpoint, ns }) => {
  const other = `${ns}-other`;
  for (const namespace of [ns, other]) {
    const account = { kind: "ServiceAccount", name: "deployer", namespace };
    await cluster.apply(roleBinding("deployer", "admin", account, { namespace }));
  }
  const shared = { serviceAccount: "deployer", allowEmpty: true, helm: { releaseName: "shop" } };
  setpoint.configure([
    { ...shared, path: "one" },
    { ...shared, name: "other", path: "two", targetNamespace: other },
  ]);
  const files = chart("one/db", withClaim);
  await repo.commit({ ...files, "one/README.md": "", "two/README.md": "" });
  await synced(setpoint);
  const first = await drawnIn(cluster);
  await repo.commit(without(files));
  await synced(setpoint);

  // One drawn value stands in both Secrets, so what the first inherited would reach the second.
  const both = [
    login("plain", "stringData", "{{ $it }}", `namespace: ${ns}`),
    login("plain", "stringData", "{{ $it }}"),
  ];
  await repo.commit(
    chart("two/db", { ...withClaim, "plain.yaml": `{{ $it := randAlpha 16 }}\n${both.join("---\n")}` }),
  );
  await synced(setpoint, 1, "other");
  expect((await passwordsIn(cluster, other)).filter((it) => !it || first.includes(it))).toEqual([]);
  await repo.commit(chart("one/db", withClaim, { version: "2.0.0" }));
  await synced(setpoint, 0, "app");
  expect(await passwordsIn(cluster)).toEqual(first);
});

test("a Secret is not dropped while the cluster refuses the copy", async ({ repo, cluster, setpoint, proxy }) => {
  await repo.commit(chart("db", withClaim));
  await synced(setpoint);
  proxy.intercept(
    ({ method, path, respond }) => method === "PATCH" && path.includes("setpoint-kept") && respond(403, "over quota"),
  );
  await repo.commit({ "db/templates/plain.yaml": null });
  expect((await synced(setpoint, 1)).message).toContain("keeping a copy");
  expect(await fates(cluster, secret("plain"))).toEqual(["member"]);
});
