import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { browserFixture } from "../harness/browser-fixture.ts";
import { startUi, type Browser } from "../harness/browser.ts";
import { builtCommand, expect } from "../harness/fixtures.ts";
import { clusterRole, configMap, roleBinding } from "../harness/objects.ts";
import { ANY_PORT, scrape, urlOf } from "../harness/on-call.ts";
import { text } from "../harness/page.ts";
import { run } from "../harness/processes.ts";
import { test as base } from "../harness/remotes.ts";
import { command, stage, takes, versionOf, waits } from "../harness/stages.ts";
import { inTerminal } from "../harness/terminal.ts";

const test = base.extend<{ browser: Browser }>({ browser: [browserFixture, { scope: "file" }] });
const cells = (table: string) =>
  table
    .trim()
    .split("\n")
    .map((line) => line.split(/ {2,}/));

/** One app under three names in three clusters, and another that is only in the west. */
async function threeClusters({ repo, cluster, east, west, setpoint }, topLevel = {}) {
  for (const it of [east, west]) await cluster.apply(it.secret());
  const syncs = [
    { name: "canary", path: "shop" },
    { name: "shop-eu", path: "shop", cluster: "east" },
    { name: "store", path: "shop", cluster: "west" },
    { name: "mail", path: "mail", cluster: "west" },
  ];
  setpoint.configure(syncs, topLevel);
  const first = await repo.commit(
    { "shop/a.yaml": configMap("shop", { version: "1" }), "mail/a.yaml": configMap("mail") },
    "Open the shop",
  );
  const agent = await setpoint.start();
  await Promise.all(syncs.map(({ name }) => setpoint.reaches(first, name)));
  async function loseWest() {
    west.cutOff();
    for (const name of ["store", "mail"]) await setpoint.fails(undefined, name);
    const second = await repo.commit({ "shop/a.yaml": configMap("shop", { version: "2" }) }, "Start the sale");
    for (const name of ["canary", "shop-eu"]) await setpoint.reaches(second, name);
    return second.slice(0, 7);
  }
  return { agent, first: first.slice(0, 7), loseWest };
}

