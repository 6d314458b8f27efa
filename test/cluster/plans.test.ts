import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect } from "../harness/fixtures.ts";
import { configMap, persistentVolumeClaim, secret } from "../harness/objects.ts";
import { daemonSet, turn } from "../harness/rollouts.ts";
import { command } from "../harness/stages.ts";
import { anchor, fates, synced } from "../harness/story.ts";

const APPROVAL = "setpoint.dev/approve-plan";
const manual = { apply: "manual" };
const app = (version) => configMap("app", { version });
const versionIn = async (cluster) => (await cluster.get(app("")))?.data.version;
const steps = ({ detail }) => detail.plan.objects.map(({ action, object }) => `${action} ${object.split("/")[1]}`);
const planned = (setpoint, commit, name?) =>
  setpoint.until(`plan ${commit}`, ({ detail }) => detail?.plan?.commit.id === commit, name);

test("a revision waits for its plan's approval, while drift is repaired and other commits pass", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const [old, data] = [configMap("old"), persistentVolumeClaim("data")];
  setpoint.configure({ ...manual, healthIgnore: [{ kind: "PersistentVolumeClaim" }] });
  const first = await repo.commit({ "app.yaml": app("1"), "old.yaml": [old, data] });
  const agent = await setpoint.start();
  expect(steps(await planned(setpoint, first))).toEqual(["create app", "create old", "create data"]);
  const refusal = await command(setpoint, "approve app");
  expect([refusal.code, await versionIn(cluster)]).toEqual([1, undefined]);
  expect((await setpoint.cli(.../run: setpoint (.*)/.exec(refusal.stderr)![1].split(" "))).code).toBe(0);
  expect((await setpoint.reaches(first)).annotations[APPROVAL]).toBeUndefined();
  await setpoint.reaches(await repo.commit({ README: "Changes no object" }));

  const changes = { "app.yaml": [app("2"), secret("login", { password: "tr0ub4dor" })], "old.yaml": null };
  const waiting = await planned(setpoint, await repo.commit(changes));
  expect(steps(waiting)).toEqual(["prune old", "hold data", "create login", "update app"]);
  expect(waiting).toMatchObject({ phase: "Waiting", labels: { "setpoint.dev/attention": "true" } });
  expect((await command(setpoint, "status app")).stdout).toMatch(/prune +ConfigMap \S+\/old[^]*approve app --id p/);
  expect((await command(setpoint, "diff app")).stdout).toContain("waits until its plan is approved");

  await agent.stop();
  await setpoint.start();
  const last = await repo.commit({ README: "Nor does this" });
  expect((await planned(setpoint, last)).planId).toBe(waiting.planId);
  await cluster.delete(app(""));
  await expect.poll(() => versionIn(cluster)).toBe("1");
  expect((await command(setpoint, "resync app")).code).toBe(1);
  expect([await versionIn(cluster), ...(await fates(cluster, old))]).toEqual(["1", "member"]);

  expect((await command(setpoint, `approve app --id ${waiting.planId}`)).code).toBe(0);
  expect([await versionIn(cluster), ...(await fates(cluster, old, data))]).toEqual(["2", "gone", "member"]);
  expect(await setpoint.status()).toMatchObject({ revision: last, reason: "PrunesHeld" });
  expect(setpoint.output()).not.toContain("tr0ub4dor");
});

test("an approval counts for just the plan that it names, and once", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ ...anchor, "app.yaml": app("1") });
  await synced(setpoint);
  setpoint.configure({ ...manual, interval: "1h" });
  const second = await repo.commit({ "app.yaml": app("2") });
  await setpoint.start();
  const { planId } = await planned(setpoint, second);

  // The status has yet to hear of this one, which has the same steps.
  await repo.commit({ "app.yaml": app("3") });
  const late = await command(setpoint, `approve app --id ${planId}`);
  expect([late.code, await versionIn(cluster)]).toEqual([1, "1"]);
  expect(late.stdout + late.stderr).toContain("has changed");

  await repo.commit({ "app.yaml": app("2") });
  await command(setpoint, "resync app");
  expect([(await setpoint.status()).planId, await versionIn(cluster)]).toEqual([planId, "1"]);

  // What was to be an update is now a creation.
  await setpoint.annotate({ "setpoint.dev/suspend": "true" });
  await setpoint.until("suspend", ({ phase }) => phase === "Suspended");
  await cluster.delete(app(""));
  await setpoint.annotate({ "setpoint.dev/suspend": null, [APPROVAL]: planId });
  await setpoint.until("drop the approval", ({ annotations }) => !annotations[APPROVAL]);
  await expect.poll(() => versionIn(cluster)).toBe("1");
});

test("a remote base that moves waits for approval, after a resync and after a restart", async ({
  repo,
  gitServer,
  cluster,
  setpoint,
}) => {
  const remote = await gitServer.createRepo("lib");
  const extra = configMap("extra");
  await remote.commit({ "kustomization.yaml": { resources: ["app.yaml"] }, "app.yaml": app("1") });
  const commit = await repo.commit({ "kustomization.yaml": { resources: [`${remote.url}?ref=main`] } });
  setpoint.configure({ ...manual, kustomize: { remoteBases: "network" } });
  const agent = await setpoint.start();
  await planned(setpoint, commit);
  expect((await command(setpoint, "approve app --yes")).code).toBe(0);
  expect((await command(setpoint, "resync app")).code).toBe(0);

  await remote.commit({ "app.yaml": [app("2"), extra] });
  expect((await command(setpoint, "resync app")).code).toBe(1);
  expect(steps(await planned(setpoint, commit))).toEqual(["create extra", "update app"]);
  await agent.stop();
  await synced(setpoint, 1);
  expect([await versionIn(cluster), await cluster.get(extra)]).toEqual(["1", undefined]);

  expect((await command(setpoint, "approve app --yes")).code).toBe(0);
  await synced(setpoint);
  expect([await versionIn(cluster), ...(await fates(cluster, extra))]).toEqual(["2", "member"]);
});

