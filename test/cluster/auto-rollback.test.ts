import { uniqBy } from "es-toolkit";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect, test } from "../harness/fixtures.ts";
import { endJob, heldJob } from "../harness/jobs.ts";
import { configMap, namespace, persistentVolumeClaim } from "../harness/objects.ts";
import { daemonSet, inWave, turn } from "../harness/rollouts.ts";
import { command } from "../harness/stages.ts";
import { fates, marked, synced } from "../harness/story.ts";
import { mockService } from "../on-call/service.ts";

/** A ConfigMap is as healthy as its `state` says, so that a test needs no workload. */
const POLICY = {
  onFailure: "rollback",
  healthRules: [{ kind: "ConfigMap", current: "data.state == 'up'", failed: "data.state == 'crashed'" }],
  healthIgnore: [{ kind: "PersistentVolumeClaim" }],
};
const app = (version, state = "up", extra?) => configMap("app", { version, state }, extra);
const versionIn = async (cluster) => (await cluster.get(app("")))?.data.version;
const healthyAt = (setpoint, commit) =>
  setpoint.until(
    `be well at ${commit}`,
    (it) => it.revision === commit && it.phase === "Synced" && it.health === "Healthy",
  );
const backAt = (setpoint, commit) =>
  setpoint.until(
    `go back to ${commit}`,
    (it) => it.reason === "RolledBack" && it.revision === commit && !it.detail.release.failure,
  );
const seesTip = (setpoint, commit) => setpoint.until(`see ${commit}`, ({ detail }) => detail.ahead?.tip === commit);

test("a Degraded release goes back once, keeps its storage, and the next change is tried by itself", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const hook = await mockService();
  setpoint.env.TOKEN = "token";
  const targets = [{ name: "hook", webhook: { url: hook.url, secret: { env: "TOKEN" } } }];
  setpoint.configure(POLICY, { notifications: { cluster: "prod", targets } });
  const good = await repo.commit({ "app.yaml": app("1") });
  const agent = await setpoint.start();
  await healthyAt(setpoint, good);

  const [data, extra] = [persistentVolumeClaim("data", marked("delete")), configMap("extra", { state: "up" })];
  const bad = await repo.commit({ "app.yaml": app("2", "crashed"), "new.yaml": [data, extra] });
  const status = await backAt(setpoint, good);
  expect(status).toMatchObject({ phase: "Failed", labels: { "setpoint.dev/attention": "true" } });
  expect(status.message).toMatch(new RegExp(`^${bad.slice(0, 7)} failed.*ConfigMap \\S+/app is Degraded`));
  expect([await versionIn(cluster), ...(await fates(cluster, data, extra))]).toEqual(["1", "member", "gone"]);

  await agent.kill();
  const mark = await setpoint.mark();
  await setpoint.start();
  await seesTip(setpoint, await repo.commit({ README: "Changes no object" }));
  const broken = await repo.commit({ "broken.yaml": "{" });
  await seesTip(setpoint, broken);
  await setpoint.until("tell why", ({ detail }) => detail.errors.some(({ reason }) => reason === "InvalidManifest"));
  await seesTip(setpoint, await repo.commit({ "broken.yaml": null }));
  expect(await mark.memberWrites()).toEqual([]);

  const fixed = await healthyAt(setpoint, await repo.commit({ "app.yaml": app("3") }));
  expect(Object.keys(fixed.annotations).filter((key) => /pin|rollback/.test(key))).toEqual([]);
  expect(fixed.detail.history.find(({ revision }) => revision === bad).outcome).toBe("Failed");
  // What was being sent at the kill comes again, under the same id.
  const told = () =>
    uniqBy(hook.received, ({ headers }) => headers["webhook-id"])
      .map(({ body }) => body.type)
      .filter((it) => /failed|degraded|recovered/.test(it));
  await expect.poll(told).toEqual(["sync.failed", "sync.recovered"]);
});

test("a sync that has gone back stays there under a new name, and still tells of ill health", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const hook = await mockService();
  setpoint.env.TOKEN = "token";
  const targets = [{ name: "hook", webhook: { url: hook.url, secret: { env: "TOKEN" } } }];
  const named = (name) =>
    setpoint.configure({ ...POLICY, name, drift: "report" }, { notifications: { cluster: "prod", targets } });
  named("app");
  const good = await repo.commit({ "app.yaml": app("1") });
  await setpoint.start();
  await healthyAt(setpoint, good);
  await repo.commit({ "app.yaml": app("2", "crashed") });
  await backAt(setpoint, good);

  named("shop");
  const { detail } = await setpoint.until("stay", (it) => it.reason === "RolledBack" && it.revision === good, "shop");
  expect(detail.history.filter(({ outcome }) => outcome === "Failed")).toHaveLength(1);
  expect(await versionIn(cluster)).toBe("1");
  await cluster.patch(app(""), { data: { state: "crashed" } });
  await expect.poll(() => hook.received.map(({ body }) => body.type)).toContain("sync.degraded");
});

