import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Locator, Page } from "playwright-core";
import { vi } from "vitest";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { startMiddlebox } from "../harness/middlebox.ts";
import { clusterRole, configMap, roleBinding, secret, serviceAccount } from "../harness/objects.ts";
import { anchor, synced } from "../harness/story.ts";
import { waitFor } from "../harness/wait.ts";

// These tests mostly wait, so they run side by side.
vi.setConfig({ maxConcurrency: 7 });

function shows(locator: Locator, wanted: string | RegExp) {
  const text = async () => (await locator.allTextContents()).join("\n");
  return waitFor(String(wanted), async () => (await text()).match(wanted), { explain: text, intervalMs: 100 });
}

async function isOutOfDate(page: Page, why: string) {
  await shows(page.getByRole("alert"), why);
  await shows(page.locator(".pulse"), "Disconnected");
}

const isLive = (page: Page) => shows(page.locator(".pulse"), "Live");
const READING = { verbs: ["get", "list", "watch"], apiGroups: [""] };

test.concurrent("the agent repairs drift that a dropped watch did not show", async ({
  repo,
  cluster,
  controlPlane,
  setpoint,
  user,
  expect,
  onTestFinished,
}) => {
  const firewall = await startMiddlebox(controlPlane.url, { idleMs: 5000 });
  onTestFinished(firewall.stop);
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(user, { server: firewall.url });
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "a.yaml": configMap("c0", { key: "first" }) }));
  await sleep(6000);
  await cluster.patch(configMap("c0"), { data: { key: "edited" } });
  // Sooner than the 60 s after which a request fails.
  await expect.poll(async () => (await cluster.get(configMap("c0")))!.data.key, { timeout: 55_000 }).toBe("first");
});

test.concurrent("status --watch stays current for one who may list but not watch", async ({
  repo,
  setpoint,
  proxy,
  expect,
}) => {
  await repo.commit(anchor);
  await synced(setpoint);
  let refusals = 0;
  proxy.intercept(({ query, respond }) => {
    if (!query.has("watch")) return;
    refusals++;
    respond(405, "watch is not allowed");
  });
  const watch = setpoint.spawn("status", "--watch", "-n", setpoint.namespace);
  // By then the pauses between tries have grown to their longest.
  await expect.poll(() => refusals, { timeout: 90_000 }).toBeGreaterThan(9);
  expect(watch.stderr()).toBe("");
});

test.concurrent("Pending follows pushes, also those that move no status", async ({ browser, repo, setpoint }) => {
  const push = (key: string) => repo.commit({ "anchor.yaml": configMap("anchor", { key }) });
  await push("first");
  await synced(setpoint);
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page } = await browser.open(`${url}&sync=app&tab=pending`);
  await shows(page.getByRole("main"), "Nothing would change");
  await push("second");
  await shows(page.locator("ins"), "key: second");
  await synced(setpoint);
  await shows(page.getByRole("main"), "Nothing would change");
  await push("third");
  await page.getByRole("button", { name: "Compare again" }).click();
  await shows(page.locator("del, ins"), /key: second[^]*key: third/);
});

test.concurrent("the page says when its command is paused, or the tunnel to it is silent", async ({
  browser,
  repo,
  setpoint,
  expect,
  onTestFinished,
}) => {
  await repo.commit(anchor);
  await synced(setpoint);
  const ui = await startUi(setpoint, "-n", setpoint.namespace);
  const tunnel = await startMiddlebox(ui.url);
  onTestFinished(tunnel.stop);
  const { page, problems } = await browser.open(`${tunnel.url}/${new URL(ui.url).search}&sync=app`);
  await shows(page.getByRole("tree"), "anchor");

  const outages = [
    { name: "paused", begin: () => process.kill(ui.pid, "SIGSTOP"), end: () => process.kill(ui.pid, "SIGCONT") },
    { name: "tunnelled", begin: tunnel.silence, end: tunnel.restore },
  ];
  for (const { name, begin, end } of outages) {
    begin();
    await repo.commit({ [`${name}.yaml`]: configMap(name) });
    await synced(setpoint);
    await isOutOfDate(page, "setpoint ui is not answering");
    expect(await page.getByRole("button", { name: "Suspend" }).isDisabled()).toBe(true);
    end();
    await shows(page.getByRole("tree"), name);
    await isLive(page);
  }
  expect(problems).toEqual([]);
});

