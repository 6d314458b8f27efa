import { range } from "es-toolkit";
import getPort from "get-port";
import type { Locator, Page } from "playwright-core";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { expect } from "../harness/fixtures.ts";
import { clusterRole, configMap, roleBinding, service } from "../harness/objects.ts";
import { text } from "../harness/page.ts";
import { CLOSED, release, stage } from "../harness/stages.ts";
import { anchor, synced } from "../harness/story.ts";

const names = (page: Page) => expect.poll(() => page.getByRole("rowheader").allTextContents());
const focused = (page: Page) => text(page.locator(":focus"));
const row = (page: Page, name: string) => page.locator("tbody", { has: page.getByTitle(name, { exact: true }) });
const isCut = (locator: Locator) =>
  locator.evaluateAll((all) => all.some((it) => it.scrollWidth > it.clientWidth || it.scrollHeight > it.clientHeight));

const LONG = ["blue", "green"].map((it) => `payments-reconciliation-service-europe-west-${it}`);

test("the graph draws what each agent waits for, and a box leads to its own syncs", async ({
  browser,
  repo,
  setpoint,
}) => {
  const workers = range(7).map((n) => `worker-${n}`);
  const rollout = (index: number) => ({ step: { of: "web", index } });
  const declare = (gates = {}) => [
    stage("ill"),
    stage("base"),
    stage("nightly", { dependsOn: ["ill"], ...gates }),
    ...workers.map((name) => stage(name, { dependsOn: ["base"] })),
    stage("both", { dependsOn: ["base", "late"] }),
    ...LONG.map((name) => stage(name, { dependsOn: ["base", "canary"] })),
    stage("canary", rollout(1)),
    stage("rest", { ...rollout(2), soak: "2h" }),
  ];
  const all = [...declare().map(({ name }) => name), "late"];
  await repo.commit(release(all, "1"));
  setpoint.configure([...declare(), stage("late")].filter(({ name }) => name !== "rest"));
  await synced(setpoint);
  await repo.commit({ ...release(["nightly", "both"], "2"), ...release(["ill"], "2", "crashed") });
  const cycle = [
    stage("ping", { path: "base", dependsOn: ["pong"] }),
    stage("pong", { path: "base", dependsOn: ["ping"] }),
  ];
  // No agent runs late from here on. It stays Synced and Healthy, at the first commit.
  setpoint.configure([...declare({ windows: CLOSED }), ...cycle]);
  await setpoint.start();
  const { page, problems } = await browser.open(
    `${(await startUi(setpoint, "-n", setpoint.namespace)).url}&view=graph`,
  );

  await text(page.getByTitle(/^ill/).first()).toContain("Degraded");
  await text(page.locator("a[title^=nightly]")).toContain("WindowClosed");
  await text(page.locator("a[title^=late]")).toContain("Healthy");
  await expect
    .poll(async () => (await page.locator(".edge.blocking title").allTextContents()).toSorted())
    .toEqual(["both waits for late", "ping waits for pong", "pong waits for ping", "rest waits for step 2 of web"]);
  await text(page.locator(".edge.step title")).toContain("step 2 of web comes after canary");
  await text(page.getByRole("list", { name: "Legend" })).toContain("Waits for it now");
  for (const name of LONG) await text(page.locator(".box strong")).toContain(name);
  expect(await isCut(page.locator("a.box"))).toBe(false);

  // Others come after base too, and are in the same state.
  await page.getByRole("link", { name: /^7 syncs/ }).press("Enter");
  await names(page).toEqual(workers);
  await page.goBack();
  await focused(page).toContain("7 syncs");
  expect(problems).toEqual([]);
});

test("the list shows who declares whom and what each plan would change, and finds whatever it shows", async ({
  browser,
  repo,
  setpoint,
  ns,
}) => {
  const define = (name: string, more = {}) =>
    configMap(
      name,
      { "sync.yaml": JSON.stringify({ ...stage(name, more), repo: repo.url, targetNamespace: ns, interval: "1s" }) },
      { namespace: setpoint.namespace, labels: { "setpoint.dev/definition": "true" } },
    );
  setpoint.configure({ name: "root", path: "root" }, { allowDefinitions: true });
  const shop = [
    define("billing", { apply: "manual", labels: { tier: "gold" } }),
    define("db", { labels: { tier: "gold" } }),
    define("mail", { labels: { tier: "tin" } }),
    define("typo", { pathh: "." }),
    define("web"),
  ];
  const first = await repo.commit({
    "root/a.yaml": [define("shop"), ...LONG.map((name) => define(name))],
    "shop/a.yaml": shop,
    ...release(["billing", "db", "mail", "web", ...LONG], "1"),
  });
  await setpoint.start();
  for (const name of ["db", "mail", "web"]) await setpoint.reaches(first, name);
  await setpoint.cli("suspend", "mail", "--reason", "Ask Dana", "-n", setpoint.namespace);
  const crashed = ["front", "sessions"].map((name) => configMap(name, { state: "crashed" }));
  const ports = ["reader", "writer"].map((name) => [`db/${name}-port.yaml`, service(name, { port: 99_999 })]);
  const second = await repo.commit({ ...Object.fromEntries(ports), "web/more.yaml": crashed }, "Start the sale");
  const { page, problems } = await browser.open((await startUi(setpoint, "-n", setpoint.namespace)).url);

  const below = ["db", "typo", "billing", "web", "mail"];
  await names(page).toEqual(["root", "shop", ...below, ...LONG]);
  await text(row(page, "db")).toMatch(new RegExp(`Tried ${second.slice(0, 7)}.*must be between`));
  expect(await isCut(page.locator("tbody .name, .why td"))).toBe(false);
  for (const key of ["j", "j", "ArrowLeft"]) await page.keyboard.press(key);
  await names(page).toEqual(["root", "shop", ...LONG]);
  await text(row(page, "shop")).toContain("Declares 5 syncs, 4 need attention");

  const finds = {
    // The message of web quotes its health rule.
    failed: ["db", "typo", "web"],
    degraded: ["web"],
    "ask dana": ["mail"],
    "db/writer-port.yaml": ["db"],
    sessions: ["web"],
    [`tried ${second.slice(0, 7)}`]: ["db"],
  };
  for (const [words, found] of Object.entries(finds)) {
    await page.getByRole("searchbox").fill(words);
    await names(page).toEqual(found);
  }
  await page.getByRole("searchbox").clear();
  await row(page, "shop").getByRole("link").press("ArrowRight");

  await page.getByRole("button", { name: "Labels" }).press("Enter");
  for (const key of ["Tab", "ArrowDown"]) await page.keyboard.press(key);
  await names(page).toHaveLength(9);
  await page.keyboard.press("Space");
  await names(page).toEqual(["db", "billing"]);
  await focused(page).toBe("tier=gold 2");

  await page.getByRole("button", { name: "Awaits approval 1" }).click();
  await names(page).toEqual(["billing"]);
  await text(row(page, "billing")).toContain(`Start the salecreate 1create ConfigMap ${ns}/billing`);

  const third = await repo.commit({ README: "Touches nothing" });
  await page.getByRole("button", { name: "Awaits approval 1" }).click();
  await page.getByRole("button", { name: /^tier=gold/ }).click();
  await text(row(page, "db")).toContain(`Tried ${third.slice(0, 7)}`);
  await page.getByRole("searchbox").fill(second.slice(0, 7));
  await names(page).toEqual(["db", "web"]);
  expect(problems).toEqual([]);
});

