import type { Locator, Page } from "playwright-core";
import { test } from "../harness/browser-fixture.ts";
import { startUi, type Browser } from "../harness/browser.ts";
import { expect } from "../harness/fixtures.ts";
import {
  clusterRole,
  configMap,
  deployment,
  namespace,
  persistentVolumeClaim,
  roleBinding,
} from "../harness/objects.ts";
import { press, text } from "../harness/page.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { anchor, configMaps, fates, synced } from "../harness/story.ts";

const notice = (page: Page, name: string | RegExp) => page.getByRole("main").getByRole("region", { name });
const short = (commit: string) => commit.slice(0, 7);
/** What only those with nothing but kubectl need. */
const FOR_KUBECTL = /annotation|setpoint\.dev\/|\d{4}-\d\d-\d\dT/;

async function open(browser: Browser, setpoint: Setpoint, query = "sync=app") {
  const { url } = await startUi(setpoint, "-n", setpoint.namespace);
  const tab = await browser.open(`${url}&${query}`);
  const cli = (...args: string[]) => setpoint.cli(...args, "-n", setpoint.namespace);
  /** The page and the command both say it. */
  const bothSay = async (words: string, sync = "app") => {
    await text(tab.page.locator("main .notice")).toContain(words);
    const { stdout } = await cli("status", sync);
    expect(stdout).toContain(words);
    expect(stdout + (await tab.page.getByRole("main").textContent())).not.toMatch(FOR_KUBECTL);
  };
  return { ...tab, cli, bothSay, dialog: tab.page.getByRole("dialog"), toast: tab.page.locator(".toast") };
}

test("a pin says where the cluster is and what becomes of drift", async ({ browser, repo, setpoint }) => {
  const first = await repo.commit(anchor);
  await synced(setpoint);
  const second = await repo.commit({ "b.yaml": configMap("b") });
  await synced(setpoint);
  const { page, cli, bothSay, problems } = await open(browser, setpoint);

  await cli("pin", "app", first, "--yes");
  await bothSay(`The last commit applied in whole is ${short(second)}. It goes there at the next "setpoint sync".`);
  await bothSay('Drift is not repaired between runs of "setpoint sync".');

  let agent = await setpoint.start();
  await setpoint.reaches(first);
  await bothSay(`It stays at ${short(first)} and its settings until it is unpinned. Drift is still repaired.`);

  await cli("suspend", "app", "--reason", "DNS migration");
  await cli("pin", "app", second, "--yes");
  await bothSay(
    `The last commit applied in whole is ${short(first)}. It goes there once it is resumed. Drift is not repaired while it is suspended.`,
  );
  expect((await setpoint.status()).message).toContain("remove the annotation setpoint.dev/suspend");
  expect((await cli("suspend", "app", "--for", "2h")).stdout).toContain("(in 2h)");
  await bothSay("(in 2h)");
  expect((await cli("status")).stdout).not.toMatch(FOR_KUBECTL);

  await agent.stop();
  await cli("resume", "app");
  await bothSay("It goes there once its agent runs again. Drift is not repaired while its agent is not running.");
  await text(notice(page, "The suspension has ended")).toContain("It goes on once its agent runs again.");

  setpoint.configure({ drift: "report" });
  agent = await setpoint.start();
  await setpoint.reaches(second);
  await bothSay("until it is unpinned. Drift is reported, and not repaired.");
  expect(problems).toEqual([]);
});

test("Pending follows the ref of a suspended sync whose settings the page lacks", async ({
  browser,
  repo,
  setpoint,
}) => {
  setpoint.configure({ pruneLimit: "40%" });
  await setpoint.start();
  await setpoint.reaches(await repo.commit(anchor));
  const { page, cli, bothSay } = await open(browser, setpoint, "sync=app&tab=pending");
  await cli("suspend", "app");
  const main = page.getByRole("main");
  await text(main).toMatch(/What it would do once it is resumed.*Compared just now.*Nothing would change/);

  for (const name of ["second", "third"]) {
    const commit = await repo.commit({ [`${name}.yaml`]: configMap(name) }, `Add ${name}`);
    await text(main).toMatch(new RegExp(`Add ${name}.*create ConfigMap \\S+/${name}.*Names only`));
    await bothSay(`Git has moved on to ${short(commit)}.`);
  }
});

