import { readFile } from "node:fs/promises";
import { range } from "es-toolkit";
import { parse } from "yaml";
import { browserFixture } from "../harness/browser-fixture.ts";
import { startUi, type Browser } from "../harness/browser.ts";
import { expect } from "../harness/fixtures.ts";
import { startNode } from "../harness/node.ts";
import { configMap, deployment, job, object, secret, service, serviceAccount } from "../harness/objects.ts";
import { at, becomeReader, panelOf, row, show, text } from "../harness/page.ts";
import { test as base } from "../harness/remotes.ts";
import { anchor } from "../harness/story.ts";
import { hasJobManagedBy } from "../harness/tools.ts";

const test = base.extend<{ browser: Browser }>({ browser: [browserFixture, { scope: "file" }] });

const MARKUP = "<img src=x onerror=alert(1)>";
const PASSWORD = "correct-horse-battery";
const TOKEN = "tok-5f2c9a71e0b4";
const OLD_TOKEN = "tok-0000aaaa1111";

test("leads by keyboard from a crashing workload to its log, Events, manifest and file, with no settings given", async ({
  browser,
  repo,
  cluster,
  node,
  setpoint,
  ns,
}) => {
  node.program("shop:2", { lines: ["starting", `\u001B[31mfatal\u001B[0m: no database ${MARKUP}`], exitCode: 3 });
  const web = (image: string) => {
    const containers = [
      { name: "proxy", image: "proxy:1" },
      { name: "app", image },
    ];
    return deployment("web", { spec: { template: { spec: { containers } } } });
  };
  setpoint.configure({ drift: "report" });
  await repo.commit({ "shop/web.yaml": [configMap("limits"), web("shop:2")] });
  await setpoint.start();
  await setpoint.until("be degraded", ({ health }) => health === "Degraded");
  const { url } = await startUi(setpoint, "-n", setpoint.namespace);
  const { page, problems } = await browser.open(at(url, {}));
  const [panel, log] = [panelOf(page), page.getByRole("log")];

  await text(row(page, "Pod")).toContain("Degraded");
  await row(page, "Deployment").press("Enter");
  await text(log).toContain(`fatal: no database ${MARKUP}`);
  await text(log).toContain("It exited with code 3.");
  expect(await log.textContent()).not.toContain("proxy");
  await text(panel.locator(".origin")).toMatch(/^From shop\/web\.yaml:8 at/);
  await panel.getByLabel("Which container").selectOption("*");
  await text(log).toMatch(/proxy started proxy:1.*app fatal/s);

  await show(page, "Events");
  await text(panel.getByRole("list", { name: "Events" })).toMatch(
    /BackOff.*Back-off restarting.*ScalingReplicaSet|ScalingReplicaSet.*BackOff/s,
  );
  await show(page, "Summary");
  await text(panel.getByRole("list", { name: "Conditions" })).toMatch(/Available.*False.*MinimumReplicasUnavailable/s);
  await show(page, "Manifest");
  const live = async () => parse((await panel.getByRole("region").textContent())!);
  await expect.poll(live).toEqual(parse(await cluster.kubectl(["get", "deployment/web", "-o", "yaml"])));
  await show(page, "In Git");
  await expect.poll(live).toEqual({ ...web("shop:2"), metadata: { name: "web", namespace: ns } });

  await show(page, "Diff");
  await text(panel).toContain("No difference");
  await cluster.kubectl(["set", "image", "deployment/web", "app=shop:1"]);
  await text(panel.locator("del")).toContain("shop:1");
  await text(panel.locator("ins")).toContain("shop:2");
  await page.reload();
  await text(panel.locator("del")).toContain("shop:1");

  await page.keyboard.press("Escape");
  await expect.poll(() => panel.count()).toBe(0);
  await text(page.locator(":focus")).toMatch(/^Deployment web/);
  expect(problems).toEqual([]);
});

