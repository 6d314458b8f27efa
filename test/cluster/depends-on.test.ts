import { join } from "node:path";
import { copyFileSync } from "node:fs";
import { expect, test } from "../harness/fixtures.ts";
import { endJob, heldJob, started } from "../harness/jobs.ts";
import { configMap, crd, customResource } from "../harness/objects.ts";
import { daemonSet, turn } from "../harness/rollouts.ts";
import { fates, synced } from "../harness/story.ts";

const sync = (name, ...dependsOn) => ({ name, path: name, dependsOn });
const app = (version) => configMap("app", { version });
const db = daemonSet("db");
const files = { "base/db.yaml": db, "middle/a.yaml": configMap("middle"), "app/a.yaml": app("1") };
const waits = (setpoint, reason, name = "app") =>
  setpoint.until(`wait with ${reason}`, (it) => it.phase === "Waiting" && it.reason === reason, name);
const versionIn = async (cluster) => (await cluster.get(app("")))?.data.version;
const closed = { kind: "deny", schedule: "0 0 * * *", duration: "25h" };

test("a chain waits for its root at the same commit, repairs drift meanwhile, and yields to a pin", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([
    sync("app", "middle"),
    sync("middle", "base"),
    { ...sync("base"), interval: "1h" },
    sync("lost", "nowhere"),
    sync("hen", "egg"),
    sync("egg", "hen"),
  ]);
  const first = await repo.commit(files);
  const agent = await setpoint.start();
  await setpoint.until("name the root cause", ({ message = "" }) =>
    /middle, which waits for base, which is not healthy. DaemonSet/.test(message),
  );
  expect((await waits(setpoint, "DependencyNotFound", "lost")).message).toContain("nowhere");
  expect((await waits(setpoint, "DependencyCycle", "hen")).message).toContain("hen → egg → hen");
  expect(await versionIn(cluster)).toBeUndefined();
  await turn(cluster, db, "up");
  await setpoint.reaches(first);

  const second = await repo.commit({ "base/db.yaml": daemonSet("db", { image: "db:2" }), "app/a.yaml": app("2") });
  await setpoint.reaches(second, "base");
  await waits(setpoint, "DependencyNotReady");
  await agent.stop();
  await cluster.patch(app(""), { data: { version: "edited" } });
  await setpoint.start();
  await expect.poll(() => versionIn(cluster)).toBe("1");

  await setpoint.annotate({ "setpoint.dev/pin": second });
  expect((await setpoint.reaches(second)).message).toContain(`Pinned to ${second.slice(0, 7)}`);
  expect([await versionIn(cluster), (await setpoint.status("middle")).revision]).toEqual(["2", first]);
});

test("a dependency may be run by another process", async ({ repo, cluster, setpoint }) => {
  const commit = await repo.commit(files);
  const other = join(setpoint.home, "other.yaml");
  setpoint.configure(sync("base"));
  copyFileSync(setpoint.config, other);
  setpoint.configure(sync("app", "base"));
  await setpoint.start();
  await waits(setpoint, "DependencyNotFound");

  const base = setpoint.spawn("sync", "--config", other, "--wait");
  await waits(setpoint, "DependencyNotReady");
  await turn(cluster, db, "up");
  await setpoint.reaches(commit);
  expect((await base.exited).code).toBe(0);
});

test("sync takes its syncs in order, and does not wait for one that nobody runs", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([sync("app", "middle"), sync("middle", "base"), sync("base")]);
  await repo.commit(files);
  expect(await setpoint.sync("app")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("middle, which has not synced yet"),
  });

  const running = setpoint.spawn("sync", "--config", setpoint.config);
  await expect.poll(running.stderr).toContain("base, which is not healthy");
  expect(await fates(cluster, app(""))).toEqual(["gone"]);
  await turn(cluster, db, "up");
  expect((await running.exited).code).toBe(0);

  await repo.commit({ "base/db.yaml": "kind: [", "app/a.yaml": app("2") });
  expect(await setpoint.sync()).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("base, whose phase is Failed"),
  });
  expect(await versionIn(cluster)).toBe("1");
});

test("a window holds back commits until it opens, and a suspension ends by itself", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const first = await repo.commit({ "a.yaml": app("1") });
  expect((await setpoint.sync()).code).toBe(0);
  const second = await repo.commit({ "a.yaml": app("2") });
  setpoint.configure({ windows: [closed] });
  const agent = await setpoint.start();
  expect(await waits(setpoint, "WindowClosed")).toMatchObject({
    revision: first,
    message: expect.stringContaining(`setpoint pin app ${second}`),
    labels: { "setpoint.dev/attention": "false" },
  });
  await cluster.delete(app(""));
  await expect.poll(() => versionIn(cluster)).toBe("1");
  await agent.stop();

  setpoint.configure({ interval: "1h", windows: [{ kind: "allow", schedule: "*/3 * * * * *", duration: "1s" }] });
  await setpoint.start();
  await setpoint.reaches(second);

  await setpoint.annotate({ "setpoint.dev/suspend": "true", "setpoint.dev/suspend-reason": "moving the database" });
  expect((await setpoint.until("suspend", ({ phase }) => phase === "Suspended")).message).toContain(
    "moving the database",
  );
  await cluster.delete(app(""));
  await setpoint.annotate({ "setpoint.dev/suspend-until": new Date(Date.now() + 700).toISOString() });
  const { annotations } = await setpoint.reaches(second);
  expect(Object.keys(annotations).filter((key) => key.includes("suspend"))).toEqual([]);
  expect(await versionIn(cluster)).toBe("2");
});

