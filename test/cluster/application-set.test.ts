import { onTestFinished } from "vitest";
import { syncNameOf } from "../../src/model/interpreted.ts";
import { applicationSet, clusterSecret, OWN_SERVER } from "../harness/application-sets.ts";
import { expect, test } from "../harness/fixtures.ts";
import { configMap, namespace } from "../harness/objects.ts";
import { fates, synced, uidOf } from "../harness/story.ts";

const ROOT = { path: "root", interpret: ["argocd"] };
const SOON = { removalDelay: "100ms" };
const syncOf = (kind: string, name: string, ns: string) =>
  syncNameOf({ group: "argoproj.io", kind, namespace: ns, name });

const template = (name: string, source: object, destination: object) => ({
  metadata: { name },
  spec: { project: "default", source, destination, syncPolicy: { automated: { prune: true } } },
});

test.beforeEach(async ({ cluster, ns }) => {
  await cluster.apply(namespace(ns));
});

test("a set's Applications come and go with their folders, and all stay while it cannot be made", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const spec = {
    goTemplate: true,
    generators: [{ git: { repoURL: repo.url, revision: "HEAD", directories: [{ path: "apps/*" }] } }],
    template: template(
      "{{ normalize .path.basename }}",
      { repoURL: repo.url, path: "{{.path.path}}" },
      { server: OWN_SERVER, namespace: ns },
    ),
  };
  const [web, db, cache] = ["web", "db", "cache"].map((name) => configMap(name));
  setpoint.configure(ROOT, SOON);
  const first = await repo.commit({
    "root/set.yaml": applicationSet("apps", ns, spec),
    "apps/Web/a.yaml": web,
    "apps/db/a.yaml": db,
  });
  await setpoint.start();
  for (const name of ["web", "db"]) await setpoint.reaches(first, syncOf("Application", name, ns));
  const uid = await uidOf(cluster, web);

  const clash = await repo.commit({ "apps/web/a.yaml": cache, "apps/db/a.yaml": null });
  expect(await setpoint.fails(clash, syncOf("ApplicationSet", "apps", ns))).toMatchObject({
    message: expect.stringContaining("the Application web twice"),
  });
  expect(await fates(cluster, web, db, cache)).toEqual(["member", "member", "gone"]);

  await repo.commit({ "apps/web/a.yaml": null, "apps/cache/a.yaml": cache });
  await expect.poll(() => fates(cluster, web, db, cache)).toEqual(["member", "gone", "member"]);
  expect(await uidOf(cluster, web)).toBe(uid);
});

test("a label on the cluster's Secret turns an Application on, and preserved objects outlast it", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const set = applicationSet("addon", ns, {
    syncPolicy: { preserveResourcesOnDeletion: true },
    generators: [{ clusters: { selector: { matchLabels: { addon: "true" } } } }],
    template: template(
      "addon-{{name}}",
      { repoURL: repo.url, path: "{{metadata.annotations.folder}}" },
      { name: "{{name}}", namespace: ns },
    ),
  });
  const label = (addon: string) =>
    cluster.apply(clusterSecret("home", ns, { labels: { addon }, annotations: { folder: "addon" } }));
  const [page, app] = [configMap("page"), syncOf("Application", "addon-home", ns)];
  await label("false");
  setpoint.configure(ROOT, SOON);
  const commit = await repo.commit({ "root/set.yaml": set, "addon/a.yaml": page });
  await setpoint.start();
  await setpoint.reaches(commit, syncOf("ApplicationSet", "addon", ns));
  expect(await fates(cluster, page)).toEqual(["gone"]);

  await label("true");
  await setpoint.reaches(commit, app);
  await label("false");
  await expect.poll(() => fates(cluster, page)).toEqual(["free"]);
});