test("with no agent, new settings for a chart with a random value are approved between two runs", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const template = configMapTemplate("app", "version: '{{ .Values.version }}', token: {{ randAlpha 12 }}");
  await repo.commit(chart("web", { "app.yaml": template }));
  const release = (version, more = {}) => setpoint.configure({ path: "web", helm: { values: { version } }, ...more });
  release(1);
  await synced(setpoint);
  const { data } = (await cluster.get(app("")))!;
  release(2, manual);
  const { detail } = await synced(setpoint, 1);
  expect([detail.plan.changedSettings, await versionIn(cluster)]).toEqual([["helm.values.version"], "1"]);

  await cluster.delete(app(""));
  await synced(setpoint, 1);
  expect((await cluster.get(app("")))?.data).toEqual(data);

  await setpoint.annotate({ [APPROVAL]: (await setpoint.status()).planId });
  release(3, manual);
  await synced(setpoint, 1);
  expect(await versionIn(cluster)).toBe("1");
  expect((await command(setpoint, "approve app --yes")).code).toBe(0);
  await synced(setpoint);
  expect(await versionIn(cluster)).toBe("3");
});

test("an approved plan waits for its window and goes through its waves, and a rollback waits for nothing", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const first = await repo.commit({ "app.yaml": app("1") });
  await synced(setpoint);
  const db = daemonSet("db", { annotations: { "setpoint.dev/wave": "-1" } });
  const second = await repo.commit({ "app.yaml": [db, app("2")] });
  setpoint.configure({ ...manual, windows: [{ kind: "deny", schedule: "0 0 * * *", duration: "25h" }] });
  const agent = await setpoint.start();
  await setpoint.annotate({ [APPROVAL]: (await planned(setpoint, second)).planId });
  await setpoint.until("wait for the window", ({ reason }) => reason === "WindowClosed");
  await agent.stop();

  setpoint.configure(manual);
  await setpoint.start();
  await setpoint.until("wait for the wave", ({ reason }) => reason === "WaitingForHealth");
  const third = await repo.commit({ "app.yaml": [db, app("3")] });
  await planned(setpoint, third);
  await turn(cluster, db, "up");
  await expect.poll(() => versionIn(cluster)).toBe("2");

  expect((await command(setpoint, `rollback app --to ${first} --yes`)).code).toBe(0);
  expect([(await setpoint.status()).planId, await versionIn(cluster)]).toEqual([undefined, "1"]);
  await command(setpoint, "unpin app");
  await planned(setpoint, third);
  const broken = await setpoint.fails(await repo.commit({ "app.yaml": "kind: [" }));
  expect([broken.planId, await versionIn(cluster)]).toEqual([undefined, "1"]);
});

test("an object that moves to a manual sync stays until that is approved", async ({ repo, cluster, setpoint }) => {
  await repo.commit({ "a/stays.yaml": configMap("a"), "a/app.yaml": app("1"), "b/stays.yaml": configMap("b") });
  const configure = (more) => setpoint.configure(["a", "b"].map((name) => ({ name, path: name, ...more })));
  configure({});
  await synced(setpoint);
  const { uid } = (await cluster.get(app("")))!.metadata;
  configure(manual);
  await setpoint.start();
  const commit = await repo.commit({ "a/app.yaml": null, "b/app.yaml": app("2") });
  expect(steps(await planned(setpoint, commit, "b"))).toEqual(["adopt app"]);
  await setpoint.reaches(commit, "a");
  expect(await versionIn(cluster)).toBe("1");
  expect((await command(setpoint, "approve b --yes")).code).toBe(0);
  expect(await cluster.get(app(""))).toMatchObject({ metadata: { uid }, data: { version: "2" } });
});

test("the page shows a plan line by line, and applies only the one that it shows", async ({
  browser,
  repo,
  cluster,
  setpoint,
}) => {
  await repo.commit({ "app.yaml": app("one") });
  await synced(setpoint);
  setpoint.configure(manual);
  await setpoint.start();
  await planned(setpoint, await repo.commit({ "app.yaml": app("two") }));
  const { page, problems } = await browser.open(
    `${(await startUi(setpoint, "--config", setpoint.config)).url}&sync=app`,
  );
  const dialog = page.getByRole("dialog");
  const [review, apply] = [page.getByRole("button", { name: "Review" }), dialog.getByRole("button", { name: "Apply" })];
  await review.click();
  await expect.poll(() => dialog.textContent()).toContain("version: two");
  const commit = await repo.commit({ "app.yaml": app("three") });
  await expect.poll(() => dialog.textContent()).toContain("It has changed");
  expect(await apply.isDisabled()).toBe(true);
  await page.keyboard.press("Escape");
  await review.click();
  await apply.click();
  await setpoint.reaches(commit);
  expect([await versionIn(cluster), problems]).toEqual(["three", []]);
});
