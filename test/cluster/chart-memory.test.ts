import { chart, configMapTemplate, startChartServer } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, deployment, secret } from "../harness/objects.ts";
import { toYaml } from "../harness/repo.ts";
import { synced } from "../harness/story.ts";

const login =
  "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\nstringData:\n  password: {{ randAlphaNum 16 }}x\n";
const guarded = {
  "login.yaml": `{{ if not (lookup "v1" "Secret" .Release.Namespace "login") }}\n${login}{{ end }}`,
  "a.yaml": configMapTemplate("{{ .Release.Name }}"),
};
const zone = `{{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data.zone }}`;

const without = (files) => Object.fromEntries(Object.keys(files).map((path) => [path, null]));

async function loginIn(cluster) {
  const live = await cluster.get(secret("login"));
  return { uid: live?.metadata.uid, password: live?.data.password };
}

test("a Secret that lookup guards outlives the saved output, and moves with its release", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const helm = { releaseName: "shop" };
  setpoint.configure([
    { path: "one", helm },
    { name: "taker", path: "two", helm },
  ]);
  await repo.commit({ ...chart("one/web", guarded), "one/x.yaml": configMap("x"), "two/y.yaml": configMap("y") });
  await synced(setpoint);
  const first = await loginIn(cluster);
  expect(first.password).toBeDefined();

  const kept = await cluster.list({ ...secret("any"), metadata: { namespace: setpoint.namespace } });
  const { metadata } = kept.find((it) => it.metadata.name.startsWith("app-chart-"));
  await cluster.delete({ ...secret("any"), metadata });
  await synced(setpoint);
  expect(await loginIn(cluster)).toEqual(first);

  await repo.commit({ ...without(chart("one/web", guarded)), ...chart("two/web", guarded) });
  await synced(setpoint);
  expect(await loginIn(cluster)).toEqual(first);
  await repo.commit(without(chart("two/web", guarded)));
  await synced(setpoint);
  expect(await cluster.get(secret("login"))).toBeUndefined();
});

test("a chart does not claim what it looks up from a manifest or another release", async ({ repo, setpoint }) => {
  await repo.commit({ "login.yaml": secret("login", { password: "from Git" }) });
  await synced(setpoint);
  await repo.commit(chart("web", guarded));
  await synced(setpoint);
  await repo.commit({ "login.yaml": null });
  await synced(setpoint);
  await synced(setpoint);
  await repo.commit(chart("other", guarded));
  expect((await synced(setpoint)).detail.counts.created).toBe(1);
});

test("holds the prunes of a chart whose folder has moved", async ({ repo, cluster, setpoint }) => {
  const templates = { "a.yaml": configMapTemplate("{{ .Release.Name }}") };
  await repo.commit({ ...chart("db", templates), ...chart("web", templates) });
  await synced(setpoint);
  await repo.commit(without(chart("web", templates)));
  await synced(setpoint);
  expect(await cluster.get(configMap("app-web"))).toBeUndefined();

  await repo.commit({ ...without(chart("db", templates)), ...chart("data/db", templates) });
  expect((await setpoint.sync()).stdout).toContain("the release app-db gave way to app-data--db");
  await repo.commit({ "plain.yaml": configMap("plain") });
  await synced(setpoint);
  expect(await cluster.get(configMap("app-db"))).toBeDefined();
});

test("a range of versions moves on only with a resync", async ({ repo, cluster, setpoint, onTestFinished }) => {
  const server = await startChartServer("shop", ["1.0.0"]);
  onTestFinished(server.stop);
  const data = async () => (await cluster.get(configMap("shop"))).data;
  setpoint.configure({ helm: { repo: server.http, chart: "shop", version: "^1", valuesFiles: ["values.yaml"] } });
  await repo.commit({ "values.yaml": { size: 1 } });
  await synced(setpoint);

  await server.publish("1.1.0");
  await synced(setpoint);
  expect(await data()).toEqual({ version: "1.0.0", size: "1" });
  await repo.commit({ "values.yaml": { size: 2 } });
  await synced(setpoint);
  expect(await data()).toEqual({ version: "1.0.0", size: "2" });
  await setpoint.annotate({ "setpoint.dev/resync": "1" });
  for (const _ of ["resync", "restart"]) await synced(setpoint);
  expect(await data()).toEqual({ version: "1.1.0", size: "2" });
});

test("a new answer to lookup beside a random value draws no password", async ({ repo, cluster, setpoint }) => {
  const checksum = `{{ include (print .Template.BasePath "/login.yaml") . | sha256sum }}`;
  const web = deployment("web", { replicas: 0, container: { env: [{ name: "ZONE", value: "@zone" }] } });
  Object.assign(web.spec.template.metadata, { annotations: { "checksum/secret": "@checksum" } });
  const text = toYaml(web).replace('"@zone"', zone).replace('"@checksum"', checksum);
  const pod = async () => (await cluster.get(web)).spec.template;
  await cluster.apply(configMap("outside", { zone: "east" }));
  await repo.commit(chart("web", { "login.yaml": login, "web.yaml": text }));
  await synced(setpoint);
  const [first, { metadata }] = [await loginIn(cluster), await pod()];
  expect(first.password).toBeDefined();

  await cluster.apply(configMap("outside", { zone: "west" }));
  await synced(setpoint);
  expect(await loginIn(cluster)).toEqual(first);
  expect(await pod()).toMatchObject({ metadata, spec: { containers: [{ env: [{ value: "west" }] }] } });
});
