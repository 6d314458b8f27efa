import { once } from "node:events";
import { get } from "node:http";
import type { Page } from "playwright-core";
import { WebSocket } from "ws";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { chart, configMapTemplate } from "../harness/chart-server.ts";
import { expect } from "../harness/fixtures.ts";
import {
  clusterRole,
  configMap,
  deployment,
  job,
  object,
  persistentVolumeClaim,
  roleBinding,
  secret,
} from "../harness/objects.ts";
import { press, text } from "../harness/page.ts";
import { anchor, fates, synced } from "../harness/story.ts";
import { hasJobManagedBy } from "../harness/tools.ts";

const names = (page: Page) => expect.poll(() => page.getByRole("rowheader").allTextContents());
const member = (page: Page, kind: string) => page.getByRole("treeitem").filter({ hasText: new RegExp(`^${kind} `) });

const MARKUP = "<img src=x onerror=alert(1)>";
const PASSWORD = "correct-horse-battery";
const NEXT_PASSWORD = "tr0ub4dor-and-three";

test("leads from the overview to a broken file and a crashing pod, and shows no Secret value", async ({
  browser,
  repo,
  cluster,
  setpoint,
}) => {
  setpoint.configure([
    { path: "app", labels: { team: "shop" }, dependsOn: ["base"] },
    { name: "base", path: "base" },
    { name: "broken", path: "broken" },
  ]);
  const login = secret("login", { password: PASSWORD });
  await cluster.kubectl(["apply", "-f", "-"], login);
  const files = { "app/web.yaml": [deployment("web"), login, configMap("limits")], "base/a.yaml": configMap("a") };
  await repo.commit({ ...files, "broken/bad.yaml": "kind: ConfigMap\nmetadata: [\n" }, MARKUP);
  await setpoint.start();
  const ui = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems, received } = await browser.open(ui.url);

  await names(page).toEqual(["broken", "app", "base"]);
  expect(page.url()).not.toContain("token");
  await text(page.getByRole("table")).toContain(MARKUP);
  await page.keyboard.press("/");
  await page.keyboard.type("team=shop");
  await page.reload();
  await names(page).toEqual(["app"]);
  await page.getByRole("searchbox").clear();
  await press(page, /^Failed/);
  await names(page).toEqual(["broken"]);
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await text(page.getByRole("region", { name: "1 error" }).locator("code")).toMatch(/^broken\/bad\.yaml:\d/);

  await page.getByRole("link", { name: "Dependencies" }).click();
  await page.getByTitle("app, after base").click();
  await text(member(page, "Pod")).toContain("Progressing");
  const [pod] = await cluster.list({ apiVersion: "v1", kind: "Pod" });
  expect(await member(page, "Pod").getAttribute("aria-level")).toBe("4");
  const waiting = { reason: "CreateContainerConfigError", message: `cannot use ${PASSWORD}` };
  const crashing = { name: "app", image: "app", ready: false, restartCount: 3 };
  const report = (state: object) =>
    cluster.patch(pod, { status: { containerStatuses: [{ ...crashing, state }] } }, { subresource: "status" });
  await report({ waiting: { reason: "CrashLoopBackOff" } });
  await text(member(page, "Pod")).toMatch(/Degraded.*keeps crashing/);
  const podLabel = member(page, "Pod").locator(".label");
  expect(await podLabel.evaluate((it) => getComputedStyle(it).paddingLeft)).toBe("42px");
  await member(page, "Deployment").press("ArrowLeft");
  await expect.poll(() => member(page, "Pod").count()).toBe(0);
  await member(page, "Deployment").press("ArrowRight");
  await report({ waiting });
  await text(member(page, "Pod")).toContain("cannot start (CreateContainerConfigError)");
  await text(member(page, "Secret")).toContain("login");

  const nightly = object("batch/v1", "CronJob", "nightly", {
    spec: { schedule: "@daily", jobTemplate: { spec: job("").spec } },
  });
  await repo.commit({ "app/nightly.yaml": nightly });
  await text(member(page, "CronJob")).toContain("nightly");
  const { uid } = (await cluster.get(nightly))!.metadata;
  const ownerReferences = [{ apiVersion: "batch/v1", kind: "CronJob", name: "nightly", uid, controller: true }];
  await cluster.create(job("nightly-1", { metadata: { ownerReferences } }));
  await text(page.getByRole("tree")).toMatch(/CronJob nightly.*Job nightly-1/);
  if (hasJobManagedBy) await text(page.getByRole("tree")).toMatch(/Job nightly-1.*Pod nightly-1-/);

  await cluster.patch(configMap("limits"), { data: { key: "edited" } }, { manager: "by-hand" });
  await page.getByRole("link", { name: /^Drift/ }).click();
  await text(page.getByRole("list", { name: "Drift" })).toMatch(/limits was edited by by-hand.*Repaired.*data\.key/);

  await press(page, "Suspend");
  await page.getByLabel("Reason").fill("Moving house");
  await page.keyboard.press("Enter");
  await setpoint.until("be suspended", ({ message }) => message?.includes("Moving house"));
  const changed = [
    deployment("web"),
    secret("login", { password: NEXT_PASSWORD }),
    configMap("limits", { key: MARKUP }),
  ];
  await repo.commit({ "app/web.yaml": changed });
  await page.getByRole("link", { name: "Pending" }).click();
  await text(page.locator("ins")).toContain(MARKUP);
  await text(page.locator("summary")).toMatch(/update Secret \S+login/);

  expect(received.join()).toContain("login");
  for (const value of [PASSWORD, NEXT_PASSWORD].flatMap((it) => [it, btoa(it)]))
    expect(received.join()).not.toContain(value);
  expect(problems).toEqual([]);
  await ui.stop();
  await text(page.getByRole("alert")).toContain("setpoint ui is not running");
  expect(await page.getByRole("button", { name: "Resume" }).isDisabled()).toBe(true);
});

