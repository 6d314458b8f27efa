import { definition } from "../harness/agents.ts";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { expect } from "../harness/fixtures.ts";
import {
  configMap,
  crd,
  customResource,
  deployment,
  object,
  persistentVolumeClaim,
  secret,
} from "../harness/objects.ts";
import { at, panelOf, text } from "../harness/page.ts";

const TOKEN = "tok-5f2c9a71e0b4";

test("hides what a definition has handed on from a secret, and nothing of the sync beside it", async ({
  browser,
  repo,
  cluster,
  node,
  setpoint,
  ns,
}) => {
  await cluster.apply(secret("vars", { TOKEN }, { namespace: setpoint.namespace }));
  const child = (path: string, TAG: string) =>
    definition(setpoint, `of-${path}`, {
      name: path,
      repo: repo.url,
      path,
      targetNamespace: ns,
      drift: "report",
      substitute: { vars: { TAG } },
    });
  await repo.commit({
    "root/syncs.yaml": [child("shop", "${TOKEN}"), child("blog", "v1")],
    "shop/a.yaml": deployment("shop", { image: "shop:${TAG}" }),
    "blog/a.yaml": deployment("blog", { image: "blog:${TAG}" }),
  });
  setpoint.configure({ path: "root", substitute: { from: [{ secret: "vars" }] } }, { allowDefinitions: true });
  await setpoint.start();
  const [[pod]] = [await node.podsOf("shop"), await node.podsOf("blog")];
  const involvedObject = { apiVersion: "v1", kind: "Pod", name: pod, namespace: ns };
  await cluster.create(object("v1", "Event", "pulled", { involvedObject, reason: "Pulled", message: `shop:${TOKEN}` }));
  const events = async (sync: string) => (await setpoint.cli("events", sync, "-n", setpoint.namespace)).stdout;
  expect(await events("shop")).toMatch(/Pulled .* \[hidden\]/);
  expect(await events("blog")).toContain("Scaled up");

  const { url } = await startUi(setpoint, "-n", setpoint.namespace);
  const { page, received } = await browser.open(url);
  const open = (sync: string, name: string, part: string) =>
    page.goto(at(url, { sync, object: name.replace(" ", ` ${ns}/`), part }));
  await open("blog", "Deployment blog", "manifest");
  await text(panelOf(page)).toContain("image: blog:v1");
  await open("shop", `Pod ${pod}`, "manifest");
  await text(panelOf(page)).toContain('image: "[hidden]');
  await cluster.kubectl(["set", "image", "deployment/shop", "app=other:1"]);
  for (const part of ["manifest", "git", "diff"]) {
    await open("shop", "Deployment shop", part);
    await text(panelOf(page)).toContain('image: "[hidden]');
  }
  await page.goto(at(url, { sync: "shop", tab: "pending" }));
  await text(page.locator("main")).toContain("its definition is filled in from secrets");
  expect(received.join()).not.toContain(TOKEN);
});

test("hides a secret in a status, in a Secret's label, and in a held member after the sync's status was lost", async ({
  browser,
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const values = { TOKEN, ADDRESS: "203.0.113.77", PORT: "54329" };
  await cluster.apply(secret("vars", values, { namespace: setpoint.namespace }));
  const kind = crd("Tunnel", `${ns}.example.com`);
  const tunnel = customResource(kind, "edge", { account: "${TOKEN}", address: "${ADDRESS}", port: "${PORT}" });
  await repo.commit({
    "a.yaml": [kind, tunnel, secret("login", undefined, { labels: { account: "${TOKEN}" } })],
    "b.yaml": persistentVolumeClaim("data", { spec: { volumeName: "${TOKEN}" } }),
    "c.yaml": configMap("plain", { note: "plain words" }),
  });
  setpoint.configure({ substitute: { from: [{ secret: "vars" }] } });
  await setpoint.sync();
  await repo.commit({ "b.yaml": null });
  await cluster.kubectl(["delete", "configmap", setpoint.statusRef().metadata.name, "-n", setpoint.namespace]);
  await setpoint.sync();
  const status = { phase: "Up", remote: { name: TOKEN, ip: values.ADDRESS, port: 54_329 }, peers: { [TOKEN]: "up" } };
  const patch = ["--subresource=status", "--type=merge", "-p", JSON.stringify({ status })];
  await cluster.kubectl(["patch", `tunnels.${ns}.example.com/edge`, ...patch]);

  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, received } = await browser.open(url);
  const shown = {
    "ConfigMap plain": /note: plain words/,
    "Tunnel edge": /What comes from a secret input is hidden.*phase: Up.*port: "\[hidden\]"/s,
    "Secret login": /account: "\[hidden\]"/,
    "PersistentVolumeClaim data": /volumeName: "\[hidden\]"/,
  };
  for (const [name, words] of Object.entries(shown)) {
    await page.goto(at(url, { object: name.replace(" ", ` ${ns}/`), part: "manifest" }));
    await text(panelOf(page)).toMatch(words);
  }
  for (const value of [TOKEN, values.ADDRESS]) expect(received.filter((it) => it.includes(value))).toEqual([]);
});

test("a sync keeps a secret of its definition out of its status, also two levels down and with its parent elsewhere", async ({
  repo,
  cluster,
  node,
  setpoint,
  ns,
}) => {
  await cluster.apply(secret("vars", { TOKEN }, { namespace: setpoint.namespace }));
  const child = (path: string, TAG: string) =>
    definition(setpoint, path, {
      name: path,
      repo: repo.url,
      path,
      targetNamespace: ns,
      substitute: { vars: { TAG } },
    });
  node.program(`shop:${TOKEN}`, { isUnpullable: true });
  await repo.commit({
    "root/team.yaml": child("team", "${TOKEN}"),
    "team/shop.yaml": child("shop", "${TAG}"),
    "shop/a.yaml": deployment("shop", { image: "shop:${TAG}" }),
  });
  setpoint.configure({ path: "root", substitute: { from: [{ secret: "vars" }] } }, { allowDefinitions: true });
  const agent = await setpoint.start();
  await setpoint.until("name the image", ({ message }) => message?.includes("shop:[hidden]"), "shop");
  await agent.stop();

  const broken = await repo.commit({ "shop/b.yaml": configMap("b", {}, { labels: { tag: "${TAG}!" } }) });
  await setpoint.sync("shop");
  const status = await setpoint.fails(broken, "shop");
  expect(status.message).toContain('"[hidden]!"');
  expect(JSON.stringify(await cluster.get(setpoint.statusRef("shop"))) + setpoint.output()).not.toContain(TOKEN);
});