test("status and the metrics say what runs in which cluster, and which is lost", async ({
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  const { agent, first, loseWest } = await threeClusters({ repo, cluster, east, west, setpoint }, { listen: ANY_PORT });
  const second = await loseWest();
  const here = ["-n", setpoint.namespace];
  const status = (...args: string[]) => setpoint.cli("status", ...here, ...args);
  const json = async (...args: string[]) => JSON.parse((await status("-o", "json", ...args)).stdout);

  const listed = await status();
  expect(cells(listed.stdout).map((it) => [it[0], it[2], it[6]])).toEqual([
    ["NAME", "HEALTH", "CLUSTER"],
    ["mail", "Unknown", "west"],
    ["store", "Unknown", "west"],
    ["shop-eu", "Healthy", "east"],
    ["canary", "Healthy", "in-cluster"],
  ]);
  const { screen } = await inTerminal(builtCommand(), setpoint, { columns: 100 }, ["status", ...here]).exited;
  expect(stripVTControlCharacters(screen)).toMatch(
    /west {2}Unreachable, 2 syncs, 2 need attention\nLost \w+ ago\. Cannot reach[^]*east {2}Reachable, 1 sync\n {2}shop-eu/,
  );
  expect(screen.match(/Cannot reach/g)).toHaveLength(1);

  const namesIn = async (...args: string[]) => (await json(...args)).map((it) => `${it.cluster} ${it.name}`);
  expect(await namesIn("--cluster", "*st,!w*")).toEqual(["east shop-eu"]);
  expect(await namesIn("--cluster", "in-cluster")).toEqual(["in-cluster canary"]);
  expect(await namesIn("-l", "setpoint.dev/cluster=west")).toEqual(["west mail", "west store"]);
  expect((await status("--cluster", "north")).stderr).toContain("Those with syncs are: east, in-cluster, west.");
  expect(await status("mail", "--revisions")).toMatchObject({ code: 2, stderr: expect.stringContaining("not both") });
  expect(await json("--summary")).toMatchObject([
    { name: "west", state: "Unreachable", syncs: 2, attention: 2, outage: { reason: "ClusterUnreachable" } },
    { name: "east", state: "Reachable", syncs: 1, attention: 0 },
    { name: "in-cluster", state: "Reachable" },
  ]);
  expect(cells((await status("--revisions")).stdout)).toEqual([
    ["APP", "REVISION", "HEALTH", "WHERE", "MESSAGE"],
    ["mail", first, "Unknown", "west", "! unreachable"],
    ["shop", second, "Healthy", "east, in-cluster", "-"],
    ["shop", first, "Unknown", "west", "! unreachable; behind"],
  ]);
  expect(await json("--revisions", "--cluster", "west")).toMatchObject([
    { name: "mail" },
    { name: "shop", groups: [{ version: first, isBehind: true, places: [{ cluster: "west", sync: "store" }] }] },
  ]);
  expect((await status("store")).stdout).toMatch(
    /^store {2}Failed, health unknown[^]*Cluster +west at https:\S+, lost/,
  );

  const url = await urlOf(agent, "metrics");
  const metrics = await scrape(url);
  expect(metrics).toMatchObject({
    'setpoint_cluster_reachable{cluster="east"}': 1,
    'setpoint_cluster_reachable{cluster="west"}': 0,
    'setpoint_cluster_syncs{cluster="west"}': 2,
    'setpoint_sync_outage{sync="store",cluster="west"}': 1,
    'setpoint_sync_health{sync="canary",health="Healthy"}': 1,
    [`setpoint_sync_revision_info{sync="shop-eu",cluster="east",revision="${second}",chart=""}`]: 1,
    'setpoint_cluster_api_requests_total{cluster="west",code="none"}': expect.any(Number),
  });
  expect(Object.keys(metrics).filter((it) => /sync_health.*west|^setpoint_api_req.*none/.test(it))).toEqual([]);
  await run("promtool", ["check", "metrics"], { stdin: await (await fetch(`${url}/metrics`)).text() });

  await agent.stop();
  expect((await json("--summary")).map(({ state }) => state)).toEqual(["Unknown", "Reachable", "Unknown"]);
});

test("the page groups by cluster, tells an outage once, and reads a sync's members where they are", async ({
  browser,
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  const { first, loseWest } = await threeClusters({ repo, cluster, east, west, setpoint });
  const ui = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems, received } = await browser.open(ui.url);
  const names = expect.poll(() => page.getByRole("rowheader").allTextContents());
  await names.toEqual(["shop-eu", "canary", "mail", "store"]);
  await page.getByLabel("Filter by cluster").selectOption("west");
  await names.toEqual(["mail", "store"]);

  // The agent's own cluster has no such object.
  await page.getByRole("link", { name: "mail" }).click();
  await text(page.getByRole("treeitem")).toContain("ConfigMap mail");
  await text(page.locator(".facts")).toContain(west.kubeconfig().clusters[0].cluster.server);
  await setpoint.cli("suspend", "mail", "-n", setpoint.namespace);
  await west.cluster.patch(configMap("mail"), { data: { key: "edited-in-the-west" } });
  await page.getByRole("link", { name: "Pending" }).click();
  await text(page.locator(".changes")).toContain("edited-in-the-west");
  await setpoint.cli("resume", "mail", "-n", setpoint.namespace);
  await page.getByRole("link", { name: /^Members/ }).click();

  const second = await loseWest();
  await text(page.locator(".empty")).toContain("The members cannot be read");
  expect(await page.getByRole("treeitem").count()).toBe(0);
  await text(page.locator(".badges")).toBe("FailedUnknown");
  await page.getByRole("link", { name: "Revisions" }).click();
  await text(page.locator(".revisions tbody tr")).toBe(
    [
      `mailwest${first} Open the shopFailedUnknownunreachable`,
      `shopeastin-cluster${second} Start the saleSyncedHealthy`,
      `west${first} Open the shopFailedUnknownunreachable; behind`,
    ].join("\n"),
  );
  await page.getByRole("link", { name: "Syncs" }).click();
  await names.toEqual(["mail", "store", "shop-eu", "canary"]);
  expect((await page.locator("main").textContent())!.match(/Cannot reach/g)).toHaveLength(1);

  await page.getByRole("link", { name: "mail" }).click();
  west.proxy.intercept();
  await text(page.getByRole("treeitem")).toContain("ConfigMap mail");
  expect(problems).toEqual([]);
  expect(received.join()).not.toContain(west.plane.token(west.user));
});

test("a viewer who may not read a cluster's Secret needs a context that leads to that very cluster", async ({
  browser,
  controlPlane,
  ns,
  repo,
  cluster,
  east,
  west,
  setpoint,
}) => {
  const { agent } = await threeClusters({ repo, cluster, east, west, setpoint });
  const [guest, there] = [controlPlane.claimGuest(), { namespace: setpoint.namespace }];
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list", "watch"] }];
  await cluster.apply(clusterRole(ns, rules));
  await cluster.apply(roleBinding("viewer", ns, { kind: "User", name: guest }, there));
  const more = join(setpoint.home, "more-contexts");
  setpoint.env.KUBECONFIG = [controlPlane.kubeconfig(guest), more].join(delimiter);
  const ui = await startUi(setpoint, "-n", setpoint.namespace);
  const { page } = await browser.open(`${ui.url}&sync=shop-eu`);
  await text(page.locator(".empty")).toMatch(/no way into the cluster east\. Its Secret: .*Add a context for https:/);

  const own = east.plane.claimUser();
  const audited = east.plane.markAudit(own);
  const server = east.kubeconfig().clusters[0].cluster.server;
  writeFileSync(more, readFileSync(east.plane.kubeconfig(own, { server }), "utf8").replaceAll("throwaway", "mine"));
  await text(page.getByRole("treeitem")).toContain("ConfigMap shop");
  expect(await audited()).not.toEqual([]);

  await agent.stop();
  east.leadTo(west);
  await page.reload();
  await text(page.locator(".empty")).toContain("Your context mine leads to another cluster.");
});

test("a stage shows what it waits for and until when, and the page promotes it past its soak", async ({
  browser,
  repo,
  cluster,
  east,
  setpoint,
}) => {
  await cluster.apply(east.secret());
  const prod = stage("prod", { path: "shop/prod", cluster: "east", promoteFrom: ["staging"], soak: "2h" });
  setpoint.configure([stage("staging", { path: "shop/staging" }), prod]);
  const version = (it: string) => ({
    "shop/staging/a.yaml": configMap("staging", { version: it }),
    "shop/prod/a.yaml": configMap("prod", { version: it }),
  });
  const first = await repo.commit(version("one"), "Open the shop");
  await setpoint.start();
  await waits(setpoint, "prod", "Soaking", first);
  const ui = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems } = await browser.open(`${ui.url}&view=graph`);
  await expect.poll(() => page.locator(".edge.promotion.blocking").count()).toBe(1);
  await page.getByTitle("prod, after staging").click();
  await text(page.getByRole("region", { name: "Soaking" })).toContain("(in 2h).");
  await page.getByRole("button", { name: "Promote" }).click();
  const dialog = page.getByRole("dialog");
  await text(dialog).toMatch(
    /Open the shop.*passes over 1 gate.*soak staging has been Healthy.*ConfigMap.*version: one/s,
  );
  await dialog.getByRole("button", { name: "Promote" }).click();
  await takes(setpoint, "prod", first);
  expect(await versionOf(east.cluster, "prod")).toBe("one");

  const second = await repo.commit(version("two"));
  await waits(setpoint, "prod", "Soaking", second);
  const [old, fresh] = [first, second].map((it) => it.slice(0, 7));
  const wait = `behind; Soaking (${fresh} in staging), ends in 2h`;
  expect(cells((await command(setpoint, "status --revisions")).stdout).slice(1)).toEqual([
    ["shop/*", fresh, "Healthy", "in-cluster", "-"],
    ["shop/*", old, "Healthy", "east", wait],
  ]);
  expect((await command(setpoint, "status prod")).stdout).toMatch(
    /Promoted +from staging\nSoak +2h\n[^]*\(in 2h\)[^]*passed over.*\n +- soak: /,
  );
  await page.getByRole("link", { name: "Revisions" }).click();
  await text(page.getByRole("table")).toContain(wait);
  await text(page.locator("td.where")).toBe("Stage 1in-cluster\nStage 2east");
  await page.getByRole("searchbox").fill("behind");
  await text(page.locator("td.where")).toBe("Stage 2east");
  expect(problems).toEqual([]);
});

test("the page runs no program that a cluster's Secret names, and falls back on the settings", async ({
  browser,
  repo,
  cluster,
  east,
  setpoint,
}) => {
  await cluster.apply(east.secret());
  setpoint.configure({ cluster: "east" });
  const commit = await repo.commit({ "a.yaml": configMap("shop") });
  const agent = await setpoint.start();
  await setpoint.reaches(commit);
  await agent.stop();
  const [config, mark] = [east.kubeconfig(), join(setpoint.home, "has-run")];
  config.users[0].user = { exec: { apiVersion: "client.authentication.k8s.io/v1", command: "touch", args: [mark] } };
  await cluster.apply(east.secret({}, { config }));
  const open = async () =>
    (await browser.open(`${(await startUi(setpoint, "--config", setpoint.config)).url}&sync=app`)).page;
  await text((await open()).locator(".empty")).toMatch(/Its Secret: Cannot use the cluster .*execPlugins/);

  setpoint.configure(
    { cluster: "east" },
    { clusters: [{ name: "east", kubeconfig: { file: east.proxy.kubeconfig } }] },
  );
  await text((await open()).getByRole("treeitem")).toContain("ConfigMap shop");
  expect(existsSync(mark)).toBe(false);
});