test("deletes only what its dialog showed, on approval, rollback and unpin", async ({
  browser,
  repo,
  cluster,
  setpoint,
}) => {
  const [claim, other] = ["data", "logs"].map((name) => persistentVolumeClaim(name));
  const extra = configMap("extra");
  setpoint.configure({ healthIgnore: [{ kind: "PersistentVolumeClaim" }] });
  await repo.commit({ ...anchor, "data.yaml": claim, "logs.yaml": other });
  await synced(setpoint);
  await setpoint.start();
  await setpoint.reaches(await repo.commit({ "data.yaml": null }));
  const { page, problems } = await browser.open(`${(await startUi(setpoint, "-n", setpoint.namespace)).url}&sync=app`);
  const dialog = page.getByRole("dialog");

  await press(page, "Review");
  await text(dialog).toMatch(/PersistentVolumeClaim \S+\/data/);
  const good = await repo.commit({ "logs.yaml": null, "anchor.yaml": configMap("anchor", { key: "good" }) });
  await text(dialog.getByRole("alert")).toContain("have changed");
  expect(await dialog.getByRole("button", { name: "Delete 1 object" }).isDisabled()).toBe(true);
  await page.keyboard.press("Escape");
  await text(page.locator(":focus")).toBe("Review");
  await page.keyboard.press("Enter");
  await press(dialog, "Delete 2 objects");
  await expect.poll(() => fates(cluster, claim, other)).toEqual(["gone", "gone"]);

  await setpoint.until("be healthy", ({ detail }) => detail.history[0].health === "Healthy");
  const bad = await repo.commit({ "extra.yaml": extra }, "Add extra");
  await page.getByRole("link", { name: /^History/ }).click();
  await text(page.getByRole("listitem").filter({ hasText: "Current" })).toContain(bad.slice(0, 7));
  await press(page, "Roll back");
  await text(dialog).toMatch(/prune ConfigMap \S+\/extra.*Names only/);
  expect(await fates(cluster, extra)).toEqual(["member"]);
  await press(dialog, "Roll back and delete 1 object");
  await setpoint.reaches(good);
  expect(await fates(cluster, extra)).toEqual(["gone"]);

  await press(page, "Unpin");
  await text(dialog).toMatch(/create ConfigMap \S+\/extra/);
  const unseen = await repo.commit({ "anchor.yaml": null });
  await press(dialog, "Unpin");
  await text(page.locator(".toast")).toContain("has changed since the preview");
  expect((await setpoint.status()).annotations["setpoint.dev/pin"]).toBe(good);
  await press(page, "Unpin");
  await press(dialog, "Unpin and delete 1 object");
  await setpoint.reaches(unseen);
  expect(problems).toEqual([]);
});

