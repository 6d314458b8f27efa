import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { startChartServer } from "../harness/chart-server.ts";
import { expect } from "../harness/fixtures.ts";
import { gitRepository, helmRelease, kustomization, source, syncOf } from "../harness/flux.ts";
import { configMap, crd, customResource, namespace } from "../harness/objects.ts";
import { fates, synced } from "../harness/story.ts";

const ROOT = { path: "root", interpret: ["flux"] };

test.beforeEach(async ({ cluster, ns }) => {
  await cluster.apply(namespace(ns));
});

test("diff and render show objects and no copies, before anything has run", async ({ repo, cluster, setpoint, ns }) => {
  const [apps, web] = ["apps", "web"].map((path) => kustomization(path, ns, { path }));
  const definition = crd("Banner", `${ns}.example`);
  const page = configMap("page", {}, { namespace: `${ns}-new` });
  const base = await repo.commit({
    "root/all.yaml": [apps, gitRepository("spare", ns, { url: repo.url })],
    "apps/web.yaml": web,
    "apps/needs.yaml": [namespace(`${ns}-new`), definition],
    "web/page.yaml": [page, customResource(definition, "sale", {}, { namespace: ns })],
  });
  const flags = ["--repo", repo.url, "--path", "root", "--interpret", "flux", "-n", setpoint.namespace];
  const first = await setpoint.cli("diff", ...flags);
  expect(first.stdout).toContain(`create GitRepository ${ns}/spare (root/all.yaml:`);
  expect(first.stdout).toContain(`Kustomization ${ns}/web: nothing → `);
  expect(first.stdout).toContain(`create ConfigMap ${ns}-new/page`);
  expect(first).toMatchObject({ code: 1, stderr: expect.not.stringContaining("error") });
  expect(await fates(cluster, page)).toEqual(["gone"]);
  expect((await setpoint.cli("render", ...flags)).stdout.match(/(?<=^kind: ).*/gm)?.toSorted()).toEqual([
    "Banner",
    "ConfigMap",
    "CustomResourceDefinition",
    "Namespace",
  ]);
  expect((await setpoint.cli("render", `ks/${ns}/web`, ...flags)).stdout).toContain("name: page");

  await repo.commit({ "apps/web.yaml": kustomization("web", ns, { path: "web", prune: false }) });
  const review = await setpoint.cli("diff", "apps", ...flags, "--base", base);
  expect(review.stdout).toMatch(new RegExp(`update Kustomization ${ns}/web[^]*-  prune: true\\n\\+  prune: false`));
  expect(setpoint.output()).not.toContain("setpoint-copy");
});

test("diff tells a removed object from turning interpret off", async ({ repo, setpoint, ns }) => {
  const [web, page] = [kustomization("web", ns, { path: "web" }), configMap("page", {}, { namespace: ns })];
  await repo.commit({ "root/web.yaml": web, "root/a.yaml": configMap("a"), "web/page.yaml": page });
  setpoint.configure(ROOT);
  await synced(setpoint);
  const diff = () => setpoint.cli("diff", "--config", setpoint.config);
  expect(await diff()).toMatchObject({ code: 0 });
  // With no settings at hand, the copies tell that the root interprets.
  const recalled = await setpoint.cli("diff", "-n", setpoint.namespace);
  expect(recalled.code, recalled.stdout + recalled.stderr).toBe(0);
  await repo.commit({ "root/web.yaml": null });
  const removal = (await diff()).stdout;
  expect(removal).toContain(`prune Kustomization ${ns}/web`);
  expect(removal).toContain(`prune ConfigMap ${ns}/page`);
  setpoint.configure({ path: "root" });
  const off = (await diff()).stdout;
  expect(off).toContain("no longer interpreted");
  expect(off).not.toMatch(/^prune /m);
});