test("a rollback that cannot be applied says why, and keeps out no fix", async ({ repo, cluster, setpoint }) => {
  await repo.commit(chart("web", { "app.yaml": configMapTemplate("app", "state: {{ .Values.state }}") }));
  const values = (state) => configMap(state, { "values.yaml": `state: ${state}` }, { namespace: setpoint.namespace });
  const release = async (state) => {
    await cluster.apply(values(state));
    setpoint.configure({ ...POLICY, path: "web", helm: { valuesFrom: [{ configMap: state, key: "values.yaml" }] } });
  };
  await cluster.apply(namespace(setpoint.namespace));
  await release("up");
  await synced(setpoint);
  await release("crashed");
  await cluster.delete(values("up"));
  const { detail } = await synced(setpoint, 1);
  expect(detail.errors.map(({ reason }) => reason)).toEqual(["InputUnavailable", "RolledBack"]);

  await release("starting");
  await synced(setpoint);
  expect((await cluster.get(app("")))?.data.state).toBe("starting");
});

test("new values for a chart go back too, with no agent, and `unpin` tries them again", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const fields = "version: '{{ .Values.version }}', state: {{ .Values.state }}, token: {{ randAlpha 12 }}";
  await repo.commit(chart("web", { "app.yaml": configMapTemplate("app", fields) }));
  const release = (version, state) =>
    setpoint.configure({ ...POLICY, path: "web", helm: { values: { version, state } } });
  release(1, "up");
  await synced(setpoint);
  release(2, "crashed");
  expect((await synced(setpoint, 1)).reason).toBe("RolledBack");
  expect(await versionIn(cluster)).toBe("1");

  await repo.commit({ README: "Changes no object" });
  const mark = await setpoint.mark();
  expect(await setpoint.sync()).toMatchObject({ code: 1, stdout: expect.stringContaining("is taken back") });
  expect(await mark.memberWrites()).toEqual([]);
  await command(setpoint, "unpin app");
  expect((await synced(setpoint, 1)).reason).toBe("RolledBack");
  expect([(await mark.memberWrites()).length, await versionIn(cluster)]).toEqual([2, "1"]);

  release(3, "up");
  await synced(setpoint);
  expect(await versionIn(cluster)).toBe("3");
});

test("a failed hook, a stalled wave, a slow member and a refused one each go back", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure({ ...POLICY, timeout: "2s" });
  const good = await repo.commit({ "app.yaml": app("1") });
  await setpoint.start();
  await healthyAt(setpoint, good);
  const goesBack = async (files, why, meanwhile = async () => {}) => {
    const bad = await repo.commit({ "more.yaml": null, ...files });
    await meanwhile();
    await setpoint.until(`blame ${bad}`, ({ message }) => message.startsWith(`${bad.slice(0, 7)} failed`));
    expect((await backAt(setpoint, good)).message).toContain(why);
    expect(await versionIn(cluster)).toBe("1");
  };

  const check = heldJob("check", { annotations: { "setpoint.dev/hook": "post" } });
  await goesBack({ "app.yaml": app("2"), "more.yaml": check }, "post hook", () => endJob(cluster, "check", "Failed"));
  const later = configMap("later", { state: "up" }, inWave(1));
  await goesBack({ "app.yaml": app("3", "starting"), "more.yaml": later }, "is Progressing");
  await goesBack({ "app.yaml": app("4", "starting") }, "is Progressing");
  await goesBack({ "app.yaml": app("5"), "more.yaml": configMap("Not_A_Name") }, "Not_A_Name");
});

test("a member that was ill before fails no release, nor one that falls ill after its trial", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const other = (state) => configMap("other", { state });
  const settings = { ...POLICY, drift: "report" };
  setpoint.configure({ ...settings, timeout: "1s" });
  const first = await repo.commit({ "app.yaml": app("1"), "other.yaml": other("up") });
  const agent = await setpoint.start();
  await healthyAt(setpoint, first);
  await healthyAt(setpoint, await repo.commit({ "app.yaml": app("2") }));
  await setpoint.until("end the trial", ({ detail }) => !detail.release.trial);
  await agent.stop();

  await cluster.patch(other(""), { data: { state: "crashed" } });
  setpoint.configure(settings);
  await repo.commit({ "app.yaml": app("3") });
  await setpoint.sync();
  expect(await setpoint.status()).toMatchObject({ health: "Degraded", detail: { release: { trial: { isUp: true } } } });
  expect(await versionIn(cluster)).toBe("3");
});

