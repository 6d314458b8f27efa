import { range } from "es-toolkit";
import { test } from "../harness/browser-fixture.ts";
import { startUi } from "../harness/browser.ts";
import { expect } from "../harness/fixtures.ts";
import { crd, customResource, deployment, object, service } from "../harness/objects.ts";
import { at, becomeReader, panelOf, row, show, text } from "../harness/page.ts";

test("tells two kinds of one name apart, and shows nothing stale of a member that is deleted", async ({
  browser,
  repo,
  cluster,
  setpoint,
  ns,
}) => {
  const kind = crd("Service", `${ns}.example.com`);
  await repo.commit({ "a.yaml": [kind, customResource(kind, "web"), service("web")] });
  await setpoint.sync();
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const { page, problems } = await browser.open(at(url, {}));
  const panel = panelOf(page);

  const versions: string[] = [];
  for (const index of [0, 1]) {
    await row(page, "Service web").nth(index).click();
    await show(page, "In Git");
    versions.push((await panel.getByRole("region", { name: "What Git declares" }).innerText()).split("\n")[0]);
    await panel.getByLabel("Close").click();
  }
  expect(versions.toSorted()).toEqual([`apiVersion: ${ns}.example.com/v1`, "apiVersion: v1"]);
  await page.goto(at(url, { object: `Service ${ns}/web`, group: "core" }));
  await show(page, "Diff");
  await text(panel).toContain("No difference");
  await cluster.kubectl(["delete", "service/web"]);
  await text(panel.locator("ins")).toContain("targetPort: 8080");
  await show(page, "Manifest");
  await text(panel).toContain("It is gone");
  expect(problems).toEqual([]);
});

test("a search covers a log with long lines, keeps those of a pod that is gone, and says what it could not read", async ({
  browser,
  repo,
  cluster,
  controlPlane,
  node,
  setpoint,
  ns,
}) => {
  node.program("busy:1", { lines: [...range(1500).map((n) => `request ${n}`), "long ".repeat(8000)] });
  await repo.commit({ "web.yaml": deployment("web", { image: "busy:1" }) });
  await setpoint.sync();
  const [pod] = await node.podsOf("web");
  const logs = await setpoint.cli("logs", "app", "-n", setpoint.namespace, "--tail=10");
  expect(logs.stderr).toContain("There may be earlier lines");
  const { url } = await startUi(setpoint, "--config", setpoint.config);
  const place = { object: `Deployment ${ns}/web`, part: "logs" };
  const { page, problems } = await browser.open(at(url, place));
  const panel = panelOf(page);
  const tally = panel.getByRole("status");

  await text(tally).toBe("999 lines");
  await cluster.kubectl(["delete", "pod", pod]);
  await text(tally).toBe("2,500 lines");
  await panel.getByRole("searchbox").fill("request 1499");
  await text(tally).toBe("2 of 2,500 lines");
  await page.goto(at(url, place));
  await panel.getByRole("searchbox").fill("request 0");
  await text(tally).toBe("1 of 1,501 lines");
  expect(problems).toEqual([]);

  await becomeReader({ cluster, controlPlane, setpoint, ns });
  const reader = await startUi(setpoint, "--config", setpoint.config);
  await page.goto(at(reader.url, { ...place, find: "request" }));
  await text(panel).toContain('that takes "get" on pods/log');
});

test("the Events of a release that was taken back, and of a StatefulSet's earlier pod, are still found", async ({
  repo,
  cluster,
  node,
  setpoint,
  ns,
}) => {
  node.program("missing", { isUnpullable: true });
  await repo.commit({
    "a.yaml": [deployment("web", { image: "web:1" }), { ...deployment("db"), kind: "StatefulSet" }],
  });
  await setpoint.sync();
  await node.podsOf("web");
  await cluster.kubectl(["set", "image", "deployment/web", "app=missing"]);
  await node.podsOf("web", 2);
  await cluster.kubectl(["set", "image", "deployment/web", "app=web:1"]);
  await node.podsOf("web");
  const { metadata } = (await cluster.get({ ...deployment("db"), kind: "StatefulSet" }))!;
  const about = { namespace: ns, apiVersion: "apps/v1", kind: "StatefulSet", name: "db", uid: metadata.uid };
  const made = { involvedObject: about, message: "create Pod db-7 in StatefulSet db successful" };
  const pod = { namespace: ns, apiVersion: "v1", kind: "Pod", name: "db-7", uid: "an-earlier-one" };
  await cluster.create(object("v1", "Event", "made", made));
  await cluster.create(object("v1", "Event", "evicted", { involvedObject: pod, type: "Warning", reason: "Evicted" }));

  const events = async () => (await setpoint.cli("events", "app", "-n", setpoint.namespace)).stdout;
  await expect.poll(events).toMatch(/Scaled down replica set/);
  expect(await events()).toContain('Failed to pull image "missing"');
  expect(await events()).toContain("Evicted");
});
