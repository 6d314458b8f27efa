import type { Locator } from "playwright-core";
import { definition } from "../harness/agents.ts";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect } from "../harness/fixtures.ts";
import { configMap, deployment, persistentVolumeClaim, secret, service } from "../harness/objects.ts";
import type { Setpoint } from "../harness/setpoint.ts";
import { anchor, fates, synced } from "../harness/story.ts";

const texts = (locator: Locator) => expect.poll(() => locator.allTextContents());
const like = (...patterns: RegExp[]) => patterns.map((it) => expect.stringMatching(it));
const short = (commit: string) => commit.slice(0, 7);

async function run(setpoint: Setpoint, ...args: string[]) {
  const { code, stdout, stderr } = await setpoint.cli(...args, "-n", setpoint.namespace);
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

const entriesOf = async (setpoint: Setpoint, flags = ["--all"]) =>
  JSON.parse(await run(setpoint, "history", "app", "-o", "json", ...flags));

test("the commit that is half applied carries the ill health, and the good one can be compared and returned to", async ({
  browser,
  repo,
  node,
  setpoint,
}) => {
  const site = new URL(repo.url).origin;
  setpoint.configure({}, { forges: [{ type: "forgejo", url: site }] });
  node.program("crashing", { exitCode: 1 });
  const login = (password: string) => secret("login", { password });
  const good = await repo.commit({ "web.yaml": [deployment("web"), service("web"), login("first-password")] }, "Open");
  await setpoint.start();
  await setpoint.until("be healthy", ({ detail }) => detail?.history[0]?.health === "Healthy");
  const broken = [deployment("web", { image: "crashing" }), service("web", { port: 99_999 }), login("next-password")];
  const bad = await repo.commit({ "web.yaml": broken }, "Break");
  await setpoint.until("be degraded", ({ health }) => health === "Degraded");

  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems, received } = await browser.open(`${url}&sync=app&tab=history`);
  const items = page.getByRole("list", { name: "History" }).getByRole("listitem");
  await texts(items).toEqual(
    like(/^Commit Break Current, in part.*FailedDegraded.*Diff$/, /^Commit Open \w+SyncedHealthy.*Roll back to this$/),
  );
  expect(await entriesOf(setpoint)).toMatchObject([
    { revision: bad, outcome: "Failed", health: "Degraded", healthNow: "Degraded", isCurrent: true },
    { revision: good, outcome: "Synced", health: "Healthy" },
  ]);
  const project = repo.url.replace(/\.git$/, "");
  const link = items.getByRole("link", { name: short(bad) });
  expect(await link.getAttribute("href")).toBe(`${project}/commit/${bad}`);
  expect(await run(setpoint, "history", "app", "--links")).toContain(`${project}/commit/${good}`);

  await page.getByRole("combobox", { name: "To" }).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.reload();
  const comparison = page.getByRole("region", { name: "Comparison" });
  await texts(comparison).toEqual(like(/It brings:Commit \w+ Break.*image: crashing.*Secret.*\[hidden.*port: 99999/s));
  const all = comparison.getByRole("link", { name: /^All commits/ });
  expect(await all.getAttribute("href")).toBe(`${project}/compare/${good}...${bad}`);
  for (const password of ["first-password", "next-password"])
    expect(received.join()).not.toMatch(new RegExp(`${password}|${btoa(password)}`));
  await page.keyboard.press("Escape");
  await texts(comparison).toEqual([]);

  await page.getByRole("button", { name: "Roll back to this" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Roll back", exact: true }).click();
  await texts(items).toEqual(
    like(/^Rollback to “Open” Current.*Healthy/, /^Commit Break \w+FailedDegraded/, /^Commit Open/),
  );
  const returned = await setpoint.cli("diff", "app", "--from", bad, "--config", setpoint.config);
  expect(returned.stdout).toMatch(/^app: .*\nnote: Takes away: Commit \w+ Break\nnote: All commits/);
  await setpoint.cli("unpin", "app", "-n", setpoint.namespace);
  await texts(items.locator(".kind")).toEqual(["Commit", "Unpin", "Rollback", "Commit", "Commit"]);
  expect(problems).toEqual([]);
});

test("commits whose prunes are held are listed, and the deletions stand under their approval", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const [a, b] = [persistentVolumeClaim("a"), persistentVolumeClaim("b")];
  const first = await repo.commit({ ...anchor, "a.yaml": a, "b.yaml": b });
  const agent = await setpoint.start();
  await setpoint.reaches(first);
  const watch = setpoint.spawn("history", "app", "--watch", "-n", setpoint.namespace);
  await setpoint.reaches(await repo.commit({ "a.yaml": null }, "Drop a"));
  await setpoint.reaches(await repo.commit({ "a.yaml": a, "b.yaml": null }, "Drop b in place of a"));
  await setpoint.reaches(await repo.commit({ "a.yaml": null }, "Drop a too"));
  const untouched = await repo.commit({ README: "Touches nothing" });
  await setpoint.reaches(untouched);
  const back = await setpoint.cli("diff", "app", "--from", untouched, "--to", first, "--config", setpoint.config);
  expect(back.stdout.match(/(?<=Takes away: Commit \w+ ).*/g)).toEqual([
    "Drop a too",
    "Drop b in place of a",
    "Drop a",
  ]);
  await run(setpoint, "approve", "app", "--yes");
  expect(await fates(cluster, a, b)).toEqual(["gone", "gone"]);
  const held = { kind: "commit", changes: {}, notes: ["Holds back 1 prune."] };
  expect(await entriesOf(setpoint)).toMatchObject([
    { kind: "approval", changes: { pruned: 2 }, subject: expect.stringMatching(/Claim \S+\/[ab], .*\/[ab]$/) },
    { ...held, subject: "Drop a too" },
    { ...held, subject: "Drop b in place of a" },
    { ...held, subject: "Drop a" },
    { revision: first },
  ]);
  await expect.poll(watch.stdout).toMatch(/Drop a too.*Approved +- +2 pruned +Approval +Approved the held prunes/s);

  await agent.stop();
  setpoint.configure({ apply: "manual" });
  await setpoint.start();
  await repo.commit({ "c.yaml": configMap("c") }, "Add c");
  const { planId } = await setpoint.until("plan", (it) => it.planId);
  await run(setpoint, "approve", "app", "--id", planId);
  expect((await entriesOf(setpoint)).slice(0, 3)).toMatchObject([
    { kind: "commit", subject: "Add c" },
    { kind: "approval", subject: `Approved the plan ${planId}` },
    { kind: "approval" },
  ]);
  expect(await run(setpoint, "history", "app", "--revisions")).not.toContain("Approval");
  expect((await entriesOf(setpoint, [])).map(({ outcome }) => outcome)).toEqual(Array(5).fill("Synced"));
});

test("drift is not denied while suspended, a resync's repair is on record, and another sync's commit is no change", async ({
  browser,
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure({ path: "app", drift: "report" });
  const [limits, other] = [configMap("limits"), configMap("other")];
  const first = await repo.commit({ "app/a.yaml": [limits, other] });
  const agent = await setpoint.start();
  const { detail } = await setpoint.reaches(first);
  const { url } = await startUi(setpoint, "-n", setpoint.namespace);
  const { page } = await browser.open(url);
  const untouched = await repo.commit({ "elsewhere.yaml": configMap("elsewhere") });
  const row = page.getByRole("row").filter({ hasText: short(untouched) });
  await expect.poll(() => row.locator("time").getAttribute("datetime")).toBe(detail.history[0].time);

  await page.goto(`${url}&sync=app&tab=drift`);
  await texts(page.locator(".empty h2")).toEqual(["No drift"]);
  await run(setpoint, "suspend", "app", "--reason", "Moving house");
  await cluster.patch(limits, { data: { key: "edited" } }, { manager: "by-hand" });
  await texts(page.getByRole("region", { name: "Drift is not followed" })).toEqual(like(/suspended/));
  await texts(page.locator(".empty h2")).toEqual([]);

  const items = page.getByRole("list", { name: "Drift" }).getByRole("listitem");
  await setpoint.cli("resume", "app", "-n", setpoint.namespace);
  await texts(items).toEqual(like(/limits was edited by by-handLeft in place/));
  await run(setpoint, "resync", "app");
  await texts(items).toEqual(like(/limits was edited by by-handRepaireddata\.key/));
  expect((await cluster.get(limits))!.data.key).toBe("value");

  await cluster.delete(other);
  await texts(items).toEqual(like(/other was deletedLeft in place/, /limits/));
  await agent.stop();
  await texts(page.getByRole("region", { name: "Drift is not followed" })).toEqual(like(/agent is not running/));
  await setpoint.annotate({ "setpoint.dev/resync": "again" });
  expect((await synced(setpoint)).detail.history).toHaveLength(1);
  await texts(items).toEqual(like(/other was deletedRepaired/, /limits/));
  await page.getByRole("link", { name: /^History/ }).click();
  await texts(page.getByRole("list", { name: "History" }).getByRole("listitem")).toEqual(
    like(
      /^Repair .*other was deleted/,
      /^Resync .*1 repaired/,
      /^Repair .*limits was changed by by-hand in data\.key/,
      /^Resync /,
      /^Resume /,
      /^Suspension .*Moving house/,
      /^Commit .*Current/,
    ),
  );
});

test("diff compares any two revisions, and without their settings says what it knows", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const declare = (size: string) => setpoint.configure({ path: "web", helm: { values: { size } } });
  const files = (colour: string) =>
    chart("web", { "a.yaml": configMapTemplate("web", `size: {{ .Values.size }}, colour: ${colour}`) });
  const diff = (...args: string[]) => setpoint.cli("diff", "app", ...args);
  const [config, here] = [
    ["--config", setpoint.config],
    ["-n", setpoint.namespace],
  ];
  const red = await repo.commit(files("red"), "Paint it red");
  declare("small");
  const { detail } = await synced(setpoint);
  const blue = await repo.commit(files("blue"), "Paint it blue");
  await synced(setpoint);
  declare("large");
  await synced(setpoint);
  expect((await entriesOf(setpoint)).map(({ kind }) => kind)).toEqual(["settings", "commit", "commit"]);

  const mark = await setpoint.mark();
  const whole = await diff("--from", short(red), ...config);
  expect(whole.code, whole.stderr).toBe(1);
  expect(whole.stdout).toMatch(
    /Brings: Settings.*Brings: Commit \w+ Paint it blue.*Settings changed: helm\.values\.size/s,
  );
  expect(whole.stdout).toMatch(/- +colour: red\n- +size: small\n\+ +colour: blue\n\+ +size: large/);
  const back = JSON.parse((await diff("--from", blue, "--to", detail.attemptedSettings, "-o", "json", ...here)).stdout);
  expect(back.comparison).toMatchObject({ isBackwards: true, between: [{ kind: "settings" }] });
  expect(back.syncs[0].objects[0].hunks[0].lines).toEqual(
    expect.arrayContaining(["   colour: blue", "+  size: small"]),
  );
  expect((await diff("--from", blue, ...config)).code).toBe(0);
  expect((await mark.requests()).filter(({ verb }) => !["get", "list", "watch"].includes(verb))).toEqual([]);
  expect(await diff("--from", `${red}/typo`, ...config)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"typo" is no id of settings'),
  });

  await cluster.delete(secret("setpoint-history-app", {}, { namespace: setpoint.namespace }));
  const partial = await diff("--from", short(red), ...config);
  expect(partial.code).toBe(2);
  expect(partial.stdout).toMatch(/Paint it blue.*Settings changed on the way: helm\.values\.size/s);
  expect(partial.stderr).toMatch(/objects were not compared.*are not in the Secret/);
});

test("a comparison hides the values of a sync whose definition is filled in from a Secret", async ({
  repo,
  cluster,
  ns,
  setpoint,
}) => {
  const { namespace } = setpoint;
  await cluster.apply(secret("vars", { WORD: "correct-horse-battery" }, { namespace }));
  setpoint.configure(
    { name: "root", path: "root", substitute: { from: [{ secret: "vars" }] } },
    { allowDefinitions: true },
  );
  const settings = { name: "app", repo: repo.url, path: "app", targetNamespace: ns, interval: "1s" };
  const defined = definition(setpoint, "app", { ...settings, substitute: { vars: { GIVEN: "${WORD}" } } });
  const first = await repo.commit({ "root/app.yaml": defined, "app/a.yaml": configMap("a") });
  await setpoint.start();
  await setpoint.reaches(first);
  await setpoint.reaches(await repo.commit({ "app/a.yaml": configMap("a", { key: "${GIVEN}" }) }));
  expect((await cluster.get(configMap("a")))!.data.key).toBe("correct-horse-battery");
  const { code, stdout, stderr } = await setpoint.cli("diff", "app", "--from", first, "--config", setpoint.config);
  expect(code, stderr).toBe(1);
  expect(stdout).toMatch(/All its values are hidden.*update ConfigMap/s);
  expect(stdout).not.toContain("horse");
});