test("a first release has nowhere to go, and time when no agent was there fails no other", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure({ ...POLICY, timeout: "1s" });
  await repo.commit({ "app.yaml": app("1", "crashed") });
  await setpoint.sync();
  expect(await setpoint.status()).toMatchObject({ reason: "Applied", health: "Degraded" });
  await repo.commit({ "app.yaml": app("2") });
  await synced(setpoint);

  await repo.commit({ "app.yaml": app("3", "starting") });
  const { until } = (await synced(setpoint)).detail.release.trial;
  await expect.poll(Date.now).toBeGreaterThan(Date.parse(until));
  setpoint.configure({ ...POLICY, timeout: "1h" });
  await synced(setpoint);
  expect(await versionIn(cluster)).toBe("3");
});

test("a rollback gets through its waves before a fix that waits for a window ends it", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const first = (image) => daemonSet("first", { image });
  const release = (version, state) => ({ "all.yaml": [first(`web:${version}`), app(version, state, inWave(1))] });
  const rollsOut = async (version) => {
    const image = async () => (await cluster.get(first("")))?.spec.template.spec.containers[0].image;
    await expect.poll(image).toBe(`web:${version}`);
    await turn(cluster, first(""), "up");
  };
  const settings = { ...POLICY, drift: "report" };
  setpoint.configure(settings);
  const good = await repo.commit(release("1", "up"));
  const agent = await setpoint.start();
  await rollsOut("1");
  await healthyAt(setpoint, good);
  const bad = await repo.commit(release("2", "starting"));
  await rollsOut("2");
  await setpoint.reaches(bad);
  await agent.stop();

  setpoint.configure({ ...settings, windows: [{ kind: "deny", schedule: "0 0 * * *", duration: "25h" }] });
  await repo.commit(release("3", "up"));
  await cluster.patch(app(""), { data: { state: "crashed" } });
  await setpoint.start();
  await setpoint.until("go back", (it) => it.reason === "WaitingForHealth" && it.detail.pin === good);
  await rollsOut("1");
  await setpoint.until("wait", ({ reason, revision }) => reason === "WindowClosed" && revision === good);
  expect(await versionIn(cluster)).toBe("1");
});

test("time in a suspension fails no release", async ({ repo, cluster, setpoint }) => {
  setpoint.configure({ ...POLICY, timeout: "1s" });
  const good = await repo.commit({ "app.yaml": app("1") });
  await synced(setpoint);
  await repo.commit({ "app.yaml": app("2", "starting") });
  await synced(setpoint);
  await setpoint.annotate({ "setpoint.dev/suspend": "true" });
  await setpoint.start();
  await setpoint.until("be suspended", ({ phase }) => phase === "Suspended");
  await expect.poll(Date.now).toBeGreaterThan(Date.now() + 1000);
  const resumedMs = Date.now();
  await setpoint.annotate({ "setpoint.dev/suspend": null });
  const [{ time }] = (await backAt(setpoint, good)).detail.history;
  expect(Date.parse(time)).toBeGreaterThanOrEqual(resumedMs + 1000);
  expect(await versionIn(cluster)).toBe("1");
});

test("a rollback by hand can end at the next change, and a pin by hand outlasts it", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const good = await repo.commit({ "app.yaml": app("1") });
  await setpoint.start();
  await healthyAt(setpoint, good);
  await healthyAt(setpoint, await repo.commit({ "app.yaml": app("2") }));
  expect((await command(setpoint, "rollback app --until-change")).stdout).toContain("The pin ends at the next");
  await seesTip(setpoint, await repo.commit({ README: "Changes no object" }));
  expect(await versionIn(cluster)).toBe("1");
  await healthyAt(setpoint, await repo.commit({ "app.yaml": app("3") }));

  await setpoint.fails(await repo.commit({ "app.yaml": "{" }));
  await command(setpoint, `rollback app --until-change --to ${good}`);
  await healthyAt(setpoint, await repo.commit({ "app.yaml": app("fixed") }));

  await command(setpoint, "rollback app --until-change");
  await command(setpoint, "pin app");
  await seesTip(setpoint, await repo.commit({ "app.yaml": app("4") }));
  expect(await versionIn(cluster)).toBe("1");
});