test("status, the commands and the page use the names that users gave", async ({ browser, repo, setpoint, ns }) => {
  const other = `${ns}-other`;
  const [apps, web, twin] = [
    kustomization("apps", ns, { path: "apps" }),
    kustomization("web", ns, { path: "web" }),
    kustomization("web", other, { path: "web", shuffle: true }),
  ];
  const page = configMap("page", {}, { namespace: ns });
  const commit = await repo.commit({ "root/a.yaml": apps, "apps/all.yaml": [web, twin], "web/a.yaml": page });
  setpoint.configure(ROOT);
  const agent = await setpoint.start();
  await Promise.all([setpoint.reaches(commit, syncOf(web)), setpoint.fails(undefined, syncOf(twin))]);
  const cli = (...args: string[]) => setpoint.cli(...args, "-n", setpoint.namespace);

  expect((await cli("status")).stdout.match(/^ *\S+/gm)).toEqual([
    "NAME",
    "app",
    `  Kustomization/${ns}/apps`,
    `    Kustomization/${other}/web`,
    `    Kustomization/${ns}/web`,
  ]);
  const choices = `Kustomization/${other}/web, Kustomization/${ns}/web`;
  expect(await cli("status", "web")).toMatchObject({ code: 2, stderr: expect.stringContaining(choices) });
  const { stdout } = await cli("status", `${other}/web`);
  expect(stdout).toContain(`1 not honoured\n  - spec.shuffle of Kustomization ${other}/web.`);
  expect(stdout).toMatch(new RegExp(`^Parent +Kustomization ${ns}/apps$`, "m"));
  expect(await cli("suspend", `kustomization/${ns}/web`)).toMatchObject({ code: 0 });
  expect((await setpoint.status(syncOf(web))).phase).toBe("Suspended");
  expect((await cli("history", "apps")).stdout).toContain(commit.slice(0, 7));

  const tab = await browser.open((await startUi(setpoint, "--config", setpoint.config)).url);
  const labels = ["app", ...[`${ns}/apps`, `${other}/web`, `${ns}/web`].map((it) => `Kustomization ${it}`)];
  await expect.poll(() => tab.page.getByRole("rowheader").allTextContents()).toEqual(labels);
  await tab.page.getByRole("link", { name: labels[1] }).click();
  await tab.page
    .getByRole("treeitem", { name: /^Kustomization web/ })
    .first()
    .waitFor();
  await tab.page.getByRole("link", { name: labels[2] }).click();
  await tab.page.getByText("1 not honoured").waitFor();
  expect(tab.problems).toEqual([]);

  await agent.stop();
  expect((await cli("remove", `${ns}/web`)).stdout).toContain("Removed the sync");
  expect((await cli("status")).stdout).not.toContain(`Kustomization/${ns}/web `);
});

test("a release is reviewed with the values that its tree declares, and sync gets through dependencies between levels", async ({
  repo,
  cluster,
  setpoint,
  ns,
  onTestFinished,
}) => {
  const charts = await startChartServer("web", ["1.0.0"]);
  onTestFinished(() => charts.stop());
  const ks = (path: string, spec: object = {}) => kustomization(path, ns, { path, ...spec });
  const values = (size: number) => configMap("values", { "values.yaml": `size: ${size}` }, { namespace: ns });
  const release = helmRelease("web", ns, { valuesFrom: [{ kind: "ConfigMap", name: "values" }] });
  const last = configMap("last", {}, { namespace: ns });
  const base = await repo.commit({
    "root/all.yaml": [
      ks("apps", { wait: true }),
      ks("infra"),
      ks("last", { dependsOn: [{ name: "apps" }, { name: "values" }] }),
    ],
    "apps/all.yaml": [release, source("HelmRepository", "charts", ns, { url: charts.http })],
    "infra/all.yaml": ks("deeper"),
    "deeper/all.yaml": ks("values"),
    "values/all.yaml": values(1),
    "last/all.yaml": last,
  });
  setpoint.configure(ROOT);
  const diff = (...args: string[]) => setpoint.cli("diff", "--config", setpoint.config, ...args);
  expect(await diff()).toMatchObject({ code: 1, stdout: expect.stringContaining('+  size: "1"') });
  const { stdout, code } = await setpoint.sync();
  expect(code, stdout).toBe(0);
  expect(stdout).toMatch(new RegExp(`^HelmRelease/${ns}/web +Synced`, "m"));
  expect(stdout).not.toContain("setpoint-copy");
  expect(await fates(cluster, last, configMap("web"))).toEqual(["member", "member"]);

  await repo.commit({ "values/all.yaml": values(2) });
  for (const args of [[], ["--base", base]])
    expect((await diff(...args)).stdout).toContain('-  size: "1"\n+  size: "2"');
});

test("install writes interpret into the agent's settings", async ({ repo, setpoint, ns }) => {
  await repo.commit({ "root/web.yaml": kustomization("web", ns, { path: "web" }) });
  const flags = ["--image", "registry.example/setpoint:1", "--repo", repo.url, "--interpret", "flux"];
  expect((await setpoint.cli("install", ...flags)).stdout).toMatch(/interpret:\s+- flux/);
});