test("follows a log through a restart and a rollout, and searches 100,000 lines", async ({
  browser,
  repo,
  node,
  setpoint,
  ns,
}) => {
  const lines = range(100_000).map((n) => `request ${n} ${n === 7 ? "needle (a+b)" : "served in 3 ms"}`);
  node.program("busy:1", { lines });
  await repo.commit({ "web.yaml": deployment("web", { image: "busy:1" }) });
  await setpoint.start();
  const [pod] = await node.podsOf("web");
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems } = await browser.open(at(url, { object: `Deployment ${ns}/web`, part: "logs" }));
  const [panel, log] = [panelOf(page), page.getByRole("log")];
  const tally = panel.getByRole("status");
  const isInView = (line: string) =>
    log.getByText(line).evaluate((it) => {
      const [own, box] = [it, it.closest("[role=log]")!].map((one) => one.getBoundingClientRect());
      return own.top >= box.top && own.bottom <= box.bottom;
    });

  await text(tally).toBe("1,000 lines");
  await page.keyboard.press("/");
  await page.keyboard.type("NEEDLE (a+");
  await text(tally).toBe("1 of 100,000 lines");
  await text(log).toMatch(/^\S+ request 7 needle \(a\+b\)\n$/);
  await page.keyboard.press("Enter");
  await panel.getByLabel("Only matches").uncheck();
  await expect.poll(() => isInView("request 8 served")).toBe(true);
  // The rest is plain text, which costs the browser next to nothing.
  expect(await log.locator("*").count()).toBeLessThan(5000);
  await panel.getByRole("searchbox").clear();
  await panel.getByRole("button", { name: "Go to the end" }).click();
  await node.print(pod, ["the newest line"]);
  await expect.poll(() => isInView("the newest line")).toBe(true);
  const [saved] = await Promise.all([page.waitForEvent("download"), panel.getByLabel("Download").click()]);
  expect((await readFile(await saved.path(), "utf8")).trimEnd().split("\n")).toHaveLength(100_001);

  await repo.commit({ "web.yaml": deployment("web", { image: "quiet:2" }) });
  await expect.poll(() => isInView("started quiet:2")).toBe(true);
  const [next] = await node.podsOf("web");
  await node.print(next, ["out of memory"]);
  await node.exit(next, 137);
  await text(log.locator("pre").last()).toMatch(/out of memory.*exited with code 137.*started again.*started quiet:2/s);
  await panel.getByLabel("Which run").selectOption("previous");
  await text(log).toMatch(/^\S+ started quiet:2\n\S+ out of memory\n\S+ It exited with code 137\.\n$/);

  await panel.getByLabel("Which run").selectOption("telling");
  await expect.poll(node.following).toHaveLength(1);
  await panel.getByLabel("Close").click();
  await expect.poll(node.following).toEqual([]);
  expect(problems).toEqual([]);
});

test("hides Secrets and secret fields, in old pods and Events too, and all where it cannot render", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  node,
  setpoint,
  ns,
}) => {
  const values = (token: string) => secret("vars", { TOKEN: token }, { namespace: setpoint.namespace });
  await cluster.apply(values(OLD_TOKEN));
  await cluster.kubectl(["apply", "-f", "-"], secret("login", { password: PASSWORD }));
  const container = { args: ["--verbose", "--token=${TOKEN}"] };
  await repo.commit({
    "a.yaml": [
      deployment("web", { container, spec: { strategy: { rollingUpdate: { maxUnavailable: 0 } } } }),
      deployment("plain"),
    ],
    "b.yaml": secret("login", { password: PASSWORD }),
  });
  setpoint.configure({ substitute: { from: [{ secret: "vars" }] } });
  await setpoint.start();
  const [old] = await node.podsOf("web");
  await setpoint.until("be healthy", ({ health }) => health === "Healthy");
  node.program("registry.example/app:1", { isUnready: true });
  await cluster.apply(values(TOKEN));
  await node.podsOf("web", 2);
  const warn = async (name: string, message: string) => {
    const { uid } = (await cluster.get(deployment(name)))!.metadata;
    const involvedObject = { apiVersion: "apps/v1", kind: "Deployment", name, namespace: ns, uid };
    await cluster.create(object("v1", "Event", name, { involvedObject, type: "Warning", reason: "Refused", message }));
  };
  await warn("web", `cannot use ${TOKEN} here, nor "${OLD_TOKEN}"`);
  await warn("plain", `cannot use ${PASSWORD} here`);

  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, received } = await browser.open(url);
  const panel = panelOf(page);
  const open = (name: string, part: string, address = url) =>
    page.goto(at(address, { object: name.replace(" ", ` ${ns}/`), part }));
  for (const part of ["manifest", "git"]) {
    await open("Secret login", part);
    await text(panel).toContain('password: "[hidden]"');
    await open("Deployment web", part);
    await text(panel).toMatch(/- --verbose\s+- "--token=\[hidden\]"/);
  }
  await open(`Pod ${old}`, "manifest");
  await text(panel).toMatch(/- --verbose\s+- "\[hidden\]".*phase: Running/s);
  for (const name of ["web", "plain"]) {
    await open(`Deployment ${name}`, "events");
    await text(panel).toContain("cannot use [hidden] here");
  }

  for (const value of [PASSWORD, btoa(PASSWORD)]) expect(received.join()).not.toContain(value);

  await cluster.patch(deployment("plain"), { metadata: { annotations: { note: "plain words" } } });
  await becomeReader({ cluster, controlPlane, setpoint, ns }, "events");
  const blind = await startUi(setpoint, "--config", setpoint.config);
  await open("Deployment plain", "manifest", blind.url);
  await text(panel).toContain("note: plain words");
  await open("Deployment web", "git", blind.url);
  await text(panel).toContain("app cannot be rendered on this machine");
  await show(page, "Events");
  await text(panel).toMatch(/Refused.*\[hidden\]/s);
  await show(page, "Manifest");
  await text(panel).toMatch(/all is hidden.*args:\s+- "\[hidden\]"/s);
  for (const value of [TOKEN, OLD_TOKEN]) expect(received.join()).not.toContain(value);

  await panel.getByRole("button", { name: "Show secrets" }).click();
  await text(panel).toContain(`--token=${TOKEN}`);
});