test("all of 130 held prunes are tagged, counted and shown before they go", async ({
  browser,
  repo,
  cluster,
  setpoint,
}) => {
  const items = configMaps(130);
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ ...anchor, "items.yaml": items }));
  await setpoint.reaches(await repo.commit({ "items.yaml": null }));
  const { page, cli, dialog, toast, received } = await open(browser, setpoint);
  const scrolledTo = (amount: number, rows: Locator) =>
    expect
      .poll(() =>
        rows
          .last()
          .scrollIntoViewIfNeeded()
          .then(() => rows.count()),
      )
      .toBe(amount);

  await text(page.getByRole("link", { name: /^Members/ })).toBe("Members 131");
  await scrolledTo(130, page.getByRole("treeitem").filter({ hasText: "Held" }));
  await notice(page, "130 prunes held").getByText("126 more").click();
  await scrolledTo(130, notice(page, "130 prunes held").getByRole("listitem"));
  expect((await cli("approve", "app")).stdout.match(/- ConfigMap \S+\/item-\d+/g)).toHaveLength(130);
  expect(JSON.parse((await cli("status", "app", "-o", "json")).stdout).report.held).toHaveLength(130);

  await cli("suspend", "app");
  await notice(page, "Suspended").waitFor();
  expect(received.filter((it) => it.includes("130 prunes held"))).toHaveLength(1);
  await press(page, "Review");
  await text(dialog).toContain("takes effect once it is resumed");
  await scrolledTo(130, dialog.locator(".change"));
  await press(dialog, "Delete 130 objects");
  await text(toast).toContain("The approval is saved, but cannot take effect until app is resumed.");
  await text(notice(page, "130 prunes approved, and not carried out yet")).toContain("once it is resumed");
  expect(await page.getByRole("button", { name: "Review" }).count()).toBe(0);
  expect(await fates(cluster, items[99])).toEqual(["member"]);

  await cli("resume", "app");
  await text(page.getByRole("link", { name: /^Members/ })).toBe("Members 1");
  expect(new Set(await fates(cluster, ...items))).toEqual(new Set(["gone"]));
});