test("a commit that waited for a dependency does not queue behind the hook of the one before", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([sync("app", "base"), sync("base")]);
  const hook = heldJob("migrate", { annotations: { "setpoint.dev/hook": "pre" } });
  await repo.commit({ "base/a.yaml": configMap("base"), "app/a.yaml": app("1"), "app/hook.yaml": hook });
  await setpoint.start();
  await started(cluster, "migrate");
  const fix = await repo.commit({ "base/db.yaml": db, "app/hook.yaml": null });
  await setpoint.until("tell of both", ({ message }) => /pre hook.*held back: Waiting for base/.test(message));
  await turn(cluster, db, "up");
  await setpoint.reaches(fix);
});

test("a Degraded sync takes a fix past a dependency that is ill and unchanged, and no other", async ({
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([sync("app", "base"), sync("base")]);
  const first = await repo.commit({ "base/db.yaml": db, "app/a.yaml": app("1"), "app/job.yaml": heldJob("load") });
  await setpoint.start();
  await turn(cluster, db, "up");
  await setpoint.reaches(first);
  await endJob(cluster, "load", "Failed");
  await turn(cluster, db, "down");
  await setpoint.until("be Degraded", ({ health }) => health === "Degraded");
  await setpoint.until("be ill", ({ health }) => health !== "Healthy", "base");
  const fix = await repo.commit({ "app/a.yaml": app("2") });
  await setpoint.reaches(fix);

  await repo.commit({ "base/db.yaml": daemonSet("db", { image: "db:2" }), "app/a.yaml": app("3") });
  await setpoint.until("wait for its health", ({ message }) => message.includes("base, which is not healthy"));
  expect(await versionIn(cluster)).toBe("2");
});

test("a window holds back new values in the settings and an approval, and lets a changed input through", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const asking = configMap("asking", {}, { annotations: { "argocd.argoproj.io/sync-options": "Prune=confirm" } });
  function configure(RELEASE, kind) {
    const substitute = { vars: { RELEASE }, from: [{ env: "TOKEN" }] };
    setpoint.configure({ substitute, windows: [{ ...closed, kind }] });
  }
  setpoint.env.TOKEN = "old";
  configure("one", "allow");
  await repo.commit({ "a.yaml": app("${RELEASE}-${TOKEN}"), "asking.yaml": asking });
  await synced(setpoint);
  await repo.commit({ "asking.yaml": null });
  await synced(setpoint);

  setpoint.env.TOKEN = "new";
  configure("one", "deny");
  await setpoint.start();
  await expect.poll(() => versionIn(cluster)).toBe("one-new");
  configure("two", "deny");
  await waits(setpoint, "WindowClosed");
  const approval = await setpoint.cli("approve", "app", "--yes", "--config", setpoint.config);
  expect(approval).toMatchObject({ code: 1, stdout: expect.stringContaining("saved, but cannot take effect") });
  expect([await versionIn(cluster), ...(await fates(cluster, asking))]).toEqual(["one-new", "member"]);

  configure("two", "allow");
  await expect.poll(() => versionIn(cluster)).toBe("two-new");
  await expect.poll(() => fates(cluster, asking)).toEqual(["gone"]);
});

test("new values wait for a dependency that comes with them, and what they add is not missing meanwhile", async ({
  repo,
  cluster,
  setpoint,
}) => {
  const release = (NAME, ...dependsOn) => ({ ...sync("app", ...dependsOn), substitute: { vars: { NAME } } });
  const [one, two] = [daemonSet("one"), daemonSet("two")];
  setpoint.configure([sync("base"), release("one")]);
  const commit = await repo.commit({ "base/db.yaml": db, "app/a.yaml": daemonSet("${NAME}") });
  await setpoint.start();
  await setpoint.reaches(commit);
  await turn(cluster, one, "up");

  setpoint.configure([sync("base"), release("two", "base")]);
  expect((await waits(setpoint, "DependencyNotReady")).detail.unhealthy).toEqual([]);
  expect(await fates(cluster, one, two)).toEqual(["member", "gone"]);
  await turn(cluster, db, "up");
  await expect.poll(() => fates(cluster, two)).toEqual(["member"]);
});

test("a wait for a CRD is named in the status", async ({ repo, setpoint, proxy, ns }) => {
  const group = `${ns}.example.com`;
  const definition = crd("Widget", group);
  const first = await repo.commit({ "a.yaml": app("1") });
  await setpoint.start();
  await setpoint.reaches(first);
  let letThrough;
  const gate = new Promise((resolve) => (letThrough = resolve));
  let isWritten = false;
  proxy.intercept(async ({ method, path }) => {
    if (method === "PATCH" && path.endsWith(group)) isWritten = true;
    else if (isWritten && path === "/apis") await gate;
  });
  const commit = await repo.commit({ "widget.yaml": [definition, customResource(definition, "one")] });
  await setpoint.until("name the CRD", ({ message }) => message.includes(`${group} to be established`));
  letThrough();
  expect((await setpoint.reaches(commit)).detail.waiting).toBeUndefined();
});