test("Back, a reload and the breadcrumb lead to the same row, place and filters", async ({
  browser,
  repo,
  cluster,
  setpoint,
}) => {
  await repo.commit(anchor);
  await synced(setpoint);
  const { data, metadata } = (await cluster.get(setpoint.statusRef()))!;
  await Promise.all(
    range(200).map((n) => {
      const labels = { ...metadata.labels, "setpoint.dev/sync": `shop-${n}` };
      return cluster.create(configMap(`shop-${n}-status`, data, { namespace: setpoint.namespace, labels }));
    }),
  );
  const { page, problems } = await browser.open((await startUi(setpoint, "-n", setpoint.namespace)).url);
  await page.getByRole("searchbox").fill("shop-");
  const link = page.getByRole("link", { name: "shop-169", exact: true });
  await expect.poll(() => page.evaluate("scrollBy(0, 9000)").then(() => link.count())).toBe(1);
  await link.focus();
  const top = async () => Math.round((await link.boundingBox())!.y);
  const before = await top();

  const open = async () => {
    await page.keyboard.press("Enter");
    await text(page.getByRole("heading", { level: 1 })).toContain("shop-169");
  };
  const ways = [
    () => open().then(() => page.goBack()),
    () => page.reload(),
    async () => {
      await open();
      await page.getByRole("link", { name: /^History/ }).click();
      await page.reload();
      await page.getByRole("heading").getByRole("link", { name: "Syncs" }).click();
    },
  ];
  for (const way of ways) {
    await way();
    await focused(page).toBe("shop-169");
    expect(await top()).toBe(before);
    expect(await page.getByRole("searchbox").inputValue()).toBe("shop-");
  }
  await page.keyboard.press("j");
  await focused(page).toBe("shop-170");
  expect(problems).toEqual([]);
});

test("one who may not read Leases is told that the agent is unknown", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  setpoint,
  ns,
}) => {
  const agent = await setpoint.start();
  await setpoint.reaches(await repo.commit(anchor));
  await agent.kill();
  const guest = controlPlane.claimGuest();
  await cluster.create(
    clusterRole(ns, [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list", "watch"] }]),
  );
  await cluster.create(roleBinding("reader", ns, { kind: "User", name: guest }, { namespace: setpoint.namespace }));
  const flags = ["-n", setpoint.namespace, "--kubeconfig", controlPlane.kubeconfig(guest)];
  await expect
    .poll(() => setpoint.cli("status", ...flags))
    .toMatchObject({ code: 0, stderr: expect.stringContaining("The agent is unknown. You may not read Leases") });

  const { page } = await browser.open((await startUi(setpoint, ...flags)).url);
  for (const view of ["Syncs", "Revisions"]) {
    await page.getByRole("link", { name: view }).click();
    await text(page.getByRole("region", { name: "The agent is unknown" })).toContain("You may not read Leases");
    await text(page.getByRole("table", { name: view })).toContain("Synced?Healthy?");
  }
});

test("after a restart on the same port, an old address takes nothing from the tabs that work", async ({
  browser,
  setpoint,
}) => {
  const flags = ["-n", setpoint.namespace, "--port", String(await getPort({ host: "127.0.0.1" }))];
  const old = await startUi(setpoint, ...flags);
  const { page: first } = await browser.open(old.url);
  const isLive = (page: Page) => text(page.locator(".pulse")).toBe("Live");
  const openBeside = async (url: string) => {
    const opening = first.waitForEvent("popup");
    await first.evaluate(`void open(${JSON.stringify(url)}, "", "noopener")`);
    return opening;
  };
  await isLive(first);
  await old.stop();
  const fresh = await startUi(setpoint, ...flags);
  await text(first.getByRole("heading")).toBe("This page needs its token");

  const working = await openBeside(fresh.url);
  await isLive(working);
  await isLive(await openBeside(old.url));
  await working.reload();
  await isLive(working);
  await isLive(first);
});