test("an approval says what went, what stays and what is still terminating", async ({
  browser,
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const shared = namespace(`${ns}-shared`);
  const data = persistentVolumeClaim("data");
  const slow = persistentVolumeClaim("slow", { finalizers: ["example.com/backup"] });
  const app = { path: "app", healthIgnore: [{ kind: "PersistentVolumeClaim" }] };
  setpoint.configure([app, { name: "tenant", path: "tenant", dependsOn: ["app"] }]);
  const first = await repo.commit({
    "app/anchor.yaml": configMap("anchor"),
    "app/old.yaml": [shared, data],
    "app/slow.yaml": slow,
    "tenant/b.yaml": configMap("b", {}, { namespace: `${ns}-shared` }),
  });
  await setpoint.start();
  await setpoint.reaches(first, "tenant");
  await setpoint.reaches(await repo.commit({ "app/old.yaml": null }));
  const { page, dialog, toast, bothSay } = await open(browser, setpoint);

  await bothSay("1 of them stays even if approved.");
  await press(page, "Review");
  await press(dialog, "Delete 1 object");
  await text(toast).toBe(`Pruned 1 object. Namespace ${ns}-shared stays, as shown.`);
  expect(await toast.locator(".state").getAttribute("class")).toContain("good");
  expect([await cluster.get(data), await fates(cluster, shared)]).toEqual([undefined, ["member"]]);
  await bothSay("No approval deletes what is held here.");

  await setpoint.reaches(await repo.commit({ "app/slow.yaml": null }));
  await notice(page, "2 prunes held").waitFor();
  await press(page, "Review");
  await press(dialog, "Delete 1 object");
  await text(toast).toMatch(/^Approved\. Not gone yet: PersistentVolumeClaim \S+\/slow, which is terminating/);
  await text(page.getByRole("treeitem").filter({ hasText: "slow" })).toContain("Leaving");
  await cluster.patch(slow, { metadata: { finalizers: null } });
});

test("every unhealthy object leads to its logs, and a rollback that heals nothing is no good news", async ({
  browser,
  repo,
  cluster,
  node,
  setpoint,
  ns,
}) => {
  const image = `${ns}/web`;
  await setpoint.start();
  await repo.commit({ "web.yaml": Array.from({ length: 7 }, (_, at) => deployment(`web-${at}`, { image })) });
  await setpoint.until("be healthy", ({ detail }) => detail?.history[0]?.health === "Healthy");
  await setpoint.reaches(await repo.commit(anchor));
  node.program(image, { lines: ["no database"], exitCode: 3 });
  await cluster.kubectl(["delete", "pods", "--all", "--wait=false"]);
  const { page, cli, dialog, toast } = await open(browser, setpoint);

  const ailing = notice(page, "7 objects are Degraded");
  await ailing.getByText("3 more").press("Enter");
  await expect.poll(() => ailing.getByRole("listitem").count()).toBe(7);
  await ailing.getByRole("link", { name: /^web-6-/ }).press("Enter");
  await page.getByText("no database").first().waitFor();
  expect(Object.fromEntries(new URL(page.url()).searchParams)).toMatchObject({
    object: expect.stringMatching(`^Pod ${ns}/web-6-`),
    part: "logs",
  });
  await page.keyboard.press("Escape");
  expect((await cli("status", "app")).stdout).toMatch(
    /Next\n {2}setpoint logs app .*\n.* events app .*\n.* rollback app/,
  );

  await press(page, "Roll back");
  await press(dialog, "Roll back and delete 1 object");
  await text(toast).toMatch(/^Rolled app back to \w+, but it is not healthy yet\..*is Degraded/);
  expect(await toast.locator(".state").getAttribute("class")).toContain("warn");
});

test("a reader is told before confirming, and a misspelt dependency has its neighbour named", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  setpoint,
  ns,
}) => {
  setpoint.configure([
    { path: "app", dependsOn: ["databse"] },
    { name: "database", path: "database" },
  ]);
  await repo.commit({ "app/a.yaml": configMap("a"), "database/b.yaml": configMap("b") });
  await setpoint.start();
  await setpoint.until("wait", ({ reason }) => reason === "DependencyNotFound");
  const guest = controlPlane.claimGuest();
  const rules = [
    { apiGroups: ["", "coordination.k8s.io"], resources: ["configmaps", "leases"], verbs: ["get", "list", "watch"] },
  ];
  await cluster.create(clusterRole(ns, rules));
  await cluster.create(roleBinding("reader", ns, { kind: "User", name: guest }, { namespace: setpoint.namespace }));
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(guest);
  const { page, dialog, bothSay } = await open(browser, setpoint);

  await text(page.locator(".actions")).toContain("You may only read");
  await press(page, "Suspend");
  await text(dialog.getByRole("alert")).toContain("You may read app but not steer it");
  expect(await dialog.getByRole("button", { name: "Suspend" }).isDisabled()).toBe(true);
  await page.keyboard.press("Escape");

  await bothSay("Did you mean database?");
  await page.locator(".facts").getByRole("link", { name: "databse" }).click();
  await text(page.locator(".empty")).toMatch(
    /There is no sync “databse”.*The settings of app name it\. Did you mean database\?/,
  );
});