test.concurrent("the page and status --watch say when the tunnel to the cluster is silent", async ({
  browser,
  repo,
  controlPlane,
  setpoint,
  user,
  expect,
  onTestFinished,
}) => {
  await repo.commit(anchor);
  await synced(setpoint);
  const tunnel = await startMiddlebox(controlPlane.url);
  onTestFinished(tunnel.stop);
  const flags = ["-n", setpoint.namespace, "--kubeconfig", controlPlane.kubeconfig(user, { server: tunnel.url })];
  const watch = setpoint.spawn("status", "--watch", ...flags);
  const { page } = await browser.open(`${(await startUi(setpoint, ...flags)).url}&sync=app`);
  await shows(page.getByRole("tree"), "anchor");
  await expect.poll(watch.stdout).toContain("Synced");

  tunnel.silence();
  const commit = await repo.commit({ "a.yaml": configMap("unseen") });
  await synced(setpoint);
  await isOutOfDate(page, "The cluster has not answered");
  await expect.poll(watch.stderr).toContain("Out of date: The cluster has not answered");
  tunnel.restore();
  await isLive(page);
  await shows(page.getByRole("tree"), "unseen");
  await expect.poll(watch.stdout).toContain(commit.slice(0, 7));
  expect(watch.stderr()).toContain("Up to date again.");
});

test.concurrent("the page and status --watch say when a right is lost", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  setpoint,
  ns,
  expect,
}) => {
  await repo.commit({ ...anchor, "login.yaml": secret("login") });
  await synced(setpoint);
  const guest = controlPlane.claimGuest();
  await cluster.create(clusterRole(ns, [{ ...READING, resources: ["configmaps", "secrets"] }]));
  const bindings = [ns, setpoint.namespace].map((namespace) =>
    roleBinding("reader", ns, { kind: "User", name: guest }, { namespace }),
  );
  for (const binding of bindings) await cluster.create(binding);
  const flags = ["-n", setpoint.namespace, "--kubeconfig", controlPlane.kubeconfig(guest)];
  await expect.poll(async () => (await setpoint.cli("status", ...flags)).code).toBe(0);
  const watch = setpoint.spawn("status", "--watch", ...flags);
  const { page } = await browser.open(`${(await startUi(setpoint, ...flags)).url}&sync=app`);
  await shows(page.getByRole("tree"), "login");

  await cluster.apply(clusterRole(ns, [{ ...READING, resources: ["configmaps"] }]));
  await shows(page.getByRole("note"), "you may not list them: Secret");
  expect(await page.getByRole("tree").textContent()).not.toContain("login");

  await cluster.delete(bindings[1]);
  await isOutOfDate(page, "You may no longer read the syncs");
  await expect.poll(watch.stderr).toMatch(/Out of date: .*forbidden/);
  await cluster.create(bindings[1]);
  await isLive(page);
  await expect.poll(watch.stderr).toContain("Up to date again.");
});

test.concurrent("the page says when the credentials have lapsed, and takes up new ones", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  setpoint,
  ns,
}) => {
  await repo.commit(anchor);
  await synced(setpoint);
  const subject = { kind: "ServiceAccount", name: "viewer", namespace: ns };
  await cluster.create(roleBinding("viewer", "cluster-admin", subject, { namespace: setpoint.namespace }));
  const tokenFile = join(setpoint.home, "token");
  const logIn = async () => {
    await cluster.create(serviceAccount("viewer"));
    writeFileSync(tokenFile, await cluster.kubectl(["create", "token", "viewer", "-n", ns]));
  };
  await logIn();
  const ui = await startUi(setpoint, "-n", setpoint.namespace, "--kubeconfig", controlPlane.kubeconfig({ tokenFile }));
  const { page } = await browser.open(ui.url);
  await shows(page.getByRole("table"), "Synced");

  await cluster.delete(serviceAccount("viewer"));
  await isOutOfDate(page, "You are no longer logged in");
  await logIn();
  await isLive(page);
});