test("reads with the viewer's own rights, and shows what Git declares of an object that was refused", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  node,
  setpoint,
  ns,
}) => {
  await repo.commit({ ...anchor, "web.yaml": [deployment("web"), service("web", { port: 99_999 })] });
  await setpoint.start();
  await setpoint.fails();
  const [pod] = await node.podsOf("web");
  await becomeReader({ cluster, controlPlane, setpoint, ns });
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems } = await browser.open(at(url, {}));
  const panel = panelOf(page);

  await row(page, "Pod").click();
  await text(panel.getByRole("list", { name: "Containers" })).toMatch(/app.*ready.*registry\.example\/app:1/s);
  await show(page, "Logs");
  await text(page.getByRole("log")).toContain('that takes "get" on pods/log');
  await show(page, "Events");
  await text(panel.getByRole("note")).toBe(`You may not list Events in: ${ns}.`);
  await panel.getByRole("link", { name: "Deployment web" }).click();
  await text(panel.getByRole("list", { name: "Pods" })).toContain(pod);

  await page.goto(at(url, { object: `Service ${ns}/web` }));
  await text(panel).toMatch(/must be between 1 and 65535.*It has not been applied.*port: 99999/s);
  expect(problems).toEqual([]);
});

test.runIf(hasJobManagedBy)(
  "a failed hook shows its log, or its Events once it has been deleted",
  async ({ browser, repo, node, setpoint }) => {
    node.program("migrating", { lines: ["column exists already"], exitCode: 1 });
    const hook = (more = {}) =>
      job("migrate", {
        image: "migrating",
        annotations: { "setpoint.dev/hook": "pre", ...more },
        spec: { backoffLimit: 0 },
      });
    const first = await repo.commit({ ...anchor, "hook.yaml": hook() });
    await setpoint.start();
    await setpoint.fails(first);
    const { url } = await startUi(setpoint, "--config", setpoint.config);
    const { page, problems } = await browser.open(at(url, {}));
    const panel = panelOf(page);
    await text(row(page, "Pod")).toContain("Degraded");
    await row(page, "Job migrate").click();
    await text(page.getByRole("log")).toMatch(/column exists already.*exited with code 1/s);

    await setpoint.fails(
      await repo.commit({ "hook.yaml": hook({ "setpoint.dev/hook-delete-policy": "hook-failed" }) }),
    );
    await text(panel).toContain("has been deleted with its pods and their logs");
    await show(page, "Events");
    await text(panel.getByRole("list", { name: "Events" })).toContain("BackoffLimitExceeded");
    expect(problems).toEqual([]);
  },
);

test("reads a pod of another cluster there, and goes on with its log after an outage", async ({
  browser,
  repo,
  cluster,
  east,
  setpoint,
  ns,
  onTestFinished,
}) => {
  const node = await startNode(east.plane);
  onTestFinished(() => node.stop());
  await cluster.apply(east.secret());
  setpoint.configure({ cluster: "east" });
  const pod = object("v1", "Pod", "solo", { spec: { containers: [{ name: "app", image: "solo:1" }] } });
  await repo.commit({ "a.yaml": [serviceAccount("default"), pod] });
  await setpoint.start();
  await setpoint.until("be healthy", ({ health }) => health === "Healthy");
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems } = await browser.open(at(url, { object: `Pod ${ns}/solo`, part: "logs" }));
  const [panel, log] = [panelOf(page), page.getByRole("log")];
  await text(log).toBe("started solo:1\n");

  east.cutOff();
  node.hangUp();
  await node.print("solo", ["printed meanwhile"]);
  await text(panel).toContain("Cannot reach");
  expect(await panel.textContent()).not.toMatch(/Gone|Healthy/);
  east.proxy.intercept();
  await text(log).toMatch(/^started solo:1\n(?!.*started).*printed meanwhile\n/s);
  await show(page, "Diff");
  await text(panel).toContain("No difference");
  expect(problems).toEqual([]);
});