test("names the chart and a change of settings, and rolls that back", async ({ browser, repo, cluster, setpoint }) => {
  const declare = (size: string) => setpoint.configure({ path: "web", helm: { values: { size } } });
  const size = async () => (await cluster.get(configMap("web")))?.data.size;
  await repo.commit(chart("web", { "a.yaml": configMapTemplate("web", "size: {{ .Values.size }}") }));
  declare("small");
  await setpoint.start();
  await setpoint.until("be healthy", ({ health }) => health === "Healthy");
  declare("large");
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems } = await browser.open(`${url}&sync=app&tab=history`);
  const current = page.getByRole("listitem").filter({ hasText: "Current" });
  await text(current).toMatch(/Chart web 1\.0\.0.*Settings changed: helm\.values\.size/);

  await press(page, "Roll back to this");
  await text(page.getByRole("dialog")).toMatch(/Settings changed: helm\.values\.size.*large.*small/s);
  await press(page.getByRole("dialog"), "Roll back");
  await expect.poll(size).toBe("small");
  await text(page.locator("main")).toContain("The declared settings differ in helm.values.size.");
  expect(problems).toEqual([]);
});

test("tells a reader with few rights what is hidden, and when the cluster or the agent has gone", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  proxy,
  setpoint,
  ns,
}) => {
  const guest = controlPlane.claimGuest();
  const rules = [
    { apiGroups: ["", "coordination.k8s.io"], resources: ["configmaps", "leases"], verbs: ["get", "list", "watch"] },
  ];
  await cluster.create(clusterRole(ns, rules));
  for (const namespace of [ns, setpoint.namespace])
    await cluster.create(roleBinding("reader", ns, { kind: "User", name: guest }, { namespace }));
  setpoint.env.KUBECONFIG = controlPlane.kubeconfig(guest, { server: proxy.url });
  const ui = await startUi(setpoint, "-n", setpoint.namespace);
  const { page } = await browser.open(ui.url);
  await text(page.getByRole("heading")).toBe(`No syncs in ${setpoint.namespace}`);

  await repo.commit({ ...anchor, "login.yaml": secret("login") });
  const agent = await setpoint.start("--kubeconfig", controlPlane.kubeconfig(setpoint.user));
  await page.getByRole("link", { name: "app" }).click();
  await text(member(page, "ConfigMap")).toContain("anchor");
  await text(page.getByRole("note")).toBe("Not shown where you may not list them: Secret.");
  const forSecrets = proxy.requests.filter(({ path }) => path.includes("/secrets"));
  expect(new Set(forSecrets.map(({ headers }) => headers.accept?.includes("PartialObjectMetadata")))).toEqual(
    new Set([true]),
  );
  await press(page, "Resync");
  await text(page.getByRole("dialog")).toContain("You may read app but not steer it");
  await page.goBack();
  await expect.poll(proxy.openWatches).toBe(1);

  proxy.intercept(({ drop }) => drop());
  await text(page.getByRole("alert")).toContain("The cluster cannot be read");
  await agent.stop();
  proxy.intercept();
  await text(page.getByRole("table")).toContain("AgentDead");
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("finds the settings for a full diff in a definition, and resumes with what it showed", async ({
  browser,
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  setpoint.configure([], { allowDefinitions: true });
  const entry = JSON.stringify({ name: "app", repo: repo.url, targetNamespace: ns });
  const labels = { "setpoint.dev/definition": "true" };
  await cluster.create(configMap("app", { "sync.yaml": entry }, { namespace: setpoint.namespace, labels }));
  const first = await repo.commit(anchor);
  await setpoint.start();
  await setpoint.reaches(first);
  await setpoint.annotate({ "setpoint.dev/suspend": "true" });
  await setpoint.until("be suspended", ({ phase }) => phase === "Suspended");
  const second = await repo.commit({ "anchor.yaml": configMap("anchor", { key: "second" }) });

  const { page } = await browser.open(`${(await startUi(setpoint, "-n", setpoint.namespace)).url}&sync=app`);
  await press(page, "Resume");
  await text(page.getByRole("dialog").locator("ins")).toContain("key: second");
  await press(page.getByRole("dialog"), "Resume");
  await text(page.locator(".toast")).toContain(`Resumed app. Applied ${second.slice(0, 7)}`);
  expect((await cluster.get(configMap("anchor")))!.data.key).toBe("second");
});

test("agrees with a generated sync on health, names an image that cannot be pulled, and resyncs", async ({
  browser,
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const rules = { drift: "report", healthIgnore: [{ kind: "Deployment" }] };
  const generator = { folders: ["apps/*"], name: "{{folder}}", repo: repo.url, targetNamespace: ns, ...rules };
  setpoint.configure([], { generators: [generator] });
  const workload = (kind: string, name: string) => {
    const { selector, template } = deployment(name).spec;
    return object("apps/v1", kind, name, { spec: { selector, template } });
  };
  const logs = workload("DaemonSet", "logs");
  await repo.commit({
    "apps/app/all.yaml": [deployment("web"), workload("StatefulSet", "db"), logs, configMap("limits")],
  });
  await setpoint.start();
  const { page, problems } = await browser.open(`${(await startUi(setpoint, "-c", setpoint.config)).url}&sync=app`);
  await text(page.getByRole("tree")).toMatch(/StatefulSet db.*Pod db-0/);
  await text(member(page, "Deployment")).not.toMatch(/Progressing|^$/);

  // With no node, the DaemonSet makes no pod of its own.
  const { uid } = (await cluster.get(logs))!.metadata;
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "logs", uid, controller: true }];
  const { metadata, spec } = logs.spec.template;
  await cluster.create(object("v1", "Pod", "logs-1", { spec }, { metadata: { ...metadata, ownerReferences } }));
  await text(page.getByRole("tree")).toMatch(/DaemonSet logs.*Pod logs-1/);
  const stuck = {
    name: "app",
    image: "db:typo",
    ready: false,
    restartCount: 0,
    state: { waiting: { reason: "ErrImagePull" } },
  };
  await cluster.patch(
    object("v1", "Pod", "db-0"),
    { status: { containerStatuses: [stuck] } },
    { subresource: "status" },
  );
  await text(member(page, "Pod")).toContain("cannot pull the image db:typo");

  await cluster.patch(configMap("limits"), { data: { key: "edited" } }, { manager: "by-hand" });
  await setpoint.until("see the drift", ({ phase }) => phase === "OutOfSync");
  await press(page, "Resync");
  await text(page.getByRole("dialog").locator("del")).toContain("key: edited");
  await text(page.getByRole("dialog").locator("summary")).toMatch(/^repair ConfigMap/);
  await press(page.getByRole("dialog"), "Resync");
  await text(page.locator(".toast")).toContain("Resynced app");
  expect((await cluster.get(configMap("limits")))!.data.key).toBe("value");
  expect(problems).toEqual([]);
});

test("answers only its own page, and only with the token", async ({ browser, setpoint }) => {
  const ui = await startUi(setpoint, "-n", setpoint.namespace);
  const { host, port, search } = new URL(ui.url);
  const ask = async (target: string, headers = {}) =>
    (await once(get(`http://${host}${target}`, { headers }), "response"))[0].resume();
  const join = (query: string, options = {}) => once(new WebSocket(`ws://${host}/live${query}`, options), "message");

  const { statusCode, headers } = await ask(`/${search}`);
  expect(statusCode).toBe(200);
  expect(headers["content-security-policy"]).toContain("default-src 'none'; script-src 'self'; style-src 'self'");
  expect(headers["referrer-policy"]).toBe("no-referrer");
  expect(headers["set-cookie"]).toBeUndefined();
  expect((await ask("/")).statusCode).toBe(401);
  expect((await ask(`/${search}`, { host: `site.example:${port}` })).statusCode).toBe(403);
  await expect(join("")).rejects.toThrow("401");
  await expect(join(`${search}x`)).rejects.toThrow("401");
  await expect(join(search, { origin: "http://127.0.0.1:1" })).rejects.toThrow("403");

  for (const nonsense of ["not JSON", "null"]) {
    const socket = new WebSocket(`ws://${host}/live${search}`);
    await once(socket, "open");
    socket.send(nonsense);
    await once(socket, "close");
  }
  expect(String(await join(search))).toContain(setpoint.namespace);

  const { page } = await browser.open(`http://${host}/`);
  await text(page.getByRole("heading")).toBe("This page needs its token");
  const second = await setpoint.cli("ui", "-n", setpoint.namespace, "--port", port);
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining("Choose another --port") });
  expect(await ui.stop()).toBe(0);
});