test("deleting the cluster's Secret deletes nothing, also after a restart", async ({ repo, cluster, setpoint, ns }) => {
  const clusters = { matchLabels: { addon: "true" } };
  const set = applicationSet("addon", ns, {
    generators: [{ clusters: { selector: clusters } }],
    template: template("addon", { repoURL: repo.url, path: "addon" }, { server: OWN_SERVER, namespace: ns }),
  });
  const generator = { repo: repo.url, clusters, name: "own-{{name}}", path: "own", targetNamespace: ns };
  const home = (labels: object) => clusterSecret(ns, "argocd", { labels });
  const [page, own, name] = [configMap("page"), configMap("own"), syncOf("ApplicationSet", "addon", ns)];
  await cluster.apply(namespace("argocd"));
  await cluster.apply(home({ addon: "true" }));
  onTestFinished(() => cluster.delete(home({})));
  const generators = [{ ...generator, onRemoval: "prune" }];
  setpoint.configure(ROOT, { ...SOON, clusterNamespaces: ["argocd"], generators });
  const first = await repo.commit({ "root/set.yaml": set, "addon/a.yaml": page, "own/a.yaml": own });
  const agent = await setpoint.start();
  for (const it of [syncOf("Application", "addon", ns), `own-${ns}`]) await setpoint.reaches(first, it);

  await cluster.delete(home({}));
  expect((await setpoint.fails(first, name)).message).toContain(`The Secret argocd/${ns}`);
  await agent.stop();
  const second = await repo.commit({ "a.txt": "" });
  await setpoint.start();
  await setpoint.fails(second, name);
  await setpoint.until("be kept", ({ message }) => message?.includes(`the cluster ${ns} is not declared`), `own-${ns}`);
  expect(await fates(cluster, page, own)).toEqual(["member", "member"]);

  await cluster.apply(home({}));
  await expect.poll(() => fates(cluster, page, own)).toEqual(["gone", "gone"]);
});

test("a generator of the settings follows the files that list its syncs", async ({ repo, cluster, setpoint, ns }) => {
  const [web, db] = ["web", "db"].map((name) => configMap(name));
  const generator = {
    repo: repo.url,
    files: ["fleet/*.yaml"],
    name: "{{app}}",
    path: "apps/{{app}}",
    targetNamespace: ns,
    interval: "100ms",
    onRemoval: "prune",
  };
  setpoint.configure({ path: "root" }, { ...SOON, generators: [generator] });
  const files = { "root/a.yaml": configMap("root"), "apps/web/a.yaml": web, "apps/db/a.yaml": db };
  const first = await repo.commit({ ...files, "fleet/all.yaml": "[{app: web}, {app: db}]" });
  await setpoint.start();
  for (const name of ["web", "db"]) await setpoint.reaches(first, name);

  await setpoint.reaches(await repo.commit({ "fleet/all.yaml": "[{app: web}" }), "db");
  await repo.commit({ "fleet/all.yaml": "[{app: web, note: edited}]" });
  await expect.poll(() => fates(cluster, web, db)).toEqual(["member", "gone"]);
});

test("an account that may not list the cluster's Secret fails, and does not find no cluster", async ({
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  await cluster.apply(clusterSecret("home", ns, { annotations: { zone: "canary" } }));
  const each = [{ of: { clusters: {} }, template: configMap("{{name}}", { zone: "{{metadata.annotations.zone}}" }) }];
  await repo.commit({ "a.txt": "" });
  setpoint.configure({ serviceAccount: `${ns}/nobody`, allowEmpty: true, generate: { each, clustersIn: [ns] } });
  await synced(setpoint, 1);
  expect(setpoint.output()).toContain(`Let ${ns}/nobody list them`);
  expect(setpoint.output()).not.toContain("canary");
});

test("check stands in for the cluster, and gives each set that fails its own reason", async ({ repo, setpoint }) => {
  const source = { repoURL: repo.url, path: "addon" };
  const made = template("addon-{{metadata.labels.env}}", source, { name: "{{name}}", namespace: "a" });
  const folders = { git: { repoURL: repo.url, directories: [{ path: "*" }] } };
  const sets = [
    applicationSet("waits", "argocd", { generators: [folders], template: { ...made, spec: { project: "later" } } }),
    applicationSet("wrong", "argocd", { generators: [{ list: { elements: [{ n: 1 }] } }], template: made }),
    applicationSet("works", "argocd", {
      generators: [{ clusters: { selector: { matchLabels: { on: "true" } } } }],
      template: made,
    }),
  ];
  await repo.commit({ "root/sets.yaml": sets, "addon/a.yaml": configMap("page") });
  const { stdout } = await setpoint.cli(
    "check",
    "--repo",
    repo.url,
    "--path",
    "root",
    "--interpret",
    "argocd",
    "-o",
    "json",
  );
  const errors = Object.fromEntries(JSON.parse(stdout).syncs.map((it) => [it.object, it.errors]));
  expect(errors).toMatchObject({
    "ApplicationSet argocd/waits": [expect.stringContaining("AppProject argocd/later")],
    "ApplicationSet argocd/wrong": [expect.stringContaining("must be text")],
    "Application argocd/addon-unknown-env": [],
  });
});
